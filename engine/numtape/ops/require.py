"""A check that is made when the graph runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Type, constant
from numtape.ir.dimensions import broadcast_shapes
from numtape.ops.primitive import Point, Pointwise, Source
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr


@dataclass(frozen=True)
class Require(Pointwise):
    """`require(condition, value)` is `value`, and raises unless the condition, which broadcasts to it, holds.

    Like any op, it runs only for the elements of its result that are needed.
    """

    error: type[BaseException]
    text: str
    #: Whether the derivatives are checked too. That costs a loop a log of the conditions.
    covers_derivatives: bool = True
    name = "require"
    may_raise = True

    def infer(self, *operands: Type) -> Type:
        condition, value = operands
        if condition.dtype != BOOL or broadcast_shapes(condition.shape, value.shape) != value.shape:
            raise TypeError(f"{condition} is no condition on {value}")
        return value

    def evaluate(self, *operands: Array) -> Array:
        condition, value = operands
        if not np.all(condition):
            raise self.error(self.text)
        return value.copy()

    def element(self, point: Point, *operands: Source) -> Expr:
        return scalar.require(operands[0].broadcast(point), operands[1].at(point))

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        return None if tangents[1] is None else self._covered(operands[0], tangents[1])

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [None, self._covered(operands[0], cotangent)]

    def _covered(self, condition: Node, derivative: Node) -> Node:
        return self(condition, derivative) if self.covers_derivatives else derivative

    def __str__(self) -> str:
        return f"require[{self.error.__name__}]"


@dataclass(frozen=True)
class Severed(Pointwise):
    """Zeros that stand for a dependence on the operand which cannot be followed. A derivative through them raises."""

    error: type[BaseException]
    text: str
    name = "severed"

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return np.zeros_like(operands[0])

    def element(self, point: Point, *operands: Source) -> Expr:
        return scalar.const(0, operands[0].at(point).dtype)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        return None if tangents[0] is None else Require(self.error, self.text)(constant(False, BOOL), tangents[0])

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [self.jvp(out, operands, [cotangent])]
