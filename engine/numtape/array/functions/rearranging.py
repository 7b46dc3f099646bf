"""New arrays of elements that are moved, repeated, removed, inserted or padded."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numtape.array.base import is_complex
from numtape.array.complex.linear import by_parts, call_by_parts
from numtape.array.convert import AnyArray, as_array, as_tensor, compute, holds_tensor, memory_order, new_array
from numtape.array.escape import has_data, is_traced
from numtape.array.functions.common import as_shape, checked, static_value, with_ndim
from numtape.array.functions.picking import picked, take, with_axis
from numtape.array.keys import along
from numtape.array.lengths import arange, as_length, as_traced, at_least, is_dynamic
from numtape.array.registry import implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes, ShapeLike
from numtape.errors import message, unsupported
from numtape.ir import Array, Shape, Type
from numtape.ir.dimensions import Dim, Size, has_dims, positive
from numtape.ops.indexing import Read
from numtape.ops.require import Require
from numtape.ops.window import Window
from numtape.tape import Cell, apply, context
from numtape_kernels.scalar import INT64

#: Up to this many elements, one eager op that gathers them is faster than the three that slice and join.
_GATHERED = 1024


@implements(np.roll, complex=by_parts())
def roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> Tensor:
    a = as_tensor(a)
    if axis is None and a.ndim != 1:
        return roll(a.ravel(), shift, 0).reshape(a._dims, copy=is_dynamic(a) or None)
    if type(shift) is int and (axis is None or type(axis) is int):
        return _rolled(a, shift, normalize_axis_index(axis or 0, a.ndim))
    axes = normalize_axis_tuple(0 if axis is None else axis, a.ndim, allow_duplicate=True)
    shifts = as_tensor(shift) if holds_tensor(shift) else np.asarray(shift)
    if shifts.ndim > 1:
        raise ValueError(message("'shift' and 'axis' should be scalars or 1D sequences"))
    rolled = a
    for number, k in np.broadcast(np.arange(shifts.size), axes):
        distance = shifts.ravel()[number]
        if is_traced(distance):
            rolled = take(rolled, arange(a._dims[k]) - distance.astype(np.int64), k, mode="wrap")
        else:
            rolled = _rolled(rolled, int(distance), int(k))
    return a.copy("K") if rolled is a else rolled


def _rolled(a: Tensor, distance: int, axis: int) -> Tensor:
    shape = a._dims
    if isinstance(shape[axis], Dim):
        return take(a, arange(shape[axis]) - distance, axis, mode="wrap")
    if not (cut := -distance % max(shape[axis], 1)):
        return a.copy("K")
    if context.staging is not None or not 0 < math.prod(shape) <= _GATHERED:
        return np.concatenate([along(a, axis, slice(cut, None)), along(a, axis, slice(cut))], axis)
    gather, type, positions = _rotation(shape, axis, cut)
    return new_array(apply(gather, a._cell(), Cell(type, positions)), memory_order(a, "K") if len(shape) > 1 else None)


@functools.lru_cache(maxsize=256)
def _rotation(shape: Shape, axis: int, cut: int) -> tuple[Read, Type, Array]:
    positions = np.roll(np.arange(shape[axis]), -cut).reshape(-1, *[1] * (len(shape) - axis - 1))
    steps = tuple(tuple(int(d == k and d != axis) for d in range(len(shape))) for k in range(len(shape)))
    return Read(Window(shape, (0,) * len(shape), steps, (axis,))), Type(positions.shape, INT64), positions


@implements(np.repeat, complex=by_parts(), calls_method=True)
def repeat(a: ArrayLike, repeats: Any, axis: int | None = None) -> Tensor:
    a, axis = with_axis(a, axis)
    if as_tensor(repeats).ndim:
        return take(a, _repeated_positions(a._dims[axis], repeats), axis)
    before, extent, after = a._dims[:axis], a._dims[axis], a._dims[axis + 1 :]
    count = as_length(repeats if is_traced(repeats) else int(repeats))
    copies = np.broadcast_to(along(a, axis + 1, None), (*before, extent, count, *after))
    return copies.reshape((*before, extent * count, *after), copy=True)


def _repeated_positions(extent: Size, repeats: ArrayLike) -> AnyArray:
    counts = as_tensor(repeats)
    if has_data(counts) and not isinstance(extent, Dim):
        return np.repeat(np.arange(extent), static_value(repeats, "the counts of numpy.repeat"))
    counts = np.broadcast_to(counts.astype(np.int64, casting="safe"), (extent,))
    counts = checked(counts, counts >= 0, "repeats may not contain negative values.")
    return np.searchsorted(np.cumsum(counts), arange(as_length(np.sum(counts))), "right")


@implements(np.tile, complex=by_parts())
def tile(A: ArrayLike, reps: ShapeLike) -> Tensor:
    a, counts = as_tensor(A), as_shape(reps)
    ndim = max(a.ndim, len(counts))
    if all(count == 1 for count in counts):
        return with_ndim(a, ndim).copy("K")
    counts, shape = ((1,) * (ndim - len(extents)) + extents for extents in (counts, a._dims))
    interleaved = [n for pair in zip(counts, shape, strict=True) for n in pair]
    copies = np.broadcast_to(a.reshape([k for n in shape for k in (1, n)]), interleaved)
    return copies.reshape(list(map(operator.mul, counts, shape)), copy=True)


def cycled(values: ArrayLike, count: Size) -> Tensor:
    """The first `count` elements of `values` repeated for ever, which may be a view of them."""
    values = as_tensor(values).ravel()
    if values._dims == (1,):
        return np.broadcast_to(values, (count,))
    if has_dims((*values._dims, count)):
        return take(values, arange(count), mode="wrap")
    return (values if values.size >= count else tile(values, -(-count // values.size)))[:count]


@implements(np.resize, complex=by_parts())
def resize(a: ArrayLike, new_shape: ShapeLike) -> Tensor:
    a, shape = as_tensor(a), as_shape(new_shape)
    if any(n < 0 for n in shape):
        raise ValueError(message("all elements of `new_shape` must be non-negative"))
    if a.size == 0:
        return np.zeros_like(a, shape=shape, order="C")
    return cycled(a, math.prod(shape)).reshape(shape, copy=True)


def _laid_out_like(a: Tensor, result: Tensor) -> Tensor:
    """In Fortran order if only that fits `a`, and otherwise in C order."""
    return result.astype(result.dtype, "F" if a.flags.fnc else "C", copy=False)


def _traced_position(obj: Any, extent: Size, last: Size) -> Tensor | None:
    """An integer, counted from the start of its axis, if it or the axis is traced. None for any other kind of index."""
    if not ((is_traced(obj) or isinstance(extent, Dim)) and not isinstance(obj, slice)):
        return None
    if as_tensor(obj).ndim or as_tensor(obj).dtype.kind not in "iu":
        return None
    index = as_tensor(obj).astype(np.int64)
    index = np.where(index < 0, index + as_traced(extent), index)
    text = f"an index is out of bounds for an axis with size {extent}"
    return compute(Require(IndexError, text), (index >= 0) & (index <= as_traced(last)), index)


@implements(np.delete, complex=by_parts())
def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Tensor:
    arr, axis = with_axis(arr, axis)
    extent = arr._dims[axis]
    if (index := _traced_position(obj, extent, extent - 1)) is not None:
        places = arange(positive(extent - 1))
        return _laid_out_like(arr, take(arr, places + (places >= index), axis))
    if isinstance(extent, Dim):
        is_kept = np.ones_like(arr, bool, shape=(extent,))
        is_kept[obj] = False
        return _laid_out_like(arr, along(arr, axis, is_kept))
    kept = np.delete(np.arange(extent), static_value(obj, "an array of positions in numpy.delete"))
    return _laid_out_like(arr, picked(arr, kept, axis))


@implements(np.insert, complex=by_parts("arr", "values", first_decides=True))
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tensor:
    (arr, axis), values = with_axis(arr, axis), as_tensor(values)
    extent = arr._dims[axis]
    index = _traced_position(obj, extent, extent)
    obj = 0 if index is not None else static_value(obj, "an array of positions in numpy.insert")
    count = 1 if index is not None else len(np.insert(np.zeros(int(extent)), obj, 0)) - extent
    if count == 1:  # one position takes any number of values
        values = with_ndim(values, arr.ndim)
        values = values if isinstance(obj, slice) or np.ndim(obj) else np.moveaxis(values, 0, axis)
        count = values._dims[axis]
    new = np.empty_like(arr, shape=(*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    new[...] = values
    both = np.concatenate([arr, new], axis)
    if index is not None:
        places, added = arange(extent + count), as_traced(count)
        sources = np.where(places < index + added, places - index + as_traced(extent), places - added)
        return _laid_out_like(arr, take(both, np.where(places < index, places, sources), axis))
    return _laid_out_like(arr, picked(both, np.insert(np.arange(extent), obj, extent + np.arange(count)), axis))


# `pad` widens one axis after another by joining its margins on, so the corners come from the later axes.

_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}

#: The one option that each mode takes, and its default.
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {} for mode in ("empty", "edge", "wrap")},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}


def _complex_pad(array: ArrayLike, pad_width: object, mode: str = "constant", **options: object) -> object:
    if mode in ("maximum", "minimum", "median") or callable(mode):
        raise unsupported(f"np.pad of complex values with the mode {mode!r}")
    if not is_complex(array):
        raise unsupported("padding a real array with complex values", "Convert it with .astype(complex).")
    return call_by_parts(np.pad, (array, pad_width, mode), options, (0, "constant_values", "end_values"))


@implements(np.pad, complex=_complex_pad)
def pad(array: ArrayLike, pad_width: object, mode: str = "constant", **kwargs: object) -> Tensor:
    original = a = as_array(array)
    if callable(mode):
        raise unsupported("a function as the mode of numpy.pad", "Pad with zeros, and then assign the margins.")
    if mode not in _OPTIONS:
        raise ValueError(message(f"mode {mode!r} is not supported"))
    if strays := [name for name in kwargs if name not in _OPTIONS[mode]]:
        raise ValueError(message(f"unsupported keyword arguments for mode {mode!r}: {strays}"))
    option = next(iter((kwargs or _OPTIONS[mode]).values()), 0)
    settings = [(option, option)] * a.ndim if option is None or isinstance(option, str) else _pairs(option, a.ndim)
    for axis, widths in enumerate(_widths(pad_width, a.ndim)):
        if any(widths):
            a = _widened(a, axis, widths, mode, settings[axis])
    return _laid_out_like(original, np.copy(a) if a is original else a)


def _pairs(value: ArrayLike, ndim: int) -> list[tuple[Any, Any]]:
    """What goes before and after along each axis."""
    both: Any = np.broadcast_to(as_tensor(value) if holds_tensor(value) else value, (max(ndim, 1), 2))
    return [(both[axis, 0], both[axis, 1]) for axis in range(ndim)]


def _lengths(widths: Any) -> Any:
    return [*map(_lengths, widths)] if np.iterable(widths) else as_length(widths)


def _widths(pad_width: object, ndim: int) -> list[tuple[Size, Size]]:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(ndim)]
    if holds_tensor(pad_width) and not has_data(as_tensor(pad_width)):
        return _pairs(np.array(_lengths(pad_width), object), ndim)
    widths = np.asarray(static_value(pad_width, "the widths of numpy.pad"))
    if widths.dtype.kind != "i":
        raise TypeError(message("`pad_width` must be of integral type."))
    if np.any(widths < 0):
        raise ValueError(message("`pad_width` can't contain negative values"))
    return [(int(before), int(after)) for before, after in _pairs(widths, ndim)]


def _widened(a: Tensor, axis: int, widths: tuple[int, int], mode: Any, settings: tuple[Any, Any]) -> Tensor:
    extent = a.shape[axis]
    if mode not in ("constant", "empty") and extent == 0:
        raise ValueError(message(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"))
    if mode in ("reflect", "symmetric") and settings[0] == "odd" and extent > 1:
        return _reflected_oddly(a, axis, widths, skip=int(mode == "reflect"))
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        if not has_dims((a._dims[axis], *widths)):  # `picked` turns runs of positions into slices
            return picked(a, np.pad(np.arange(extent), widths, mode), axis)
        return _continued(a, arange(a._dims[axis] + sum(widths), -widths[0]), axis, mode)
    before = _margin(a, axis, widths[0], mode, settings[0])
    after = np.flip(_margin(np.flip(a, axis), axis, widths[1], mode, settings[1]), axis)
    return np.concatenate([before, a, after], axis)


def _continued(a: Tensor, places: AnyArray, axis: int, mode: str) -> Tensor:
    """The elements at places that may lie beyond the ends."""
    if mode in ("edge", "wrap"):
        return take(a, places, axis, mode="clip" if mode == "edge" else mode)
    repeats_edge = int(mode == "symmetric")
    period = at_least(2 * (a._dims[axis] - 1 + repeats_edge), 1)
    return take(a, np.minimum(places % period, period - repeats_edge - places % period), axis)


def _margin(a: Tensor, axis: int, width: int, mode: str, setting: Any) -> Tensor:
    """What goes before `a`."""
    if mode == "linear_ramp":
        return np.linspace(setting, along(a, axis, 0), as_traced(width), endpoint=False, dtype=a.dtype, axis=axis)
    value = setting
    if mode in _STATISTICS:
        length = None if setting is None else round(float(setting))
        if length is not None and length < 0:
            raise ValueError(message("`stat_length` can't contain negative values"))
        value = _STATISTICS[mode](along(a, axis, slice(length)), axis=axis, keepdims=True)
        value = np.round(value) if a.dtype.kind in "iu" else value
    return np.broadcast_to(as_tensor(value).astype(a.dtype), (*a.shape[:axis], width, *a.shape[axis + 1 :]))


def _reflected_oddly(a: Tensor, axis: int, widths: tuple[int, int], skip: int) -> Tensor:
    """Each end is reflected through its edge, a period at a time. `skip` is 1 if the edge is not repeated."""
    period = a.shape[axis] - skip
    for width in widths:
        for done in range(0, width, period):
            mirrored = np.flip(along(a, axis, slice(skip, skip + min(period, width - done))), axis)
            a = np.concatenate([(2 * along(a, axis, slice(1)) - mirrored).astype(a.dtype), a], axis)
        a = np.flip(a, axis)
    return a
