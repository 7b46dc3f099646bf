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


def csr(x):
    return coo(x).tocsr()


def old_csc(x):
    return sparse.csc_matrix((x, AT))


def arrays(*matrices):
    return [matrix.toarray() for matrix in matrices]


def assembled(x, kind):
    matrix = same = kind((6, 6))
    for e in range(5):
        for i, j, sign in (e, e, 1), (e + 1, e + 1, 1), (e, e + 1, -1), (e + 1, e, -1):
            matrix[i, j] += sign * x[e]
    matrix[0, :] = 0
    matrix[0, 0] = 1
    matrix[np.ix_([2, 4], [2, 4])] += x[:4].reshape(2, 2)
    return same.tocsr().toarray()


def with_diagonals_set(x):
    matrices = FIXED.copy(), sparse.lil_array((3, 4)), csr(x).tolil()
    for k, matrix in enumerate(matrices):
        matrix.setdiag(x[:3] if k < 2 else x[4], k)
    return arrays(*matrices)


def with_data_written(x):
    replaced, written, traced, banded = FIXED.copy(), FIXED.copy(), csr(x), sparse.eye_array(5)
    replaced.data = values = replaced.data * x[0]
    values *= 2
    written.data[:5] *= x
    traced.data[traced.indptr[2] :] = 0
    traced.data *= x[1]
    banded.data[0] = x
    return [*arrays(replaced, written + replaced, written[1:], traced, banded), replaced.T @ x[:3]]


def updated(x):
    scaled, divided, summed = names = FIXED.copy(), csr(x), FIXED
    scaled *= x[0]
    divided /= x[1]
    summed += csr(x)
    return arrays(*names, summed)


def updated_in_a_loop(x):
    matrix, u = csr(x), np.ones(4)
    for _ in range(6):
        same = matrix.tocsr()
        same *= 0.9
        u = u + matrix.T @ np.sin(u[:3])
    return u


def kinds(x):
    answers = sparse.issparse(csr(x)), sparse.isspmatrix(csr(x)), sparse.isspmatrix_csc(old_csc(x)), sparse.issparse(x)
    return x[0] * np.array([*answers, isinstance(csr(x), sparse.csr_array), isinstance(csr(x), sparse.spmatrix)])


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
    "padded diagonals": lambda x: arrays(sparse.spdiags([x, 2 * x], [-1, 2], 5, 4), sparse.dia_array((x, 1), (5, 5))),
    "from dense": lambda x: arrays(sparse.csr_array(np.outer(x, x)), sparse.csc_matrix([[x[0], 0], [1, x[1]]])),
    "converted": lambda x: [*arrays(sparse.csr_matrix(coo(x)), coo(x).todia(), coo(x).reshape(2, 6)), coo(x).todense()],
    "kron": lambda x: arrays(sparse.kron(coo(x), FIXED), sparse.kronsum(FIXED[:, :3], sparse.diags(x))),
    "blocks": lambda x: arrays(
        sparse.bmat([[old_csc(x), x[:3, None]], [FIXED, None]]),
        sparse.block_diag([coo(x), X(2, 2)]),
        sparse.vstack([sparse.tril(coo(x)), sparse.triu(coo(x), 1), FIXED]),
    ),
    "slices": lambda x: arrays(csr(x)[[2, 0]][:, [3, 1]], csr(x)[np.ix_([0, 0], [1, 2])], old_csc(x)[1:, ::2]),
    "elements": lambda x: [csr(x)[0, 1], csr(x)[0, 0], csr(x)[AT], old_csc(x)[AT], old_csc(x)[2].toarray()],
    "elementwise": lambda x: arrays(coo(x).multiply(FIXED), FIXED.multiply(x[:4]), coo(x).power(2), np.abs(csr(x))),
    "powers": lambda x: arrays(old_csc(x)[:, :3] ** 2, csr(x) ** 2, FIXED / x[0]),
    "reductions": lambda x: [old_csc(x).sum(1), old_csc(x).mean(0), coo(x).diagonal(1), coo(x).trace(-1), coo(x).max()],
    "norms": lambda x: [linalg.norm(coo(x)), linalg.norm(sparse.coo_matrix(coo(x)), 1), linalg.norm(coo(x), axis=1)],
    "storage": lambda x: [coo(x).data, csr(x).data, old_csc(x).data * x[old_csc(x).indices], x[csr(x).indptr]],
    "complex": lambda x: arrays(coo(x * (1 + 2j)).conj().T @ FIXED, (FIXED + 1j * csr(x)).imag),
    "lil": lambda x: assembled(x, sparse.lil_matrix),
    "dok": lambda x: assembled(x, sparse.dok_array),
    "setdiag": with_diagonals_set,
    "data": with_data_written,
    "updated": updated,
    "updated in a loop": updated_in_a_loop,
    "kinds": kinds,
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


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (lambda a: a.nonzero(), r"\.nonzero on a sparse matrix"),
        (lambda a: a > 0, "this use of a sparse matrix"),
        (lambda a: a.tolil().data, r"\.data of a lil matrix"),
        (lambda a: setattr(a, "row", AT[0]), r"a write to \.row"),
        (lambda a: sparse.csr_array(a.toarray()).nnz, "made from a traced dense array"),
    ],
)
def test_the_rest_is_refused(use, reason):
    with pytest.raises(nt.UnsupportedError, match=rf"(?s){reason}.*test_traced_sparse\.py"):
        nt.grad(lambda x: use(coo(x)))(X(5))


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

    def from_dense(x):
        return x[0] * csgraph.connected_components(sparse.csr_array(np.diag(x)))[0]

    assert run(nt.grad(f))(X(5)).tolist() == [3, 0, 0, 0, 0]
    assert run(nt.grad(from_dense))(X(5)).tolist() == [5, 0, 0, 0, 0], "a zero is no edge"
    with pytest.raises(nt.TraceEscapeError, match="sparse matrix's entries"):
        run(nt.grad(lambda x: csgraph.shortest_path(sparse.diags_array(x**2, offsets=1))[0, 2]))(X(5))


@both_modes
@pytest.mark.parametrize("format", ["csr", "lil"])
def test_a_matrix_from_outside_is_of_use_after_a_write(run, format, uncompiled):
    matrix = sparse.eye_array(5, format=format)

    def f(x):
        matrix.setdiag(x)
        return linalg.spsolve(matrix.tocsc(), np.ones(5)).sum()

    assert_close(run(nt.grad(f))(X(5)), -1 / X(5) ** 2)
    assert_close(f(X(5, seed=2)), np.sum(1 / X(5, seed=2)))


def test_a_write_reaches_the_name_that_a_branch_has_chosen(uncompiled):
    def f(x):
        first = csr(x).tolil()
        chosen = first if x[0] > 0 else csr(2 * x).tolil()
        first[0, 0] = 1.0
        return chosen.toarray()

    compiled = nt.jit(f)
    for x in abs(X(5)), -abs(X(5)):
        assert_close(compiled(x), f(x))


def test_a_result_whose_data_was_written_has_its_tangent():
    def f(x):
        matrix = sparse.csr_array(np.eye(2))
        matrix.data[:] = x**2
        return matrix

    _, tangent = nt.jvp(f, (np.array([1.0, 2.0]),), (np.ones(2),))
    np.testing.assert_array_equal(tangent.toarray(), np.diag([2, 4]))
