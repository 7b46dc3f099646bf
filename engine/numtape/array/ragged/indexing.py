"""Subscripts in which the array, the key or the assigned value has a traced shape."""

import operator
from typing import Any, Literal, NamedTuple

import numpy as np

from numtape.array.assign import assign, check_cast
from numtape.array.base import is_complex
from numtape.array.complex import indexing as complex_indexing
from numtape.array.convert import as_tensor, cell_of, new_result
from numtape.array.escape import plain
from numtape.array.keys import (
    along,
    axes_taken,
    check_mask,
    is_integer,
    is_traced,
    items_of,
    parse,
    read_item,
    spare_axes,
)
from numtape.array.ragged.alignment import broadcast_to
from numtape.array.ragged.array import (
    MaybeRagged,
    Ragged,
    assemble,
    disassemble,
    filled,
    fixes_lengths,
    padded_of,
    refusal,
    valid,
)
from numtape.array.ragged.axes import Axis, Mask, Span, are_fixed, are_same, extent_of
from numtape.array.ragged.integers import (
    Integer,
    arange,
    as_integer,
    difference,
    fingerprint,
    limits,
    maximum,
    minimum,
    require,
)
from numtape.array.tensor import Tensor, select
from numtape.array.types import ArrayLike
from numtape.errors import UnsupportedIndexError, message
from numtape.tape import Layout, Selection, context
from numtape.tape.selection import Pick

_ALL = slice(None)


def is_ragged(key: object, value: object = None) -> bool:
    """Whether a subscript of an ordinary Tensor belongs here."""
    if context.staging is None:
        return False
    return isinstance(value, Ragged) or any(map(_has_traced_length, items_of(key)))


def _has_traced_length(item: object) -> bool:
    if isinstance(item, slice):
        return any(map(is_traced, (item.start, item.stop, item.step)))
    return isinstance(item, Ragged) or _is_traced_mask(item)


def _is_traced_mask(item: object) -> bool:
    return isinstance(item, Tensor) and item.dtype.kind == "b" and is_traced(item)


