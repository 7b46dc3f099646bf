"""Running totals, sorting and quantiles. The padding is filled with what changes nothing, or sorts last."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.functions.reductions import extreme_values
from numtape.array.functions.sorting import sort
from numtape.array.ragged.array import Ragged, filled, handles, refusal
from numtape.array.ragged.axes import Span


def _running(function: Callable[..., Any], identity: int) -> None:
    @handles(function)
    def running(a: Ragged, axis: int | None = None, dtype: Any = None) -> Ragged:
        if axis is None and a.ndim > 1:
            raise refusal(f"numpy.{function.__name__} without an axis", "Pass the axis.")
        return Ragged(function(filled(a, identity), axis, dtype), a.axes)


_running(np.cumsum, 0)
_running(np.cumprod, 1)


@handles(np.sort)
def _sort(a: Ragged) -> Ragged:
    last = math.nan if a.dtype.kind == "f" else extreme_values(a.dtype)[1]
    *others, axis = a.axes
    packed = axis if isinstance(axis, int) else Span(axis.extent, 0, axis.length())
    return Ragged(sort(filled(a, last)), [*others, packed])


def _of_all(skipping_nan: Callable[..., Any], a: Ragged, *args: Any, **options: Any) -> Any:
    result = skipping_nan(filled(a, math.nan), *args, **options)
    return np.where(np.any(np.isnan(a)), math.nan, result)[()]


@handles(np.median)
def _median(a: Ragged) -> Any:
    return _of_all(np.nanmedian, a if a.dtype.kind == "f" else a.astype(float))


def _quantile(function: Callable[..., Any], skipping_nan: Callable[..., Any]) -> None:
    @handles(function)
    def quantile(a: Ragged, q: Any, *, method: str = "linear") -> Any:
        if a.dtype.kind != "f":
            raise refusal(f"numpy.{function.__name__} of {a.dtype}", "Cast it to float first.")
        return _of_all(skipping_nan, a, q, method=method)


_quantile(np.quantile, np.nanquantile)
_quantile(np.percentile, np.nanpercentile)
