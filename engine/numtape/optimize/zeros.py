"""Propagates zeros. Only derivatives, integers and bools absorb a product: the user's `0.0 * x` may be NaN."""

from numtape.analysis.bounds import is_checked
from numtape.ir import Node, Op, Type
from numtape.ops import arithmetic, logic
from numtape.ops.guards import chain
from numtape.ops.indexing import AddAt, Concatenate, Update
from numtape.ops.linear import Reduction, broadcast, fill_value, zeros
from numtape.optimize.rules import Rules

RULES = Rules()


def is_zero(node: Node) -> bool:
    value = fill_value(node)
    return value is not None and not any(value.tobytes())  # -0.0 is left alone


@RULES.on(chain)
def _dead_derivative(op: Op, type: Type, x: Node, y: Node, *masks: Node) -> Node | None:
    return zeros(type) if any(map(is_zero, masks)) else None


@RULES.on(arithmetic.multiply, logic.bitwise_and)
def _zero_factor(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return zeros(type) if not type.is_float and (is_zero(x) or is_zero(y)) else None


@RULES.on(arithmetic.add, logic.bitwise_or, logic.bitwise_xor)
def _zero_term(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    if type.is_float:
        return None  # adding 0.0 turns -0.0 into 0.0, which is why people write it
    if is_zero(x):
        return broadcast(y, type.shape)
    return broadcast(x, type.shape) if is_zero(y) else None


@RULES.on(arithmetic.subtract)
def _minus_zero(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return broadcast(x, type.shape) if is_zero(y) else None


@RULES.on(Reduction, Concatenate)
def _only_zeros(op: Op, type: Type, *operands: Node) -> Node | None:
    return zeros(type) if all(map(is_zero, operands)) else None


@RULES.on(AddAt, Update)
def _write_zero(op: Op, type: Type, base: Node, value: Node, *shifts: Node) -> Node | None:
    unchanged = is_zero(value) and (isinstance(op, AddAt) or is_zero(base))
    return base if unchanged and not any(map(is_checked, shifts)) else None
