"""Elements that a loop never overwrites come from its result, and all others from its logs."""

import itertools

import numpy as np
import pytest

import numtape as nt
from asv_benchmarks.python_loops import cholesky, positive_definite
from numtape.analysis.inequalities import ONE, contradict
from tests.support.loops.harness import assert_close, logged_elements


def test_a_contradiction_is_claimed_only_where_no_integers_fit():
    random, span, claims = np.random.default_rng(0), range(-4, 5), 0
    box = [{x: sign, ONE: 4} for x in "ij" for sign in (1, -1)]
    for rows in random.integers(-3, 4, (150, 5, 3)).tolist():
        fits = any(all(a * i + b * j + c >= 0 for a, b, c in rows) for i, j in itertools.product(span, span))
        is_claimed = contradict([*box, *({"i": a, "j": b, ONE: c} for a, b, c in rows)])
        assert not (fits and is_claimed)
        claims += is_claimed
    assert claims > 20


def test_a_factorization_keeps_no_log_as_long_as_its_innermost_loop():
    assert logged_elements(nt.trace(nt.grad(cholesky), positive_definite(40))) < 4 * 40**2


def sweeping(down, across, sweeps, backward):
    def f(a):
        u = a.copy()
        for _ in range(sweeps):
            for i in range(3, 0, -1) if backward else range(1, 4):
                for j in range(1, i + 1):
                    u[i, j] = np.sin(u[i + down, j + across]) * u[j, i]
        return np.sum(u * a)

    return f


@pytest.mark.parametrize(("down", "across"), [(-1, 0), (0, -1), (0, 0), (0, 1), (1, -1), (-2, -3)])
@pytest.mark.parametrize(("sweeps", "backward"), [(1, False), (1, True), (2, False)])
def test_a_read_gives_what_was_there_at_the_time(down, across, sweeps, backward):
    a, step = np.random.default_rng(0).normal(size=(5, 5)), nt.grad(sweeping(down, across, sweeps, backward))
    assert_close(nt.jit(step)(a), step(a))


def test_second_derivatives_go_through_the_final_array():
    a = positive_definite(4)
    assert_close(nt.jit(nt.hvp(cholesky))(a, np.sin(a)), nt.hvp(cholesky)(a, np.sin(a)))


def read_through_a_stop(x):
    a, total = x.copy(), 0.0
    for i in range(1, 6):
        total = total + x[i] ** 2 * nt.stop_gradient(a)[i - 1]
        a[i] = np.sin(x[i])
    return total


def stopped_between_writes(x):
    a, total = np.concatenate([x] * 10), 0.0
    for i in range(6):
        a[i] = np.sin(x[i])
        total = total + a[i] ** 3 + np.sum(a**3)
        a = nt.stop_gradient(a)
    return total


@pytest.mark.parametrize("f", [read_through_a_stop, stopped_between_writes])
def test_an_array_is_not_the_same_after_stop_gradient(f):
    x, second = np.linspace(0.3, 1, 6), nt.grad(lambda x: nt.grad(f)(x).sum())
    assert_close(nt.jit(second)(x), second(x))


def test_restoring_overlapping_windows_has_the_right_derivative():
    def f(t):
        x = t * np.linspace(0.1, 1, 40)
        a = x.copy()
        for _ in range(4):
            a[:36] += 0.3 * np.sin(np.sum(np.sin(np.lib.stride_tricks.sliding_window_view(a[:4], 2))) * x[:36])
        return np.sum(a**3)

    third = nt.grad(nt.grad(nt.grad(f)))
    assert_close(nt.jit(third)(0.7), third(0.7))
