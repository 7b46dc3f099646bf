"""Small sparse systems whose entries follow from a vector `x`, and the check of a function of it."""

import numpy as np
from scipy import sparse

import numtape as nt
from tests.support.complex.harness import X, assert_close

N = 8
POINT = np.random.default_rng(0).uniform(0.5, 1.5, N)
LOAD = X(N)
CHAIN = sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(N, N), format="csc")
SKEWED = CHAIN + 0.4 * sparse.eye_array(N, k=2)
DAMPED = (SKEWED + 1j * CHAIN @ SKEWED).tocsc()


def definite(x):
    return CHAIN + sparse.diags_array(x)


def unsymmetric(x):
    return SKEWED @ sparse.diags_array(x)


def hermitian(x):
    above = sparse.diags_array(0.3j * x[1:], offsets=1)
    return definite(x) + above + above.conj().T


def assert_differentiable(f, roundings=1024):
    """It has SciPy's values and two derivatives in both modes, and compiled code agrees."""
    assert_close(nt.vjp(f, POINT)[0], f(POINT), roundings)
    nt.check_grads(f, (POINT,), order=2)

    def loss(x):
        results = f(x)
        return sum(np.sum(abs(part + 1) ** 2) for part in (results if isinstance(results, list) else [results]))

    compiled = nt.jit(nt.value_and_grad(loss))
    for x in POINT, POINT[::-1].copy():
        assert_close(compiled(x), (loss(x), nt.grad(loss)(x)), 64 * roundings)
