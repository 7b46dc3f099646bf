"""Means, variances, covariances and histograms, made from reductions."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.base import is_complex
from numtape.array.complex.convert import from_parts
from numtape.array.complex.linear import by_parts, split
from numtape.array.convert import as_array, as_dtype, as_tensor, compute, result_type
from numtape.array.escape import is_traced
from numtape.array.functions.common import checked, when_tracked
from numtape.array.functions.missing import not_nan
from numtape.array.functions.reductions import as_mask, axes_of, largest_size, masked
from numtape.array.lengths import as_traced, at_least
from numtape.array.registry import implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes, DTypeLike
from numtape.errors import message, unsupported
from numtape.ops.length import root, safe_scale
from numtape_kernels.scalar import FLOAT64, INT64


def _count(a: Tensor, axis: Axes, keepdims: bool = False, where: ArrayLike = True) -> int | Tensor:
    """How many elements go into each result. Without a mask it is a Python int, or stands for one."""
    if where is True:
        return as_traced(math.prod([a._dims[k] for k in axes_of(a, axis)]))
    return np.sum(as_mask(where, a), axis, keepdims=keepdims)


def _divided(total: Tensor, divisor: float | Tensor) -> Tensor:
    return (total / divisor).astype(total.dtype, copy=False)


@implements(np.mean, complex=by_parts(), calls_method=True)
def mean(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Tensor:
    a = as_tensor(a)
    if dtype is None and a.dtype.kind in "biu":
        dtype = float
    total = np.sum(masked(a, where, 0), axis, dtype, keepdims=keepdims)
    return _divided(total, _count(a, axis, keepdims, where))


def _variance(deviations: Tensor, mean_square: Callable[[Tensor], Tensor], axis: Axes) -> Tensor:
    return mean_square(deviations)


def _standard_deviation(deviations: Tensor, mean_square: Callable[[Tensor], Tensor], axis: Axes) -> Tensor:
    """Rescaled like a norm. Squares that overflow or underflow would give a slope of 0."""
    if 0 in deviations._dims or deviations.dtype.kind != "f":
        return _root(mean_square(deviations))
    scale = compute(safe_scale, largest_size(deviations, axis))
    scaled = _root(mean_square(deviations * scale))
    return _divided(scaled, scale.reshape(scaled._dims))


def _root(x: Tensor) -> Tensor:
    return compute(root, x) if x.dtype.kind == "f" else np.sqrt(x).astype(x.dtype)


def _dispersion(measure: Callable[..., Tensor], *, skips_nan: bool) -> Callable[..., Tensor]:
    def dispersion(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> Tensor:
        if correction is not None and ddof != 0:
            raise ValueError(message("ddof and correction can't be provided simultaneously."))
        a = as_tensor(a)
        skips = skips_nan and a.dtype.kind == "f"
        where = not_nan(a, where) if skips else where
        freedom = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
        if skips:
            freedom = np.where(freedom > 0, freedom, np.nan)
        else:
            freedom = np.maximum(freedom, 0) if isinstance(freedom, Tensor) else float(max(freedom, 0))

        def mean_square(deviations: Tensor) -> Tensor:
            return _divided(np.sum(np.square(deviations), axis, dtype, keepdims=keepdims), freedom)

        center = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
        return measure(masked(a - center, where, 0), mean_square, axis)

    return dispersion


def _complex_std(a: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return compute(root, np.var(a, *args, **kwargs))


_var, _std = _dispersion(_variance, skips_nan=False), _dispersion(_standard_deviation, skips_nan=False)
_complex_var = by_parts("a", "mean", combine=operator.add, first_decides=True)

implements(np.var, complex=_complex_var, calls_method=True)(_var)
implements(np.std, complex=_complex_std, calls_method=True)(_std)
implements(np.nanvar)(_dispersion(_variance, skips_nan=True))
implements(np.nanstd)(_dispersion(_standard_deviation, skips_nan=True))


@implements(np.ptp, calls_method=True)
def ptp(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _complex_average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if is_complex(weights):
        raise unsupported("complex weights in np.average", "Divide the sum of the products by that of the weights.")
    (re, total), (im, _) = (average(part, axis, weights, True, keepdims=keepdims) for part in split(a))
    result = from_parts(re, im)
    return (result, total.astype(result.dtype)) if returned else result


@implements(np.average, complex=_complex_average)
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = as_array(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total = as_dtype(_count(a, axis), result.dtype)
    else:
        weights = aligned(as_array(weights), a, axis)
        dtype = result_type(a, weights) if a.dtype.kind == "f" else FLOAT64
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        if not is_traced(total) and np.any(total == 0):
            raise ZeroDivisionError(message("Weights sum to zero, can't be normalized"))
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    if not returned:
        return result
    if total.shape != result.shape:
        total = np.broadcast_to(total, result.shape).copy()
    return result, total


def aligned(weights: Tensor, a: Tensor, axis: Axes) -> Tensor:
    """Weights that have only the averaged axes, in the order given, arranged to broadcast against `a`."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError(message("Axis must be specified when shapes of a and weights differ."))
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(message("Shape of weights must be consistent with shape of a along specified axis."))
    return weights.transpose(np.argsort(axes)).reshape([n if k in axes else 1 for k, n in enumerate(a.shape)])


# Covariance


def _variables(m: Tensor, name: str, rowvar: bool, dtype: DTypeLike) -> Tensor:
    """One variable to a row."""
    if m.ndim > 2:
        raise ValueError(message(f"{name} has more than 2 dimensions"))
    is_by_rows = rowvar or m.ndim == 1 or (name == "y" and m.shape[:1] == (1,))
    return np.atleast_2d(m if is_by_rows else m.T).astype(dtype, copy=False)


