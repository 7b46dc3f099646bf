"""Mistakes in a loop are reported, with what was wrong and where."""

import re

import numpy as np
import pytest

import numtape as nt
from numtape.ops.loop import Loop
from tests.support.like_python import assert_jit_is_python

MODES = pytest.mark.parametrize("mode", [lambda f: f, nt.jit], ids=["eager", "jit"])


def reads(x):
    return nt.fori_loop(0, 6, lambda i, total: total + x[i] ** 2, 0.0)  # the culprit


def reads_from_the_end(x):
    return nt.fori_loop(0, 6, lambda i, total: total + x[-1 - i], 0.0)  # the culprit


def writes(x):
    def step(i, u):
        u[i + 1] = np.sin(u[i])  # the culprit
        return u

    return np.sum(nt.fori_loop(0, 5, step, x))


def runs_off_in_a_while_loop(x):
    def step(carry):
        i, total = carry
        return i + 1, total * x[i]  # the culprit

    return nt.while_loop(lambda carry: carry[1] > 0, step, (0, 1.0))[1]


def gathers_in_a_nested_branch(x):
    def inner(j, total):
        return nt.cond(j > 1, lambda: total * np.sum(x[np.stack([j, j + 2])]), lambda: total)  # the culprit

    return nt.fori_loop(0, 5, lambda i, total: nt.fori_loop(0, i, inner, total), 1.0)


def reads_under_a_checkpoint(x):
    return nt.fori_loop(0, 6, lambda i, total: total * x[i], 1.0, checkpoint=True)  # the culprit


@MODES
@pytest.mark.parametrize("transform", [lambda f: f, nt.grad], ids=["value", "gradient"])
@pytest.mark.parametrize(
    "f",
    [reads, reads_from_the_end, writes, runs_off_in_a_while_loop, gathers_in_a_nested_branch, reads_under_a_checkpoint],
)
def test_an_index_out_of_range_is_never_clamped(mode, transform, f):
    with pytest.raises(IndexError, match=r"(?s)index (5|-6) is out of bounds.*test_errors.py:\d+: .*# the culprit"):
        mode(transform(f))(nt.tensor(np.ones(5)))


def test_a_late_index_in_a_long_loop_is_found_without_replaying_it_in_python(monkeypatch):
    def step(i, u):
        u[i + 1] = np.sin(u[i])  # the culprit
        return u

    def replay(*_):
        pytest.fail("the loop was run by NumPy")

    monkeypatch.setattr(Loop, "evaluate", replay)
    with pytest.raises(IndexError, match=r"(?s)index 300000 is out of bounds.*# the culprit"):
        nt.jit(nt.grad(lambda u: np.sum(nt.fori_loop(0, len(u), step, u))))(np.ones(300_000))


LOOPS = {
    "scan": lambda step, init: nt.scan(lambda c, _: (step(c), None), init, length=2),
    "fori_loop": lambda step, init: nt.fori_loop(0, 2, lambda _, c: step(c), init),
    "while_loop": lambda step, init: nt.while_loop(lambda c: c["state"][0] > 0, step, init),
}


@MODES
@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.parametrize(
    ("change", "after"),
    [
        (lambda x: x[:2], "float32 of shape (2,)"),
        (lambda x: x.astype(float), "float64 of shape (3,)"),
        (lambda x: x.sum(), "float32 of shape ()"),
    ],
)
def test_a_carry_that_changes_type_is_named_with_both_types(mode, name, change, after):
    def f(x):
        return LOOPS[name](lambda c: {"state": (c["state"][0] - 1, change(c["state"][1]))}, {"state": (x[0], x)})

    text = f"carry['state'][1] is float32 of shape (3,), but the body of {name} gave {after} for it"
    with pytest.raises(TypeError, match=re.escape(text)):
        mode(f)(np.ones(3, np.float32))


@MODES
def test_a_carry_that_changes_structure(mode):
    with pytest.raises((TypeError, ValueError), match="the carry that the body of fori_loop returned"):
        mode(lambda x: nt.fori_loop(0, 2, lambda i, c: (c[0],), (x, x)))(np.ones(3))


