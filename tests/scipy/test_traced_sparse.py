"""Sparse matrices whose entries are traced."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph, linalg

import numtape as nt
from tests.support.complex.harness import X, assert_close, both_modes

#: One position is there twice.
AT = np.array([0, 2, 1, 0, 2]), np.array([1, 3, 0, 1, 2])
FIXED = sparse.csr_array(np.triu(X(3, 4)))


def coo(x):
    return sparse.coo_array((x, AT))


def written_later(x, make):
    values = x.copy()
    matrix = make(values)
    values *= x
    return matrix.toarray()


def in_a_loop(x):
    matrix, u = FIXED.T @ coo(x), np.ones(4)
    for _ in range(20):
        u = u + 0.01 * np.sin(matrix @ u)
    return u


def summed_in_a_loop(x):
    total = coo(x)
    for k in range(20):
        total = total + x[k % 5] * FIXED
    return total.toarray()


CALLS = {
    "entries": lambda x: sparse.csc_matrix((x, AT), shape=(4, 5)).tocsr().T.toarray(),
    "a list": lambda x: sparse.coo_matrix(([x[0], 2.0], ([0, 1], [1, 0]))).toarray(),
    "compressed": lambda x: [f((x, AT[1], [0, 2, 2, 5])).toarray() for f in (sparse.csr_array, sparse.csc_matrix)],
    "diagonals": lambda x: sparse.diags([x[:2], [1, 0, 3], x[4]], [-1, 0, 2], (3, 4)).toarray(),
    "one diagonal": lambda x: sparse.diags_array(x, offsets=1).toarray(),
    "dense products": lambda x: [coo(x) @ x[:4], X(2, 3) @ coo(x), x[:3] @ coo(x), coo(x).dot(X(4, 2))],
    "sparse products": lambda x: (FIXED.T @ sparse.diags_array(x[:3]) @ coo(x) @ FIXED.T).toarray(),
    "stars": lambda x: [
        sparse.coo_matrix((x, AT)) * X(4),
        X(3) * sparse.coo_matrix((x, AT)),
        (coo(x) * X(4)).toarray(),
    ],
    "scaled": lambda x: [(x[0] * FIXED).toarray(), (FIXED * x[:4]).toarray(), (-2 * coo(x) / x[1]).toarray()],
    "sums": lambda x: [(FIXED - coo(x) + FIXED).toarray(), sum([coo(x), coo(x)]).toarray(), X(3, 4) - coo(x)],
    "totals": lambda x: [coo(x).sum(), coo(x).sum(0), coo(x).sum(-1), coo(x).diagonal()],
    "shared": lambda x: [written_later(x, make) for make in (coo, lambda v: coo(v).T, lambda v: coo(v).tocsr())],
    "in a loop": in_a_loop,
    "summed in a loop": summed_in_a_loop,
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives(name):
    f = CALLS[name]
    assert_close(nt.vjp(f, X(5))[0], f(X(5)))
    nt.check_grads(f, (X(5),))
    compiled = nt.jit(f)
    for x in X(5), X(5, seed=2):
        assert_close(compiled(x), f(x))


@both_modes
def test_an_entry_of_zero_has_a_derivative(run):
    def f(x):
        matrix = coo(x)
        matrix.eliminate_zeros()
        return matrix.sum()

    assert run(nt.grad(f))(np.zeros(5)).tolist() == [1] * 5


def scaled_in_place(matrix):
    matrix *= 2


@pytest.mark.parametrize("use", [scaled_in_place, lambda a: a.data, lambda a: a[0]])
def test_the_rest_is_refused(use):
    with pytest.raises(nt.UnsupportedError, match="entries are traced"):
        nt.grad(lambda x: use(coo(x) @ FIXED.T))(X(5))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a, at: (x[0] * a).toarray(),
        lambda x, a, at: (a + sparse.coo_array((x, at))).toarray(),
        lambda x, a, at: sparse.coo_array((x, at)).T.dot(a).toarray(),
        lambda x, a, at: sparse.coo_array((x, at)) @ a.data[:4],
    ],
)
def test_jit_sees_a_change_to_a_matrix_or_a_pattern_from_outside(f):
    matrix, at = FIXED.copy(), tuple(map(np.copy, AT))
    compiled = nt.jit(lambda x: f(x, matrix, at))
    for changed in matrix.data, matrix.indices, at[0], np.zeros(1):
        assert_close(compiled(X(5)), f(X(5), matrix, at))
        changed[0] = 1


@both_modes
def test_scipys_functions_give_only_what_has_no_derivative(run):
    def f(x):
        return x[0] * csgraph.connected_components(sparse.coo_array((x, AT), shape=(5, 5)))[0]

    assert run(nt.grad(f))(X(5)).tolist() == [3, 0, 0, 0, 0]
    with pytest.raises(nt.TraceEscapeError, match="sparse matrix's entries"):
        run(nt.grad(lambda x: linalg.spsolve(sparse.diags_array(x, format="csr"), X(5)).sum()))(X(5))
