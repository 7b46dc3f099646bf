"""pandas' reductions and running totals, along the last axis of a Tensor.

Only the elements that are `present` belong to a lane. An element that is absent or skipped has slope 0.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.convert import compute
from numtape.array.functions.reductions import extreme_values
from numtape.errors import unsupported
from numtape.ops.length import root


def is_missing(x: Any) -> Any:
    return np.isnan(x) if x.dtype.kind in "fc" else np.zeros(x.shape, bool)


class _Lanes:
    def __init__(self, x: Any, present: Any, skipna: bool) -> None:
        self.x = x
        #: Which elements count, or True for all.
        self.valid = present
        if skipna and x.dtype.kind in "fc":
            self.valid = ~np.isnan(x) if present is True else present & ~np.isnan(x)

    def filled(self, filler: Any, x: Any = None) -> Any:
        x = self.x if x is None else x
        return x if self.valid is True else np.where(self.valid, x, x.dtype.type(filler))

    def count(self) -> Any:
        return np.sum(np.broadcast_to(self.valid, self.x.shape), -1)

    def size(self) -> Any:
        """The count, as a float that does not widen the elements."""
        return self.count().astype(np.finfo(self.x.dtype).dtype if self.x.dtype.kind in "fc" else np.float64)

    def at_least(self, count: float, result: Any) -> Any:
        if count <= 0 or (self.valid is True and self.x.shape[-1] >= count):
            return result
        return np.where(self.count() >= count, result, math.nan)[()]

    def mean(self) -> Any:
        return np.sum(self.filled(0), -1) / self.size()

    def deviations(self) -> Any:
        return self.filled(0, self.x - self.mean()[..., None])

    def var(self, ddof: int = 1) -> Any:
        deviations = self.deviations()
        squares = np.square(abs(deviations) if deviations.dtype.kind == "c" else deviations)
        return self.at_least(ddof + 1, np.sum(squares, -1) / (self.size() - ddof))

    def std(self, ddof: int = 1) -> Any:
        return compute(root, self.var(ddof))

    def sem(self, ddof: int = 1) -> Any:
        return self.std(ddof) / np.sqrt(self.size())

    def _moment(self, order: int) -> Any:
        """Standardized. It is NaN for equal elements."""
        deviations, n = self.deviations(), self.size()
        return np.sum(deviations**order, -1) / n / (np.sum(deviations**2, -1) / n) ** (order / 2)

    def skew(self) -> Any:
        n = self.size()
        return self.at_least(3, self._unless_constant(self._moment(3) * np.sqrt(n * (n - 1)) / (n - 2)))

    def kurt(self) -> Any:
        n = self.size()
        excess = ((n + 1) * self._moment(4) - 3 * (n - 1)) * (n - 1) / ((n - 2) * (n - 3))
        return self.at_least(4, self._unless_constant(excess))

    def _unless_constant(self, result: Any) -> Any:
        return np.where(self.max() == self.min(), 0, result)

    def sum(self) -> Any:
        return np.sum(self.filled(0), -1)

    def prod(self) -> Any:
        return np.prod(self.filled(1), -1)

    def min(self) -> Any:
        return self._extremum(np.min, extreme_values(self.x.dtype)[1])

    def max(self) -> Any:
        return self._extremum(np.max, extreme_values(self.x.dtype)[0])

    def _extremum(self, function: Callable[..., Any], loser: Any) -> Any:
        if self.x.shape[-1] == 0:
            return np.full(self.x.shape[:-1], math.nan)[()]
        return self.at_least(1, function(self.filled(loser), -1))

    def any(self) -> Any:
        return np.any(self.filled(0), -1)

    def all(self) -> Any:
        return np.all(self.filled(1), -1)

    def median(self) -> Any:
        return self.quantile(0.5)

    def quantile(self, q: Any = 0.5, interpolation: Any = "linear") -> Any:
        x = self.x if self.x.dtype.kind == "f" else self.x.astype(float)
        result = np.nanquantile(self.filled(math.nan, x), q, -1, method=interpolation)
        return np.where(np.any(self.filled(0, np.isnan(x)), -1), math.nan, result)[()]

    def first(self) -> Any:
        return self._at(np.argmax(np.broadcast_to(self.valid, self.x.shape), -1))

    def last(self) -> Any:
        return self._at(self.x.shape[-1] - 1 - np.argmax(np.broadcast_to(self.valid, self.x.shape)[..., ::-1], -1))

    def _at(self, positions: Any) -> Any:
        return self.at_least(1, np.take_along_axis(self.x, positions[..., None], -1)[..., 0])


REDUCTIONS = (
    *("sum", "prod", "mean", "var", "std", "sem", "skew", "kurt", "min", "max"),
    *("any", "all", "median", "quantile", "first", "last", "count"),
)
#: Each running total, by the ufunc that it repeats.
RUNNING: dict[str, np.ufunc] = {"cumsum": np.add, "cumprod": np.multiply, "cummin": np.minimum, "cummax": np.maximum}


def reduce(name: str, x: Any, present: Any = True, *, skipna: bool = True, min_count: int = 0, **options: Any) -> Any:
    if name not in REDUCTIONS:
        raise unsupported(f"pandas' {name} of a Tensor", "Compute it with NumPy's functions on the .values.")
    lanes = _Lanes(x, present, skipna)
    with np.errstate(all="ignore"):
        return lanes.at_least(min_count, getattr(lanes, name)(**options))


def accumulate(name: str, x: Any, present: Any = True, *, skipna: bool = True) -> Any:
    """A NaN that is skipped stays in its place."""
    lanes = _Lanes(x, present, skipna)
    if name in ("cumsum", "cumprod"):
        running = getattr(np, name)(lanes.filled(0 if name == "cumsum" else 1), -1)
    else:
        running = RUNNING[name].accumulate(lanes.filled(extreme_values(x.dtype)[name == "cummin"]), -1)
    return np.where(np.isnan(x), math.nan, running) if skipna and x.dtype.kind in "fc" else running


def covariance(x: Any, y: Any, present: Any = True, *, min_count: int = 0, ddof: int = 1) -> Any:
    """Of the pairs in which neither is missing."""
    a, b = _pairs(x, y, present)
    with np.errstate(all="ignore"):
        result = np.sum(a.deviations() * b.deviations(), -1) / (a.size() - ddof)
    return a.at_least(max(min_count, ddof + 1), result)


def correlation(x: Any, y: Any, present: Any = True, *, min_count: int = 0) -> Any:
    a, b = _pairs(x, y, present)
    with np.errstate(all="ignore"):
        return covariance(x, y, present, min_count=min_count) / (a.std() * b.std())


def _pairs(x: Any, y: Any, present: Any) -> tuple[_Lanes, _Lanes]:
    x, y = np.broadcast_arrays(x, y)
    both = ~(is_missing(x) | is_missing(y)) & present
    return _Lanes(x, both, skipna=False), _Lanes(y, both, skipna=False)