def test_branches_that_disagree(uncompiled):
    def f(x):
        return nt.cond(x[0] > 0, lambda: x, lambda: x[1:])

    with pytest.raises(TypeError, match=re.escape("result is float64 of shape (3,), but if_false gave float64 of")):
        nt.trace(f, np.ones(3))
    assert_jit_is_python(f, (np.ones(3),), (-np.ones(3),))
    assert "but if_false gave" in uncompiled[0]


@MODES
@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda x: nt.scan(lambda c, item: (c, None), 0.0, (x, x[1:])), ValueError, "how many steps"),
        (lambda x: nt.scan(lambda c, item: c, 0.0, x), TypeError, "must return a pair"),
        (lambda x: nt.fori_loop(0, x[0], lambda i, c: c, x), TypeError, "upper must be an integer"),
        (lambda x: nt.while_loop(lambda c: c > 0, np.sin, x), TypeError, "must be one truth value"),
        (lambda x: nt.cond(x > 0, np.sin, np.cos, x), TypeError, "must be one truth value"),
        (lambda x: nt.scan(lambda c, row: (c, row.fill(0)), 0.0, x[None]), ValueError, "read"),
    ],
)
def test_misuse(mode, f, error, text):
    with pytest.raises(error, match=text):
        mode(f)(np.ones(3))


def test_a_traced_body_cannot_write_what_it_closes_over(uncompiled):
    def f(x):
        return nt.fori_loop(0, 2, lambda i, c: x.fill(c) or c, 0.0)

    with pytest.raises(nt.UnsupportedError, match="a write inside fori_loop to a Tensor from outside it"):
        nt.trace(f, np.ones(3))
    assert_jit_is_python(f, (np.ones(3),))
    assert "a write inside fori_loop" in uncompiled[0]


@pytest.mark.parametrize("read", [lambda a, i: a[i], lambda a, i: np.sum(a[i : i + 1]), np.take])
def test_the_counter_indexes_a_plain_array(read):
    table = np.arange(3.0)
    assert nt.jit(lambda x: nt.fori_loop(0, 3, lambda i, c: c + read(table, i), x))(1.0) == 4
    assert nt.jit(lambda x: nt.fori_loop(0, 3, lambda i, c: c + read(np.arange(3.0), i), x))(1.0) == 4


def test_a_traced_body_cannot_write_a_plain_array_that_it_closes_over(uncompiled):
    def f(x):
        plain = np.zeros(3)
        return nt.fori_loop(0, 2, lambda i, c: plain.fill(c + plain[0]) or plain.sum(), x)

    with pytest.raises(nt.UnsupportedError, match="a write inside fori_loop to an array from outside it"):
        nt.trace(f, 1.0)
    assert nt.jit(f)(1.0) == f(1.0) == 12
    assert "a write inside fori_loop" in uncompiled[0]


def test_ends_whose_difference_wraps_make_no_steps():
    def count(high, low, step):
        total = nt.fori_loop(high, low, lambda i, total: total + 1.0, 0.0)
        for _ in range(high, low):
            total += 1
        for _ in range(low, high, -2):
            total += 1
        for _ in range(high, low, step):
            total += 1
        return total

    assert nt.jit(count)(np.int64(2**63 - 1), np.int64(-(2**63)), np.int64(3)) == 0


def test_a_value_that_leaves_a_checkpoint_through_its_closure(uncompiled):
    def f(x):
        first = 0.0

        def g(u):
            nonlocal first
            first = u[0]
            return u * first

        return nt.checkpoint(g)(x), first

    with pytest.raises(nt.TraceEscapeError, match="Return the value"):
        nt.trace(f, np.ones(3))
    for run in (f, nt.jit(f)):
        result, first = run(np.arange(2.0, 5.0))
        assert result.tolist() == [4, 6, 8]
        with pytest.raises(nt.TraceEscapeError, match="Return the value"):
            float(first)
    assert "Return the value" in uncompiled[0]
