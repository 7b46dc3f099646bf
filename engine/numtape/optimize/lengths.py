"""The rules for the ops that take run-time lengths. No other rule is tried on these."""

from numtape.analysis.bounds import is_checked
from numtape.ir import Node, Type
from numtape.ops.indexing import AddAt, own_lengths
from numtape.ops.padding import Cut
from numtape.optimize.rules import Rules
from numtape.optimize.zeros import is_zero

RULES = Rules()


def _has_lengths(x: Node, op: Cut, lengths: tuple[Node, ...]) -> bool:
    return own_lengths(x) == dict(zip(op.axes, lengths, strict=True))


@RULES.on(Cut)
def _cut_again(op: Cut, type: Type, x: Node, *lengths: Node) -> Node | None:
    """A `pad` under a `trim` stays. The graph may yet be differentiated, and then it clears the adjoint's padding."""
    is_same_kind = x.op.name == op.name
    return op(x.inputs[0], *lengths) if is_same_kind and _has_lengths(x, op, lengths) else None


@RULES.on(AddAt)
def _add_zero(op: AddAt, type: Type, base: Node, value: Node, *indices: Node) -> Node | None:
    return base if is_zero(value) and not any(map(is_checked, indices)) else None
