"""Which positions along an axis of a padded Tensor count: all of them, a range, or those of a mask."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from numtape.array.ragged.integers import Integer, arange, difference, fingerprint, maximum, require
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike


@dataclass(frozen=True, eq=False)
class Span:
    """The positions from `low` up to `high`. Both lie in `[0, extent]`, in either order."""

    extent: int
    low: Integer
    high: Integer

    @staticmethod
    def whole(extent: int) -> Span:
        return Span(extent, 0, extent)

    def length(self) -> Integer:
        return maximum(self.high - self.low, 0)

    def valid(self) -> Tensor:
        # Always this one form, so that a pass can recognise it. Python would swap the operands of `<`.
        positions = arange(self.extent)
        if difference(self.low, 0) == 0:
            return np.less(positions, self.high)
        if difference(self.high, self.extent) == 0:
            return np.greater_equal(positions, self.low)
        return np.greater_equal(positions, self.low) & np.less(positions, self.high)

    def reversed(self) -> Span:
        return Span(self.extent, self.extent - self.high, self.extent - self.low)

    def position(self, index: Integer) -> Integer:
        """Where the element with this index, which is in range and not negative, lies."""
        return self.low + index

    def requiring(self, condition: ArrayLike, text: str, error: type[ValueError] = ValueError) -> Span:
        return replace(self, high=require(condition, self.high, error, text))


@dataclass(frozen=True, eq=False)
class Mask:
    """The positions at which a vector of bools, which nothing writes, is true."""

    flags: Tensor

    @property
    def extent(self) -> int:
        return self.flags.size

    def length(self) -> Integer:
        return np.sum(self.flags)

    def valid(self) -> Tensor:
        return self.flags

    def reversed(self) -> Mask:
        return Mask(self.flags[::-1])

    def position(self, index: Integer) -> Integer:
        """By bisection, the last position with no more than `index` elements before it."""
        found: Integer = 0
        positions = arange(self.extent)
        for bit in reversed(range(self.extent.bit_length())):
            trial = found + 2**bit
            found = np.where(np.sum(self.flags & (positions < trial)) <= index, trial, found)[()]
        return found

    def requiring(self, condition: ArrayLike, text: str, error: type[ValueError] = ValueError) -> Mask:
        return Mask(require(condition, self.flags, error, text))


#: An int is an ordinary axis of that length.
Axis: TypeAlias = int | Span | Mask


def extent_of(axis: Axis) -> int:
    return axis if isinstance(axis, int) else axis.extent


def length_of(axis: Axis) -> Integer:
    return axis if isinstance(axis, int) else axis.length()


def are_fixed(axes: Sequence[Axis]) -> bool:
    return all(isinstance(axis, int) for axis in axes)


def are_same(a: Axis, b: Axis) -> bool:
    """Whether they can be proved to have the same positions."""
    if isinstance(a, Span) and isinstance(b, Span):
        return a.extent == b.extent and difference(a.low, b.low) == difference(a.high, b.high) == 0
    if isinstance(a, Mask) and isinstance(b, Mask):
        return fingerprint(a.flags._cell()) == fingerprint(b.flags._cell())
    return a == b
