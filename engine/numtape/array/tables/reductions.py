"""pandas' reductions and running totals, of whole columns and of groups or windows of their rows.

They run along the last axis, and each vector along that is a lane. Only the elements that are `present` belong to a
lane. An element that is absent or skipped has slope 0.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from numtape.array.convert import AnyArray, compute
from numtape.array.functions.reductions import extreme_values
from numtape.errors import unsupported
from numtape.ir import Array
from numtape.ops.length import root

#: Which elements count. A bool stands for them all.
Mask: TypeAlias = AnyArray | bool


def is_missing(x: AnyArray) -> AnyArray:
    return np.isnan(x) if x.dtype.kind in "fc" else np.zeros(x.shape, bool)


class _Lanes:
    def __init__(self, x: AnyArray, present: Mask, skipna: bool) -> None:
        self.x = x
        self.valid = present
        if skipna and x.dtype.kind in "fc":
            self.valid = ~np.isnan(x) if present is True else present & ~np.isnan(x)

    def filled(self, filler: float, x: AnyArray | None = None) -> AnyArray:
        x = self.x if x is None else x
        return x if self.valid is True else np.where(self.valid, x, x.dtype.type(filler))

    def count(self) -> AnyArray:
        return np.sum(np.broadcast_to(self.valid, self.x.shape), -1)

    def float_count(self) -> AnyArray:
        """The count, as a float that does not widen the elements."""
        return self.count().astype(np.finfo(self.x.dtype).dtype if self.x.dtype.kind in "fc" else np.float64)

    def at_least(self, count: float, result: AnyArray) -> AnyArray:
        """`result`, with NaN for each lane that has fewer elements."""
        if count <= 0 or (self.valid is True and self.x.shape[-1] >= count):
            return result
        return np.where(self.count() >= count, result, math.nan)[()]

    def mean(self) -> AnyArray:
        return np.sum(self.filled(0), -1) / self.float_count()

    def deviations(self) -> AnyArray:
        return self.filled(0, self.x - self.mean()[..., None])

    def var(self, ddof: int = 1) -> AnyArray:
        deviations = self.deviations()
        squares = np.square(np.abs(deviations) if deviations.dtype.kind == "c" else deviations)
        return self.at_least(ddof + 1, np.sum(squares, -1) / (self.float_count() - ddof))

    def std(self, ddof: int = 1) -> AnyArray:
        return compute(root, self.var(ddof))

    def sem(self, ddof: int = 1) -> AnyArray:
        return self.std(ddof) / np.sqrt(self.float_count())

    def _moment(self, order: int) -> AnyArray:
        """The standardized moment, which is NaN if all the elements are equal."""
        deviations, n = self.deviations(), self.float_count()
        return np.sum(deviations**order, -1) / n / (np.sum(deviations**2, -1) / n) ** (order / 2)

    def skew(self) -> AnyArray:
        n = self.float_count()
        return self.at_least(3, self._unless_constant(self._moment(3) * np.sqrt(n * (n - 1)) / (n - 2)))

    def kurt(self) -> AnyArray:
        n = self.float_count()
        excess = ((n + 1) * self._moment(4) - 3 * (n - 1)) * (n - 1) / ((n - 2) * (n - 3))
        return self.at_least(4, self._unless_constant(excess))

    def _unless_constant(self, result: AnyArray) -> AnyArray:
        return np.where(self.max() == self.min(), 0, result)

    def sum(self) -> AnyArray:
        return np.sum(self.filled(0), -1)

    def prod(self) -> AnyArray:
        return np.prod(self.filled(1), -1)

    def min(self) -> AnyArray:
        return self._extremum(np.min, extreme_values(self.x.dtype)[1])

    def max(self) -> AnyArray:
        return self._extremum(np.max, extreme_values(self.x.dtype)[0])

    def _extremum(self, function: Callable[..., AnyArray], identity: float) -> AnyArray:
        if self.x.shape[-1] == 0:
            return np.full(self.x.shape[:-1], math.nan)[()]
        return self.at_least(1, function(self.filled(identity), -1))

    def any(self) -> AnyArray:
        return np.any(self.filled(0), -1)

    def all(self) -> AnyArray:
        return np.all(self.filled(1), -1)

    def median(self) -> AnyArray:
        return self.quantile(0.5)

    def quantile(self, q: float | Array = 0.5, interpolation: Any = "linear") -> AnyArray:
        x = self.x if self.x.dtype.kind == "f" else self.x.astype(float)
        result = np.nanquantile(self.filled(math.nan, x), q, -1, method=interpolation)
        return np.where(np.any(self.filled(0, np.isnan(x)), -1), math.nan, result)[()]

    def first(self) -> AnyArray:
        return self._at(np.argmax(np.broadcast_to(self.valid, self.x.shape), -1))

    def last(self) -> AnyArray:
        return self._at(self.x.shape[-1] - 1 - np.argmax(np.broadcast_to(self.valid, self.x.shape)[..., ::-1], -1))

    def _at(self, positions: AnyArray) -> AnyArray:
        return self.at_least(1, np.take_along_axis(self.x, positions[..., None], -1)[..., 0])


REDUCTIONS = (
    *("sum", "prod", "mean", "var", "std", "sem", "skew", "kurt", "min", "max"),
    *("any", "all", "median", "quantile", "first", "last", "count"),
)
#: Each running total, by the ufunc that it repeats.
RUNNING: dict[str, np.ufunc] = {"cumsum": np.add, "cumprod": np.multiply, "cummin": np.minimum, "cummax": np.maximum}


def reduce(
    name: str, x: AnyArray, present: Mask = True, *, skipna: bool = True, min_count: int = 0, **options: Any
) -> AnyArray:
    if name not in REDUCTIONS:
        raise unsupported(f"pandas' {name} of a Tensor", "Compute it with NumPy's functions on the .values.")
    lanes = _Lanes(x, present, skipna)
    with np.errstate(all="ignore"):
        return lanes.at_least(min_count, getattr(lanes, name)(**options))


def accumulate(name: str, x: AnyArray, present: Mask = True, *, skipna: bool = True) -> AnyArray:
    """A NaN that is skipped stays in its place."""
    lanes = _Lanes(x, present, skipna)
    if name in ("cumsum", "cumprod"):
        running = getattr(np, name)(lanes.filled(RUNNING[name].identity), -1)
    else:
        lowest, highest = extreme_values(x.dtype)
        running = RUNNING[name].accumulate(lanes.filled(highest if name == "cummin" else lowest), -1)
    return np.where(np.isnan(x), math.nan, running) if skipna and x.dtype.kind in "fc" else running


def covariance(x: AnyArray, y: AnyArray, present: Mask = True, *, min_count: int = 0, ddof: int = 1) -> AnyArray:
    """Of the pairs in which neither is missing."""
    a, b = _pairs(x, y, present)
    with np.errstate(all="ignore"):
        result = np.sum(a.deviations() * b.deviations(), -1) / (a.float_count() - ddof)
    return a.at_least(max(min_count, ddof + 1), result)


def correlation(x: AnyArray, y: AnyArray, present: Mask = True, *, min_count: int = 0) -> AnyArray:
    a, b = _pairs(x, y, present)
    with np.errstate(all="ignore"):
        return covariance(x, y, present, min_count=min_count) / (a.std() * b.std())


def _pairs(x: AnyArray, y: AnyArray, present: Mask) -> tuple[_Lanes, _Lanes]:
    x, y = np.broadcast_arrays(x, y)
    both = ~(is_missing(x) | is_missing(y)) & present
    return _Lanes(x, both, skipna=False), _Lanes(y, both, skipna=False)


# Groups and windows


def take_or_nan(x: AnyArray, positions: Array) -> AnyArray:
    """The elements at these positions, with NaN for -1."""
    is_gap = positions < 0
    if not is_gap.any():
        return x[positions]
    if not len(x):
        return np.full(positions.shape, math.nan)
    return np.where(is_gap, math.nan, x[np.maximum(positions, 0)])


class Segments:
    """Groups or windows, as pandas finds them. Segment `k` has the rows `order[starts[k] : starts[k] + lengths[k]]`."""

    def __init__(self, order: Array, starts: Array, lengths: Array) -> None:
        self._order, self._starts, self._lengths = order, starts, lengths

    @staticmethod
    def of_groups(ids: Array, count: int) -> "Segments":
        """A row whose id is -1 is in no group."""
        lengths = np.bincount(ids[ids >= 0], minlength=count)
        return Segments(np.argsort(ids, kind="stable")[np.sum(ids < 0) :], np.cumsum(lengths) - lengths, lengths)

    def _batches(self) -> Iterator[tuple[Array, Array, Mask]]:
        """The numbers of some segments, their rows as the lanes of a matrix, and which entries are not padding.

        Segments of similar lengths go together, so that one long segment does not pad all the others.
        """
        lengths = self._lengths
        is_even = lengths.max(initial=0) * len(lengths) <= 4 * lengths.sum()
        classes = np.zeros_like(lengths) if is_even else np.frexp(lengths)[1] // 2
        for members in (np.flatnonzero(classes == number) for number in np.unique(classes)):
            steps = np.arange(max(lengths[members].max(), 1))
            present = steps < lengths[members, None]
            places = np.where(present, self._starts[members, None] + steps, -1)
            yield members, np.append(self._order, 0)[places], True if present.all() else present

    def each(self, function: Callable[..., AnyArray], *columns: AnyArray) -> AnyArray:
        """`function(*lanes, present)` gives one value for each segment."""
        if not len(self._lengths) or not len(columns[0]):
            return function(*(np.zeros((len(self._lengths), 1), x.dtype) for x in columns), False)
        batches = list(self._batches())
        parts = [function(*(x[rows] for x in columns), present) for _, rows, present in batches]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.concatenate([members for members, _, _ in batches]))]

    def reduce(self, name: str, x: AnyArray, **options: Any) -> AnyArray:
        return self.each(lambda lanes, present: reduce(name, lanes, present, **options), x)

    def accumulate(self, name: str, x: AnyArray, **options: Any) -> AnyArray:
        """One value for each row, of segments that do not overlap."""
        parts, sources, start = [], np.full(len(x), -1), 0
        for _, rows, present in self._batches():
            parts.append(accumulate(name, x[rows], present, **options).ravel())
            places = np.flatnonzero(np.broadcast_to(present, rows.shape))
            sources[rows.ravel()[places]] = start + places
            start += rows.size
        return take_or_nan(np.concatenate(parts) if parts else x, sources)
