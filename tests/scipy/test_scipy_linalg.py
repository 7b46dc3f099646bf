"""`numtape.scipy.linalg` gives SciPy's values, dtypes and errors, and has derivatives to second order."""

import inspect

import numpy as np
import pytest
import scipy.linalg

import numtape as nt
from numtape.array.registry import resolve
from numtape.scipy import linalg
from tests.support.ops.harness import assert_same, both_modes, leaves, plain, run
from tests.support.ops.records.decompositions import Spaced
from tests.support.ops.records.factorizations import SINGULAR, Definite, Shuffled
from tests.support.ops.records.record import SUMMED, A, Given, Record, call

STRUCTURES = ["gen", "sym", "pos", "diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular"]
NOT_FINITE = Given([[1, np.inf], [0, 1]])


def cho_round_trip(module, a, b, lower=False):
    return module.cho_solve(module.cho_factor(a, lower), b)


def lu_round_trip(module, a, b, trans=0):
    return module.lu_solve(module.lu_factor(a), b, trans)


def residual_fit(module, *args):
    x, residues, rank, s = module.lstsq(*args)
    return x, residues, rank + np.int64(0), s


def squared_eigh(module, *args, **kwargs):
    """The signs of a subset of the vectors are not SciPy's."""
    w, v = module.eigh(*args, **kwargs)
    return w, v * v


#: No matrix here is symmetric or triangular, so reading the wrong part of one shows. The first of each is compiled.
CALLS = {
    "solve": [
        call(Definite(2, 3, 3), A(3, 2), assume_a="pos"),
        call(Shuffled(3, 3), A(2, 3, 1), transposed=True),
        *[call(Definite(4, 4), A(4), assume_a=structure) for structure in STRUCTURES],
        *[call(Definite(3, 3), A(3), True, assume_a=structure, transposed=True) for structure in STRUCTURES],
        call(A(), A()),
    ],
    "inv": [call(Shuffled(2, 2, 2)), call(Definite(3, 3), assume_a="pos", lower=True)],
    "solve_triangular": [
        call(Definite(5, 5), A(5)),
        *[call(Definite(3, 3), A(3, 2), trans, lower) for trans in (0, "T") for lower in (False, True)],
        call(A(2, 3, 3), A(3), unit_diagonal=True),
        call(Definite(34, 34), A(34, 2), trans=1),
    ],
    "cholesky": [call(Definite(3, 3)), call(Definite(2, 2, 2), lower=True), call(A(0, 0))],
    "cho_solve": [call((Definite(3, 3), False), A(3)), call((Definite(2, 3, 3), True), A(3, 2))],
    cho_round_trip: [call(Definite(3, 3), A(3, 2), lower=True), call(Definite(34, 34), A(34))],
    "lu": [call(Shuffled(2, 3, 3)), call(Shuffled(4, 4), True), call(Shuffled(4, 4), p_indices=True)],
    "solve_toeplitz": [call((Given([4.0, 1, 0.5]), A(3)), A(3, 2)), call(Given([4.0, 1, 0.5]), A(3))],
    "lu_factor": [call(Shuffled(2, 3, 3)), call(A(0, 0))],
    lu_round_trip: [call(Shuffled(4, 4), A(4)), call(Shuffled(2, 3, 3), A(3, 2), trans=1)],
    "solve_banded": [
        call((1, 2), A(4, 6, within=(1, 2)), A(6, 2)),
        call((1, 1), A(2, 3, 4, within=(1, 2)), A(4)),
        call((2, 0), A(3, 2, within=(1, 2)), A(3, 2, 1)),
        call((1, 1), A(3, 1), A(1)),
        call((0, 0), A(1, 3), A(3)),
    ],
    "expm": [call(A(2, 3, 3, within=(-1, 1))), call(A(1, 1)), call(A(0, 0))],
    "det": [call(A(2, 3, 3))],
    "norm": [call(A(3, 2), 2), call(A(4)), call(A(2, 3), 1, axis=1, keepdims=True)],
    "eigh": [
        call(Spaced(3, 3), Definite(3, 3)),
        call(Spaced(2, 3, 3)),
        call(Spaced(3, 3), lower=False, driver="evd"),
        call(Spaced(3, 3), eigvals_only=True),
    ],
    squared_eigh: [
        call(Spaced(4, 4), subset_by_index=[1, 2]),
        *[call(Spaced(3, 3), Definite(3, 3), lower=False, type=kind) for kind in (1, 2, 3)],
    ],
    "eigvalsh": [call(Spaced(3, 3), Definite(3, 3), subset_by_index=[0, 1])],
    "svd": [call(Spaced(3, 2)), call(Spaced(2, 4), False), call(Spaced(2, 2), compute_uv=False)],
    "svdvals": [call(Spaced(2, 3, 2))],
    "qr": [call(Spaced(3, 2), mode="economic"), call(Spaced(3, 2)), call(Spaced(3, 2), mode="r")],
    "pinv": [call(Spaced(3, 2)), call(Spaced(3, 3), atol=10.0, rtol=0.1, return_rank=True)],
    residual_fit: [call(Spaced(4, 2), A(4)), call(Spaced(4, 2), A(4, 2)), call(Spaced(2, 3), A(2), 0.7)],
    "block_diag": [call(A(2, 3), [1, 2], A(), A(2, 1, 2))],
    "toeplitz": [call(A(3), A(4)), call(A(3)), call([1, 2], A(2, 3)), call(A())],
}

