"""Reverse mode through loops whose number of trips has no bound."""

import numpy as np
import pytest

import numtape as nt
from numtape.runtime import capacity
from tests.support.loops import plain
from tests.support.loops.harness import assert_close, compile_graph


def repeat(control, n, step, x):
    return control.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, step(c[1])), (0, x))[1]


def test_an_inner_while_loop_that_keeps_nothing():
    def f(control, x, n):
        return control.fori_loop(0, 3, lambda _, x: np.sin(repeat(control, n, lambda y: 0.5 * y, x)), x)

    args = 0.7, np.array(4)
    assert_close(nt.jit(nt.grad(lambda *a: f(nt, *a)))(*args), nt.grad(lambda *a: f(plain, *a))(*args))


def wander(control, x, n):
    return np.sum(repeat(control, n, lambda y: y + 0.01 * np.sin(y * x), x))


@pytest.fixture
def short_logs(monkeypatch):
    monkeypatch.setattr(capacity, "_FIRST_BYTES", 64)


def test_logs_outgrow_their_first_capacity():
    x, n = np.linspace(0, 1, 1000), np.array(3000)
    compiled = compile_graph(nt.trace(nt.grad(lambda *a: wander(nt, *a)), x, n), x, n)
    assert compiled._version.capacity < n
    expected = nt.jit(nt.grad(lambda x: np.sum(nt.fori_loop(0, 3000, lambda _, y: y + 0.01 * np.sin(y * x), x))))(x)
    assert_close(compiled(x, n), [expected])


def twice(control, x, n):
    return np.sum(repeat(control, n, lambda y: np.sin(y * wander(control, y, n)), x))


def recomputed_in_a_loop(control, x, n):
    return np.sum(control.fori_loop(0, 3, lambda _, y: y * control.checkpoint(wander)(control, y, n), x))


def gradient_in_a_while_loop(control, x, n):
    return np.sum(repeat(control, n, lambda y: np.sin(nt.grad(wander, 1)(control, y, n)), x))


@pytest.mark.parametrize("f", [wander, twice, recomputed_in_a_loop, gradient_in_a_while_loop])
def test_first_and_second_derivatives_for_every_count(f, short_logs):
    def derivatives(control):
        gradient = nt.grad(lambda x, n: f(control, x, n))
        return lambda x, n: (gradient(x, n), nt.grad(lambda x: np.sum(gradient(x, n) ** 2))(x))

    x, compiled = np.array([0.3, -0.2]), nt.jit(derivatives(nt))
    for n in map(np.array, (0, 1, 2, 3, 9, 2)):
        assert_close(compiled(x, n), derivatives(plain)(x, n))


def test_the_loop_ends_on_a_computed_condition():
    def root(a):
        return nt.while_loop(lambda x: abs(x * x - a) > 1e-13 * a, lambda x: (x + a / x) / 2, a)

    for a in (2.0, 1e6):
        assert_close(nt.jit(nt.value_and_grad(root))(a), (a**0.5, 0.5 * a**-0.5))
        assert_close(nt.jit(nt.grad(nt.grad(root)))(a), -0.25 * a**-1.5)


def test_logs_that_memory_cannot_hold_are_reported():
    with pytest.raises(MemoryError, match="Check that the loop ends"):
        capacity.next_capacity(2**30, 2**20)
