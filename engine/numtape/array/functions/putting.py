"""Functions that write into an array. Values that are too few are used again, from the first on."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.assign import check_cast
from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.picking import as_indices, bounded, key_along
from numtape.array.functions.rearranging import cycled
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message


def _check_target(a: Any) -> None:
    if isinstance(a, Scalar) or not isinstance(a, Tensor | np.ndarray):
        raise TypeError(message(f"the array to write into must be an array, not {type(a).__name__}"))


@implements(np.put, writes_first_argument=True)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    _check_target(a)
    a.flat[bounded(as_indices(ind), a.size, mode).ravel()] = v


@implements(np.put_along_axis, writes_first_argument=True)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    _check_target(arr)
    if axis is None:
        (positions,) = key_along((arr.size,), indices, 0)
        arr.flat[positions] = np.broadcast_to(as_tensor(values), positions.shape)
    else:
        arr[key_along(arr.shape, indices, normalize_axis_index(axis, arr.ndim))] = values


def _mask_and_values(a: Any, mask: Any, values: Any) -> tuple[Any, Any]:
    _check_target(a)
    mask = as_tensor(mask)
    if mask.size != a.size:
        raise ValueError(message("mask and data must be the same size"))
    if isinstance(values, Tensor | np.ndarray) and not isinstance(values, Scalar):
        check_cast(values, a.dtype, "safe")
    return mask.astype(bool, copy=False).reshape(a.shape), as_tensor(values).ravel()


@implements(np.putmask, writes_first_argument=True)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    mask, values = _mask_and_values(a, mask, values)
    if values.size:
        np.copyto(a, cycled(values, a.size).reshape(a.shape), "unsafe", mask)


@implements(np.place, writes_first_argument=True)
def place(arr: Any, mask: Any, vals: Any) -> None:
    mask, values = _mask_and_values(arr, mask, vals)
    if values.size:
        turns = (np.cumsum(mask).reshape(arr.shape) - 1) % values.size if values.size > 1 else 0
        np.copyto(arr, values[turns], "unsafe", mask)
    elif mask.any():
        raise ValueError(message("Cannot insert from an empty array!"))


@implements(np.fill_diagonal, writes_first_argument=True)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2:
        raise ValueError(message("array must be at least 2-d"))
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError(message("All dimensions of input must be of equal length"))
    columns = a.shape[1]
    a.flat[: None if wrap else columns**a.ndim : sum(columns**k for k in range(a.ndim))] = val
