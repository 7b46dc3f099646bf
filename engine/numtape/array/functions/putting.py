"""Functions that write into an array. Values that are too few are used again, from the first on."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.assign import check_cast, deliver, deliver_real
from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_tensor
from numtape.array.functions.picking import as_indices, bounded, key_along
from numtape.array.functions.rearranging import cycled
from numtape.array.lengths import arange, as_size, dims_of, is_dynamic
from numtape.array.registry import implements
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, NDArray
from numtape.errors import message
from numtape.ir.dimensions import minimum


def _check_target(a: object) -> None:
    if isinstance(a, Scalar) or not isinstance(a, Tensor | np.ndarray):
        raise TypeError(message(f"the array to write into must be an array, not {type(a).__name__}"))


def _without_spare_axes(src: ArrayLike, ndim: int) -> Tensor:
    src = as_tensor(src)
    while src.ndim > ndim and src.shape[0] == 1:
        src = src[0]
    return src


def _complex_copyto(dst: Tensor | NDArray, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    deliver(_without_spare_axes(src, dst.ndim), dst, casting, stretches=True, where=where)


@implements(np.copyto, complex=_complex_copyto, writes_first_argument=True)
def copyto(dst: Tensor | NDArray, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    check_cast(src, dst.dtype, casting)
    src = _without_spare_axes(src, dst.ndim).astype(dst.dtype, copy=False)
    if where is not True:
        where = as_tensor(where).astype(bool, casting="safe")
    deliver_real(src, dst, "unsafe", stretches=True, where=where)


@implements(np.put, complex=by_parts(0, "v"), writes_first_argument=True)
def put(a: Tensor | NDArray, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    _check_target(a)
    a.flat[bounded(as_indices(ind), as_size(a.size), mode).ravel()] = v


@implements(np.put_along_axis, complex=by_parts(0, "values"), writes_first_argument=True)
def put_along_axis(arr: Tensor | NDArray, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    _check_target(arr)
    if axis is None:
        (positions,) = key_along((as_size(arr.size),), indices, 0)
        arr.flat[positions] = np.broadcast_to(as_tensor(values), positions.shape)
    else:
        arr[key_along(dims_of(arr), indices, normalize_axis_index(axis, arr.ndim))] = values


def _mask_and_values(a: Tensor | NDArray, mask: ArrayLike, values: ArrayLike) -> tuple[Tensor, Tensor]:
    _check_target(a)
    mask = as_tensor(mask)
    if mask.size != a.size:
        raise ValueError(message("mask and data must be the same size"))
    if isinstance(values, Tensor | np.ndarray) and not isinstance(values, Scalar):
        check_cast(values, a.dtype, "safe")
    return mask.astype(bool, copy=False).reshape(a.shape), as_tensor(values).ravel()


@implements(np.putmask, complex=by_parts(0, "values"), writes_first_argument=True)
def putmask(a: Tensor | NDArray, /, mask: ArrayLike, values: ArrayLike) -> None:
    mask, values = _mask_and_values(a, mask, values)
    if values.size > 0:
        np.copyto(a, cycled(values, as_size(a.size)).reshape(a.shape), "unsafe", mask)


@implements(np.place, complex=by_parts(0, "vals"), writes_first_argument=True)
def place(arr: Tensor | NDArray, mask: ArrayLike, vals: ArrayLike) -> None:
    mask, values = _mask_and_values(arr, mask, vals)
    if values.size > 0:
        turns = (np.cumsum(mask).reshape(arr.shape) - 1) % values.size if values._dims != (1,) else 0
        np.copyto(arr, values[turns], "unsafe", mask)
    elif mask.any():
        raise ValueError(message("Cannot insert from an empty array!"))


@implements(np.fill_diagonal, complex=by_parts(0, "val"), writes_first_argument=True)
def fill_diagonal(a: Tensor | NDArray, val: ArrayLike, wrap: bool = False) -> None:
    if a.ndim < 2:
        raise ValueError(message("array must be at least 2-d"))
    if a.ndim > 2 and any(n != a.shape[0] for n in a.shape):
        raise ValueError(message("All dimensions of input must be of equal length"))
    if isinstance(a, Tensor) and is_dynamic(a) and not wrap:
        count, values = minimum(*a._dims[:2]), as_tensor(val)
        a[(arange(count),) * a.ndim] = cycled(values, count) if values.ndim else values
        return
    columns = a.shape[1]
    stop = None if wrap else columns**a.ndim
    a.flat[: stop : sum(columns**k for k in range(a.ndim))] = val
