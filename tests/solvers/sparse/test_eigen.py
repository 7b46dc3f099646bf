"""`eigsh`."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

import numtape as nt
from tests.support.complex.harness import assert_close, both_modes
from tests.support.sparse_systems import CHAIN, POINT, N, assert_differentiable, definite, hermitian


def mass(x):
    return sparse.diags_array([0.1 * x[1:], 1 + x**2, 0.1 * x[1:]], offsets=[-1, 0, 1], format="csc")


def without_signs(*args, **options):
    values, vectors = eigsh(*args, **options)
    return [values, vectors * vectors[0].conj()]


CALLS = {
    "shifted": lambda x: without_signs(definite(x), 2, mass(x), sigma=0.1 * x[0]),
    "values": lambda x: [eigsh(definite(x), 3, which=which, return_eigenvectors=False) for which in ("SA", "LM")],
    "buckling": lambda x: without_signs(definite(x), 2, mass(x), sigma=0.5, mode="buckling"),
    "complex": lambda x: without_signs(hermitian(x), 1, mass(x).astype(complex), sigma=0),
    "operator": lambda x: without_signs(LinearOperator((N, N), lambda v: CHAIN @ v + x * v), 2, which="SA"),
}


@pytest.mark.parametrize(
    "name", [name if name == "shifted" else pytest.param(name, marks=pytest.mark.slow) for name in CALLS]
)
def test_values_and_derivatives(name):
    assert_differentiable(CALLS[name])


@both_modes
def test_the_same_bits_and_signs_at_each_call(run):
    f = run(lambda x: nt.vjp(lambda x: eigsh(definite(x), 3), x)[0][1])
    np.testing.assert_array_equal(f(POINT), f(POINT))


#: On a square, the second and third eigenvalues are one.
SQUARE = sparse.kronsum(CHAIN[:4, :4], CHAIN[:4, :4], format="csc")
VECTORS = np.linalg.eigh(SQUARE.toarray())[1]


@pytest.mark.parametrize(
    ("k", "loss", "slopes"),
    [
        (2, lambda w, v: w[0], VECTORS[:, 0] ** 2),
        (3, lambda w, v: w.sum(), np.sum(VECTORS[:, :3] ** 2, axis=1)),
        (3, lambda w, v: w[1], np.nan),
        (2, lambda w, v: w.sum(), np.nan),
        (3, lambda w, v: v[0, 1] ** 2, np.nan),
    ],
    ids=["a simple one", "all the copies", "one of the copies", "a copy that is not found", "a vector"],
)
def test_repeated_eigenvalues(k, loss, slopes):
    def f(x):
        return loss(*eigsh(SQUARE + sparse.diags_array(x), k, sigma=0))

    np.testing.assert_allclose(nt.grad(f)(np.zeros(16)), slopes, atol=1e-13)
    slope = nt.jvp(f, (np.zeros(16),), (np.eye(16)[0],))[1]
    assert np.isnan(slope) or slope == pytest.approx(np.ravel(slopes)[0])


def test_a_hessian_agrees_with_the_dense_one():
    found = nt.hessian(lambda x: eigsh(definite(x), 2, which="SA")[0] @ [1.0, 2.0])(POINT)
    assert_close(found, nt.hessian(lambda x: np.linalg.eigvalsh(definite(x).toarray())[:2] @ [1.0, 2.0])(POINT), 1024)


@both_modes
def test_failure_raises_as_scipy_does(run):
    with pytest.raises(ArpackNoConvergence):
        run(nt.grad(lambda x: eigsh(sparse.diags_array(x), 3, which="SM", maxiter=1)[0][0]))(np.geomspace(1, 1e6, 200))
