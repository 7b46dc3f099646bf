"""The functions that skip or replace NaN. An element that is skipped has slope 0."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array, as_dtype, scalar_if_0d
from numtape.array.functions.guards import checked, when_traced
from numtape.array.functions.reductions import as_mask, with_initial
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message


def without_nan(a: Any, filler: float) -> Any:
    a = as_tensor(a)
    return np.where(np.isnan(a), filler, a) if a.dtype.kind == "f" else a


def not_nan(a: Tensor, where: Any) -> Any:
    """A reduction's `where`, narrowed to the numbers."""
    return ~np.isnan(a) if where is True else ~np.isnan(a) & as_mask(where, a)


def _skipping(function: Callable[..., Any], identity: int) -> Callable[..., Any]:
    def reduction(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return function(without_nan(a, identity), axis, dtype, keepdims=keepdims, initial=initial, where=where)

    return reduction


implements(np.nansum)(_skipping(np.sum, 0))
implements(np.nanprod)(_skipping(np.prod, 1))


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    a = as_tensor(a)
    if a.dtype.kind == "f" and dtype is not None and np.dtype(dtype).kind in "biu":
        raise TypeError(message("If a is inexact, then dtype must be inexact"))
    return np.mean(a, axis, dtype, keepdims=keepdims, where=not_nan(a, where))


def _extremum(function: Callable[..., Any], combine: np.ufunc, loser: float) -> Callable[..., Any]:
    def extremum(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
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


def _position(function: Callable[..., Any], loser: float) -> Callable[..., Any]:
    def position(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        found = function(without_nan(a, loser), axis, keepdims=keepdims)
        return checked(found, np.any(~np.isnan(a), axis), "All-NaN slice encountered")

    return position


when_traced(np.nanargmax)(_position(np.argmax, -math.inf))
when_traced(np.nanargmin)(_position(np.argmin, math.inf))


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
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
        x[...], result = result, x
    return scalar_if_0d(result)
