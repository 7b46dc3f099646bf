"""The largest and the smallest element. Ties share the derivative equally."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Type
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.linear import Reduction, Sum
from numtape_kernels.scalar import BOOL

#: These take an extreme and the elements that it is from, and flag those that have won. Nothing loses to a NaN, so at
#: least one does. They are ops of their own for `optimize/winners.py` to find.
reaches = Elementwise("reaches", lambda best, x: ~(x < best), lambda best, x: ~(x < best), [], BOOL)
falls_to = Elementwise("falls_to", lambda best, x: ~(x > best), lambda best, x: ~(x > best), [], BOOL)


@dataclass(frozen=True)
class Extremum(Reduction):
    axes: tuple[int, ...]

    def infer(self, *operands: Type) -> Type:
        result = super().infer(*operands)
        if any(operands[0].shape[axis] == 0 for axis in self.axes):
            raise ValueError(f"zero-size array to reduction operation {self.name}imum which has no identity")
        return result

    def winners(self, x: Node, best: Node) -> Node:
        return reaches(best, x) if self.combine == "max" else falls_to(best, x)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        (x,), (tangent,) = operands, tangents
        assert tangent is not None
        wins = self.winners(x, self.spread(out, x.shape))
        total = Sum(self.axes)
        return total(where(wins, tangent, 0)) / total(AsType(x.dtype)(wins))


@dataclass(frozen=True)
class Max(Extremum):
    name = "max"
    combine = "max"

    def evaluate(self, *operands: Array) -> Array:
        return np.maximum.reduce(operands[0], self.axes)


@dataclass(frozen=True)
class Min(Extremum):
    name = "min"
    combine = "min"

    def evaluate(self, *operands: Array) -> Array:
        return np.minimum.reduce(operands[0], self.axes)
