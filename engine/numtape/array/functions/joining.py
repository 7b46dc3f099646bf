"""Functions that join arrays, and that split one into views."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.assign import check_cast
from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_array, as_tensor, cell_of, new_array, promoted, result_type, supported
from numtape.array.functions.common import static_value, with_ndim
from numtape.array.functions.copies import copy
from numtape.array.keys import along, items_of
from numtape.array.lengths import alike, as_traced, dims_of, stand_ins
from numtape.array.registry import SAME, Implementation, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import message, unsupported
from numtape.ir.dimensions import minimum
from numtape.ops.indexing import Concatenate
from numtape.tape import apply

_UNLIKE = "the arrays to join have different lengths along another axis"


@implements(np.concatenate, complex=by_parts(), joins_arrays=True)
def concatenate(
    arrays: Sequence[ArrayLike], /, axis: int | None = 0, *, dtype: DTypeLike = None, casting: str = "same_kind"
) -> Tensor:
    pieces = [as_tensor(piece) for piece in arrays]
    if not pieces:
        raise ValueError(message("need at least one array to concatenate"))
    dtype = result_type(*pieces) if dtype is None else supported(dtype)
    for piece in pieces:
        if piece.dtype != dtype or casting != "same_kind":
            check_cast(piece, dtype, casting)
    if axis is None:
        pieces, axis = [piece.ravel() for piece in pieces], 0
    if () in [piece._dims for piece in pieces]:
        raise ValueError(message("zero-dimensional arrays cannot be concatenated"))
    op = Concatenate(normalize_axis_index(axis, pieces[0].ndim))
    pieces = alike(_UNLIKE, pieces, apart_from=op.axis)
    result = apply(op, *[cell_of(piece, dtype) for piece in pieces])
    return new_array(result, _order(pieces))


def _order(pieces: list[Tensor]) -> list[int]:
    """NumPy's order of axes: one moves outside another only if every piece that has both agrees."""

    def lies_outside(axis: int, other: int) -> bool | None:
        layouts = [piece._layout for piece in pieces if 1 not in (piece._dims[axis], piece._dims[other])]
        return all(abs(x.strides[axis]) > abs(x.strides[other]) for x in layouts) if layouts else None

    order: list[int] = []
    for axis in range(pieces[0].ndim):
        place = len(order)
        for position in reversed(range(len(order))):
            verdict = lies_outside(axis, order[position])
            if verdict is False:
                break
            if verdict:
                place = position
        order.insert(place, axis)
    return order


@implements(np.stack, complex=by_parts(), joins_arrays=True)
def stack(arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: DTypeLike = None, casting: str = "same_kind") -> Tensor:
    pieces = [as_tensor(piece) for piece in arrays]
    if not pieces:
        raise ValueError(message("need at least one array to stack"))
    pieces = alike(_UNLIKE, pieces)
    if len({piece._dims for piece in pieces}) > 1:
        raise ValueError(message("all input arrays must have the same shape"))
    axis = normalize_axis_index(axis, pieces[0].ndim + 1)
    return concatenate([along(piece, axis, None) for piece in pieces], axis, dtype=dtype, casting=casting)


def _with_dimensions(least: int, value: ArrayLike) -> Tensor:
    a = as_array(value)
    if a.ndim >= least:
        return a
    padded = (1,) * (min(least, 2) - a.ndim) + a._dims
    return a.reshape(padded + (1,) * (least - len(padded)))


def _atleast(least: int) -> Implementation:
    def atleast(*arys: Tensor) -> Tensor | tuple[Tensor, ...]:
        results = tuple(_with_dimensions(least, value) for value in arys)
        return results[0] if len(results) == 1 else results

    return atleast


implements(np.atleast_1d, complex=SAME)(_atleast(1))
implements(np.atleast_2d, complex=SAME)(_atleast(2))
implements(np.atleast_3d, complex=SAME)(_atleast(3))


