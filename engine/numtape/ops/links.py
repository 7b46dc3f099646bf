"""One link of the chain rule: a derivative times a partial, with what its op knows about singular points.

Rules emit links, and `autodiff/singularities.py` turns each into a product, with only the guards that it needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numtape.ir import Node, Type
from numtape.ir.dimensions import broadcast_shapes
from numtape.ops.linear import View
from numtape.ops.primitive import Primitive


class Slope(NamedTuple):
    """A partial derivative. The defaults are always safe: with them, zero times infinity is NaN."""

    value: Node
    #: Where this is false, the result is constant in the operand.
    live: Node | None = None
    #: Where this is false, the op's other operand is a factor of zero.
    is_scaled: Node | None = None
    #: Where the result is infinite and would stay so if the operand moved a little. That excludes a pole.
    has_overflowed: Node | None = None
    #: The result is linear in the operand.
    is_linear: bool = False
    #: It may be infinite where the result is finite, as that of a root is.
    is_steep: bool = False
    #: The result may be finite where the operand is infinite.
    saturates: bool = False


_CONDITIONS = ("live", "is_scaled", "has_overflowed")


def steep(value: Node) -> Slope:
    return Slope(value, is_steep=True)


def saturating(value: Node) -> Slope:
    return Slope(value, saturates=True)


@dataclass(frozen=True, eq=False)
class Link(Primitive):
    """`link(derivative, partial, *conditions)`. It is never run."""

    #: The fields of the `Slope` that the conditions come from.
    conditions: tuple[str, ...] = ()
    is_linear: bool = False
    is_steep: bool = False
    saturates: bool = False
    #: If several operands of the op have derivatives, its result and the position of this one.
    among: tuple[Node, int] | None = None
    #: The partial is the whole term: a zero that marks a kink for the next derivative. See `kinks.py`.
    is_kink: bool = False
    name = "link"

    def infer(self, *operands: Type) -> Type:
        derivative, partial, *_ = operands
        if derivative.shape == partial.shape:
            return derivative
        return Type(broadcast_shapes(derivative.shape, partial.shape), derivative.dtype)

    def slope(self, operands: Sequence[Node]) -> Slope:
        """The slope that it was made from."""
        _, partial, *conditions = operands
        found = dict(zip(self.conditions, conditions, strict=True))
        live, is_scaled, has_overflowed = map(found.get, _CONDITIONS)
        return Slope(partial, live, is_scaled, has_overflowed, self.is_linear, self.is_steep, self.saturates)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [self(cotangent, *operands[1:]), *[None] * len(operands[1:])]


def linked(derivative: Node, slope: Slope | Node, among: tuple[Node, int] | None = None) -> Node:
    """The derivative times the slope."""
    slope = Slope(slope) if isinstance(slope, Node) else slope
    conditions = {name: condition for name in _CONDITIONS if (condition := getattr(slope, name))}
    link = Link(tuple(conditions), slope.is_linear, slope.is_steep, slope.saturates, among)
    return link(derivative, slope.value, *conditions.values())


@dataclass(frozen=True)
class Coefficients(Primitive):
    """Marks a factor of a matrix product or a correlation as not differentiated. Like a link, it is never run."""

    name = "coefficients"

    def infer(self, *operands: Type) -> Type:
        return operands[0]


def is_coefficients(node: Node) -> bool:
    """A rule may have rearranged them."""
    return isinstance((node.inputs[0] if isinstance(node.op, View) else node).op, Coefficients)
