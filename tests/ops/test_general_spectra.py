"""Eigenvalues of real matrices that are not symmetric, which may be real or complex. The records have complex ones."""

import numpy as np
import pytest
from scipy import linalg

import numtape as nt
from tests.support.complex.harness import assert_close

REAL = np.array([[1, 2, 0.1], [1, 0.5, 0.3], [0.4, 0.1, 3]])
TURNING = np.array([[0.2, -2, 0.1], [1, 0.5, 0.3], [0.4, 0.1, 3]])


@pytest.mark.parametrize("function", [np.linalg.eig, np.linalg.eigvals, linalg.eig, linalg.eigvals])
@pytest.mark.parametrize("a", [REAL, TURNING], ids=["real", "complex"])
def test_values_and_derivatives(function, a):
    assert_close(nt.vjp(function, a)[0], function(a))
    nt.check_grads(function, (a,))


def test_one_jitted_function_serves_both_kinds():
    def slowest_decay(a):
        return np.max(np.linalg.eigvals(a).real)

    compiled = nt.jit(nt.value_and_grad(slowest_decay))
    for a in REAL, TURNING:
        assert_close(compiled(a), nt.value_and_grad(slowest_decay)(a))


def test_only_a_tied_value_has_no_derivative():
    a = np.diag([1.0, 1, 2])
    assert_close(nt.grad(lambda a: np.linalg.eigvals(a)[2])(a), np.diag([0.0, 0, 1]))
    assert np.isnan(nt.grad(lambda a: np.linalg.eigvals(a)[0])(a)).any()
    assert np.isnan(nt.grad(lambda a: np.linalg.eigvals(a)[0])(np.array([[1.0, 1], [0, 1]]))).any()
