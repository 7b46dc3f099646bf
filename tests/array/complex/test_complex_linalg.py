"""Linear algebra on complex matrices."""

import numpy as np
import pytest
from numpy import linalg

import numtape as nt
from numtape.scipy import linalg as scipy_linalg
from tests.support.complex.harness import X, Z, assert_close, both_modes, listed

SHIFT = 6 * np.eye(3)

#: Each takes a stack of two square matrices.
CASES = {
    "solve": lambda a: (linalg.solve(a, a[0, 0]), linalg.solve(a[0].real, a[:, :, :2]), linalg.inv(a)),
    "det": lambda a: (linalg.det(a), linalg.det(a[0]), *linalg.slogdet(a), *linalg.slogdet(a[0])),
    "cholesky": lambda a: (
        linalg.cholesky(a + SHIFT.astype(a.dtype)),
        linalg.cholesky(a + SHIFT.astype(a.dtype), upper=True),
    ),
    "eigh": lambda a: (*linalg.eigh(a), *linalg.eigh(a[0], "U"), linalg.eigvalsh(a)),
    "singular_values": lambda a: (linalg.svdvals(a[:, :2]), linalg.svd(a[0, :, :2], compute_uv=False)),
    "least_squares": lambda a: (linalg.pinv(a[:, :2]), *linalg.lstsq(a[0, :, :2], a[1, 0])),
    "powers": lambda a: [linalg.matrix_power(a, n) for n in (0, 3, -2)],
    "vector_norms": lambda a: (linalg.norm(a), *[linalg.norm(a, p, -1, keepdims=True) for p in (None, 1, 3, np.inf)]),
    "matrix_norms": lambda a: [linalg.matrix_norm(a, ord=p) for p in ("fro", 1, 2, -2, "nuc")],
    "scipy": lambda a: (scipy_linalg.expm(a), scipy_linalg.solve(a[0], a[1]), scipy_linalg.inv(a[0])),
}

each_case = pytest.mark.parametrize("f", CASES.values(), ids=CASES)


@each_case
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_values(f, dtype):
    a = Z(2, 3, 3, dtype=dtype)
    found, expected = f(nt.tensor(a)), f(a)
    assert_close(found, expected, roundings=256)
    assert list(map(np.isscalar, found)) == list(map(np.isscalar, expected))


@each_case
@pytest.mark.slow
def test_derivatives(f):
    nt.check_grads(f, (Z(2, 3, 3),), order=2)


@pytest.mark.parametrize("name", ["det", "eigh"])
def test_compiled_and_batched(name):
    def both(a):
        results, pull = nt.vjp(lambda a: listed(CASES[name](a)), a)
        return *results, *pull(results)

    a = Z(2, 2, 3, 3)
    assert_close(nt.jit(nt.vmap(both))(a), list(map(np.stack, zip(*map(both, a), strict=True))), roundings=1024)


@both_modes
def test_errors(run):
    for f, a in [
        (linalg.inv, 1j * np.ones((2, 2))),
        (linalg.cholesky, -np.eye(2, dtype=complex)),
        (linalg.det, Z(2, 3)),
    ]:
        with pytest.raises(linalg.LinAlgError):
            run(f)(nt.tensor(a))
    for f in (linalg.svd, linalg.qr, scipy_linalg.lu_factor):
        with pytest.raises(nt.UnsupportedError, match="complex"):
            run(f)(nt.tensor(Z(2, 2), requires_grad=True))


def test_degenerate_gradients_are_right_or_nan():
    tied = np.diag([1, 1, 3 + 0j])
    assert_close(nt.grad(lambda a: linalg.eigvalsh(a).sum())(tied), np.eye(3, dtype=complex))
    assert np.isnan(nt.grad(lambda a: abs(linalg.eigh(a)[1][:, 0] @ X(3)))(tied)).any()
    lone = nt.grad(lambda a: (linalg.eigh(a)[1][0, 2] * linalg.eigh(a)[1][2, 2].conj()).real)(tied)
    assert_close(lone, 0.5 * np.eye(3, k=-2, dtype=complex))
    assert np.isnan(nt.grad(lambda a: linalg.det(a).real)(1j * np.ones((2, 2)))).all()


def test_a_norm_has_curvature_in_its_zeros():
    assert_close(nt.hvp(linalg.norm)(np.array([2j, 0]), np.array([0, 1 + 1j])), np.array([0, 0.5 + 0.5j]))
