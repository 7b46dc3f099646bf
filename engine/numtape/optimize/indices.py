"""Removes the checks of indices that cannot be out of range, or cannot repeat."""

from numtape.analysis.bounds import bounds, is_checked
from numtape.ir import Node, Op, Type
from numtape.ops.arithmetic import maximum, minimum
from numtape.ops.elementwise import Elementwise
from numtape.ops.indexing import Read, Update
from numtape.ops.indices import TruePositions, Within, WrapIndex
from numtape.ops.linear import broadcast, full
from numtape.ops.logic import equal
from numtape.ops.loop import Blank
from numtape.ops.padding import Cut
from numtape.ops.window import Window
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


@RULES.on(equal)
def _written_once(op: Elementwise, type: Type, turn: Node, last: Node) -> Node | None:
    """The adjoint of an update asks which write to each element came last. A mask makes only one."""
    if not (isinstance(last.op, Read) and len(last.shape) == len(last.op.window.shifted) == 1):
        return None
    write, *indices = last.inputs
    if (
        write.op != Update(last.op.window)
        or write.inputs[1:] != (turn, *indices)
        or not isinstance(write.inputs[0].op, Blank)
    ):
        return None
    index = indices[0]
    while isinstance(index.op, Cut | Within | WrapIndex):
        index = index.inputs[0]
    is_whole = index.op == Read(Window.slab(last.shape)._replace(limited=(0,))) and index.inputs[1:] == last.inputs[2:]
    return full(type, True) if is_whole and isinstance(index.inputs[0].op, TruePositions) else None
