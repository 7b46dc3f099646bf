"""Loops whose iterations meet stay in order, `explain` says where, and errors are those of the loop as written."""

import math

import numpy as np
import pytest

import numtape as nt
from tests.support.loops.nests import agrees, verdicts

X = np.random.default_rng(0).normal(size=12)
PICKS = np.array([3, 1, 3, 0, 5, 5, 2, 7, 1, 0, 4, 3])


def a_recurrence(x):
    state = 0.0
    for value in x:
        scaled = 0.5 * state
        state = scaled + value
    return state


def a_shifted_read(x):
    y = x.copy()
    for i in range(1, len(y)):
        before = y[i - 1]
        y[i] = np.sin(before) + y[i]
    return np.sum(y**2)


def through_an_alias(x):
    y = x.copy()
    backwards = y[::-1]
    for i in range(len(y)):
        other = backwards[i]
        y[i] = np.sin(other)
    return np.sum(y * x)


def repeated_indices(x):
    y = np.ones(8)
    for i in range(len(x)):
        y[PICKS[i]] *= x[i]
    return np.sum(y)


def an_early_exit(x):
    total = 0.0
    for value in x:
        if value > 1:
            break
        total += value**2
    return total


def stale_scratch(x):
    scratch, total = np.zeros(4), 0.0
    for i in range(len(x)):
        if x[i] > 0:
            scratch[1] = x[i]
        total += scratch[1] * x[i]
    return total


REASONS = {
    a_recurrence: "line 3 reads a value that line 4 has set in the iteration before",
    a_shifted_read: "line 4 may write an element that line 3 reads in a later iteration",
    through_an_alias: "line 5 may write an element that line 4 reads in a later iteration",
    repeated_indices: "line 3 may write an element that line 3 reads in a later iteration",
    an_early_exit: "the condition at line 2 decides whether there is another iteration",
    stale_scratch: "line 4 may write an element that line 5 reads in a later iteration",
}


@pytest.mark.parametrize("f", REASONS, ids=lambda f: f.__name__)
def test_a_dependence_is_named_and_kept(f):
    assert verdicts(f, X) == [f"not vectorized, since {REASONS[f]}; its iterations run in order"]
    agrees(f, X)


def test_explain_says_whether_threads_share_a_loop():
    def f(x):
        total = 0.0
        for value in x:
            total += math.exp(value)
        return total

    assert verdicts(f, X) == ["vectorized as array code; not threaded, since it has too little work at a time"]
    assert verdicts(f, np.zeros(10**6))[0].startswith("vectorized as array code; threaded, in up to")


def test_a_compensated_sum_stays_as_written():
    def kahan(x):
        total = lost = 0.0
        for value in x:
            term = value - lost
            after = total + term
            lost, total = (after - total) - term, after
        return total

    x = np.tile([1e16, 1.0, -1e16, 0.1], 100)
    assert nt.jit(kahan)(x) == kahan(x)


def two_checks(x, picks):
    total = 0.0
    for i in range(len(x)):
        total += x[picks[i]]
        total += math.sqrt(x[i])
    return total


@pytest.mark.parametrize("transform", [lambda f: f, nt.grad])
def test_the_error_is_that_of_the_first_iteration_to_fail(transform):
    f, x, picks = nt.jit(transform(two_checks)), np.abs(X), PICKS.copy()
    before = f(x, picks)
    picks[[5, 9]] = 20, 30
    with pytest.raises(IndexError, match=r"(?s)index 20 is out of bounds.*x\[picks\[i\]\]"):
        f(x, picks)
    with pytest.raises(ValueError, match=r"(?s)math domain error.*math.sqrt"):
        f(np.where(np.arange(12) == 2, -1, x), picks)
    np.testing.assert_array_equal(f(x, PICKS), before)


def test_an_element_that_is_never_read_is_still_checked():
    def f(x, picks):
        state = 1.0
        for _ in range(5):
            row = np.empty(len(picks))
            for j in range(len(picks)):
                row[j] = x[picks[j]] * state
            state = np.sin(row[0])
        return state

    with pytest.raises(IndexError, match="index 99"):
        nt.jit(f)(X, np.append(PICKS, 99))


def test_a_branch_that_no_iteration_takes_raises_nothing():
    def f(x, far):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 100:
                total += x[far] + math.log(x[0] - 100)
            total += x[i] ** 2
        return total

    assert nt.trace(f, X, np.int64(500)).loops() == []
    agrees(f, X, np.int64(500))


def test_the_passes_can_be_turned_off(loops_as_written):
    x = np.random.default_rng(0).random(1000)
    assert nt.jit(two_checks)(x, np.zeros(1000, int)) == pytest.approx(two_checks(x, np.zeros(1000, int)), rel=0, abs=0)


def test_a_value_that_is_overwritten_is_still_checked():
    def f(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            out[i] = math.log(x[i])
            out[i] = 1
        return out

    with pytest.raises(ValueError, match="math domain error"):
        nt.jit(f)(X)


def test_a_far_bound_does_not_overflow_the_count():
    def f(x, end):
        i, total = -3, 0.0
        while i < end:
            total += x[i]
            i += 2
        return total

    with pytest.raises(IndexError, match="index 13"):
        nt.jit(f)(X, np.int64(2**63 - 1))


@nt.custom_vjp
def clipping(x):
    return x * 1.0


clipping.defvjp(lambda x: (x * 1.0, None), lambda _, cotangent: (np.clip(cotangent, -0.5, 0.5),))


def a_rule_in_a_sum(x):
    total = 0.0
    for i in range(10):
        total += np.sum(clipping(x)) * x[i]
    return total


def a_rule_in_a_recurrence(x):
    state = x
    for _ in range(50):
        state = 0.9 * state + np.sin(clipping(x))
    return np.sum(state)


@pytest.mark.parametrize("f", [a_rule_in_a_sum, a_rule_in_a_recurrence])
def test_an_invariant_rule_meets_the_cotangent_of_each_iteration(f):
    agrees(f, X)
