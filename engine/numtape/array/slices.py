"""The positions that a slice or a mask selects along one axis, if they depend on traced values."""

from typing import NamedTuple

import numpy as np

from numtape.array.convert import cell_of, compute, new_array
from numtape.array.escape import is_traced
from numtape.array.integers import Integer, as_integer, difference, fingerprint, limits, require
from numtape.array.lengths import arange, as_traced, index_cell_for
from numtape.array.tensor import Tensor
from numtape.errors import UnsupportedIndexError, message
from numtape.ir import Type, dimensions
from numtape.ir.dimensions import Dim, Size, bound, maximum, minimum, positive
from numtape.ops.indexing import Read, Update
from numtape.ops.indices import TruePositions, Within
from numtape.ops.linear import BroadcastTo
from numtape.ops.window import Window
from numtape.tape import Cell, apply, context
from numtape.tape.symbols import at_most, size_in, symbol_for
from numtape_kernels.scalar import INT64

_CLIPPED = (
    "a slice of constant length with a traced start, as in x[i:i+3], reaches past an end of its axis. "
    "To have it cut short there as NumPy would, write its stop as np.minimum(i + 3, len(x))"
)


class Span(NamedTuple):
    """`length` positions, the first of which is `offset + shift`. The shift is less than `shifts`."""

    length: Size
    step: int
    offset: int
    shift: Cell | None
    shifts: int


def is_traced_slice(item: slice) -> bool:
    return any(isinstance(x, Dim) or is_traced(x) for x in (item.start, item.stop, item.step))


def span_of(item: slice, length: Size, *, moves: bool) -> Span:
    """For a slice with a fixed step. Along an axis that never `moves`, no address would check a start."""
    start, stop = (x if x is None or isinstance(x, Dim) else as_integer(x) for x in (item.start, item.stop))
    step = 1 if item.step is None else int(item.step)
    if step == 0:
        raise ValueError(message("slice step cannot be zero"))
    if isinstance(length, int) and isinstance(start, Tensor) and isinstance(stop, Tensor) and moves:
        count = len(range(0, difference(stop, start) or 0, step))
        if count and (count - 1) * abs(step) < length and not _may_be_clipped(start, stop, step, length):
            return _of_constant_length(start, stop, step, count, length)
    before, last = (0, length) if step > 0 else (-1, length - 1)
    first = (before if step > 0 else last) if start is None else _clipped(start, length, before)
    end = (last if step > 0 else before) if stop is None else _clipped(stop, length, before)
    distance = at_most(positive(end - first if step > 0 else first - end), bound(length))
    count = _settled((distance + abs(step) - 1) // abs(step))
    step = step if abs(step) < bound(length) else 1  # then there is no second element
    if isinstance(first := _settled(first), int) and isinstance(count, int):
        return Span(count, step, first if count else 0, None, 1)
    # The first position of an empty slice may lie outside the axis.
    reach = (count - 1) * abs(step) if isinstance(count, int) and count else 0
    offset, shifts = reach * (step < 0), bound(length) - reach
    return Span(count, step, offset, index_cell_for(minimum(positive(first - offset), shifts - 1)), shifts)


def _settled(size: Size) -> Size:
    low, high = dimensions.limits(size)
    return low if low == high else size


def _clipped(end: Integer | Dim, length: Size, least: int) -> Size:
    """Python's rule: a negative end counts from the back, and none leaves the axis."""
    size = size_in(cell_of(end)) if isinstance(end, Tensor) else end
    if size is not None:
        size = min(max(size, -bound(length) - 1), bound(length)) if isinstance(size, int) else size
        if dimensions.limits(size)[0] >= 0:
            return minimum(size, length + least)
        if dimensions.limits(size)[1] < 0:
            return maximum(size + length, least)
    value, count = end if isinstance(end, Tensor) else as_traced(end), as_traced(length)
    clipped = np.where(value < 0, np.maximum(value + count, least), np.minimum(value, as_traced(length + least)))
    return symbol_for(cell_of(clipped), least, dimensions.limits(length)[1] + least)


def _may_be_clipped(start: Integer, stop: Integer, step: int, extent: int) -> bool:
    """Whether a call has shown that a slice may reach past an end of its axis, or the limits in a `for` do."""
    assert context.staging is not None
    (least, _), (_, greatest) = (limits(start), limits(stop)) if step > 0 else (limits(stop), limits(start))
    is_known = context.staging.carries and least > -(2**62) and greatest < 2**62
    return (is_known or context.staging.clips_slices) and (least < 0 or greatest > extent - (step < 0))


def _of_constant_length(start: Integer, stop: Integer, step: int, count: int, extent: int) -> Span:
    """It has a fixed shape, so that anything can take it. Unless that is proved, a check says that it is whole."""
    reach = (count - 1) * abs(step)
    lowest = start if step > 0 else start - reach
    least, greatest = limits(lowest)
    if least < 0 or greatest + reach >= extent or limits(stop)[0] < 0:
        lowest = np.where(start < 0, lowest + extent, lowest)
        fits = ((start < 0) == (stop < 0)) & (lowest >= 0) & (lowest < extent - reach)
        lowest = require(fits, lowest, UnsupportedIndexError, _CLIPPED)
    return Span(count, step, reach * (step < 0), cell_of(lowest), extent - reach)


def strided_positions(item: slice, length: Size) -> Tensor:
    """For a slice whose step is traced."""
    step, count = as_integer(item.step), as_traced(length)
    step = require(step != 0, step, ValueError, "slice step cannot be zero")
    is_back = step < 0

    def clipped(end: object, forward: Integer, backward: Integer) -> Tensor:
        if end is None:
            return np.where(is_back, backward, forward)
        end = as_integer(end)
        return np.clip(np.where(end < 0, end + count, end), -1 * is_back, count - is_back)

    first, last = clipped(item.start, 0, count - 1), clipped(item.stop, count, -1)
    distance = np.maximum(np.where(is_back, first - last, last - first), 0)
    size = symbol_for(cell_of(-(-distance // np.maximum(abs(step), 1))), 0, dimensions.limits(length)[1])
    return compute(Within(0, bound(length) - 1), first + step * arange(size))


def true_positions(mask: Tensor) -> Tensor:
    """Where a traced vector of bools is true. Equal masks give one array, and so one length."""
    staging, (length,) = context.staging, mask._dims
    assert staging is not None
    key = fingerprint(mask._cell()), length
    if key not in staging.selections:
        extent, count = bound(length), symbol_for(cell_of(np.sum(mask)), 0, dimensions.limits(length)[1])
        # Each position goes to its place, or else to a spare one at the end.
        places = np.where(mask, np.cumsum(mask) - 1, as_traced(length))
        scatter = Update(Window((length,), (0,), ((0,),), (0,)))
        found = apply(
            scatter, apply(BroadcastTo((length + 1,)), cell_of(0, INT64)), cell_of(arange(length)), cell_of(places)
        )
        if isinstance(length, int):
            found = apply(TruePositions(), found, mask._cell())
        staging.selections[key] = apply(Within(0, extent - 1), apply(Read(Window.slab((count,))), found))
    found = staging.selections[key]
    return new_array(Cell(Type(found.type.shape, INT64), found.data, found.node))