@implements(np.hstack, complex=by_parts(), joins_arrays=True)
def hstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind") -> Tensor:
    pieces = [_with_dimensions(1, piece) for piece in tup]
    return concatenate(pieces, 0 if pieces and pieces[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack, complex=by_parts(), joins_arrays=True)
def vstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind") -> Tensor:
    return concatenate([_with_dimensions(2, piece) for piece in tup], 0, dtype=dtype, casting=casting)


@implements(np.dstack, complex=by_parts(), joins_arrays=True)
def dstack(tup: Sequence[ArrayLike]) -> Tensor:
    return concatenate([_with_dimensions(3, piece) for piece in tup], 2)


@implements(np.column_stack, complex=by_parts(), joins_arrays=True)
def column_stack(tup: Sequence[ArrayLike]) -> Tensor:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in map(as_tensor, tup)], 1)


@implements(np.append, complex=by_parts("arr", "values"))
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tensor:
    return concatenate([as_array(arr), as_array(values)], axis)


@implements(np.block, complex=by_parts(), joins_arrays=True)
def block(arrays: Any) -> Tensor:
    depth, ndim = _nesting(arrays)
    ndim = max(depth, ndim)

    def joined(part: Any, axis: int) -> Tensor:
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


def concatenate_subscript(maker: Any, key: object) -> Tensor:
    """`np.r_[key]` or `np.c_[key]`. NumPy reads the ranges, and says what shape each piece takes."""
    items = items_of(key)
    directive = items[:1] if isinstance(items[0], str) else ()
    if directive in (("r",), ("c",)):
        raise unsupported("np.matrix as the result of np.r_", "Leave the letter out, and reshape the result.")
    pieces = [as_tensor(maker[*directive, x] if isinstance(x, slice) else x) for x in items[len(directive) :]]
    extents = stand_ins(tuple(n for piece in pieces for n in piece._dims))
    sizes = {1: 1} | {extent: n for n, extent in extents.items()}
    phantoms = [np.broadcast_to(False, [extents[n] for n in piece._dims]) for piece in pieces]
    shapes = [[sizes[extent] for extent in maker[*directive, phantom].shape] for phantom in phantoms]
    axis = int(directive[0].split(",")[0]) if directive else maker.axis
    dtype = promoted(*pieces)
    return np.concatenate([x.astype(dtype, copy=False).reshape(n) for x, n in zip(pieces, shapes, strict=True)], axis)


# Splitting


@implements(np.array_split, complex=by_parts())
def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[Tensor]:
    ary, cuts = as_tensor(ary), static_value(indices_or_sections, "the positions of a split")
    axis = normalize_axis_index(axis, ary.ndim)
    if np.ndim(cuts):
        bounds = [0, *map(operator.index, cuts), ary._dims[axis]]
    elif (count := int(cuts)) > 0:
        each, extra = ary._dims[axis] // count, ary._dims[axis] % count
        bounds = [k * each + minimum(k, extra) for k in range(count + 1)]
    else:
        raise ValueError(message("number sections must be larger than 0."))
    return [along(ary, axis, slice(start, stop)) for start, stop in itertools.pairwise(bounds)]


@implements(np.split, complex=by_parts())
def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[Tensor]:
    cuts = static_value(indices_or_sections, "the positions of a split")
    length = dims_of(ary)[axis]
    if not np.ndim(cuts) and as_traced(length // int(cuts) * int(cuts)) != as_traced(length):
        raise ValueError(message("array split does not result in an equal division"))
    return array_split(ary, cuts, axis)


def _require_dimensions(ary: ArrayLike, least: int, name: str) -> None:
    if np.ndim(ary) < least:
        raise ValueError(message(f"{name} only works on arrays of {least} or more dimensions"))


@implements(np.hsplit, complex=by_parts())
def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    _require_dimensions(ary, 1, "hsplit")
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit, complex=by_parts())
def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    _require_dimensions(ary, 2, "vsplit")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit, complex=by_parts())
def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    _require_dimensions(ary, 3, "dsplit")
    return split(ary, indices_or_sections, 2)


@implements(np.unstack, complex=by_parts())
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    _require_dimensions(x, 1, "unstack")
    x = as_tensor(x)
    return tuple(np.moveaxis(x, axis, 0))
