"""New arrays of elements that are picked by index or by mask, and the conversions between kinds of index."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_tensor, result_type
from numtape.array.escape import is_traced, plain
from numtape.array.functions.common import as_shape, checked
from numtape.array.keys import along, coordinates
from numtape.array.lengths import as_traced, at_least, grids
from numtape.array.registry import implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, NDArray, ShapeLike
from numtape.errors import message
from numtape.ir import Array, Shape
from numtape.ir.dimensions import Size, has_dims

#: Up to this many slices are joined instead of gathered: they vectorize, and their adjoint needs no scatter.
_MOST_RUNS = 5


def with_axis(a: ArrayLike, axis: int | None) -> tuple[Tensor, int]:
    """With no axis, these functions work on the flattened array."""
    a = as_tensor(a)
    if axis is None or a.ndim == 0:
        a = a.ravel()
    return a, normalize_axis_index(axis or 0, a.ndim)


def as_indices(indices: ArrayLike) -> Tensor:
    """NumPy truncates Python floats, and refuses an array of them."""
    casting = "same_kind" if isinstance(indices, Tensor | np.ndarray) else "unsafe"
    return as_tensor(indices).astype(np.int64, casting=casting, copy=False)


def bounded(indices: Tensor, extent: Size, mode: str) -> Tensor:
    """The indices under NumPy's `mode`. With "raise" they are left for their user to check."""
    if mode == "wrap":
        return indices % at_least(extent, 1)
    if mode == "clip":
        return np.clip(indices, 0, as_traced(extent - 1))
    if mode != "raise":
        raise ValueError(message(f"mode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})"))
    return indices


def _within(indices: Tensor, extent: Size, text: str) -> Tensor:
    return checked(indices, (indices >= 0) & (indices < as_traced(extent)), text)


def picked(a: Tensor, positions: Array, axis: int) -> Tensor:
    """`take` for a vector of positions that are known, in range and not negative."""
    pieces: list[Tensor] = []
    while len(positions) and len(pieces) < _MOST_RUNS:
        first, steps = int(positions[0]), np.diff(positions)
        step = int(steps[0]) if len(steps) and abs(steps[0]) <= 1 else 1
        count = 1 + int(np.argmax(np.append(steps != step, True)))
        run = along(a, axis, slice(first, None, step or 1))
        run = along(run, axis, slice(count if step else 1))
        pieces.append(np.broadcast_to(run, (*a.shape[:axis], count, *a.shape[axis + 1 :])))
        positions = positions[count:]
    if len(positions) or not pieces:
        pieces.append(along(a, axis, positions))
    return np.concatenate(pieces, axis)


@implements(np.take, complex=by_parts(), calls_method=True)
def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    a, axis = with_axis(a, axis)
    indices = bounded(as_indices(indices), a._dims[axis], mode)
    # One index would give a view.
    return along(a, axis, indices).astype(a.dtype, "C", copy=indices.ndim == 0)


def key_along(shape: Shape, indices: ArrayLike, axis: int) -> tuple[Any, ...]:
    """The subscript that takes `indices` along one axis, and every position along the others."""
    indices = as_tensor(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError(message("`indices` must be an integer array"))
    if indices.ndim != len(shape):
        raise ValueError(message("`indices` and `arr` must have the same number of dimensions"))
    return tuple(indices if k == axis else grid for k, grid in enumerate(grids(shape)))


@implements(np.take_along_axis, complex=by_parts())
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    arr, axis = with_axis(arr, axis)
    return arr[key_along(arr._dims, indices, axis)]


@implements(np.compress, complex=by_parts("a"))
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Tensor:
    (a, axis), condition = with_axis(a, axis), as_tensor(condition).astype(bool)
    if condition.ndim != 1:
        raise ValueError(message("condition must be a 1-d array"))
    return take(a, np.flatnonzero(condition), axis)


@implements(np.extract, complex=by_parts("arr"))
def extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    return compress(as_tensor(condition).ravel(), arr)


@implements(np.choose, complex=by_parts("choices"), joins_arrays=True)
def choose(a: ArrayLike, choices: Sequence[ArrayLike], *, mode: str = "raise") -> Tensor:
    choices = list(map(as_tensor, choices))
    if not choices:
        raise ValueError(message("there must be at least one choice"))
    index = bounded(as_tensor(a).astype(np.int64, casting="safe"), len(choices), mode)
    if mode == "raise":
        index = _within(index, len(choices), "invalid entry in choice array")
    chosen = as_tensor(result_type(*choices).type(0))
    for number, choice in enumerate(choices):
        chosen = np.where(index == number, choice, chosen)
    return chosen.astype(chosen.dtype, "C", copy=False) if chosen.ndim else chosen[()]


def _direction(order: str) -> int:
    """The step that goes through the axes from the outermost to the innermost."""
    if order not in ("C", "F"):
        raise ValueError(message("only 'C' or 'F' order is permitted"))
    return -1 if order == "F" else 1


@implements(np.unravel_index)
def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> Any:
    indices, shape, step = as_tensor(indices), as_shape(shape), _direction(order)
    if not (shape and (is_traced(indices) or has_dims(shape))):
        return np.unravel_index(plain(indices, "numpy.unravel_index", "constant"), shape, order)  # type: ignore[call-overload]
    size = math.prod(shape)
    positions = _within(as_indices(indices), size, f"an index is out of bounds for an array of size {size}")
    return coordinates(positions, shape[::step])[::step]


@implements(np.ravel_multi_index, joins_arrays=True)
def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: ShapeLike, mode: str | Sequence[str] = "raise", order: str = "C"
) -> int | Tensor:
    indices, dims = [as_indices(as_tensor(index)) for index in multi_index], as_shape(dims)
    modes = [mode] * len(dims) if isinstance(mode, str) else mode
    if not len(indices) == len(modes) == len(dims):
        raise ValueError(message(f"multi_index and mode must have one entry for each of {len(dims)} dimensions"))
    position: int | Tensor = 0
    for index, extent, how in list(zip(indices, dims, modes, strict=True))[:: _direction(order)]:
        coordinate = _within(bounded(index, extent, how), extent, "invalid entry in coordinates array")
        position = position * as_traced(extent) + coordinate
    return position


@implements(np.ix_)
def ix_(*args: ArrayLike) -> tuple[Tensor | NDArray, ...]:
    def positions(sequence: ArrayLike) -> Tensor | NDArray:
        index = as_tensor(sequence)
        if index.ndim != 1:
            raise ValueError(message("Cross index must be 1 dimensional"))
        if index.dtype.kind == "b":
            return np.flatnonzero(index)
        return index if 0 not in index._dims or isinstance(sequence, Tensor | np.ndarray) else index.astype(np.int64)

    return tuple(positions(x).reshape([-1 if j == k else 1 for j in range(len(args))]) for k, x in enumerate(args))
