"""Run-time lengths in the carries and logs of loops, in branches, and under `vmap`."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import numtape as nt
from tests.support.growth import LONG, passes_over_long_axis

_rng = np.random.default_rng(0)
#: Long enough for a log to hold only the elements. One group is empty, and one has a single element.
X, STARTS = _rng.normal(size=300), np.array([0, 7, 7, 8, 40, 290, 300])
Y = np.where(_rng.uniform(size=(12, 3)) < 0.35, np.nan, _rng.normal(size=(12, 3)))
Y[5] = np.nan


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-11, equal_nan=False, strict=True)


def recurrent_groups(x, starts):
    state = 0.1
    for g in range(len(starts) - 1):
        group = np.tanh(state * x[starts[g] : starts[g + 1]])
        state = np.sin(state + np.sum(np.cumsum(group) ** 2) / 99 + np.max(group, initial=-1.0))
    return state


def pairs_in_groups(x, starts):
    state = 0.1
    for g in range(len(starts) - 1):
        group = x[starts[g] : starts[g + 1]]
        kernel = np.exp(-state * (group[:, None] - group) ** 2)
        state = 1 + np.sum(np.sin(kernel @ kernel[:, ::-1] / 99)) / 1e4
    return state


def overwritten_groups(x, starts):
    y = x.copy()
    for g in range(len(starts) - 1):
        y[starts[g] : starts[g + 1]] = np.sin(y[starts[g] : starts[g + 1]] * y[starts[g] - 1])
    return np.sum(y**2)


def shrinking_carry(x, starts):
    alive, total = x[x > -2], 0.0
    for _ in range(len(starts)):
        alive = np.sin(alive[alive > np.mean(alive) - np.std(alive)] * 1.1)
        total += np.sum(alive**2)
    return total


def filled_and_then_written(x, starts):
    state = 0.1
    for g in range(len(starts) - 1):
        group = x[starts[g] : starts[g + 1]]
        y = np.full(len(group), state * x[g])
        for i in range(len(group) - 1):
            y[i + 1] = group[i] ** 2
        state = np.sin(np.sum(y**2) / 99)
    return state


def chosen_in_a_branch(x, starts):
    total = 0.0
    for g in range(len(starts) - 1):
        part = x[: starts[g]] if x[g] > 0 else x[starts[g] :: 2]
        if len(part) > 0:
            total = np.sin(total) + special.logsumexp(part) + np.median(part)
    return total


def peeled_in_each_group(x, starts):
    total = 0.0
    for g in range(len(starts) - 1):
        rest, count = np.sin(x[starts[g] : starts[g + 1]]), 0
        while len(rest) > 1:
            total += np.mean(rest**2) * count
            rest = np.tanh(rest[1:] + rest[:-1])[::2]
            count = len(rest)
    return total


@pytest.mark.parametrize(
    "f",
    [
        peeled_in_each_group,
        recurrent_groups,
        pairs_in_groups,
        overwritten_groups,
        shrinking_carry,
        filled_and_then_written,
        chosen_in_a_branch,
    ],
)
def test_a_loop_is_native_and_gives_the_eager_derivatives(f):
    assert nt.trace(f, X, STARTS).count("loop") > 0
    compiled = nt.jit(nt.value_and_grad(f))
    for x, starts in ((X, STARTS), (-X, STARTS[::-1].cumsum() // 4)):
        assert_close(compiled(x, starts), nt.value_and_grad(f)(x, starts))


@pytest.mark.slow
@pytest.mark.parametrize("f", [recurrent_groups, pairs_in_groups, overwritten_groups, shrinking_carry])
def test_second_derivatives_go_through_the_logs(f):
    def curvatures(x, starts):
        slope, v = lambda x: nt.grad(f)(x, starts), np.cos(np.arange(len(x)))
        return nt.jvp(slope, (x,), (v,))[1], nt.vjp(slope, x)[1](v)[0]

    assert_close(nt.jit(curvatures)(X, STARTS), curvatures(X, STARTS))


def test_a_log_takes_the_memory_of_its_elements(monkeypatch):
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY", str(2**22))
    x, starts = np.cos(np.arange(20_000.0)), np.arange(0, 20_001, 20)
    assert_close([nt.jit(nt.grad(overwritten_groups))(x, starts)], [nt.grad(overwritten_groups)(x, starts)])


def halved(group):
    while len(group) > 1:
        group = np.tanh(group[1:] + group[:-1])[::2]
    return np.sum(group)


def peeled(group):
    total = 0.0
    while len(group) > 0:
        total, group = total + np.sum(np.cos(group)), group[1:]
    return total


def over_pairs(group):
    first, second = np.triu_indices(len(group), 1)
    return np.sum(np.cos(group[first] - group[second]))


def tiled(group):
    return np.sum(group * np.tile(group[:1], len(group)))


def over_groups(term):
    def f(x, starts):
        state = 0.1
        for g in range(len(starts) - 1):
            state = np.sin(state + term(x[starts[g] : starts[g + 1]]))
        return state

    return f


@pytest.mark.parametrize("term", [halved, peeled])
def test_the_adjoint_of_a_carry_costs_its_own_elements(term):
    assert not passes_over_long_axis(nt.trace(nt.value_and_grad(over_groups(term)), np.ones(LONG), STARTS))


@pytest.mark.parametrize("starts", [np.array([3, 40]), STARTS], ids=["alone", "in a loop"])
@pytest.mark.parametrize("term", [over_pairs, tiled])
def test_a_length_that_is_a_product_gets_room_for_its_elements(term, starts):
    """The bound of such a length is a million squared."""
    x, f = np.cos(np.arange(1e6)), nt.value_and_grad(over_groups(term))
    assert_close(nt.jit(f)(x, starts), f(x, starts))


def kalman(p, data):
    transition, loading = np.array([[p[0], 0.1], [0, p[1]]]), p[2:].reshape(3, 2)
    mean, cov, total = np.zeros(2), np.eye(2), 0
    for y in data:
        mean, cov = transition @ mean, transition @ cov @ transition.T + np.eye(2)
        seen = ~np.isnan(y)
        if seen.any():
            rows = loading[seen]
            spread = rows @ cov @ rows.T + (np.eye(3) + 0.2)[np.ix_(seen, seen)]
            total += stats.multivariate_normal.logpdf(y[seen], rows @ mean, spread)
            gain = cov @ rows.T @ np.linalg.inv(spread)
            mean, cov = mean + gain @ (y[seen] - rows @ mean), cov - gain @ rows @ cov
    return total


@pytest.mark.parametrize("is_closed_over", [False, True])
def test_a_kalman_filter_with_gaps_is_one_loop(is_closed_over):
    def sized(data):
        f, args = (lambda p: kalman(p, data), ()) if is_closed_over else (kalman, (data,))
        return nt.value_and_grad(f), (np.linspace(0.9, -0.4, 8), *args)

    (f, args), (longer, more) = sized(np.tile(Y, (3, 1))), sized(np.tile(Y, (6, 1)))
    assert nt.trace(f, *args).count("matmul") == nt.trace(longer, *more).count("matmul")
    assert_close(nt.jit(f)(*args), f(*args))


def group_statistic(x, start, stop):
    group = x[start:stop]
    return np.sum(np.cumsum(np.sort(group)) ** 2) + np.sum(group[group > 0] ** 3), len(group)


@pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_each_lane_has_its_own_length(run):
    def mapped(x):
        values, counts = nt.vmap(group_statistic, (None, 0, 0))(x, STARTS[:-1], STARTS[1:])
        return np.sum(np.sin(values / 1e4) * counts)

    def looped(x):
        found = [group_statistic(x, *bounds) for bounds in itertools.pairwise(STARTS)]
        return sum(np.sin(value / 1e4) * count for value, count in found)

    assert_close(run(nt.value_and_grad(mapped))(X), nt.value_and_grad(looped)(X))


def test_lanes_share_a_length_or_have_a_run_time_count():
    def f(matrix, n):
        rows = nt.vmap(lambda row: np.cumsum(row[:n]) * np.max(row[:n]))(matrix)
        return (
            rows,
            nt.vmap(lambda column: column @ column)(rows.T),
            nt.jacobian(lambda x: x[:n].cumprod().sum())(X[:5]),
        )

    matrix = X.reshape(30, 10)[:4]
    for n in np.array([1, 4]):
        assert_close(nt.jit(f)(matrix, n), f(matrix, int(n)))


def test_a_write_that_numpy_would_pass_through_a_reshape_is_not_lost(uncompiled):
    def f(matrix, n):
        matrix[:n].reshape(-1)[1] = 7.0
        return matrix

    np.testing.assert_array_equal(nt.jit(f)(np.zeros((3, 2)), np.int64(2)), [[0, 7], [0, 0], [0, 0]])


@pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_a_lane_cuts_a_slice_short_at_an_end(run):
    def window(x, i):
        return np.sum(np.cumsum(x[i - 2 : i + 3]) ** 2)

    found = run(nt.value_and_grad(lambda x: np.sum(nt.vmap(window, (None, 0))(x, STARTS - 1))))(X)
    assert_close(found, nt.value_and_grad(lambda x: sum(window(x, i) for i in STARTS - 1))(X))


def test_a_batch_of_systems_shares_a_right_side():
    def f(matrices, sides, n):
        return np.linalg.solve(matrices[:, :n, :n] + 9 * np.eye(n), sides[:n])

    matrices, sides = X[:32].reshape(2, 4, 4), np.vstack([X[:9].reshape(3, 3), np.full(3, np.nan)])
    for n in np.array([1, 3]):
        assert_close([nt.jit(f)(matrices, sides, n)], [f(matrices, sides, n)])


def test_a_reverse_loop_restores_an_array_whose_own_values_chose_what_was_written():
    def f(y):
        y, state = y.copy(), 0.5
        for i in range(len(y)):
            state = np.sin(state + np.sum(np.tanh(y[i // 2 : -2] * state)))
            y[y < 0.31] *= 0.6
        return state

    assert_close([nt.jit(nt.grad(f), dynamic=True)(X[:9])], [nt.grad(f)(X[:9])])


def test_an_unsigned_bound_is_never_negative():
    np.testing.assert_array_equal(nt.jit(lambda x, stop: x[:stop])(X, np.uint64(2**64 - 1)), X)
