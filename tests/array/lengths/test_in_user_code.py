"""Run-time lengths in what users hand to numtape: rules, callbacks, checkpoints, and lists or arrays that grow."""

import itertools

import numpy as np
import pytest

import numtape as nt
from numtape.capture.flow import loops
from numtape.tracing import lengths

#: One group is empty, and one has a single element.
X, STARTS = np.random.default_rng(0).normal(size=300), np.r_[0, 7, 7, 8, 40:290:12, 300]
CALLS = (X, STARTS), (-X, np.sort(300 - STARTS))


@pytest.fixture
def compare(monkeypatch):
    """Checks that `jit` unrolls no loop, and gives the eager value and gradient."""

    def check(f, calls=CALLS):
        both = nt.value_and_grad(f)
        expected, compiled = [both(*call) for call in calls], nt.jit(both)
        monkeypatch.setattr(loops, "_in_python", lambda *args, **kwargs: pytest.fail("a loop is unrolled"))
        for call, wanted in zip(calls, expected, strict=True):
            for ours, theirs in zip(compiled(*call), wanted, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12, equal_nan=False, strict=True)

    return check


def over_groups(statistic):
    def f(x, starts):
        state = 0.1
        for g in range(len(starts) - 1):
            state = 0.3 * np.sin(state) + np.tanh(statistic(x[starts[g] : starts[g + 1]], state) / 50)
        return state

    return f


@nt.custom_vjp
def scaled_and_summed(x, a):
    return np.sin(a * x), np.sum(x)


scaled_and_summed.defvjp(
    lambda x, a: (scaled_and_summed(x, a), (x, a)),
    lambda saved, g: (
        g[0] * saved[1] * np.cos(saved[1] * saved[0]) + g[1],
        np.sum(g[0] * saved[0] * np.cos(saved[1] * saved[0])),
    ),
)


@nt.custom_jvp
def soft_maximum(x):
    return np.log1p(np.sum(np.exp(x)))


soft_maximum.defjvps(lambda tangent, value, x: tangent @ np.exp(x - value))


@nt.custom_vjp
def sinh_from_outside(x):
    return nt.callback(np.sinh, x, like=x)


sinh_from_outside.defvjp(lambda x: (sinh_from_outside(x), x), lambda x, g: (g * nt.callback(np.cosh, x, like=x),))

