"""A constant sparse matrix times a Tensor."""

import operator

import numpy as np
import pytest
from scipy import sparse

import numtape as nt
from numtape.scipy.sparse import matmul, sparse_operator

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [-3, 4, 0, 0.5]])
A = sparse.csr_array(DENSE)


def draw(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_every_format_on_either_side(layout, kind):
    matrix = getattr(sparse, f"{layout}_{kind}")(DENSE)
    for x, y in [(draw(4), draw(3)), (draw(4, 2), draw(5, 3))]:
        np.testing.assert_allclose(matmul(matrix, nt.tensor(x)), DENSE @ x, rtol=1e-14, strict=True)
        np.testing.assert_allclose(matmul(nt.tensor(y), matrix), y @ DENSE, rtol=1e-14, strict=True)


@pytest.mark.parametrize(
    "matrix",
    [
        sparse.coo_array(([1, 2, 3], ([0, 0, 2], [1, 1, 3])), shape=(3, 4)),
        sparse.csr_array((3, 4), dtype=np.float32),
        sparse.csr_array(DENSE != 0),
        sparse.coo_array(DENSE[2]),
    ],
    ids=["repeated entries", "no entries", "bools", "a vector"],
)
def test_compiled(matrix):
    for x in (draw(4).astype(np.float32), np.arange(8).reshape(4, 2)):
        np.testing.assert_allclose(nt.jit(lambda x: matmul(matrix, x))(x), matrix @ x, rtol=1e-6, strict=True)


def test_an_absent_entry_ignores_an_infinity():
    x = np.array([1, np.inf, 1, 1])
    np.testing.assert_array_equal(matmul(A, nt.tensor(x)), A @ x)


def test_derivatives_inside_a_loop():
    def energy(product, u):
        return np.sum(nt.fori_loop(0, 3, lambda i, u: u - 0.1 * np.sin(product(u)), u) ** 2)

    def with_sparse(u):
        return energy(lambda u: matmul(matmul(A, u).T, A).T, u)

    for u in (draw(4), draw(4, 2)):
        nt.check_grads(with_sparse, (u,), order=2)
        expected = nt.grad(lambda u: energy(lambda u: DENSE.T @ (DENSE @ u), u))(u)
        np.testing.assert_allclose(nt.jit(nt.grad(with_sparse))(u), expected, rtol=1e-12)


def test_a_matrix_too_large_to_be_dense():
    n = 300_000
    matrix, x = sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(n, n)), draw(n)
    found = nt.jit(nt.grad(lambda x: x @ matmul(matrix, x)))(x)
    np.testing.assert_allclose(found, 2 * (matrix @ x), atol=1e-13)


def test_operators():
    x = nt.tensor(draw(4))
    np.testing.assert_allclose(sparse_operator(operator.mul, sparse.csr_matrix(A), x), DENSE @ x)
    np.testing.assert_allclose(sparse_operator(operator.matmul, x, A.T), DENSE @ x)
    for left, right in [(x, x), (A, draw(4)), (DENSE, x), (A, A.T)]:
        assert sparse_operator(operator.matmul, left, right) is NotImplemented
    np.testing.assert_allclose(sparse_operator(operator.mul, A, x).toarray(), DENSE * x)


@pytest.mark.parametrize("shape", [(), (3,), (5, 4)])
def test_shapes_that_scipy_rejects(shape):
    with pytest.raises(ValueError, match=r"mismatch|Scalar"):
        matmul(A, nt.tensor(draw(*shape)))


def test_complex_entries():
    matrix, x = A * (1 + 2j), draw(4) + 1j
    np.testing.assert_allclose(nt.jit(lambda x: matmul(matrix, x))(x), matrix @ x, rtol=1e-14)
    nt.check_grads(lambda x: np.sum(np.abs(matmul(matrix, x)) ** 2), (draw(4),))
