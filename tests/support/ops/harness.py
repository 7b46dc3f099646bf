"""Runs one call with NumPy and with numtape, and compares all that a user could notice."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import numtape as nt
from tests.support.ops.records.record import SUMMED

both_modes = pytest.mark.parametrize("mode", ["eager", "jit"])

#: Besides a record's own.
DTYPES = [np.float32, np.int64, np.int32, np.uint8, np.bool_]


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record.name)


class Layout(NamedTuple):
    """A way to hold an array as a view of a larger or rearranged one."""

    base: Callable
    view: Callable


DENSE = Layout(lambda a: a, lambda base: base)
LAYOUTS = {
    "fortran": Layout(lambda a: a.T, lambda base: base.T),
    "sliced": Layout(lambda a: np.repeat(a, 2, -1), lambda base: base[..., 1::2]),
    "reversed": Layout(np.flip, np.flip),
}


def laid_out(operands, layout, copy):
    return [
        x if type(x) is float else layout.view(copy(layout.base(x).copy())) if x.ndim else copy(x) for x in operands
    ]


def leaves(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def plain(value):
    return value.numpy() if isinstance(value, nt.Tensor) else np.asarray(value)


def assert_same(found, expected, ulps=0, signed_zeros=True):
    if isinstance(expected, list | tuple):
        assert type(found) is type(expected)
    for ours, theirs in zip(map(plain, leaves(found)), map(np.asarray, leaves(expected)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs)
            continue
        limits = np.finfo(theirs.dtype)
        if ulps is SUMMED:
            size = np.max(np.abs(theirs), initial=1, where=np.isfinite(theirs))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=32 * limits.eps * size)
            continue
        np.testing.assert_allclose(ours, theirs, rtol=ulps * limits.eps, atol=ulps * limits.smallest_subnormal)
        if signed_zeros:
            np.testing.assert_array_equal(np.signbit(ours)[theirs == 0], np.signbit(theirs)[theirs == 0])


def run(f, operands, mode, layout=DENSE):
    return (
        nt.jit(f)(*laid_out(operands, layout, np.array)) if mode == "jit" else f(*laid_out(operands, layout, nt.tensor))
    )


def assert_beyond_kernels(f, operands, layout=DENSE):
    """`trace` refuses the call or has NumPy make it, and `jit` gives exactly NumPy's result."""
    try:
        graph = nt.trace(f, *laid_out(operands, layout, np.array))
    except nt.UnsupportedError:
        pass
    else:
        assert "callback(" in str(graph)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "jit runs .* in Python")
        assert_same(run(f, operands, "jit", layout), f(*laid_out(operands, layout, np.array)))


def check(record, sample, operands, mode, layout=DENSE):
    """numtape gives what NumPy gives, or raises what it raises."""
    try:
        _check(record, record.bound(sample), operands, mode, layout)
    except BaseException as error:
        error.add_note(f"in {record.name}{sample} on {[np.asarray(x).dtype.name for x in operands]}")
        raise


def _check(record, f, operands, mode, layout):
    arrays = laid_out(operands, layout, np.array)
    try:
        expected = f(*arrays)
    except (TypeError, ValueError, IndexError, ArithmeticError) as error:
        # NumPy's private classes, such as that for a ufunc with no loop, count as their public base.
        public = next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)
        with pytest.raises(public):
            run(f, operands, mode, layout)
        return
    kinds = {np.asarray(x).dtype.kind for x in operands}
    if kinds & set(record.refused_kinds) or any(np.asarray(x).dtype == np.float16 for x in leaves(expected)):
        if mode == "jit":
            assert_beyond_kernels(f, operands, layout)
            return
        with pytest.raises(nt.UnsupportedError):
            run(f, operands, mode, layout)
        return
    if mode == "jit":
        assert_same(run(f, operands, mode, layout), expected, record.ulps, record.signed_zeros)
        return
    tensors = laid_out(operands, layout, nt.tensor)
    found = f(*tensors)
    assert_same(found, expected, record.ulps, record.signed_zeros)
    assert list(map(np.isscalar, leaves(found))) == list(map(np.isscalar, leaves(expected)))
    # A view follows a write to its operand, and a copy does not.
    for operand in (*arrays, *tensors):
        if type(operand) is not float:
            operand[...] = 0
    assert_same(found, expected, record.ulps, record.signed_zeros)
