"""One slice of one axis, where a bound or the axis's own length is traced."""

import numpy as np

from numtape.array.convert import cell_of
from numtape.array.keys import along
from numtape.array.ragged.array import refusal
from numtape.array.ragged.axes import Axis, Mask, Span
from numtape.array.ragged.integers import Integer, as_integer, difference, limits, maximum, minimum, require
from numtape.array.tensor import Tensor, select
from numtape.errors import UnsupportedIndexError, message, unsupported
from numtape.tape.layout import Layout
from numtape.tape.scopes import context
from numtape.tape.selection import Pick, Selection

_CLIPPED = (
    "a slice of constant length with a traced start, as in x[i:i+3], reaches past an end of its axis. "
    "To have it cut short there as NumPy would, write its stop as np.minimum(i + 3, len(x))"
)


def sliced(base: Tensor, k: int, axis: Axis, item: slice) -> tuple[Tensor, Axis]:
    """The view `item` of axis `k`, and which of its positions count."""
    start, stop, step = (None if x is None else as_integer(x) for x in (item.start, item.stop, item.step))
    step = 1 if step is None else step
    if not isinstance(step, int):
        raise unsupported("a slice with a traced step", "Index with start + step * np.arange(count).")
    if step == 0:
        raise ValueError(message("slice step cannot be zero"))
    if isinstance(axis, int):
        if not (isinstance(start, Tensor) or isinstance(stop, Tensor)):
            base = along(base, k, slice(start, stop, step))
            return base, base.shape[k]
        # Along a broadcast axis no address depends on the start, so nothing would check it.
        if start is not None and stop is not None and base._layout.strides[k]:
            count = len(range(0, difference(stop, start) or 0, step))
            if count and (count - 1) * abs(step) < axis and not _is_clipped(start, stop, step, axis):
                return _window(base, k, start, stop, step, count), count
        axis = Span.whole(axis)
    if abs(step) != 1:
        raise refusal(f"a step of {step}", "Take the step first, as in x[::2][:k].")
    if step < 0:
        base, axis = along(base, k, slice(None, None, -1)), axis.reversed()
        start, stop = (None if x is None else -1 - x for x in (start, stop))
    if start is None and stop is None:
        return base, axis
    if isinstance(axis, Mask):
        raise refusal("slicing along the masked axis", "Slice the array and the mask first.")
    low = axis.low if start is None else axis.low + _clipped(start, axis)
    high = axis.high if stop is None else axis.low + _clipped(stop, axis)
    return _narrowed(base, k, Span(axis.extent, low, high))


def _is_clipped(start: Integer, stop: Integer, step: int, extent: int) -> bool:
    """Whether, in Python's own loop or branch, the bounds show that the slice may reach past an end of its axis."""
    (least, _), (_, greatest) = (limits(start), limits(stop)) if step > 0 else (limits(stop), limits(start))
    is_captured = context.staging is not None and context.staging.carries
    return is_captured and least > -(2**62) and greatest < 2**62 and (least < 0 or greatest > extent - (step < 0))


def _clipped(bound: Integer, axis: Span) -> Integer:
    """Python's rule: a negative bound counts from the end, and none leaves the axis."""
    if isinstance(bound, int):
        bound = min(max(bound, -axis.extent), axis.extent)
    length, (least, greatest) = axis.length(), limits(bound)
    if least >= 0:
        return minimum(bound, length)
    from_end = maximum(bound + length, 0)
    return from_end if greatest < 0 else as_integer(np.where(bound < 0, from_end, minimum(bound, length)))


def _narrowed(base: Tensor, k: int, span: Span) -> tuple[Tensor, Axis]:
    """Drop the positions that can never count."""
    (first, last_low), (first_high, end) = limits(span.low), limits(span.high)
    first, end = max(first, 0), min(end, span.extent)
    base = along(base, k, slice(first, max(first, end)))
    if first >= end or (last_low <= first and first_high >= end):
        return base, base.shape[k]
    low, high = span.low, span.high
    # The ends of an empty range may lie in what was dropped.
    if end < span.extent:
        low = minimum(low, end)
    if first:
        low, high = low - first, maximum(high, first) - first
    return base, Span(end - first, low, high)


def _window(base: Tensor, k: int, start: Integer, stop: Integer, step: int, count: int) -> Tensor:
    """A slice of constant length is an ordinary view, whose lowest position is picked."""
    shape, strides, offset = base._layout
    extent, reach = shape[k], (count - 1) * abs(step)
    lowest = start if step > 0 else start - reach
    least, greatest = limits(lowest)
    if least < 0 or greatest + reach >= extent or limits(stop)[0] < 0:
        lowest = np.where(start < 0, lowest + extent, lowest)
        fits = ((start < 0) == (stop < 0)) & (lowest >= 0) & (lowest < extent - reach)
        lowest = require(fits, lowest, UnsupportedIndexError, _CLIPPED)
    layout = Layout(
        (*shape[:k], count, *shape[k + 1 :]),
        (*strides[:k], step * strides[k], *strides[k + 1 :]),
        offset if step > 0 else offset + reach * strides[k],
    )
    return select(base, Selection(layout, (*base._picks, Pick(extent - reach, strides[k], cell_of(lowest)))))
