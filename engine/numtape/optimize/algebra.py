"""Identities that hold exactly in floating point."""

from numtape.ir import Node, Op, Type
from numtape.ops import arithmetic, logic
from numtape.ops.elementwise import AsType, where
from numtape.ops.guards import chain, differs, flattened, is_ordinary, speculative
from numtape.ops.linear import broadcast, fill_value, zeros
from numtape.optimize.rules import Rules
from numtape.optimize.zeros import is_zero
from numtape_kernels.scalar import BOOL

RULES = Rules()
#: They bring Python's `if`, `and` and `or` into one form, for the analysis of loops.
CONDITIONS = Rules()


@RULES.on(chain)
def _nothing_to_absorb(op: Op, type: Type, x: Node, y: Node, *masks: Node) -> Node | None:
    if any(map(is_zero, masks)):
        return None  # `zeros.py` gives 0.0, where the product could be -0.0
    if masks and fill_value(masks[-1]):
        return broadcast(chain(x, y, *masks[:-1]), type.shape)
    if is_ordinary(y) and len(masks) < 2:
        return broadcast(-x if fill_value(y) == -1 else x * y, type.shape)
    return broadcast(y, type.shape) if fill_value(x) == 1 and not masks else None


@RULES.on(flattened)
def _nothing_to_flatten(op: Op, type: Type, has_overflowed: Node, partial: Node) -> Node | None:
    return broadcast(partial, type.shape) if is_zero(has_overflowed) else None


@RULES.on(speculative)
def _nothing_to_guess(op: Op, type: Type, condition: Node, guess: Node) -> Node | None:
    return broadcast(condition, type.shape) if condition is guess or fill_value(condition) is not None else None


@RULES.on(differs)
def _same_value(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return zeros(type) if x is y else None


@RULES.on(logic.bitwise_and, logic.bitwise_or)
def _known_bool(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    if x is y:
        return x
    for known, other in ((x, y), (y, x)):
        if type.dtype == BOOL and fill_value(known):
            return broadcast(other if op is logic.bitwise_and else known, type.shape)
    return None


@RULES.on(logic.greater)
def _flag_counted(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    """The trips of a branch, asked for their condition."""
    is_flag = isinstance(x.op, AsType) and x.inputs[0].dtype == BOOL and fill_value(y) == 0
    return broadcast(x.inputs[0], type.shape) if is_flag else None


@RULES.on(arithmetic.add)
def _plus_negative_zero(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    for term, other in ((y, x), (x, y)):
        if _is_negative_zero(term):
            return broadcast(other, type.shape)
    return None


@RULES.on(arithmetic.subtract)
def _from_negative_zero(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return broadcast(-y, type.shape) if _is_negative_zero(x) else None


def _is_negative_zero(node: Node) -> bool:
    return fill_value(node) == 0 and not is_zero(node)


@RULES.on(arithmetic.multiply)
def _times_one(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    for factor, other in ((x, y), (y, x)):
        if fill_value(factor) == 1:
            return broadcast(other, type.shape)
    return None


@RULES.on(arithmetic.divide)
def _over_one(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return broadcast(x, type.shape) if fill_value(y) == 1 else None


@RULES.on(arithmetic.negative, logic.invert)
def _negated_twice(op: Op, type: Type, x: Node) -> Node | None:
    return x.inputs[0] if x.op is op else None


@RULES.on(arithmetic.add)
def _plus_negated(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    return x - y.inputs[0] if y.op is arithmetic.negative else None


@RULES.on(where)
def _known_condition(op: Op, type: Type, condition: Node, x: Node, y: Node) -> Node | None:
    value = True if x is y else fill_value(condition)
    return None if value is None else broadcast(x if value else y, type.shape)


@RULES.on(where)
def _asked_twice(op: Op, type: Type, condition: Node, x: Node, y: Node) -> Node | None:
    sides = _given(condition, True, x), _given(condition, False, y)
    return None if sides == (x, y) else broadcast(where(condition, *sides), type.shape)


def _given(condition: Node, holds: bool, x: Node) -> Node:
    """What a `where` comes to if the condition, which may be its own or the opposite, is known."""
    if x.op is not where:
        return x
    own, if_true, if_false = x.inputs
    if (
        own is condition
        or (own.op is logic.invert and own.inputs[0] is condition)
        or (condition.op is logic.invert and condition.inputs[0] is own)
    ):
        return if_true if holds == (own is condition) else if_false
    return x


@RULES.on(arithmetic.add)
def _both_sides(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    """The adjoints of a `where` come together again, as they do after `if c: total += term`."""
    if x.op is not where or y.op is not where or x.inputs[0] is not y.inputs[0]:
        return None
    for first, second in ((x, y), (y, x)):
        condition, if_true, if_false = first.inputs
        if is_zero(if_false) and is_zero(second.inputs[1]):
            return broadcast(where(condition, if_true, second.inputs[2]), type.shape)
    return None


@CONDITIONS.on(where)
def _opposite(op: Op, type: Type, condition: Node, x: Node, y: Node) -> Node | None:
    return where(condition.inputs[0], y, x) if condition.op is logic.invert else None


@CONDITIONS.on(where)
def _nested(op: Op, type: Type, condition: Node, x: Node, y: Node) -> Node | None:
    if x.op is where and x.inputs[2] is y:
        return where(condition & x.inputs[0], x.inputs[1], y)
    return where(~condition & y.inputs[0], y.inputs[1], x) if y.op is where and y.inputs[2] is x else None


@CONDITIONS.on(where)
def _short_circuit(op: Op, type: Type, condition: Node, x: Node, y: Node) -> Node | None:
    if y is condition:
        return condition & x
    return condition | y if x is condition else None
