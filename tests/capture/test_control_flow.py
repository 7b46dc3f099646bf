"""Python's loops and branches under jit."""

import io

import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees, loop_outcomes
from tests.support.capture.control_flow import (
    PROGRAMS,
    break_and_continue,
    cholesky,
    early_return,
    if_elif_else,
    newton,
    swapped_buffers,
)
from tests.support.like_python import assert_jit_is_python


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_program(f):
    assert_agrees(f)
    assert loop_outcomes(f, X) == f.outcomes


@pytest.mark.parametrize("f", [cholesky, break_and_continue, swapped_buffers, newton], ids=lambda f: f.__name__)
def test_second_derivatives(f):
    np.testing.assert_allclose(nt.jit(nt.hvp(f))(X, X[::-1]), nt.hvp(f)(X, X[::-1]), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("f", [if_elif_else, break_and_continue, early_return, newton], ids=lambda f: f.__name__)
def test_one_trace_serves_every_path(f):
    compiled, batch = nt.jit(f), np.random.default_rng(0).normal(size=(12, 6))
    expected = [f(x) for x in batch]
    np.testing.assert_allclose([compiled(x) for x in batch], expected)
    np.testing.assert_allclose(nt.vmap(f)(batch), expected)


def test_the_graph_does_not_grow_with_the_size():
    def sweep(a):
        for i in range(1, len(a) - 1):
            for j in range(1, len(a) - 1):
                a[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] * a[i, j + 1])
        return a.sum()

    small, large = (nt.trace(nt.grad(sweep), np.ones((n, n))) for n in (10, 400))
    assert len(list(small.walk())) == len(list(large.walk()))


def test_jit_alone_writes_into_swapped_arguments_as_python_does():
    def jacobi(u, v, steps):
        for _ in range(steps):
            v[1:-1] = 0.5 * (u[:-2] + u[2:])
            u, v = v, u

    compiled = nt.jit(jacobi)
    for steps in range(4):
        expected, found = [X.copy(), X**2], [X.copy(), X**2]
        jacobi(*expected, steps)
        compiled(*found, np.int64(steps))
        np.testing.assert_array_equal(found, expected)


def test_each_side_effect_happens_as_often_as_in_python(capsys, uncompiled):
    class Counter:
        calls = 0

    events, source, counter = [], iter(range(100)), Counter()

    def f(x):
        for i in range(6):
            x = np.sin(x)
            events.append(i)
        for _ in range(6):
            x = x + next(source)
        for i in range(6):
            x = np.cos(x)
            counter.calls += 1
            if i % 3 == 0:
                print(i)
        return x

    nt.jit(f)(X)
    assert (events, next(source), counter.calls, capsys.readouterr().out) == ([*range(6)], 6, 6, "0\n3\n")


def test_a_loop_of_traced_length_prints_from_compiled_code(capsys):
    def f(x):
        while x.sum() > 1:
            x = x / 2
            print("halved")
        return x

    compiled = nt.jit(f)
    for scale, steps in ((1, 2), (4, 4)):
        np.testing.assert_array_equal(compiled(scale * X), X / 4)
        assert capsys.readouterr().out == "halved\n" * steps


def test_a_side_effect_in_a_loop_of_traced_length_is_left_to_python(uncompiled):
    file = io.StringIO()

    def f(x):
        while x.sum() > 1:
            x = x / 2
            file.write("halved\n")
        return x

    np.testing.assert_array_equal(nt.jit(f)(X), X / 4)
    assert file.getvalue() == "halved\n" * 2
    assert 'file.write("halved' in uncompiled[0]


def test_jit_is_specialised_to_one_of_two_sides_of_different_shapes():
    def f(x):
        y = x[:2] if x[0] > 0 else x
        return y.sum()

    with pytest.raises(nt.UnsupportedError, match=r"shape \(2,\) on one path, and float64 of shape \(6,\)"):
        nt.trace(f, X)
    assert_jit_is_python(f, (X,), (-X,))
    for x in (X, -X):
        assert_agrees(f, x)


def test_raise_and_assert_are_checked_when_the_code_runs():
    def f(x):
        for value in x:
            if value > 5:
                raise OverflowError("too large")
        assert x[0] > 0, "not positive"
        while x[0] < 10:
            x = 2 * x
        return x.sum()

    gradient = nt.jit(nt.grad(f))
    np.testing.assert_array_equal(gradient(X), 16)
    with pytest.raises(OverflowError, match=r"(?s)too large.*raise OverflowError"):
        gradient(X * 4)
    with pytest.raises(AssertionError, match="not positive"):
        gradient(-X)


def test_an_integer_that_outgrows_64_bits_is_left_to_python(uncompiled):
    def f(x, n):
        factorial = 1
        for k in range(1, n):
            factorial *= k
        return x / factorial

    assert nt.jit(f)(1.0, np.int64(15)) == f(1.0, 15)
    assert not uncompiled
    assert nt.jit(f)(1.0, np.int64(30)) == f(1.0, 30)
    assert "outgrown 64 bits" in uncompiled[0]


def test_a_write_that_may_reach_part_of_another_array_is_left_to_python_when_that_is_read(uncompiled):
    def f(x):
        part = x[:2] if x[0] > 0 else x[2:4]
        part *= 2
        return x.sum()

    with pytest.raises(nt.UnsupportedError, match=r"(?s)may share some elements.*part \*= 2"):
        nt.trace(f, X.copy())
    assert_jit_is_python(f, (X,), (-X,))
    assert "may share some elements" in uncompiled[0]


def test_a_bare_except_cannot_hide_a_failed_attempt():
    def f(x):
        names, total = ["a", "bb", "ccc", "d", "ee", "f"], 0.0
        for i in range(6):
            try:
                total += len(names[i]) * x[i]
            except:  # noqa: E722
                total += 100
        return total

    assert_agrees(f)
