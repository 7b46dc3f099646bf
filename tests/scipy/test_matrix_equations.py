"""Square roots and logarithms of matrices, and Sylvester's equation."""

import numpy as np
import pytest
from scipy import linalg

import numtape as nt
from tests.support.complex.harness import X, Z, assert_close, both_modes

A = X(3, 3) + 4 * np.eye(3)
CALLS = {
    "sqrtm": (linalg.sqrtm, A),
    "sqrtm at a tie": (linalg.sqrtm, np.eye(2)),
    "complex sqrtm": (linalg.sqrtm, Z(2, 2)),
    "logm": (linalg.logm, A),
    "sylvester": (linalg.solve_sylvester, A, X(2, 2), X(3, 2)),
    "lyapunov": (linalg.solve_continuous_lyapunov, A, X(3, 3)),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives(name):
    f, *point = CALLS[name]
    assert_close(nt.jit(f)(*point), f(*point))
    nt.check_grads(f, point, order=2 if name in ("sqrtm", "sylvester") else 1)


@both_modes
def test_a_real_matrix_with_a_complex_root_is_refused(run):
    with pytest.raises(nt.UnsupportedError, match="negative eigenvalue"):
        run(nt.grad(lambda a: linalg.sqrtm(a).real.sum()))(np.diag([1.0, -1]))
