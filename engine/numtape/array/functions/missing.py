"""The functions that skip or replace NaN. An element that is skipped has slope 0."""

import math
from collections.abc import Callable

import numpy as np

from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_array, as_dtype, as_tensor, scalar_if_0d
from numtape.array.functions.common import checked, piecewise_constant
from numtape.array.functions.reductions import as_mask, cumprod, cumsum, with_initial
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, Axes, DTypeLike
from numtape.errors import message


def without_nan(a: ArrayLike, filler: float) -> Tensor:
    a = as_tensor(a)
    return np.where(np.isnan(a), filler, a) if a.dtype.kind in "fc" else a


def not_nan(a: Tensor, where: ArrayLike) -> Tensor:
    """A reduction's `where`, narrowed to the numbers."""
    return ~np.isnan(a) if where is True else ~np.isnan(a) & as_mask(where, a)


def _skipping(function: Callable[..., Tensor], identity: int) -> Callable[..., Tensor]:
    def reduction(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        return function(without_nan(a, identity), axis, dtype, keepdims=keepdims, initial=initial, where=where)

    return reduction


implements(np.nansum, complex=SAME)(_skipping(np.sum, 0))
implements(np.nanprod)(_skipping(np.prod, 1))


@implements(np.nanmean, complex=SAME)
def nanmean(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Tensor:
    a = as_tensor(a)
    if a.dtype.kind == "f" and dtype is not None and np.dtype(dtype).kind in "biu":
        raise TypeError(message("If a is inexact, then dtype must be inexact"))
    return np.mean(a, axis, dtype, keepdims=keepdims, where=not_nan(a, where))


def _extremum(function: Callable[..., Tensor], combine: np.ufunc, loser: float) -> Callable[..., Tensor]:
    def extremum(
        a: ArrayLike,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        a = as_tensor(a)
        if a.dtype.kind != "f":
            return function(a, axis, keepdims=keepdims, initial=initial, where=where)
        start = None if initial is None else loser
        best = function(without_nan(a, loser), axis, keepdims=keepdims, initial=start, where=where)
        best = np.where(np.any(not_nan(a, where), axis, keepdims=keepdims), best, math.nan)
        return with_initial(combine, initial, scalar_if_0d(best))

    return extremum


implements(np.nanmax)(_extremum(np.max, np.fmax, -math.inf))
implements(np.nanmin)(_extremum(np.min, np.fmin, math.inf))


def _position(function: Callable[..., Tensor], loser: float) -> Callable[..., Tensor]:
    def position(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        found = function(without_nan(a, loser), axis, keepdims=keepdims)
        return checked(found, np.any(~np.isnan(a), axis), "All-NaN slice encountered")

    return position


piecewise_constant(np.nanargmax)(_position(np.argmax, -math.inf))
piecewise_constant(np.nanargmin)(_position(np.argmin, math.inf))


@implements(np.nan_to_num, complex=by_parts())
def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tensor:
    x = as_array(x)
    result = x.copy("K")
    if x.dtype.kind == "f":
        largest = np.finfo(x.dtype).max
        for is_replaced, value in (
            (np.isnan(x), nan),
            (x == math.inf, largest if posinf is None else posinf),
            (x == -math.inf, -largest if neginf is None else neginf),
        ):
            result = np.where(is_replaced, np.broadcast_to(as_dtype(value, x.dtype), x.shape), result)
    if not (copy or isinstance(x, Scalar)):
        x[...] = result
        return scalar_if_0d(x)
    return scalar_if_0d(result)


@implements(np.nancumsum)
def nancumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    return cumsum(without_nan(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    return cumprod(without_nan(a, 1), axis, dtype)
