"""One link of the chain rule: a derivative times a partial, with what its op knows about singular points.

Rules emit links, and `autodiff/singularities.py` turns each into a product, with only the guards that it needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from numtape.ir import Node, Type, constant, emit
from numtape.ops.linear import View
from numtape.ops.primitive import Primitive
from numtape_kernels.scalar import BOOL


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


def steep(value: Node) -> Slope:
    return Slope(value, is_steep=True)


def saturating(value: Node) -> Slope:
    return Slope(value, saturates=True)


@dataclass(frozen=True, eq=False)
class Link(Primitive):
    """`link(derivative, partial, live, has_overflowed)`. It is never run."""

    is_linear: bool = False
    is_steep: bool = False
    saturates: bool = False
    #: If several operands of the op have derivatives, its result and the position of this one.
    among: tuple[Node, int] | None = None
    #: `live` comes from a factor that is itself differentiated, so that only one link of the op may heed it.
    is_tentative: bool = False
    #: The partial is the whole term: a zero that marks a kink for the next derivative. See `kinks.py`.
    is_kink: bool = False
    name = "link"

    def infer(self, *operands: Type) -> Type:
        derivative, partial, *_ = operands
        if derivative.shape == partial.shape:
            return derivative
        return Type(np.broadcast_shapes(derivative.shape, partial.shape), derivative.dtype)

    def __call__(self, *operands: Node | None) -> Node:
        derivative, partial, live, has_overflowed = (*operands, None, None)[:4]
        assert derivative is not None
        assert partial is not None
        return emit(self, derivative, partial, live or constant(True, BOOL), has_overflowed or constant(False, BOOL))

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [self(cotangent, *operands[1:]), None, None, None]


def linked(derivative: Node, slope: Slope | Node, among: tuple[Node, int] | None = None) -> Node:
    """The derivative times the slope."""
    slope = Slope(slope) if isinstance(slope, Node) else slope
    live, is_tentative = slope.live, False
    if slope.is_scaled is not None and among is None:
        live = slope.is_scaled if live is None else live & slope.is_scaled
    elif slope.is_scaled is not None and live is None:
        live, is_tentative = slope.is_scaled, True
    link = Link(slope.is_linear, slope.is_steep, slope.saturates, among, is_tentative)
    return link(derivative, slope.value, live, slope.has_overflowed)


@dataclass(frozen=True)
class Coefficients(Primitive):
    """Marks a factor of a matrix product or a correlation as not differentiated. Like a link, it is never run."""

    name = "coefficients"

    def infer(self, *operands: Type) -> Type:
        return operands[0]


def is_coefficients(node: Node) -> bool:
    """A rule may have rearranged them."""
    return isinstance((node.inputs[0] if isinstance(node.op, View) else node).op, Coefficients)