BAD_CALLS = {
    "solve": [
        call(SINGULAR, A(2)),
        call(Given([[1.0, 2], [2, 1]]), A(2), assume_a="pos"),
        call(NOT_FINITE, A(2)),
        call(A(2, 3), A(2)),
        call(A(2, 2), A(3)),
        call(A(2, 2), A(2), assume_a="round"),
    ],
    "solve_triangular": [call(Given([[1.0, 2], [3, 0]]), A(2)), call(A(2, 2), NOT_FINITE), call(A(2, 2), A(3))],
    "cholesky": [call(SINGULAR), call(A(2, 3)), call(Given(-np.eye(34)))],
    "cho_solve": [call((A(2, 2), True), A(3))],
    "solve_banded": [
        call((1, 1), Given(np.ones((3, 2))), A(2)),
        call((0, 1), Given(np.zeros((2, 3))), A(3)),
        call((1, 1), A(2, 4), A(4)),
        call((1, 1), A(3, 4), A(5)),
    ],
    "expm": [call(A(2, 3)), call(A(3))],
    "eigh": [call(A(2, 2), SINGULAR), call(A(2, 2), subset_by_index=[0, 2]), call(A(2, 2), driver="gvd")],
    "qr": [call(A(3)), call(A(2, 2), mode="reduced")],
    "pinv": [call(A(2, 2), atol=-1)],
    "norm": [call(NOT_FINITE)],
}


def each_function(table):
    return pytest.mark.parametrize("key", table, ids=lambda key: getattr(key, "__name__", key))


def bound(key, module, sample):
    def function(*args, **kwargs):
        return getattr(module, key)(*args, **kwargs) if isinstance(key, str) else key(module, *args, **kwargs)

    return Record(function, [sample]).bound(sample)


def floats(f):
    return lambda *operands: [x for x in leaves(f(*operands)) if np.result_type(x).kind == "f"]


