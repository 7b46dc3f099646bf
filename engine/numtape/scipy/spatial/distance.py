"""`scipy.spatial.distance` for Tensors: all the distances between rows, in float64."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.convert import AnyArray
from numtape.array.functions.common import checked
from numtape.array.lengths import arange, as_length, dims_of, tri
from numtape.array.types import ArrayLike
from numtape.errors import message, unsupported
from numtape.ir.dimensions import Size, bound
from numtape.scipy._arguments import array_like, floats, implements_scipy, quiet

__all__ = ["cdist", "pdist", "squareform"]


# A metric takes points along the last axis, which broadcast. Where two coincide, it has a slope of 0, as `norm` has.


def _weights(w: ArrayLike) -> AnyArray:
    return checked(weights := floats(w), weights >= 0, "Input weights should be all non-negative")


def _sum(terms: Any, w: ArrayLike | None) -> Any:
    return np.sum(terms if w is None else terms * _weights(w), axis=-1)


def _minkowski(u: Any, v: Any, p: float = 2, w: ArrayLike | None = None) -> Any:
    if p <= 0:
        raise ValueError(message("p must be greater than 0"))
    if w is None:
        return np.linalg.norm(u - v, p, axis=-1)
    return np.linalg.norm((u - v) * (_weights(w) > 0 if p == math.inf else _weights(w) ** (1 / p)), p, axis=-1)


def _euclidean(u: Any, v: Any, w: ArrayLike | None = None) -> Any:
    return _minkowski(u, v, 2, w)


def _summed(term: np.ufunc, u: Any, v: Any, w: ArrayLike | None = None) -> Any:
    return _sum(term(u - v), w)


def _cosine(u: Any, v: Any, w: ArrayLike | None = None) -> Any:
    return 1 - _sum(u * v, w) / np.sqrt(_sum(u * u, w) * _sum(v * v, w))


def _correlation(u: Any, v: Any, w: ArrayLike | None = None) -> Any:
    u, v = (x - _sum(x, w)[..., None] / _sum(np.ones_like(x, shape=x.shape[-1]), w) for x in (u, v))
    return _cosine(u, v, w)


def _mahalanobis(u: Any, v: Any, VI: ArrayLike) -> Any:
    squares = np.sum((u - v) @ floats(VI) * (u - v), axis=-1)
    return np.where(squares == 0, 0, np.sqrt(squares))


_METRICS: dict[str, Callable[..., Any]] = {
    "chebyshev": functools.partial(_minkowski, p=math.inf),
    "cityblock": functools.partial(_summed, np.abs),
    "correlation": _correlation,
    "cosine": _cosine,
    "euclidean": _euclidean,
    "mahalanobis": _mahalanobis,
    "minkowski": _minkowski,
    "seuclidean": lambda u, v, V: _euclidean(u, v, 1 / floats(V)),
    "sqeuclidean": functools.partial(_summed, np.square),
}


def _rows(x: ArrayLike) -> AnyArray:
    if (rows := floats(x)).ndim != 2:
        raise ValueError(message(f"the points must be a 2-dimensional array, not of shape {rows.shape}"))
    return rows


def _pairs(n: Size) -> tuple[Any, ...]:
    return np.nonzero(~tri(n, n))


def _distances(u: Any, v: Any, sets: list[AnyArray], metric: Any, options: dict[str, Any]) -> AnyArray:
    if not isinstance(metric, str) or (name := metric.lower()) not in _METRICS:
        raise unsupported(f"the metric {metric!r}", f"Use one of {', '.join(_METRICS)}, or broadcast the points.")
    if name == "seuclidean" and options.get("V") is None:
        options["V"] = np.var(np.vstack(sets), axis=0, ddof=1)
    if name == "mahalanobis" and options.get("VI") is None:
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.vstack(sets).T)))
    return _METRICS[name](u, v, **options)


@implements_scipy
@quiet
def cdist(XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean", **kwargs: Any) -> AnyArray:
    a, b = _rows(XA), _rows(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError(message("XA and XB must have the same number of columns (i.e. feature dimension.)"))
    return _distances(a[:, None], b, [a, b], metric, kwargs)


@implements_scipy
@quiet
def pdist(X: ArrayLike, metric: str = "euclidean", **kwargs: Any) -> AnyArray:
    x = _rows(X)
    first, second = _pairs(dims_of(x)[0])
    return _distances(x[first], x[second], [x], metric, kwargs)


@implements_scipy
def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> AnyArray:
    x = array_like(X)
    if x.ndim not in {"tomatrix": [1], "tovector": [2]}.get(force.lower(), [1, 2]):
        raise ValueError(message(f"an array of shape {x.shape} is no input for squareform with force={force!r}"))
    if x.ndim == 2:
        if x.shape[0] != x.shape[1]:
            raise ValueError(message("The matrix argument must be square."))
        if checks:
            is_valid = np.all(x == x.T) & np.all(np.diagonal(x) == 0)
            x = checked(x, is_valid, "a distance matrix must be symmetric, with zeros on its diagonal")
        return x[_pairs(dims_of(x)[0])]
    (count,), most = x.shape, math.isqrt(2 * bound(dims_of(x)[0]))
    n = np.minimum(np.sqrt(2 * count).astype(np.int64), most) + 1
    x = checked(x, n * (n - 1) == 2 * count, f"{dims_of(x)[0]} is not the number of pairs among some points")
    points = arange(as_length(n))
    first, second = np.minimum.outer(points, points), np.maximum.outer(points, points)
    places = first * (2 * n - first - 3) // 2 + second
    return np.pad(x, (1, 0))[np.where(first == second, 0, places)]
