"""Medians and quantiles, read off the sorted lanes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.convert import as_array, as_tensor, result_type
from numtape.array.functions.common import as_lanes, checked
from numtape.array.functions.reductions import axes_of, may_be_empty, reduced_shape, with_last
from numtape.array.functions.statistics import aligned
from numtape.array.lengths import is_dynamic
from numtape.array.registry import implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes
from numtape.errors import message
from numtape_kernels.scalar import FLOAT64


class _SortedLanes:
    """The lanes of an array, each sorted. Its methods take and give arrays with one last axis for the quantiles."""

    def __init__(self, a: ArrayLike, axis: Axes, keepdims: bool, skips_nan: bool) -> None:
        a = as_array(a)
        axes = axes_of(a, axis)
        self._a, self._axis = a, axis
        self.values = np.sort(as_lanes(a, axes))
        self._shape = reduced_shape(a, axes, keepdims)
        self._skips_nan = skips_nan and a.dtype.kind == "f"
        #: How many of a lane's elements count. NaNs sort last.
        self.count: Any = self.values.shape[-1]
        if self._skips_nan:
            self.count = np.sum(~np.isnan(self.values), -1, keepdims=True)
        # A lane that turns out to be empty gives NaN.
        self._table = with_last(self.values, np.nan) if a.dtype.kind == "f" and may_be_empty(a, axes) else self.values

    def at(self, positions: ArrayLike) -> Tensor:
        """The elements at whole positions. One that lies outside a lane stands for its nearest end."""
        positions = np.atleast_1d(np.maximum(np.minimum(positions, self.count - 1), 0)).astype(np.int64)
        return np.take_along_axis(self._table, positions, -1) if positions.ndim > 1 else self._table[..., positions]

    def reaching(self, levels: Tensor, weights: ArrayLike) -> Tensor:
        """The first positions at which the weights add up to these shares of their total."""
        a, axes = self._a, axes_of(self._a, self._axis)
        weights = np.broadcast_to(aligned(as_array(weights).detach(), a, self._axis), a.shape)
        weights = np.take_along_axis(as_lanes(weights, axes), np.argsort(as_lanes(a, axes)), -1)
        running = np.cumsum(np.where(np.isnan(self.values) & self._skips_nan, 0, weights), -1, FLOAT64)
        total = running[..., -1, None]
        is_valid = np.all(weights >= 0) & np.all(np.isfinite(total) & ((total > 0) | (self.count == 0)))
        total = checked(total, is_valid, "weights must be finite, not negative and not all zero")
        shares = (running / total).astype(levels.dtype if levels.dtype.kind == "f" else FLOAT64)[..., None]
        return np.sum((shares < levels) | (shares == 0), -2)

    def result(self, picked: Tensor, leading: tuple[int, ...] = ()) -> Tensor:
        if self.values.dtype.kind == "f" and 0 not in self.values._dims and not self._skips_nan:
            last = self.at(self.count - 1) if is_dynamic(self.values) else self.values[..., -1:]
            picked = np.where(np.isnan(last), last, picked)
        result = np.moveaxis(picked, -1, 0).reshape((*leading, *self._shape))
        return result.copy() if result.ndim else result[()]


def _median(*, skips_nan: bool) -> Callable[..., Tensor]:
    def median(a: ArrayLike, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Tensor:
        ordered = _SortedLanes(a, axis, keepdims, skips_nan)
        n = ordered.count
        dtype = ordered.values.dtype if ordered.values.dtype.kind == "f" else FLOAT64
        if ordered.values._dims[-1] == 0:
            return ordered.result(np.mean(ordered.values, -1, keepdims=True))
        low, high = (ordered.at(position).astype(dtype, copy=False) for position in ((n - 1) // 2, n // 2))
        if isinstance(n, int):
            return ordered.result(low if n % 2 else (low + high) / 2)
        return ordered.result(np.where(n % 2 == 1, low, (low + high) / 2))

    return median


def _plotting_position(alpha: float, beta: float) -> Callable[[Any, Any], Any]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _between(low: Tensor, high: Tensor) -> Tensor:
    return 0.5 * (low + high)


#: For each method, where among `n` sorted values the quantile `q` lies. These fall on a value.
_DISCRETE: dict[str, Callable[[Any, Any], Any]] = {
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
}
_INTERPOLATING: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: _between(np.floor((n - 1) * q), np.ceil((n - 1) * q)),
    "averaged_inverted_cdf": lambda n, q: _between(np.ceil(n * q - 1), np.floor(n * q - 1) + 1),
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _quantile(whole: int, *, skips_nan: bool) -> Callable[..., Tensor]:
    def quantile(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        weights: ArrayLike | None = None,
    ) -> Tensor:
        if weights is not None and method != "inverted_cdf":
            raise ValueError(message(f"Only method 'inverted_cdf' supports weights. Got: {method}."))
        if method not in _DISCRETE | _INTERPOLATING:
            raise ValueError(message(f"{method!r} is not a valid method. Use one of {[*_DISCRETE, *_INTERPOLATING]}."))
        ordered, q = _SortedLanes(a, axis, keepdims, skips_nan), as_tensor(q)
        if skips_nan and 0 in ordered.values._dims:
            return np.nanmean(as_tensor(a), axis, keepdims=keepdims)
        if not skips_nan and ordered.count == 0:
            raise IndexError(message("an empty array has no quantiles"))
        levels = q.ravel() if whole == 1 else q.ravel() / whole
        levels = checked(levels, (levels >= 0) & (levels <= 1), f"Quantiles must be in the range [0, {whole}]")
        if weights is not None:
            return ordered.result(ordered.at(ordered.reaching(levels, weights)), q.shape)
        n = ordered.count.astype(result_type(levels, np.int8)) if np.ndim(ordered.count) else ordered.count
        position = (_DISCRETE | _INTERPOLATING)[method](n, levels)
        if method in _DISCRETE or (method == "linear" and levels.dtype.kind != "f"):
            return ordered.result(ordered.at(position), q.shape)
        below = np.floor(position)
        low, high, share = ordered.at(below), ordered.at(below + 1), position - below
        if q._weak:
            share = share.astype(result_type(low, 1.0))
        # Starting from the nearer end makes the result exact at both.
        return ordered.result(
            np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share)), q.shape
        )

    return quantile


implements(np.median)(_median(skips_nan=False))
implements(np.quantile)(_quantile(1, skips_nan=False))
implements(np.percentile)(_quantile(100, skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))
implements(np.nanquantile)(_quantile(1, skips_nan=True))
implements(np.nanpercentile)(_quantile(100, skips_nan=True))
