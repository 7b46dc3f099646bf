"""Runs a program in NumPy, and compiled with the loop passes on and off."""

import contextlib
import os
import random
from unittest import mock

import numpy as np

import numtape as nt
from numtape.autodiff import loops, memory
from numtape.invocation.retracing import Retracing
from numtape.ops import matmul
from numtape.optimize import winners
from numtape.optimize.loops import outer_products, restructuring
from numtape.runtime import lower
from numtape_kernels.cpu import pool, tasks

#: Settings under which these small programs are treated as only large ones would be.
SCALED_DOWN = [
    [(restructuring, "_MOST_AT_ONCE", 16), (restructuring, "_OVER_OPERANDS", 0), (restructuring, "_STRIP", 5)],
    [(restructuring, "_LITTLE_WORK", 0), (restructuring, "_FEWEST_LOOPING_LANES", 4)],
    [(restructuring, "_VECTOR", 2), (restructuring, "_WORTH_VECTORS", 3)],
    [(tasks, "TASK_WORK", 10), (tasks, "CLAIM_WORK", 1), (lower, "_NEVER_CUT", 0), (lower, "_SHORT_LOGS", -1)],
    [(memory, "_ARRAY", 2)],
    [(winners, "_FEWEST_LOSERS", 2), (winners, "_LEAST_SAVED", 0)],
    [(matmul, "_LARGE", 0), (outer_products, "_LARGE", 2), (outer_products, "_ROWS", 4)],
]


class NotCompiled(Exception):
    """`jit` would leave the call to Python, and so test nothing here."""


def check(program):
    """Raises an AssertionError at the first difference. Returns the outcome that all agree on."""
    choices, f, arguments = random.Random(program.seed), program.function(), program.arguments
    with np.errstate(all="ignore"):
        expected = _outcome(f, arguments)
    derivative = choices.choice([_gradient] * 4 + [_tangent, _curvature])
    with contextlib.ExitStack() as stack:
        if not isinstance(expected, Exception):  # Python may be left to raise an error
            stack.enter_context(mock.patch.object(Retracing, "uncompiled", _refuse))
        with mock.patch.dict(os.environ, NUMTAPE_LOOP_PASSES="0"):
            as_written = _outcome(nt.jit(derivative(f)), arguments)
        for settings in SCALED_DOWN:
            for setting in settings if choices.random() < 0.7 else ():
                stack.enter_context(mock.patch.object(*setting))
        compiled = nt.jit(derivative(f))
        found = _outcome(compiled, arguments)
        if isinstance(expected, Exception):
            assert type(found) is type(expected), f"{found!r}, where NumPy gives {expected!r}"
            assert str(found) == str(as_written)
            return expected
        assert not isinstance(found, Exception), repr(found)
        _assert_close(found[0], expected)
        for ours, theirs in zip(found, as_written, strict=True):
            _assert_close(ours, theirs)
        _assert_same_bits(_on_threads(1, compiled, arguments), _on_threads(3, compiled, arguments))
        if choices.random() < 0.3:
            with mock.patch.dict(os.environ, NUMTAPE_LOOP_MEMORY_MB="0"), mock.patch.object(loops, "_SMALL", 0):
                checkpointed = _outcome(nt.jit(derivative(f)), arguments)
            if not isinstance(checkpointed, MemoryError):  # a loop without a bound has no room at all
                for ours, theirs in zip(checkpointed, found, strict=True):
                    (_assert_close if derivative is _curvature else np.testing.assert_array_equal)(ours, theirs)
    return found


def _refuse(retracing, reason):
    raise NotCompiled(reason)


def _gradient(f):
    def value_and_gradients(*arguments):
        value, gradients = nt.value_and_grad(f, (0, 1, 2))(*arguments)
        return value, *gradients

    return value_and_gradients


def _tangent(f):
    return lambda x, y, w, idx: nt.jvp(lambda x, y: f(x, y, w, idx), (x, y), (np.cos(x), np.sin(y)))


def _curvature(f):
    def slope(x, *others):
        value, gradient = nt.value_and_grad(f)(x, *others)
        return np.sum(gradient * np.arange(len(x))), value

    def value_and_curvature(*arguments):
        (_, value), curvature = nt.value_and_grad(slope, has_aux=True)(*arguments)
        return value, curvature

    return value_and_curvature


def _outcome(f, arguments):
    try:
        return f(*arguments)
    except (IndexError, ValueError, OverflowError, MemoryError) as error:
        return error


def _on_threads(count, f, arguments):
    before = pool.num_threads()
    nt.set_num_threads(count)
    try:
        return f(*arguments)
    finally:
        nt.set_num_threads(before)


def _assert_close(ours, theirs):
    """Where the loop as written has no finite derivative, as at a kink, there is nothing to compare."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    is_finite = np.isfinite(theirs)
    scale = 1 + np.max(np.abs(theirs), where=is_finite, initial=0)
    np.testing.assert_allclose(ours[is_finite], theirs[is_finite], rtol=1e-8, atol=1e-9 * scale)


def _assert_same_bits(first, second):
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(ours, theirs, "the bits differ")
