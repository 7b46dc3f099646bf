"""Removes the checks of indices that cannot be out of range."""

from numtape.analysis.bounds import bounds, is_checked
from numtape.ir import Node, Op, Type
from numtape.ops.arithmetic import maximum, minimum
from numtape.ops.indices import Within, WrapIndex
from numtape.ops.linear import broadcast
from numtape.optimize.rules import Rules

RULES = Rules()


@RULES.on(WrapIndex)
def _in_range(op: WrapIndex, type: Type, index: Node) -> Node | None:
    low, high = bounds(index) or (-1, op.extent)
    if low >= 0 and high < op.extent:
        return index
    return index + op.extent if -op.extent <= low and high < 0 else None


@RULES.on(maximum, minimum)
def _known_order(op: Op, type: Type, x: Node, y: Node) -> Node | None:
    for low, high in ((x, y), (y, x)):
        if (below := bounds(low)) and (above := bounds(high)) and below[1] <= above[0]:
            kept, dropped = (high, low) if op is maximum else (low, high)
            return None if is_checked(dropped) else broadcast(kept, type.shape)
    return None


@RULES.on(Within)
def _known_already(op: Within, type: Type, index: Node) -> Node | None:
    limits = bounds(index)
    return index if limits is not None and op.low <= limits[0] and limits[1] <= op.high else None
