"""Removes the checks of indices that cannot be out of range."""

from numtape.ir import Node, Type
from numtape.ops.bounds import bounds
from numtape.ops.indexing import Within, WrapIndex
from numtape.optimize.rules import rule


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
    """Whether dropping this shift could hide an index that is out of range."""
    if isinstance(shift.op, WrapIndex):
        limits = bounds(shift.inputs[0])
        if limits is None or limits[0] < -shift.op.extent or limits[1] >= shift.op.extent:
            return True
    return bounds(shift) is None or any(map(is_checked, shift.inputs))
