"""`expm_multiply`."""

import numpy as np
import pytest
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, expm_multiply

import numtape as nt
from tests.support.complex.harness import X, assert_close
from tests.support.sparse_systems import LOAD, POINT, SKEWED, N, assert_differentiable, hermitian, unsymmetric

CALLS = {
    "entries and columns": lambda x: expm_multiply(-3 * unsymmetric(x), X(N, 2) * x[0]),
    "times": lambda x: expm_multiply(-1j * hermitian(x), LOAD, x[0] / 9, 2 * x[1], num=4, endpoint=False),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives(name):
    assert_differentiable(CALLS[name])


def test_the_slope_at_a_matrix_of_zeros():
    assert_close(nt.jit(nt.grad(lambda t: expm_multiply(t * SKEWED, LOAD)[0]))(0.0), (SKEWED @ LOAD)[0])


def test_an_operator_without_an_adjoint_draws_no_numbers():
    def f(x):
        return expm_multiply(LinearOperator((N, N), lambda v: -9 * SKEWED @ (x * v)), LOAD)[0]

    state = np.random.get_state()[1:3]
    expected = nt.value_and_grad(lambda x: linalg.expm(-9 * SKEWED.toarray() * x)[0] @ LOAD)(POINT)
    assert_close(nt.value_and_grad(f)(POINT), expected)
    np.testing.assert_equal(np.random.get_state()[1:3], state)


def test_one_time_is_too_few():
    with pytest.raises(ValueError, match=r"(?s)two time points.*test_exponential\.py"):
        nt.vjp(lambda x: expm_multiply(SKEWED, x, 0, 1, num=1), POINT)
