"""Follows an array that a loop carries through the writes of one iteration."""

from collections.abc import Callable

from numtape.ir import Node, Result
from numtape.ops.indexing import Write
from numtape.ops.linear import Copy, Reshape
from numtape.ops.loop import Loop


def changes(loop: Loop, number: int, accepts: Callable[[list[Node]], bool]) -> list[Node] | None:
    """The nodes that turn a carry into its next value, last first. An inner loop is there as its result.

    None unless they only write into it or rename it, and `accepts` holds here and in each inner loop.
    """
    found, node = [], loop.region.outputs[number]
    while isinstance(op := node.op, Write | Copy | Reshape | Result):
        found.append(node)
        node = node.inputs[0]
        if isinstance(op, Result):
            assert isinstance(node.op, Loop)
            if changes(node.op, op.number, accepts) is None:
                return None
            node = node.inputs[1 + op.number]
    return found if node is loop.carries[number] and accepts(found) else None


def runs_once(nodes: list[Node]) -> bool:
    """Whether none is the result of a loop that its derivative runs again, without undoing its writes."""
    loops = [node.inputs[0].op for node in nodes if isinstance(node.op, Result)]
    return not any(isinstance(loop, Loop) and loop.recomputes for loop in loops)