@pytest.mark.parametrize("name", linalg.__all__)
def test_signatures(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        # Each library has its own object that stands for an argument left out.
        return [(x.name, x.kind, object if type(x.default) is object else x.default) for x in found]

    assert parameters(linalg) == parameters(scipy.linalg)
    assert resolve(getattr(scipy.linalg, name)).real is getattr(linalg, name)


@each_function(CALLS)
def test_values(key):
    for sample in CALLS[key]:
        ours, theirs = bound(key, linalg, sample), bound(key, scipy.linalg, sample)
        assert_same(ours(*sample.draw()), theirs(*sample.draw()))
        assert_same(leaves(run(ours, sample.draw(), "eager")), leaves(theirs(*sample.draw())), SUMMED)


@each_function(CALLS)
def test_dtypes(key):
    sample = CALLS[key][0]
    for dtype in (np.float32, np.int64, np.int8):
        found = run(bound(key, linalg, sample), sample.draw(dtype), "eager")
        expected = bound(key, scipy.linalg, sample)(*sample.draw(dtype))
        assert [x.dtype for x in leaves(found)] == [np.asarray(x).dtype for x in leaves(expected)]


@each_function(CALLS)
@pytest.mark.slow
def test_derivatives(key):
    for sample in CALLS[key]:
        nt.check_grads(floats(bound(key, linalg, sample)), sample.draw(), order=2)


@each_function(CALLS)
def test_compiled(key):
    sample = CALLS[key][0]
    f, point = floats(bound(key, linalg, sample)), sample.draw()
    gradient = nt.grad(lambda point: sum(np.sum(np.sin(y)) for y in f(*point)))

    def derivatives(point):
        first, second = nt.jvp(gradient, (point,), ([np.cos(x) for x in point],))
        return [*f(*point), *first, *second]

    for found, expected in zip(nt.jit(derivatives)(point), derivatives(list(map(nt.tensor, point))), strict=True):
        np.testing.assert_allclose(found, plain(expected), rtol=0, atol=1e-12 * np.max(np.abs(found)))


@both_modes
@each_function(BAD_CALLS)
def test_errors(key, mode):
    for sample in BAD_CALLS[key]:
        with pytest.raises(ValueError) as theirs:
            bound(key, scipy.linalg, sample)(*sample.draw())
        with pytest.raises(ValueError, match=r"\n  at .*test_scipy_linalg.py") as ours:
            run(bound(key, linalg, sample), sample.draw(), mode)
        assert ours.type is theirs.type


def test_unsupported_options():
    with pytest.raises(nt.UnsupportedError, match="subset_by_value"):
        linalg.eigh(nt.tensor(np.eye(2)), subset_by_value=(0, 2))
    with pytest.raises(nt.UnsupportedError, match="pivoting"):
        linalg.qr(nt.tensor(np.eye(2)), pivoting=True)
    with pytest.raises(nt.UnsupportedError, match="gesvd"):
        linalg.svd(nt.tensor(np.eye(2)), lapack_driver="gesvd")
    with pytest.raises(nt.UnsupportedError, match="not square"):
        linalg.lu_factor(nt.tensor(np.ones((2, 3))))


def test_what_is_not_read_may_hold_anything():
    band, b = np.array([[np.nan, 1, 2], [4, 5, 6], [1, 1, np.nan]]), np.arange(3.0)
    triangle = np.where(np.tri(3), 2 + np.eye(3), np.nan)

    def f(band, triangle):
        x = linalg.solve_banded((1, 1), band, b, check_finite=False)
        x = linalg.solve_triangular(triangle, x, lower=True, check_finite=False)
        return np.sum(linalg.cho_solve((triangle.T, False), x, check_finite=False))

    gradient = nt.grad(f, (0, 1))
    assert_same(gradient(band, triangle), gradient(np.nan_to_num(band), np.nan_to_num(triangle)))


def test_a_banded_gradient_holds_no_square_matrix():
    band, b = np.full((3, 1000), [[1.0], [4], [1]]), np.ones(1000)
    graph = nt.trace(nt.grad(lambda band, b: np.sum(linalg.solve_banded((1, 1), band, b) ** 2), (0, 1)), band, b)
    assert max(node.size for node in graph.walk()) < 4 * len(b)


def test_expm_where_a_matrix_has_no_basis_of_eigenvectors():
    for a in (np.zeros((2, 2)), np.array([[1.0, 1], [0, 1]])):
        nt.check_grads(linalg.expm, (a,), order=3)


def test_expm_along_a_huge_direction():
    a, direction = np.array([[0.1, 1], [-2, 0.3]]), np.array([[1.0, 2], [3, 4]])

    def curvature(size):
        return nt.jvp(lambda a: nt.jvp(linalg.expm, (a,), (size * direction,))[1], (a,), (size * direction,))[1]

    np.testing.assert_allclose(curvature(1e100) / 1e200, curvature(1), rtol=0, atol=1e-13)


def test_complex_matrices_are_refused():
    a = nt.tensor(np.eye(2) * 1j)
    for function in (linalg.cholesky, linalg.eigh, linalg.svd, lambda b: linalg.solve_triangular(np.eye(2), b)):
        with pytest.raises(nt.UnsupportedError, match="complex"):
            function(a)
