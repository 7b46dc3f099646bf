"""Loops that become array code, strips or tasks, and compute what they did."""

import math

import numba
import numpy as np
import pytest

import numtape as nt
from asv_benchmarks.spelled_programs import SPELLINGS
from numtape.optimize.loops import restructuring
from numtape_kernels.cpu import tasks
from tests.support.loops.harness import logged_elements, workspace_bytes
from tests.support.loops.nests import agrees, lowered, verdicts

X = np.random.default_rng(0).normal(size=(22, 6))
BINS = np.arange(22) ** 2 % 5


def a_map_and_a_sum(x):
    y, total = np.zeros(len(x)), 0.0
    for i in range(len(x)):
        y[i] = x[i, 0] * x[i, 1]
        total -= math.sin(y[i])
    return total + np.sum(y**2)


def a_scatter(x):
    totals = np.zeros(5)
    for i in range(len(x)):
        totals[BINS[i]] += x[i, 0] ** 2
    return np.sum(np.sin(totals))


def the_last_write_wins(x):
    latest = np.zeros(5)
    for i in range(len(x)):
        latest[BINS[i]] = x[i, 0] ** 2
    return np.sum(np.sin(latest))


def guarded_functions(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        if x[i, 0] > 0:
            y[i] = math.log(x[i, 0])
        elif i + 1 < len(x):
            y[i] = x[i + 1, 1] * math.sqrt(-x[i, 0])
    return np.sum(y**2)


def a_periodic_stencil(x):
    n, total = len(x), 0.0
    for i in range(n):
        total += (x[(i + 1) % n, 0] - x[i - 2, 0]) * x[i - 1, 0]
    return total


def reads_ahead_of_its_writes(x):
    y = x[:, 0].copy()
    for i in range(len(y) - 1):
        y[i] = np.sin(y[i + 1]) * y[i]
    return np.sum(y * y)


def the_nearest_row(x):
    nearest, partner, where = np.inf, 0.0, -1
    for i in range(1, len(x)):
        distance = 0.0
        for j in range(x.shape[1]):
            distance += (x[i, j] - x[0, j]) ** 2
        if distance < nearest and x[i, 1] > -1:
            nearest, partner, where = distance, x[i, 2], i
    return nearest * partner + where


def scratch_space(x):
    hidden, total = np.empty(6), 0.0
    for s in range(len(x)):
        for j in range(6):
            hidden[j] = 0.0
        for i in range(6):
            for j in range(6):
                hidden[j] += x[s, i] * x[i, j]
        total += np.sum(hidden**2)
    return total + hidden[2]


def counted_by_hand(x):
    flat, i, at, total = x.ravel(), 0, 0, 0.0
    while i < len(x):
        total += flat[at] * flat[at + 1] * i
        at += 6
        i += 1
    return total * at


def flags_and_counts(x):
    found, count, total = False, 0, 0.0
    for row in x:
        if row[0] > 1:
            found = True
            count += 1
        total += np.sum(np.tanh(x[:6] @ row))
    return total * count * found


def checked_branches(x):
    total, worst, least = 0.0, 0.0, np.inf
    for i in range(len(x)):
        if x[i, 0] > 0:
            total += math.log(x[i, 0])
            worst = max(worst, math.sqrt(x[i, 0]))
        else:
            total -= math.sqrt(-x[i, 0])
            if (size := math.log(1 - x[i, 0])) < least:
                least = size
    return total + worst * least


def shrinking_slices(x):
    similar = np.zeros((6, 6))
    for item in range(5):
        similar[item, item + 1 :] = x[:, item] @ x[:, item + 1 :]
    return np.sum(similar**2)


def sums_of_rows(x):
    centres, forces = np.zeros((5, 6)), np.zeros(x.shape)
    for i in range(len(x)):
        centres[BINS[i]] += x[i]
        for j in range(len(x)):
            forces[i] += x[i, 0] * x[j]
            forces[j, :3] -= x[i, 1] * x[j, 3:]
    return np.sum(centres**2) + np.sum(np.sin(forces))


STRAIGHT = [
    a_map_and_a_sum,
    a_scatter,
    the_last_write_wins,
    guarded_functions,
    a_periodic_stencil,
    reads_ahead_of_its_writes,
    the_nearest_row,
    checked_branches,
    scratch_space,
    counted_by_hand,
    flags_and_counts,
    shrinking_slices,
    sums_of_rows,
]


@pytest.mark.parametrize("f", STRAIGHT, ids=lambda f: f.__name__)
def test_no_loop_is_left(f):
    assert nt.trace(nt.value_and_grad(f), X).loops() == []
    agrees(f, X)


@pytest.fixture
def scaled_down(monkeypatch):
    for name, value in {"_MOST_AT_ONCE": 16, "_OVER_OPERANDS": 0, "_STRIP": 5, "_LITTLE_WORK": 0}.items():
        monkeypatch.setattr(restructuring, name, value)
    for name, value in {"_FEWEST_LOOPING_LANES": 4, "_VECTOR": 4, "_WORTH_VECTORS": 4}.items():
        monkeypatch.setattr(restructuring, name, value)
    monkeypatch.setattr(tasks, "TASK_WORK", 10)
    monkeypatch.setattr(tasks, "CLAIM_WORK", 1)


@pytest.mark.parametrize("f", STRAIGHT[:8], ids=lambda f: f.__name__)
def test_in_strips_with_a_rest(f, scaled_down):
    assert nt.trace(f, X).loops()
    agrees(f, X)


def around_a_recurrence(x):
    total = 0.0
    for i in range(len(x)):
        state = 1.0
        for j in range(6):
            state = np.sin(state) * x[i, j] + x[0, j]
        total += state**2
    return total


def trajectories(x):
    paths = np.ones_like(x)
    for i in range(len(x)):
        for t in range(1, 6):
            paths[i, t] = np.sin(paths[i, t - 1]) * x[i, t] + x[1, 1]
    return np.sum(paths**2)


def a_triangle(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += math.exp(-((x[i, 0] - x[j, 1]) ** 2))
    return total


def each_until_it_converges(x):
    roots = np.zeros(len(x))
    for i in range(len(x)):
        root = 1.0
        while abs(root * root - 1 - x[i, 0] ** 2) > 1e-14:
            root = (root + (1 + x[i, 0] ** 2) / root) / 2
        roots[i] = root
    return np.sum(np.sin(roots))


def a_loop_in_a_branch(x):
    total = 0.0
    for i in range(len(x)):
        if x[i, 0] > 0:
            for j in range(i):
                total += np.sin(x[i, 1] * x[j, 2])
    return total


LOOPING = [around_a_recurrence, trajectories, a_triangle, each_until_it_converges, a_loop_in_a_branch]


@pytest.mark.parametrize("f", LOOPING)
def test_threads_share_a_loop_around_loops(f, scaled_down, threads):
    assert lowered(f, X).loops()[0].is_parallel
    agrees(f, X)
    step = nt.jit(nt.value_and_grad(f))
    assert len({threads(n) or np.append(*step(X)).tobytes() for n in (1, 2, 5)}) == 1


@pytest.mark.parametrize("f", [around_a_recurrence, trajectories])
def test_second_derivatives_of_strips(f, scaled_down):
    def slope(x):
        return np.sum(nt.grad(f)(x) * X)

    np.testing.assert_allclose(nt.jit(nt.grad(slope))(X), nt.hvp(f)(X, X), rtol=1e-9, atol=1e-12)


def test_an_iteration_is_reversed_straight_after_its_forward_pass():
    x = np.zeros((100_000, 6))
    graph = nt.trace(nt.value_and_grad(around_a_recurrence), x)
    assert sum(loop.is_independent for loop in graph.loops()) == 1
    assert 0 < logged_elements(graph) < 5000


def test_a_large_nest_runs_in_strips():
    def pairs(x):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(x)):
                total += 1 / math.sqrt(1 + (x[i] - x[j]) ** 2)
        return np.log(total)

    graph = nt.trace(nt.value_and_grad(pairs), np.zeros(20_000))
    assert 20_000 < max(node.size for node in graph.walk()) <= 200_000


@pytest.mark.parametrize("count", [-1, 0, 3, 4, 17, 22])
@pytest.mark.parametrize("first", [0, -3])
def test_a_traced_count(count, first, scaled_down):
    def f(x, first, count):
        y = np.zeros(len(x))
        for i in range(first, first + count):
            y[i] += x[i, 0] * x[i, 1]
        return np.sum(np.sin(y))

    arguments = X, np.int64(first), np.int64(count)
    assert verdicts(f, *arguments)[0].startswith("vectorized 4 iterations at a time")
    agrees(f, *arguments)


@pytest.mark.parametrize("name", ["loop_product", "per_sample", "scratch_accumulator", "shrinking_products"])
def test_a_spelled_out_product_is_a_matrix_product(name):
    program, _, make = SPELLINGS[name]
    graph = lowered(program, *make())
    large = [x for x in graph.nodes if x.op.name == "matmul" and x.op.is_large(*(y.shape for y in x.inputs))]
    assert len(large) >= 2
    assert graph.loops() == []


def test_a_sum_of_the_users_stays_a_sum():
    assert nt.trace(lambda x: np.sum(x[:, None] * x, axis=2), np.ones((40, 40))).count("matmul") == 0
    graph = lowered(lambda x: np.sum(np.sum(x[:, None] * x, axis=2) ** 2), np.ones((40, 40)))
    assert any(node.op.name == "sum" and node.shape == (40, 40) for node in graph.nodes)


def test_numbas_prange_is_proved_like_any_loop():
    @numba.njit(parallel=True)
    def racy(x):
        y = x[:, 0].copy()
        for i in numba.prange(1, len(y)):
            y[i] = np.sin(y[i - 1]) + y[i]
        return y[-1]

    assert nt.jit(racy)(X) == pytest.approx(racy.py_func(X), rel=1e-14)
    assert len(nt.trace(racy, X).loops()) == 1


def best_first(x):
    best = x[0]
    for i in range(1, len(x)):
        best = max(best, x[i])
    return best


def new_first(x):
    best = x[0]
    for i in range(1, len(x)):
        best = max(x[i], best)
    return best


def by_numpy(x):
    best = x[0]
    for i in range(1, len(x)):
        best = np.maximum(best, x[i])
    return best


def the_first_winner(x):
    best = x[0]
    for i in range(1, len(x)):
        if x[i] > best:
            best = x[i]
    return best


def the_last_winner(x):
    best = x[0]
    for i in range(1, len(x)):
        if best <= x[i]:
            best = x[i]
    return best


@pytest.mark.parametrize("f", [best_first, new_first, by_numpy, the_first_winner, the_last_winner])
def test_a_running_maximum_keeps_its_ties_and_nans(f):
    assert nt.trace(f, np.zeros(6)).loops() == []
    step, nan = nt.jit(nt.value_and_grad(f)), np.nan
    rows = [[1, 5, 2, 3, 0, 4], [5, 1, 5, 2, 0, 0], [1, 5, 5, 2, 5, 5], [5, 5, 5, 1, 5, 0], [9, 1, 2, 3, 4, 5]]
    for x in np.array([*rows, [1, 5, nan, 2, 3, 0], [nan, 1, 2, 4, 3, 0], [1, 2, 3, 4, 5, nan]]):
        (value, gradient), (expected, slopes) = step(x), nt.value_and_grad(f)(x)
        np.testing.assert_array_equal(value, f(x))
        if not np.isnan(expected):
            np.testing.assert_array_equal(gradient, slopes)


def test_values_that_are_never_used_may_be_anything():
    def f(x, y):
        total = 0.0
        for i in range(len(y)):
            guess = 0.0
            for j in range(6):
                guess += x[j] * y[i, j]
            if not np.isnan(guess):
                total += guess**2
        return total

    y = X.copy()
    y[3, 2] = np.nan
    assert np.isfinite(agrees(f, X[0], y)).all()


def test_a_rare_branch_of_array_code_is_still_skipped():
    def f(x, linked):
        pull = np.zeros(x.shape)
        for i in range(len(x)):
            for j in range(len(x)):
                if linked[i, j]:
                    pull[i] += np.tanh(x[j] - x[i])
        return np.sum(pull**2)

    arguments = np.tile(X, 3), np.eye(22, k=3, dtype=bool)
    assert [x.op.region.count("tanh") for x in nt.trace(f, *arguments).walk() if x.op.name == "cond"] == [1]
    agrees(f, *arguments)


def test_lanes_do_not_copy_scratch_space_that_they_hardly_use():
    def f(x):
        scratch, total = np.zeros(10_000), 0.0
        for row in x:
            for j in range(6):
                scratch[j] = 2 * row[j]
            for j in range(5):
                total += scratch[j] * scratch[j + 1]
        return total

    assert workspace_bytes(nt.value_and_grad(f), X) <= 4 * 8 * 10_000
    agrees(f, X)


def test_a_search_takes_no_memory_for_each_iteration():
    def f(centre):
        best, where = np.inf, 0.0
        for i in range(100_000_000):
            value = (i * 1e-8 - centre[0]) ** 2
            if value < best:
                best, where = value, i * 1e-8
        return where

    assert workspace_bytes(f, np.array([0.25])) < 2**21
    assert nt.jit(f)(np.array([0.25])) == 0.25