def _decided(key: object) -> tuple[Any, ...]:
    """The same subscript with the lengths that it has for the arguments at hand."""

    def decided(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(*(None if x is None else operator.index(x) for x in (item.start, item.stop, item.step)))
        return plain(item, "A mask", "constant") if _is_traced_mask(item) else item

    return tuple(map(decided, items_of(key)))


class _Place(NamedTuple):
    """`selected` is `base[key]`, an ordinary subscript. It has the `axes`, once those under a mask are merged."""

    base: Tensor
    key: tuple[Any, ...]
    selected: Tensor
    axes: list[Axis]
    by: Literal["slices", "mask", "indices"] = "slices"

    @property
    def extents(self) -> list[int]:
        return list(map(extent_of, self.axes))

    def spread(self, padded: ArrayLike) -> ArrayLike:
        """An array that broadcasts to the axes, made to broadcast to `selected`."""
        if self.by != "mask" or np.ndim(padded) == 0:
            return padded
        return np.broadcast_to(padded, self.extents).reshape(self.selected.shape)


def getitem(array: MaybeRagged, key: object) -> MaybeRagged:
    if fixes_lengths():
        return array[_decided(key)]
    place = _locate(array, key)
    return assemble(place.selected.copy().reshape(place.extents) if place.by == "mask" else place.selected, place.axes)


def setitem(array: MaybeRagged, key: object, value: ArrayLike) -> None:
    if fixes_lengths():
        array[_decided(key)] = value
        return
    if is_complex(array):
        complex_indexing.setitem(array, key, value)
        return
    place = _locate(array, key)
    if place.by == "indices":
        _scatter(place, value)
        return
    if _is_same_view(place, value):
        return  # `t[key] += v` ends by assigning the view to itself, which is no second write
    value, axes = broadcast_to(value, place.axes)
    where = True if are_fixed(axes) else place.spread(valid(axes))
    assign(place.base, parse(place.base, place.key).selection, place.spread(padded_of(value)), where=where)


def _scatter(place: _Place, value: ArrayLike) -> None:
    """The padding repeats the last write that counts. If none does, it writes back what is there."""
    value, axes = broadcast_to(value, place.axes)
    ragged = [(k, axis) for k, axis in enumerate(axes) if not isinstance(axis, int)]
    ((number, indices),) = [(n, x) for n, x in enumerate(place.key) if np.ndim(x)]
    if len(ragged) > 1 or indices.ndim > 1:
        raise refusal("use as the indices of an assignment with another such axis", "Use np.add.at.")
    ((k, axis),) = ragged
    counts, positions = axis.valid(), arange(axis.extent)
    sources = np.where(counts, positions, np.max(np.where(counts, positions, 0)))
    values = np.broadcast_to(as_tensor(padded_of(value)).astype(place.base.dtype), place.extents).take(sources, k)
    key = (*place.key[:number], indices[sources], *place.key[number + 1 :])
    place.base[key] = np.where(np.any(counts), values, place.selected)


def add_at(array: MaybeRagged, key: object, value: ArrayLike, ufunc: np.ufunc = np.add) -> None:
    place = _locate(array, key)
    value, axes = broadcast_to(value, place.axes)
    if not are_fixed(axes):
        check_cast(padded_of(value), place.base.dtype, "same_kind")
        value = filled(Ragged(new_result(cell_of(padded_of(value), place.base.dtype)), axes), 0)
    ufunc.at(place.base, place.key, place.spread(value))  # type: ignore[arg-type]


def _locate(array: MaybeRagged, key: object) -> _Place:
    if isinstance(key, Ragged) and key.dtype.kind == "b":
        array, key = _with_whole_mask(array, key)
    base, items, kept, places = _take_slices(array, key)
    # As in NumPy, the axes of arrays come first unless all the integers and arrays are neighbours.
    at = places[min(places)] if places and max(places) - min(places) == len(places) - 1 else 0
    arrays = [number for number in places if not is_integer(items[number])]
    if not any(isinstance(item, Ragged) or _is_traced_mask(item) for item in items):
        selected = base[tuple(items)]
        block = selected.shape[at : at + selected.ndim - len(kept)]
        return _Place(base, tuple(items), selected, [*kept[:at], *block, *kept[at:]])
    if len(arrays) > 1:
        raise refusal("a second array in the key", "Index one axis at a time, or choose with np.where(mask, a, b).")
    (number,) = arrays
    item, before, after = items[number], items[:number], items[number + 1 :]
    if isinstance(item, Ragged):
        key = (*before, filled(item, 0), *after)
        return _Place(base, key, base[key], [*kept[:at], *item.axes, *kept[at:]], "indices")
    if not any(x is ... for x in items):
        after.append(...)
    view = base[(*before, *[_ALL] * item.ndim, *after)]
    view = np.moveaxis(view, range(places[number], places[number] + item.ndim), range(at, at + item.ndim))
    return _Place(view, (...,), view, [*kept[:at], Mask(item.flatten()) if item.size else 0, *kept[at:]], "mask")


def _with_whole_mask(array: MaybeRagged, mask: Ragged) -> tuple[Tensor, Tensor]:
    """A selection from a selection is one from the padded array, by a mask that is false in the padding."""
    base, axes = disassemble(array)
    leading = axes[: mask.ndim]
    if len(axes) < mask.ndim or not are_fixed(axes[mask.ndim :]) or 1 in (*mask.axes, *leading):
        raise refusal("use as a mask")
    return base, filled(broadcast_to(mask, leading)[0], False)


def _take_slices(array: MaybeRagged, key: object) -> tuple[Tensor, list[Any], list[Axis], dict[int, int]]:
    """A view with the key's slices taken, the rest of the key, and the axes that no integer or array takes.

    Last, for the number in the key of each integer and array, how many of those axes come before it.
    """
    base, axes = disassemble(array)
    items = [_item(item) for item in items_of(key)]
    spare = spare_axes(len(axes), items)
    kept: list[Axis] = []
    places: dict[int, int] = {}
    k = 0
    for number, item in enumerate(items):
        taken = spare if item is ... else axes_taken(item)
        if item is None or item is ...:
            kept += [1] if item is None else axes[k : k + taken]
        elif isinstance(item, slice):
            base, axis = _sliced(base, k, axes[k], item)
            kept.append(axis)
            items[number] = _ALL
        else:
            places[number] = len(kept)
            for axis in axes[k : k + taken]:
                if not isinstance(axis, int):
                    items[number] = _position(axis, item)
            if _is_traced_mask(item):
                check_mask(item, base.shape, k)
        k += taken
    return base, items, [*kept, *axes[k:]], places


def _item(item: object) -> Any:
    if not isinstance(item, Ragged):
        return read_item(item)
    if item.dtype.kind == "b":
        raise refusal("use as a mask")
    return item


def _position(axis: Span | Mask, item: object) -> Integer:
    if not is_integer(item):
        raise refusal("indexing with an array or a mask", "Index the whole array, or choose with np.where(mask, a, b).")
    index, length = as_integer(item), axis.length()
    index = np.where(index < 0, index + length, index)
    text = "an index is out of bounds for an axis whose length is traced"
    return axis.position(require((index >= 0) & (index < length), index, IndexError, text))


def _is_same_view(place: _Place, value: ArrayLike) -> bool:
    if not isinstance(value, Tensor | Ragged) or place.by == "mask":
        return False
    ours, (theirs, axes) = place.selected, disassemble(value)
    if theirs._storage is not ours._storage or theirs._detached != ours._detached or ours._read_only:
        return False
    return _address(theirs) == _address(ours) and all(map(are_same, axes, place.axes))


def _address(view: Tensor) -> object:
    return view._layout, [(pick.stride, fingerprint(pick.position)) for pick in view._picks]


# One slice of one axis, where a bound or the axis's own length is traced

_CLIPPED = (
    "a slice of constant length with a traced start, as in x[i:i+3], reaches past an end of its axis. "
    "To have it cut short there as NumPy would, write its stop as np.minimum(i + 3, len(x))"
)


def _sliced(base: Tensor, k: int, axis: Axis, item: slice) -> tuple[Tensor, Axis]:
    """The view `item` of axis `k`, and which of its positions count."""
    start, stop, step = (None if x is None else as_integer(x) for x in (item.start, item.stop, item.step))
    step = 1 if step is None else step
    if not isinstance(step, int):
        raise refusal("a traced step", "Index with start + step * np.arange(count).")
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
