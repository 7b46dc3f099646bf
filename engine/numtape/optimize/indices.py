"""Removes the checks of indices that cannot be out of range."""

from numtape.analysis.bounds import bounds
from numtape.ir import Node, Type
from numtape.ops.indices import Within, WrapIndex
from numtape.optimize.rules import rule

_LONGEST_HISTORY = 64


@rule(WrapIndex)
def _in_range(op: WrapIndex, type: Type, index: Node) -> Node | None:
    low, high = bounds(index) or (-1, op.extent)
    if low >= 0 and high < op.extent:
        return index
    return index + op.extent if -op.extent <= low and high < 0 else None


@rule(Within)
def _known_already(op: Within, type: Type, index: Node) -> Node | None:
    limits = bounds(index)
    return index if limits is not None and op.low <= limits[0] and limits[1] <= op.high else None


def is_checked(shift: Node) -> bool:
    """Whether dropping this shift could hide an index that is out of range. After a long history, it is assumed."""
    history = [shift]
    for node in history:
        if len(history) > _LONGEST_HISTORY or bounds(node) is None or _may_fail(node):
            return True
        history += [operand for operand in node.inputs if operand not in history]
    return False


def _may_fail(node: Node) -> bool:
    if not isinstance(node.op, WrapIndex):
        return False
    limits = bounds(node.inputs[0])
    return limits is None or limits[0] < -node.op.extent or limits[1] >= node.op.extent
