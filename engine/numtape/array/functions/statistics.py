"""Statistics, made from reductions."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import as_tensor, compute, result_type
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array
from numtape.array.functions.reductions import axes_of
from numtape.array.keys import is_traced
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.length import root, safe_scale
from numtape_kernels.scalar import FLOAT64


def _count(a: Tensor, axis: Any) -> int:
    return math.prod([a.shape[k] for k in axes_of(a, axis)])


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = as_tensor(a)
    total = np.sum(a, axis, float if dtype is None and a.dtype.kind != "f" else dtype, keepdims=keepdims)
    return (total / _count(a, axis)).astype(total.dtype, copy=False)


@implements(np.var)
def var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    a = as_tensor(a)
    return _mean_square(a - mean(a, axis, dtype, keepdims=True), axis, dtype, ddof, keepdims)


def _mean_square(deviations: Tensor, axis: Any, dtype: Any, ddof: float, keepdims: bool) -> Any:
    total = np.sum(np.square(deviations), axis, dtype, keepdims=keepdims)
    return (total / float(np.maximum(_count(deviations, axis) - ddof, 0))).astype(total.dtype, copy=False)


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    """Rescaled like a norm. Squares that overflow or underflow would give a slope of 0."""
    a = as_tensor(a)
    center = mean(a, axis, dtype, keepdims=True)
    deviations = a - center
    if a.size == 0 or a.dtype.kind != "f" or deviations.dtype != center.dtype:
        variance = _mean_square(deviations, axis, dtype, ddof, keepdims)
        return compute(root, variance) if variance.dtype.kind == "f" else np.sqrt(variance).astype(variance.dtype)
    scale = compute(safe_scale, np.max(abs(deviations.detach()), axis, keepdims=True))
    scaled = compute(root, _mean_square(deviations * scale, axis, dtype, ddof, keepdims))
    return scaled / scale.reshape(scaled.shape)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total: Any = as_tensor(result.dtype.type(_count(a, axis)))
    else:
        weights = _aligned(as_array(weights), a, axis)
        dtype = result_type(a, weights) if a.dtype.kind == "f" else FLOAT64
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        if not is_traced(total) and np.any(total == 0):
            raise ZeroDivisionError(message("Weights sum to zero, can't be normalized"))
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    if not returned:
        return result
    return result, total if total.shape == result.shape else np.broadcast_to(total, result.shape).copy()


def _aligned(weights: Tensor, a: Tensor, axis: Any) -> Any:
    """Weights that have only the averaged axes, in the order given, arranged to broadcast against `a`."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError(message("Axis must be specified when shapes of a and weights differ."))
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(message("Shape of weights must be consistent with shape of a along specified axis."))
    return weights.transpose(np.argsort(axes)).reshape([n if k in axes else 1 for k, n in enumerate(a.shape)])
