"""The ops that make indices and vouch for their range.

An index that reaches a window has passed `WrapIndex`, unless `bounds.py` proves it in range. `Within` is
trusted by that proof and never checked, so only the code that makes a loop or a length may state one.
"""

from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Type
from numtape.ops.primitive import Point, Pointwise, Source
from numtape_kernels import scalar
from numtape_kernels.nest import Index
from numtape_kernels.scalar import INT64, Expr


@dataclass(frozen=True)
class Arange(Pointwise):
    start: int
    step: int
    count: int
    name = "arange"

    def infer(self, *operands: Type) -> Type:
        return Type((self.count,), INT64)

    def evaluate(self, *operands: Array) -> Array:
        return self.start + self.step * np.arange(self.count, dtype=INT64)

    def element(self, point: Point, *operands: Source) -> Expr:
        return Index.total([(self.step, point[0])], self.start).value()


@dataclass(frozen=True)
class WrapIndex(Pointwise):
    """Counts negative indices from the end, and refuses those out of range."""

    axis: int
    extent: int
    name = "wrap_index"
    may_raise = True

    def infer(self, *operands: Type) -> Type:
        if operands[0].dtype != INT64:
            raise TypeError(f"an index must be int64, not {operands[0].dtype}")
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        (index,) = operands
        low, high = (index.min(), index.max()) if index.size else (0, -1)
        if low < -self.extent or high >= self.extent:
            culprit = high if high >= self.extent else low
            raise IndexError(f"index {culprit} is out of bounds for axis {self.axis} with size {self.extent}")
        return np.where(index < 0, index + self.extent, index) if low < 0 else index.copy()

    def element(self, point: Point, *operands: Source) -> Expr:
        index = operands[0].at(point)
        wrapped = scalar.select(index < 0, index + self.extent, index)
        return scalar.require((wrapped >= 0) & (wrapped < self.extent), wrapped)


class _Promise(Pointwise):
    """Its first operand, with a fact for the analyses."""

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].copy()

    def element(self, point: Point, *operands: Source) -> Expr:
        return operands[0].at(point)


@dataclass(frozen=True)
class Within(_Promise):
    """An integer, with the promise that it lies in this closed range."""

    low: int
    high: int
    name = "within"


@dataclass(frozen=True)
class TruePositions(_Promise):
    """`true_positions(found, mask)` is `found`, with the promise that it starts with where the mask is true."""

    name = "true_positions"
