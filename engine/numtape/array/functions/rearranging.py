"""New arrays of elements that are picked, moved or repeated, and differences between neighbours."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.common import MISSING, along, as_array, known
from numtape.array.functions.views import as_shape
from numtape.array.tensor import Tensor
from numtape.errors import message


def _with_axis(a: Any, axis: int | None) -> tuple[Tensor, int]:
    """With no axis, these functions work on the flattened array."""
    a = as_tensor(a)
    if axis is None or a.ndim == 0:
        a = a.ravel()
    return a, normalize_axis_index(axis or 0, a.ndim)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = _with_axis(a, axis)
    # NumPy truncates Python floats, and refuses an array of them.
    casting = "same_kind" if isinstance(indices, Tensor | np.ndarray) else "unsafe"
    indices = as_tensor(indices).astype(np.int64, casting=casting, copy=False)
    if mode == "wrap":
        indices = indices % max(a.shape[axis], 1)
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(message(f"mode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})"))
    # One index would give a view.
    return along(a, axis, indices).astype(a.dtype, "C", copy=indices.ndim == 0)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    (arr, axis), indices = _with_axis(arr, axis), as_tensor(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError(message("`indices` must be an integer array"))
    if indices.ndim != arr.ndim:
        raise ValueError(message("`indices` and `arr` must have the same number of dimensions"))
    key: list[Any] = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return arr[tuple(key)]


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = as_tensor(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    pairs = np.broadcast(known(shift, "the shift of numpy.roll"), axes)
    if pairs.ndim > 1:
        raise ValueError(message("'shift' and 'axis' should be scalars or 1D sequences"))
    rolled = a
    for distance, k in pairs:
        if cut := -int(distance) % max(a.shape[k], 1):
            rolled = np.concatenate([along(rolled, k, slice(cut, None)), along(rolled, k, slice(cut))], k)
    return a.copy("K") if rolled is a else rolled


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = _with_axis(a, axis)
    repeats = known(repeats, "the counts of numpy.repeat")
    if np.ndim(repeats):
        return take(a, np.repeat(np.arange(a.shape[axis]), repeats), axis)
    before, extent, after, count = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :], int(repeats)
    copies = np.broadcast_to(along(a, axis + 1, None), (*before, extent, count, *after))
    return copies.copy().reshape(*before, extent * count, *after)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    a, counts = as_tensor(A), as_shape(known(reps, "the counts of numpy.tile"))
    ndim = max(a.ndim, len(counts))
    counts, shape = ((1,) * (ndim - len(extents)) + extents for extents in (counts, a.shape))
    interleaved = [n for pair in zip(counts, shape, strict=True) for n in pair]
    copies = np.broadcast_to(a.reshape([k for n in shape for k in (1, n)]), interleaved)
    return copies.copy().reshape(list(map(operator.mul, counts, shape)))


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = MISSING, append: Any = MISSING) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise ValueError(message(f"order must be non-negative but got {n}"))
    a = as_tensor(a)
    if a.ndim == 0:
        raise ValueError(message("diff requires input that is at least one dimensional"))
    axis = normalize_axis_index(axis, a.ndim)
    pieces = [as_array(piece) for piece in (prepend, a, append) if piece is not MISSING]
    if len(pieces) > 1:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        a = np.concatenate([piece if piece.ndim else np.broadcast_to(piece, edge) for piece in pieces], axis)
    difference = np.not_equal if a.dtype.kind == "b" else np.subtract
    for _ in range(n):
        a = difference(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a
