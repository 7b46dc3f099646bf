"""The kink of an absolute value or a length, where the slope is taken to be 0.

Note: curvature at a kink.
That slope also hides the curvature of whatever is computed from the result: `cos(abs(x))` would seem flat at 0.
So the first derivative gets one more term, a zero whose own derivative is NaN at the kink. It is dropped again if
the result is only used linearly, as a penalty is. Squares never come this way; see `autodiff/squares.py`.
"""

import math
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from numtape.ir import Node
from numtape.ops.elementwise import Conditional, Elementwise, where
from numtape.ops.guards import reached
from numtape.ops.linear import zeros
from numtape.ops.links import Link
from numtape.ops.primitive import Expandable
from numtape_kernels import scalar


class _Kink(Conditional, Expandable):
    def __init__(self, name: str, is_undefined: Callable[[Node, Node], Node]) -> None:
        super().__init__(
            name,
            lambda at, x: np.zeros(np.broadcast(at, x).shape, x.dtype),
            lambda at, x: scalar.const(0, x.dtype),
            [None, lambda out, at, x: lambda t: where(is_undefined(at, t), t * math.nan, 0)],
        )

    def expand(self, *operands: Node) -> Node:
        return zeros(self.infer(*(x.type for x in operands)))


# The hidden curvature is finite, so it cannot matter along a direction in which `x` stands still, as the distance
# of a point from itself does. A tangent shows that direction at once, and an adjoint only to the next derivative.
_in_tangent = _Kink("kink_in_tangent", lambda at, t: at)
_in_adjoint = _Kink("kink_in_adjoint", lambda at, t: at & t.ne(0))

as_term = Link(is_linear=True, is_kink=True)


def in_tangent(at: Node, x: Node, tangent: Node) -> Node:
    return _in_tangent(at & tangent.ne(0), x)


def in_adjoint(at: Node, x: Node, cotangent: Node) -> Node:
    return _in_adjoint(at & reached(cotangent), x)


def in_either(at: Node, x: Node, derivative: Node) -> Node:
    """For an `x`, such as a sum of squares, whose tangent at the kink is zero in every direction."""
    return _in_tangent(at & reached(derivative), x)


class Kinked(Elementwise):
    """It has a kink where all the operands that it has partials for are zero."""

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        total = super().jvp(out, operands, tangents)
        for x, tangent in zip(self._coordinates(operands), tangents, strict=False):
            if total is not None and tangent is not None:
                total += as_term(tangent, in_tangent(is_origin(self._coordinates(operands)), x, tangent))
        return total

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        at, terms = is_origin(self._coordinates(operands)), super().vjp(out, operands, cotangent, wanted)
        pairs = zip(operands, terms, strict=True)
        return [term and term + as_term(cotangent, in_adjoint(at, x, cotangent)) for x, term in pairs]

    def _coordinates(self, operands: Sequence[Node]) -> list[Node]:
        return list(compress(operands, self._partials))


def is_origin(coordinates: Sequence[Node]) -> Node:
    first, *rest = coordinates
    return first.eq(0) & is_origin(rest) if rest else first.eq(0)
