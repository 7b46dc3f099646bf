"""Identities that hold exactly in floating point."""

import numpy as np

from numtape.ir import Node, Op, Type
from numtape.ops import arithmetic
from numtape.ops.elementwise import chain, chain_both, where
from numtape.ops.linear import broadcast, fill_value
from numtape.optimize.rules import rule
from numtape.optimize.zeros import is_zero


def _is_ordinary(node: Node) -> bool:
    """Whether `node` is one finite constant other than zero."""
    value = fill_value(node)
    return value is not None and value != 0 and bool(np.isfinite(value))


@rule(chain, chain_both)
def _nothing_to_absorb(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    if is_zero(x):
        return None  # `zeros.py` gives 0.0, where the product could be -0.0
    if fill_value(y) == -1:
        return broadcast(-x, type.shape)
    return x * y if _is_ordinary(x) or _is_ordinary(y) else None


@rule(arithmetic.multiply)
def _times_one(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    for factor, other in ((x, y), (y, x)):
        if fill_value(factor) == 1:
            return broadcast(other, type.shape)
    return None


@rule(arithmetic.divide)
def _over_one(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return broadcast(x, type.shape) if fill_value(y) == 1 else None


@rule(arithmetic.negative)
def _negated_twice(op: Op, type: Type, x: Node) -> Node | None:
    return x.inputs[0] if x.op is op else None


@rule(arithmetic.add)
def _plus_negated(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return x - y.inputs[0] if y.op is arithmetic.negative else None


@rule(where)
def _known_condition(op: Op, type: Type, condition: Node, x: Node, y: Node) -> Node | None:
    value = True if x is y else fill_value(condition)
    return None if value is None else broadcast(x if value else y, type.shape)


@rule(arithmetic.add)
def _both_sides(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    """The adjoints of a `where` come together again, as they do after `if c: total += term`."""
    if x.op is not where or y.op is not where or x.inputs[0] is not y.inputs[0]:
        return None
    for first, second in ((x, y), (y, x)):
        condition, if_true, if_false = first.inputs
        if is_zero(if_false) and is_zero(second.inputs[1]):
            return broadcast(where(condition, if_true, second.inputs[2]), type.shape)
    return None
