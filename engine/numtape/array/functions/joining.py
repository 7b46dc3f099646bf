"""Functions that join arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.assign import check_cast
from numtape.array.convert import as_tensor, cell_of, new_array, result_type, supported
from numtape.array.dispatch import call, implements
from numtape.array.functions.common import along, as_array, with_ndim
from numtape.array.functions.copies import copy
from numtape.array.tensor import Tensor
from numtape.errors import message, unsupported
from numtape.ops.indexing import Concatenate
from numtape.tape.record import apply


@implements(np.concatenate, joins_arrays=True)
def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    pieces = [as_tensor(piece) for piece in arrays]
    if not pieces:
        raise ValueError(message("need at least one array to concatenate"))
    dtype = result_type(*pieces) if dtype is None else supported(dtype)
    for piece in pieces:
        if piece.dtype != dtype or casting != "same_kind":
            check_cast(piece, dtype, casting)
    if axis is None:
        pieces, axis = [piece.ravel() for piece in pieces], 0
    if any(piece.ndim == 0 for piece in pieces):
        raise ValueError(message("zero-dimensional arrays cannot be concatenated"))
    op = Concatenate(normalize_axis_index(axis, pieces[0].ndim))
    result = apply(op, *[cell_of(piece, dtype) for piece in pieces])
    return new_array(result, _order(pieces))


def _order(pieces: list[Tensor]) -> list[int]:
    """NumPy's order of axes: one moves outside another only if every piece that has both agrees."""

    def lies_outside(axis: int, other: int) -> bool | None:
        layouts = [piece._layout for piece in pieces if piece.shape[axis] != 1 != piece.shape[other]]
        return all(abs(x.strides[axis]) > abs(x.strides[other]) for x in layouts) if layouts else None

    order: list[int] = []
    for axis in range(pieces[0].ndim):
        place = len(order)
        for position in reversed(range(len(order))):
            verdict = lies_outside(axis, order[position])
            if verdict is False:
                break
            place = position if verdict else place
        order.insert(place, axis)
    return order


@implements(np.stack, joins_arrays=True)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    pieces = [as_tensor(piece) for piece in arrays]
    if not pieces:
        raise ValueError(message("need at least one array to stack"))
    if any(piece.shape != pieces[0].shape for piece in pieces):
        raise ValueError(message("all input arrays must have the same shape"))
    axis = normalize_axis_index(axis, pieces[0].ndim + 1)
    return concatenate([along(piece, axis, None) for piece in pieces], axis, dtype=dtype, casting=casting)


def _with_dimensions(least: int, value: Any) -> Tensor:
    a = as_array(value)
    if a.ndim >= least:
        return a
    padded = (1,) * (min(least, 2) - a.ndim) + a.shape
    widened: Tensor = a.reshape(padded + (1,) * (least - len(padded)))
    return widened


def _atleast(least: int) -> Callable[..., Any]:
    def atleast(*arys: Any) -> Any:
        results = tuple(_with_dimensions(least, value) for value in arys)
        return results[0] if len(results) == 1 else results

    return atleast


implements(np.atleast_1d)(_atleast(1))
implements(np.atleast_2d)(_atleast(2))
implements(np.atleast_3d)(_atleast(3))


@implements(np.hstack, joins_arrays=True)
def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    pieces = [_with_dimensions(1, piece) for piece in tup]
    return concatenate(pieces, 0 if pieces and pieces[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack, joins_arrays=True)
def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    return concatenate([_with_dimensions(2, piece) for piece in tup], 0, dtype=dtype, casting=casting)


@implements(np.dstack, joins_arrays=True)
def dstack(tup: Any) -> Tensor:
    return concatenate([_with_dimensions(3, piece) for piece in tup], 2)


@implements(np.column_stack, joins_arrays=True)
def column_stack(tup: Any) -> Tensor:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in map(as_tensor, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return concatenate([as_array(arr), as_array(values)], axis)


@implements(np.block, joins_arrays=True)
def block(arrays: Any) -> Any:
    depth, ndim = _nesting(arrays)
    ndim = max(depth, ndim)

    def joined(part: Any, axis: int) -> Any:
        if axis < ndim:
            return concatenate([joined(item, axis + 1) for item in part], axis)
        return with_ndim(as_array(part), ndim)

    return joined(arrays, ndim - depth) if depth else copy(arrays, "C")


def _nesting(part: Any) -> tuple[int, int]:
    """How deep the lists go, and the most dimensions that a block has."""
    if isinstance(part, tuple):
        raise TypeError(message("Only lists can be used to arrange blocks, and this is a tuple."))
    if not isinstance(part, list):
        return 0, np.ndim(part)
    if not part:
        raise ValueError(message("a list of blocks cannot be empty"))
    depths, ndims = zip(*map(_nesting, part), strict=True)
    if min(depths) != max(depths):
        raise ValueError(message("List depths are mismatched."))
    return depths[0] + 1, max(ndims)


@implements("r_")
def concatenate_subscript(maker: Any, key: Any) -> Any:
    """`np.r_[key]` or `np.c_[key]`. NumPy reads the ranges, and says what shape each piece takes."""
    items = key if isinstance(key, tuple) else (key,)
    directive = items[:1] if isinstance(items[0], str) else ()
    if directive in (("r",), ("c",)):
        raise unsupported("np.matrix as the result of np.r_", "Leave the letter out, and reshape the result.")
    pieces = [as_tensor(maker[*directive, x] if isinstance(x, slice) else x) for x in items[len(directive) :]]
    shapes = [maker[*directive, np.broadcast_to(False, piece.shape)].shape for piece in pieces]
    axis = int(directive[0].split(",")[0]) if directive else maker.axis
    dtype = call(np.result_type, tuple(pieces), {})
    return np.concatenate([x.astype(dtype, copy=False).reshape(n) for x, n in zip(pieces, shapes, strict=True)], axis)
