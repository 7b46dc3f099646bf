"""The pattern of a graph. Nothing here is compiled: the oracle is the eager, dense Jacobian."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import linalg, sparse, special

import numtape as nt
from numtape.analysis.sparsity import paths, patterns, walk
from tests.support.ops.derivatives import DIFFERENTIABLE, differentiable_form, directions
from tests.support.ops.harness import each

N = 12


def pattern(f, *args):
    graph = nt.trace(f, *args, optimize=False)
    return patterns(graph, [number == 0 for number in range(len(graph.inputs))])[0]


def band(*offsets):
    return sum(np.eye(N, k=k) for k in offsets) != 0


def overwritten(x):
    y = x * x[0]
    y[2:] = np.sin(x[2:])
    y[[0, 1, 0]] = x[[5, 6, 7]]
    return y


def scattered(x):
    y = x[:4].copy()
    np.add.at(y, [0, 3, 0, 0], x[4:8] * x[8:])
    return y


def delayed(x):
    out, before = np.zeros(N), x[0]
    for i in range(1, N):
        now = np.exp(x[i])
        out[i], before = now * before, now
    return out


def swept_in_place(x):
    u = x.reshape(3, 4).copy()
    for i in range(1, 3):
        for j in range(i, 4):
            u[i, j] += u[i - 1, j] * u[i, j - 1]
    return u


def with_boundaries(x):
    out = np.zeros(N)
    for i in range(N):
        if i == 0:
            out[i] = np.exp(x[5])
        else:
            out[i] = np.exp(x[i] - x[i - 1])
    return out


def with_strides(x):
    out, i, k = np.zeros(N), 1, 0
    while i < N:
        out[k], i, k = x[i] * x[i - 1], i + 1 + k % 2, k + 1
    return out


def diffused(x):
    for _ in range(3):
        x = x + 0.1 * np.sin(np.roll(x, 1))
    return x


def blocks(x):
    return x.reshape(3, 2, 2) + 3 * np.eye(2)


EXACT = {
    "slices": lambda x: np.concatenate([x[::2] * x[1::2], x.reshape(3, 4).T[1]]),
    "gather": lambda x: x[[3, 3, -1]] * x[:3],
    "broadcast": lambda x: x[:3, None] * x[8:],
    "sum": lambda x: np.sum(x.reshape(3, 4) ** 2, axis=0),
    "prod": lambda x: np.prod(x.reshape(3, 4), axis=1),
    "norm": lambda x: np.linalg.norm(x.reshape(4, 3), axis=1),
    "cumsum": lambda x: np.cumsum(x.reshape(3, 4), axis=1),
    "cumprod": lambda x: np.cumprod(x[::-1]),
    "constant condition": lambda x: np.where(np.arange(N) % 3 == 0, x, x[::-1]),
    "no derivative": lambda x: x * np.floor(5 + x[::-1]) + nt.stop_gradient(x.sum()),
    "matmul": lambda x: x[:6].reshape(3, 2) @ x[6:].reshape(2, 3),
    "batched matmul": lambda x: blocks(x) @ blocks(x[::-1]),
    "literal matrices": lambda x: np.tri(3) @ x.reshape(3, 4) @ np.eye(4, k=1),
    "sparse matrix": lambda x: sparse.diags_array([1.0, 2.0], offsets=[0, 3], shape=(N, N)) @ x**2,
    "convolve": lambda x: np.convolve(x[:9], x[9:]),
    "solve": lambda x: np.linalg.solve(blocks(x), np.ones((3, 2, 1))),
    "det": lambda x: np.linalg.det(blocks(x)),
    "slogdet": lambda x: np.linalg.slogdet(blocks(x))[1],
    "expm": lambda x: linalg.expm(blocks(x)),
    "fft": lambda x: np.abs(np.fft.rfft(x.reshape(4, 3), axis=0)),
    "bessel": lambda x: special.jv(1.5, x),
    "scan": lambda x: nt.scan(lambda before, now: (now, before * now), 1.0, x)[1],
    "checkpoint": nt.checkpoint(lambda x: x[1:] * x[:-1]),
    "gradient of a loop": nt.grad(lambda x: np.sum(delayed(x))),
    **{
        f.__name__: f
        for f in (overwritten, scattered, delayed, swept_in_place, with_boundaries, with_strides, diffused)
    },
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_patterns(name):
    x = np.random.default_rng(0).uniform(0.5, 1, N)
    assert_array_equal(pattern(EXACT[name], x).toarray(), nt.jacobian(EXACT[name])(x).reshape(-1, N) != 0)


@each(DIFFERENTIABLE)
def test_no_function_has_a_derivative_outside_its_pattern(record):
    f, point = differentiable_form(record, record.samples[0])

    def flat(x):
        return np.concatenate([np.ravel(y) for y in f(x, *point[1:])])

    found, x = pattern(flat, point[0]).toarray(), point[0]
    for column in range(0, x.size, 1 + x.size // 3):
        # These are all the columns that the rows which lack this one may not depend on.
        rows = ~found[:, column]
        moved = np.where(found[rows].any(axis=0).reshape(x.shape), 0, directions([x])[0])
        assert not nt.jvp(flat, (x,), (moved,))[1][rows].any()


def until_negative(x):
    out = np.zeros(N)
    for i in range(1, N):
        if x[i] < 0:
            break
        out[i] = x[i - 1]
    return out


def roots(x):
    y = x + 1
    while np.max(np.abs(y * y - x)) > 1e-12:
        y = (y + x / y) / 2
    return y


def spreading(x):
    while x[0] < 5:
        x = x + np.append(x[1:], 1.0)
    return x


def put_at_the_largest(x):
    y = x.reshape(3, 4).copy()
    y[1, np.argmax(y[0])] = y[2, 0]
    return y


def upwind(x):
    i = np.arange(N)
    return x[np.where(x > 0, i - 1, (i + 1) % N)]


def with_more(base, rows, columns):
    base[rows, columns] = True
    return base


STRUCTURAL = {
    "where": (lambda x: np.where(x > 0, x, np.append(x[1:], 0.0)), band(0, 1)),
    "maximum": (lambda x: np.maximum(x, x[::-1]), band(0) | band(0)[::-1]),
    "cond": (lambda x: nt.cond(x[0] > 0, np.sin, lambda x: x[::-1], x), band(0) | band(0)[::-1]),
    "sort": (lambda x: np.sort(x.reshape(3, 4)), np.kron(np.eye(3), np.ones((4, 4))) != 0),
    "index along one axis": (lambda x: x.reshape(3, 4)[:, np.argmax(x[:4])], np.kron(np.eye(3), np.ones(4)) != 0),
    "index into a slice": (lambda x: x[4:8][(x[:2] > 0) * np.argmax(x) % 4], np.tile(np.arange(N) // 4 == 1, (2, 1))),
    "write along one axis": (put_at_the_largest, with_more(band(0), slice(4, 8), 8)),
    "one of two indices": (upwind, band(-1, 1, N - 1, 1 - N)),
    "break": (until_negative, band(-1)),
    "while": (roots, band(0)),
    "gradient of a while": (nt.grad(lambda x: np.sum(roots(x))), band(0)),
    "while that spreads": (spreading, band(*range(N))),
}


@pytest.mark.parametrize("name", STRUCTURAL)
def test_whatever_the_data_may_choose_counts(name):
    f, expected = STRUCTURAL[name]
    assert_array_equal(pattern(f, np.ones(N)).toarray(), expected)


def test_a_matrix_for_each_output_and_columns_for_the_varying_inputs():
    graph = nt.trace(lambda a, b, c: (a * b, c[:1] + a), np.ones(2), np.ones(2), np.ones(3))
    first, second = patterns(graph, [True, False, True])
    assert_array_equal(first.toarray(), [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0]])
    assert_array_equal(second.toarray(), [[1, 0, 1, 0, 0], [0, 1, 1, 0, 0]])


def test_a_long_loop_of_equal_trips_is_taken_at_once():
    def f(x):
        return nt.fori_loop(0, 10**9, lambda _, y: np.sin(y) * x, x)

    assert_array_equal(pattern(f, np.ones(N)).toarray(), band(0))


def test_a_dense_row_makes_no_dense_block_on_its_way():
    assert pattern(lambda x: np.sum(np.cumsum(x - x.mean()) ** 2), np.ones(100_000)).nnz == 100_000


def test_beyond_the_budget_a_pattern_only_grows(monkeypatch):
    exact = pattern(delayed, np.ones(N)).toarray()
    monkeypatch.setattr(walk, "_LEAST_BUDGET", 200)
    monkeypatch.setattr(walk, "_BUDGET_PER_SWEEP", 0)
    coarse = pattern(delayed, np.ones(N)).toarray()
    assert (coarse >= exact).all()
    assert coarse.sum() > exact.sum()


@pytest.mark.parametrize("bytes_per_edge", [0, 2**40], ids=["elimination", "bits"])
@pytest.mark.parametrize("seed", range(4))
def test_paths_in_a_graph_with_cycles(seed, bytes_per_edge, monkeypatch):
    monkeypatch.setattr(paths, "_BYTES_PER_EDGE", bytes_per_edge)
    edges = np.random.default_rng(seed).random((90, 90)) < 0.025
    edges[:11] = edges[:, -9:] = False
    found = paths.reachable(paths.without_cycles(sparse.csr_array(edges)), (9, 11), np.arange(90) // 4)
    assert_array_equal(found.toarray(), np.linalg.matrix_power(edges | np.eye(90, dtype=bool), 90)[-9:, :11])
