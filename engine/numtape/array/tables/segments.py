"""Reductions of groups and of windows. pandas says which rows each has, and they become the lanes of a matrix."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numtape.array.tables.reductions import accumulate, reduce
from numtape.ir import Array


def taken(x: Any, positions: Array) -> Any:
    """The elements at these positions, with NaN for -1."""
    is_gap = positions < 0
    if not is_gap.any():
        return x[positions]
    if not len(x):
        return np.full(positions.shape, math.nan)
    return np.where(is_gap, math.nan, x[np.maximum(positions, 0)])


class Segments:
    """Segment `k` has the rows `order[starts[k] : starts[k] + lengths[k]]`."""

    def __init__(self, order: Array, starts: Array, lengths: Array) -> None:
        self._order, self._starts, self._lengths = order, starts, lengths

    @staticmethod
    def of_groups(ids: Array, count: int) -> "Segments":
        """A row whose id is -1 is in no group."""
        lengths = np.bincount(ids[ids >= 0], minlength=count)
        return Segments(np.argsort(ids, kind="stable")[np.sum(ids < 0) :], np.cumsum(lengths) - lengths, lengths)

    def _batches(self) -> Iterator[tuple[Array, Array, Any]]:
        """Segments, their rows as a matrix, and which entries of that are not padding.

        Those of like lengths go together, so that one long segment does not pad all the others.
        """
        lengths = self._lengths
        is_even = lengths.max(initial=0) * len(lengths) <= 4 * lengths.sum()
        classes = np.zeros_like(lengths) if is_even else np.frexp(lengths)[1] // 2
        for members in (np.flatnonzero(classes == number) for number in np.unique(classes)):
            steps = np.arange(max(lengths[members].max(), 1))
            present = steps < lengths[members, None]
            places = np.where(present, self._starts[members, None] + steps, -1)
            yield members, np.append(self._order, 0)[places], True if present.all() else present

    def each(self, function: Callable[..., Any], *columns: Any) -> Any:
        """`function(*lanes, present)` gives one value for each segment."""
        if not len(self._lengths) or not len(columns[0]):
            return function(*(np.zeros((len(self._lengths), 1), x.dtype) for x in columns), False)
        batches = list(self._batches())
        parts = [function(*(x[rows] for x in columns), present) for _, rows, present in batches]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.concatenate([members for members, _, _ in batches]))]

    def reduce(self, name: str, x: Any, **options: Any) -> Any:
        return self.each(lambda lanes, present: reduce(name, lanes, present, **options), x)

    def accumulate(self, name: str, x: Any, **options: Any) -> Any:
        """One value for each row, of segments that do not overlap."""
        parts, sources, start = [], np.full(len(x), -1), 0
        for _, rows, present in self._batches():
            parts.append(accumulate(name, x[rows], present, **options).ravel())
            places = np.flatnonzero(np.broadcast_to(present, rows.shape))
            sources[rows.ravel()[places]] = start + places
            start += rows.size
        return taken(np.concatenate(parts) if parts else x, sources)