def _observation_weights(weights: ArrayLike, name: str, observations: int) -> Tensor:
    weights = as_tensor(weights).astype(FLOAT64, copy=False)
    if weights.shape != (observations,):
        raise RuntimeError(message(f"{name} must have one element for each of the {observations} observations"))
    if name == "fweights":
        is_whole = np.all(weights == np.rint(weights))
        if not (is_traced(is_whole) or is_whole):
            raise TypeError(message("fweights must be integer"))
        weights = checked(weights, is_whole, "fweights must be integer")
    return checked(weights, ~(weights < 0), f"{name} cannot be negative")


@implements(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    if ddof is not None and ddof != int(ddof):
        raise ValueError(message("ddof must be integer"))
    if ddof is None:
        ddof = 0 if bias else 1
    given = {name: as_array(x) for name, x in (("m", m), ("y", y)) if x is not None}
    dtype = result_type(*given.values(), FLOAT64) if dtype is None else dtype
    x = np.concatenate([_variables(x, name, rowvar, dtype) for name, x in given.items()])
    weights = {
        name: _observation_weights(w, name, x.shape[1])
        for name, w in (("fweights", fweights), ("aweights", aweights))
        if w is not None
    }
    if not weights:
        x = x - mean(x, 1, keepdims=True)
        return np.squeeze(_divided(x @ x.T.conj(), at_least(x._dims[1] - int(ddof), 0) * 1.0))
    w = math.prod(weights.values())
    total = np.sum(w)
    freedom = total - ddof * (np.sum(w * weights["aweights"]) / total if "aweights" in weights else 1)
    x = (x - average(x, 1, w, keepdims=True)).astype(dtype, copy=False)
    return np.squeeze(_divided(x @ (x * w).T.conj(), np.maximum(freedom, 0)))


@implements(np.corrcoef)
def corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike = None) -> Tensor:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviations = np.sqrt(np.diagonal(c))
    r = c / deviations[:, None] / deviations
    # Only rounding takes a correlation past 1, so taking that back must leave its derivatives alone.
    return r - (r - np.clip(r, -1, 1)).detach()


# Histograms. They vary with the weights, and are constant in the values that choose the bins.


def _totals(bins: Tensor, weights: Tensor, count: int) -> Tensor:
    totals = np.zeros_like(weights, shape=count)
    np.add.at(totals, bins, weights)
    return totals


@when_tracked(np.bincount)
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Tensor:
    x = as_array(x)
    if x.ndim != 1 or (weights is not None and np.shape(weights) != x.shape):
        raise ValueError(message("bincount needs a one-dimensional array, and weights of the same shape"))
    if (count := operator.index(minlength)) < 0:
        raise ValueError(message("'minlength' must not be negative"))
    x = x.astype(INT64, casting="unsafe" if 0 in x._dims else "safe", copy=False)
    if not is_traced(x):
        count = max(count, int(np.max(x, initial=-1)) + 1)
    elif count == 0 and 0 not in x._dims:
        raise unsupported("numpy.bincount of traced values without minlength", "Pass the number of bins as minlength.")
    x = checked(x, x >= 0, "the values of bincount must not be negative")
    x = checked(x, x < count, f"in compiled code, the values of bincount must be less than minlength, here {count}")
    return _totals(x, as_array(1) if weights is None else as_tensor(weights).astype(FLOAT64, copy=False), count)


def _edges(a: Tensor, bins: Any, range: Any) -> Tensor:
    if isinstance(bins, str):
        raise unsupported(f"bins={bins!r} with a value that is traced or differentiated", "Pass a number or the edges.")
    if np.ndim(bins) > 1:
        raise ValueError(message("`bins` must be 1d, when an array"))
    if np.ndim(bins) == 1:
        edges = as_tensor(bins).copy()
        return checked(edges, ~(edges[:-1] > edges[1:]), "`bins` must increase monotonically, when an array")
    if (count := operator.index(bins)) < 1:
        raise ValueError(message("`bins` must be positive, when an integer"))
    if range is None:
        range = (np.min(a), np.max(a)) if a.size > 0 else (0, 1)
    first, last = map(as_tensor, range)
    dtype = result_type(first, last, a, 1.0)
    margin = 0.5 * (first == last).astype(result_type(first, last, 1.0))
    edges = np.linspace(first - margin, last + margin, count + 1, dtype=dtype)
    return checked(
        edges, edges[:-1] < edges[1:], "the range of a histogram must be finite, and wide enough for its bins"
    )


@when_tracked(np.histogram)
def histogram(
    a: ArrayLike, bins: ArrayLike = 10, range: Any = None, density: bool | None = None, weights: ArrayLike | None = None
) -> tuple[Tensor, Tensor]:
    a = as_array(a)
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError(message("weights should have the same shape as a."))
    a = a.ravel()
    terms = as_array(1) if weights is None else as_tensor(weights).ravel()
    edges = _edges(a.astype(np.uint8) if a.dtype.kind == "b" else a, bins, range)
    # Only the last bin holds its right edge.
    inside, bins = (edges[0] <= a) & (a <= edges[-1]), np.searchsorted(edges[1:-1], a, "right")
    totals = _totals(bins, np.where(inside, terms, terms.dtype.type(0)), len(edges) - 1)
    if density:
        totals = totals / np.diff(edges).astype(FLOAT64) / np.sum(totals)
    return totals, edges
