"""The product along the last axis, whose slopes are right even where the product overflows or underflows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Type
from numtape.ops.arithmetic import absolute, multiply
from numtape.ops.cumulative import Accumulate, Cumsum, Sequential
from numtape.ops.elementwise import AsType, where
from numtape.ops.floats import ldexp
from numtape.ops.last_axis import columns, flipped, shifted
from numtape.ops.linear import Reshape, StopGradient, Sum, full
from numtape.ops.links import linked
from numtape.ops.logic import isfinite
from numtape.ops.rounding import rint
from numtape.ops.transcendental import log2
from numtape_kernels.scalar import FLOAT64


@dataclass(frozen=True)
class Prod(Sequential):
    name = "prod"

    def infer(self, *operands: Type) -> Type:
        shape, dtype = super().infer(*operands)
        return Type(shape[:-1], dtype)

    def evaluate(self, *operands: Array) -> Array:
        return np.multiply.reduce(operands[0], -1, operands[0].dtype)

    def step(self, is_first: Node, carry: Node, *elements: Node) -> tuple[Node, Node]:
        return Accumulate(multiply).step(is_first, carry, *elements)

    def expand(self, *operands: Node) -> Node:
        (x,) = operands
        return Reshape(x.shape[:-1])(self.run(x)[0]) if x.size else full(self.infer(x.type), 1)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (x,), (tangent,) = operands, tangents
        assert tangent is not None
        return Sum((len(out.shape),))(linked(tangent, _products_of_others(x))) if x.size else None


def _products_of_others(x: Node) -> Node:
    """All that come before each factor, times all that come after.

    Each factor first gives up the power of two that keeps the running product near 1, which rounds nothing.
    """
    size = absolute(StopGradient()(x))
    logs = log2(where(isfinite(size) & (size > 0), size, 1))
    running = rint(Cumsum()(AsType(FLOAT64)(logs)))
    own, total = running - shifted(running, 0), columns(running, x.shape[-1] - 1, 1)
    balanced, cumprod = ldexp(x, AsType(x.dtype)(-own)), Accumulate(multiply)
    before, after = shifted(cumprod(balanced), 1), flipped(shifted(cumprod(flipped(balanced)), 1))
    return ldexp(before * after, AsType(x.dtype)(total - own))
