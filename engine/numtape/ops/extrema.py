"""The largest and the smallest element. Ties share the derivative equally."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Type
from numtape.ops.elementwise import AsType, where
from numtape.ops.linear import Reduction, Sum


@dataclass(frozen=True)
class _Extremum(Reduction):
    axes: tuple[int, ...]

    def infer(self, *operands: Type) -> Type:
        result = super().infer(*operands)
        if any(operands[0].shape[axis] == 0 for axis in self.axes):
            raise ValueError(f"zero-size array to reduction operation {self.name}imum which has no identity")
        return result

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        (x,), (tangent,) = operands, tangents
        assert tangent is not None
        best = self.spread(out, x.shape)
        # Nothing loses to a NaN, so at least one element always wins.
        wins = ~(x < best if self.combine == "max" else x > best)
        total = Sum(self.axes)
        return total(where(wins, tangent, 0)) / total(AsType(x.dtype)(wins))


@dataclass(frozen=True)
class Max(_Extremum):
    name = "max"
    combine = "max"

    def evaluate(self, *operands: Array) -> Array:
        return np.maximum.reduce(operands[0], self.axes)


@dataclass(frozen=True)
class Min(_Extremum):
    name = "min"
    combine = "min"

    def evaluate(self, *operands: Array) -> Array:
        return np.minimum.reduce(operands[0], self.axes)