WEIGHTS = np.array([0.5, -1.0, 2.0, 0.25])
STATISTICS = {
    "custom_vjp": lambda group, state: np.prod([np.sum(x) for x in scaled_and_summed(group, state)]),
    "custom_jvp": lambda group, state: soft_maximum(state * group[1:]),
    "callback in a rule": lambda group, state: np.sum(sinh_from_outside(state * group)),
    "callback": lambda group, state: state * nt.callback(len, nt.stop_gradient(group), like=0),
    "a length without limits": lambda group, state: np.sum(np.cumsum(np.full((np.sum(group > 1) * 2,) * 2, state))),
    "checkpoint": lambda group, state: group @ nt.checkpoint(lambda x: np.sin(state * x))(group),
    "jacobian": lambda group, state: np.sum(nt.jacobian(lambda p: np.sin(p[0] * group + p[1]))(state * X[:2]) ** 2),
    "hessian": lambda group, state: np.sum(nt.hessian(lambda x: np.sum(np.cumsum(x) ** 3))(group[:4] * state) ** 2),
    "apply_along_axis": lambda group, state: np.sum(
        np.apply_along_axis(lambda row: row[1:] * row[0], 1, np.outer(np.append(group, state), WEIGHTS)) ** 2
    ),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_a_loop_over_groups_stays_native(name, compare):
    compare(over_groups(STATISTICS[name]))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_either_signal_may_be_the_longer(mode, compare):
    def statistic(group, state):
        found = np.correlate(np.append(group[: len(group) % 7], state), WEIGHTS, mode)
        return found @ np.arange(len(found)) + np.convolve(np.append(group[:2], state), WEIGHTS, mode)[0]

    compare(over_groups(statistic))


def test_a_callback_without_examples_of_its_results_runs_at_each_length():
    f = nt.jit(lambda x: nt.callback(np.sort, x[x > 0]))
    for x in (X, -X):
        np.testing.assert_array_equal(f(x), np.sort(x[x > 0]), strict=True)


def test_a_selection_is_printed_at_each_call(capsys):
    f = nt.jit(lambda x: print(x[x > 0]))
    f(np.array([1.0, -2.0, 3.0]))
    f(np.array([-1.0, 2.0, -3.0]))
    assert capsys.readouterr().out == "[1. 3.]\n[2.]\n"


def appended(x, starts):
    kept = np.zeros(0)
    for g in range(len(starts) - 1):
        group = x[starts[g] : starts[g + 1]]
        kept = np.append(kept, group[group > 0] * len(kept) / 99)
    return np.sum(np.sin(np.cumsum(kept)))


def concatenated(x, starts):
    parts = [x[:2]]
    for g in range(len(starts) - 1):
        group = x[starts[g] : starts[g + 1]]
        parts.append(group - np.sum(group) / 9)
    parts.append(x[:1])
    return np.sum(np.sin(np.cumsum(np.concatenate(parts))))


def overlapping_rows(x, starts):
    blocks = []
    for g in range(len(starts)):
        if x[g] > -0.5:
            blocks.append(np.outer(x[: starts[g]], [1, x[g]]))
    return np.sum(np.sin(np.cumsum(np.vstack(blocks), axis=0) / 99))


def comprehension(x, starts):
    parts = np.concatenate([np.cumsum(x[a:b]) for a, b in itertools.pairwise(starts)])
    return parts @ np.sin(parts)


def named_comprehensions(x, starts):
    labels = np.searchsorted(starts, np.arange(len(x)), side="right")
    sums = [np.sum(np.sin(x[labels == g])) for g in range(len(starts))]
    parts = [np.cumsum(x[starts[g] : starts[g + 1]]) for g in range(len(starts) - 1)]
    norms = [group @ group for group in np.split(x, starts)]
    return np.var(sums) + np.sum(np.sin(np.concatenate(parts))) + np.sum(np.sqrt(np.array(norms) + 1))


def split(x, starts):
    return sum(np.sin(np.sum(group**2) * k / 99) for k, group in enumerate(np.split(x, starts - 5)))


def selected_entries(x, starts):
    return np.sum(np.cumsum(np.array([np.sum(x[start:]) for start in starts[x[starts // 2] > 0]])) ** 2)


@pytest.mark.parametrize(
    "f", [appended, concatenated, overlapping_rows, comprehension, named_comprehensions, split, selected_entries]
)
def test_a_loop_collects_arrays_of_any_lengths(f, compare):
    compare(f)


def test_a_slice_with_a_traced_step_is_updated_natively(compare):
    def sieve(x, starts):
        y = x.copy()
        for step in starts + 1:
            y[step::step] *= np.cos(y[0])
            y[::step] += y[::step][::-1] / 9
        return np.sum(y**2)

    compare(sieve)


def test_an_update_with_a_traced_step_sees_what_its_operand_writes():
    def doubled(y):
        y *= 2
        return 1.0

    def f(x, step):
        y = x.copy()
        y[1::step] += doubled(y)
        return y

    np.testing.assert_array_equal(nt.jit(f).compile(X, np.int64(3))(X, np.int64(4)), f(X, 4), strict=True)


@pytest.mark.parametrize(
    "use",
    [len, lambda parts: parts[3], lambda parts: np.stack([np.sum(x) for x in parts]), lambda parts: parts[-2:][0]],
)
def test_such_a_list_can_be_read_as_any_other(use):
    def f(x, starts):
        parts = []
        for g in range(len(starts) - 1):
            parts.append(2 * x[starts[g] : starts[g + 1]])
        return use(parts)

    np.testing.assert_allclose(nt.jit(f)(X, STARTS), f(X, STARTS), rtol=1e-13)


@pytest.mark.parametrize("written", [0, 1, 2])
def test_pairwise_reads_each_offset_when_python_does(written, uncompiled):
    def f(x, starts):
        starts, total = starts.copy(), 0.0
        for g, (a, b) in enumerate(itertools.pairwise(starts)):
            total += np.sum(x[a:b] ** 2)
            starts[(g + written) % len(starts)] += 1
        return total

    np.testing.assert_allclose(nt.jit(f)(X, STARTS), f(X, STARTS), rtol=1e-13)


def test_a_write_to_a_piece_reaches_the_list():
    def f(x, starts):
        parts = []
        for g in range(len(starts) - 1):
            parts.append(x[starts[g] : starts[g + 1]])
        x[5] = 9.0
        return np.concatenate(parts)

    np.testing.assert_array_equal(nt.jit(f)(X.copy(), STARTS), f(X.copy(), STARTS))


def test_an_array_that_outgrows_the_limit_is_left_to_python(monkeypatch):
    monkeypatch.setattr(lengths, "LONGEST", 1000)

    def f(x, starts):
        kept = x[:0]
        for g in range(len(starts)):
            kept = np.append(kept, x[: starts[g]])
        return kept

    with pytest.warns(RuntimeWarning, match="grow past 1000"):
        np.testing.assert_array_equal(nt.jit(f)(X, STARTS), f(X, STARTS), strict=True)
