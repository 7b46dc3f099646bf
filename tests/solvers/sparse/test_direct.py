"""`spsolve` and the factorizations."""

import functools
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import MatrixRankWarning, factorized, spilu, splu, spsolve, spsolve_triangular

import numtape as nt
from numtape.ops.linalg import sparse as sparse_ops
from numtape.scipy.sparse import lu
from tests.support.complex.harness import X, assert_close, both_modes
from tests.support.sparse_systems import DAMPED, LOAD, POINT, SKEWED, N, assert_differentiable, definite, unsymmetric

FACTORS, COMPLEX_FACTORS = splu(SKEWED), splu(DAMPED)

CALLS = {
    "entries": lambda x: spsolve(unsymmetric(x), LOAD),
    "several sides": lambda x: [spsolve(unsymmetric(x), X(N, 3) * x[0], "NATURAL"), spsolve(SKEWED, x[:, None])],
    "sparse sides": lambda x: spsolve(unsymmetric(x), SKEWED).toarray(),
    "complex": lambda x: [spsolve(DAMPED, x), spsolve(SKEWED, 1j * x + 1), spsolve(DAMPED + definite(x), X(N, 2))],
    "factors from outside": lambda x: [FACTORS.solve(x, "T"), *(COMPLEX_FACTORS.solve(x, trans) for trans in "NTH")],
    "factors": lambda x: [splu(unsymmetric(x)).solve(LOAD, "T"), splu(DAMPED + definite(x)).solve(1j * x, trans="T")],
    "triangle": lambda x: spsolve_triangular(sparse.triu(unsymmetric(x), format="csr"), x, False, unit_diagonal=True),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives(name):
    assert_differentiable(CALLS[name])


def test_entries_that_repeat_and_a_transpose():
    rows, columns = np.array([0, 1, 0, 0, 1]), np.array([0, 1, 1, 0, 1])

    def by_numpy(x):
        return np.linalg.solve(np.array([[x[0] + x[3], 0], [x[2], x[1] + x[4]]]), x[5:7])

    found = nt.jacobian(lambda x: lu.solve(x[:5], rows, columns, 2, x[5:7], is_transposed=True))(POINT)
    assert_close(found, nt.jacobian(by_numpy)(POINT))


@both_modes
def test_lanes_with_matrices_of_their_own(run):
    points = np.array([POINT, 2 * POINT, POINT[::-1]])
    found = run(nt.vmap(nt.jacobian(lambda x: spsolve(unsymmetric(x), LOAD))))(points)
    dense = nt.jacobian(lambda x: np.linalg.solve(SKEWED.toarray() * x, LOAD))
    assert_close(found, np.array(list(map(dense, points))))


@pytest.fixture
def factorizations(monkeypatch):
    made, factorize = [], lu._factorize
    monkeypatch.setattr(lu, "_factorize", lambda *args: made.append(None) or factorize(*args))
    return made


def stepped(solve, u):
    for _ in range(12):
        u = solve(np.sin(u) + LOAD)
    return u @ u


def nonlinear(x):
    u = LOAD
    for _ in range(5):
        u = spsolve(definite(x + u**2), LOAD)
    return u @ u


@both_modes
@pytest.mark.parametrize(
    ("f", "count"),
    [
        (lambda x: stepped(factorized(definite(x)), x), 1),
        (lambda x: stepped(functools.partial(spsolve, definite(x)), x), 1),
        (nonlinear, 5),
    ],
)
def test_each_matrix_is_factorized_once_in_a_call(run, f, count, factorizations):
    gradient = run(nt.grad(f))
    first = gradient(POINT)
    factorizations.clear()
    np.testing.assert_array_equal(gradient(POINT), first)
    assert len(factorizations) == count
    assert first @ LOAD == pytest.approx((f(POINT + 1e-6 * LOAD) - f(POINT - 1e-6 * LOAD)) / 2e-6, rel=1e-6)


def test_a_hessian_takes_one_factorization(factorizations):
    hessian = nt.jit(nt.hessian(lambda x: np.sum(spsolve(unsymmetric(x), LOAD) ** 2)))(POINT)
    assert len(factorizations) == 1
    assert_close(hessian, nt.hessian(lambda x: np.sum(np.linalg.solve(SKEWED.toarray() * x, LOAD) ** 2))(POINT))


def test_a_constant_matrix_is_factorized_again_only_if_it_changes(factorizations):
    matrix = sparse.eye_array(N, format="csc")
    gradient = nt.jit(nt.grad(lambda x: np.sum(spsolve(matrix, x) ** 2)))
    for x in POINT, LOAD:
        assert_close(gradient(x), 2 * x)
    assert len(factorizations) == 1
    matrix.data *= 2
    assert_close(gradient(POINT), POINT / 2)


def test_factors_that_were_dropped_are_made_again(monkeypatch):
    expected = nt.grad(nonlinear)(POINT)
    monkeypatch.setattr(sparse_ops, "_KEPT_BYTES", 0)
    np.testing.assert_array_equal(nt.grad(nonlinear)(POINT), expected)


def test_factors_do_not_pile_up():
    def alive():
        gc.collect()
        return sum(type(x) is sparse_ops._Factors for x in gc.get_objects())

    def f(x):
        return spsolve(definite(x), LOAD).sum()

    before, functions = alive(), [nt.grad(f), nt.jit(f), nt.jit(nt.grad(f))]
    for step in range(10):
        for function in functions:
            function(POINT + step)
    assert alive() <= before + 2


def test_threads_share_a_compiled_solve():
    gradient, points = nt.jit(nt.grad(nonlinear)), [POINT + k for k in range(16)]
    expected = list(map(gradient, points))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(gradient, points)), expected)


@both_modes
def test_a_singular_matrix(run):
    x = np.array([1.0, 0, 2])
    with pytest.warns(MatrixRankWarning, match="exactly singular"):
        value, gradient = run(nt.value_and_grad(lambda x: spsolve(sparse.diags_array(x), np.ones(3))[0]))(x)
    assert np.isnan([value, *gradient]).all()
    with pytest.raises(RuntimeError, match="exactly singular"):
        run(nt.grad(lambda x: splu(sparse.diags_array(x)).solve(np.ones(3))[0]))(x)


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda x: spsolve(definite(x)[1:], x), ValueError, "must be square"),
        (lambda x: spsolve(definite(x), x[1:]), ValueError, "dimension mismatch"),
        (lambda x: FACTORS.solve(x, "X"), ValueError, "trans must be"),
        (lambda x: FACTORS.solve(1j * x), TypeError, "Cannot cast"),
        (lambda x: splu(definite(x)).U, nt.UnsupportedError, r"\.U of the factors"),
        (lambda x: spilu(definite(x)).solve(LOAD), nt.TraceEscapeError, "incomplete factorization"),
    ],
)
def test_errors(f, error, text):
    with pytest.raises(error, match=rf"(?s){text}.*test_direct\.py"):
        nt.grad(lambda x: f(x).sum())(POINT)
