"""Statistics, made from reductions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import as_tensor, compute, result_type
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array
from numtape.array.functions.missing import not_nan
from numtape.array.functions.reductions import as_mask, axes_of, masked
from numtape.array.keys import is_traced
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.length import root, safe_scale
from numtape_kernels.scalar import FLOAT64


def count(a: Tensor, axis: Any, keepdims: bool = False, where: Any = True) -> Any:
    """How many elements go into each result. Without a mask it is a Python int."""
    if where is True:
        return math.prod([a.shape[k] for k in axes_of(a, axis)])
    return np.sum(as_mask(where, a), axis, keepdims=keepdims)


def divided(total: Any, divisor: Any) -> Any:
    return (total / divisor).astype(total.dtype, copy=False)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    a = as_tensor(a)
    total = np.sum(
        masked(a, where, 0), axis, float if dtype is None and a.dtype.kind in "biu" else dtype, keepdims=keepdims
    )
    return divided(total, count(a, axis, keepdims, where))


def _variance(deviations: Tensor, mean_square: Callable[[Any], Any], axis: Any) -> Any:
    return mean_square(deviations)


def _standard_deviation(deviations: Tensor, mean_square: Callable[[Any], Any], axis: Any) -> Any:
    """Rescaled like a norm. Squares that overflow or underflow would give a slope of 0."""
    if deviations.size == 0 or deviations.dtype.kind != "f":
        return _root(mean_square(deviations))
    scale = compute(safe_scale, np.max(abs(deviations.detach()), axis, keepdims=True))
    scaled = _root(mean_square(deviations * scale))
    return divided(scaled, scale.reshape(scaled.shape))


def _root(x: Any) -> Any:
    return compute(root, x) if x.dtype.kind == "f" else np.sqrt(x).astype(x.dtype)


def _dispersion(measure: Callable[..., Any], *, skips_nan: bool) -> Callable[..., Any]:
    def dispersion(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Any:
        if correction is not None and ddof != 0:
            raise ValueError(message("ddof and correction can't be provided simultaneously."))
        a = as_tensor(a)
        skips = skips_nan and a.dtype.kind == "f"
        where = not_nan(a, where) if skips else where
        freedom = count(a, axis, keepdims, where) - (ddof if correction is None else correction)
        if skips:
            freedom = np.where(freedom > 0, freedom, np.nan)
        else:
            freedom = np.maximum(freedom, 0) if isinstance(freedom, Tensor) else float(max(freedom, 0))

        def mean_square(deviations: Tensor) -> Any:
            return divided(np.sum(np.square(deviations), axis, dtype, keepdims=keepdims), freedom)

        center = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
        return measure(masked(a - center, where, 0), mean_square, axis)

    return dispersion


implements(np.var)(_dispersion(_variance, skips_nan=False))
implements(np.std)(_dispersion(_standard_deviation, skips_nan=False))
implements(np.nanvar)(_dispersion(_variance, skips_nan=True))
implements(np.nanstd)(_dispersion(_standard_deviation, skips_nan=True))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total: Any = as_tensor(result.dtype.type(count(a, axis)))
    else:
        weights = aligned(as_array(weights), a, axis)
        dtype = result_type(a, weights) if a.dtype.kind == "f" else FLOAT64
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        if not is_traced(total) and np.any(total == 0):
            raise ZeroDivisionError(message("Weights sum to zero, can't be normalized"))
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    if not returned:
        return result
    return result, total if total.shape == result.shape else np.broadcast_to(total, result.shape).copy()


def aligned(weights: Tensor, a: Tensor, axis: Any) -> Any:
    """Weights that have only the averaged axes, in the order given, arranged to broadcast against `a`."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError(message("Axis must be specified when shapes of a and weights differ."))
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(message("Shape of weights must be consistent with shape of a along specified axis."))
    return weights.transpose(np.argsort(axes)).reshape([n if k in axes else 1 for k, n in enumerate(a.shape)])
