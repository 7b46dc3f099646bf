"""A sparse matrix with traced entries, as a result and as a carry."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import numtape as nt

VALUES = np.array([1.0, 2.0, 3.0, 4.0])


@pytest.mark.parametrize("kind", ["csr_array", "csc_array", "coo_array", "csr_matrix"])
@pytest.mark.parametrize("rows", [[0, 0, 1, 2], [2, 1, 0, 0], [1, 0, 1, 1]], ids=["sorted", "unsorted", "repeated"])
def test_jit_returns_scipys_own_matrix(kind, rows):
    def f(x):
        return getattr(sparse, kind)((x * x, (rows, [0, 1, 0, 2])), shape=(3, 4))

    compiled = nt.jit(f)
    assert "callback" not in str(nt.trace(f, VALUES))
    for x in VALUES, VALUES + 1:
        found, expected = compiled(x), f(x)
        assert type(found) is type(expected)
        assert_array_equal(found.toarray(), expected.toarray(), strict=True)
        found.data[:] = 0
        found.eliminate_zeros()


def test_as_an_auxiliary_result_and_a_tangent():
    assert_array_equal(nt.jvp(lambda x: sparse.diags_array(x * x), (VALUES,), (VALUES,))[1].diagonal(), 2 * VALUES**2)
    _, matrix = nt.grad(lambda x: (x.sum(), sparse.diags_array(x)), has_aux=True)(VALUES)
    assert type(matrix) is sparse.dia_array
    assert_array_equal(matrix.diagonal(), VALUES)


def test_as_a_carry():
    def f(x):
        return nt.fori_loop(0, 3, lambda _, matrix: matrix * 2.0, sparse.diags_array(x)).sum()

    assert_array_equal(nt.jit(nt.grad(f))(VALUES), [8.0] * 4)


def test_vmap_cannot_stack_them():
    with pytest.raises(nt.UnsupportedError, match="a stack of sparse matrices"):
        nt.vmap(lambda x: sparse.diags_array(x))(np.ones((4, 4)))


def test_a_matrix_made_from_a_dense_array_stores_no_zeros():
    assert nt.jit(lambda x: sparse.csr_array(np.diag(x)))(VALUES).nnz == 4
