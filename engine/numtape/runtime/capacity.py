"""Gives the logs of unbounded loops a length.

A while loop may run any number of times, so the length of its logs is a guess. A run that fills
them has changed nothing, and is simply made again with longer ones. The kernels stay the same.
"""

import os
from dataclasses import replace

from numtape.errors import message
from numtape.ir import UNBOUNDED, Graph, Node, Op, Result, Shape, Type
from numtape.ops.linear import BroadcastTo, Reshape
from numtape.ops.loop import Blank, Loop, Reserve

_FIRST_BYTES = 2**22
_GROWTH = 4


def bytes_per_entry(graph: Graph) -> int:
    """What one more entry in each unbounded log takes. Zero if the graph has no such log."""
    logs = [x for x in graph.walk() if isinstance(x.op, Blank | BroadcastTo) and x.shape[:1] == (UNBOUNDED,)]
    return sum(max(log.size // UNBOUNDED, 1) * log.dtype.itemsize for log in logs)


def next_capacity(capacity: int | None, entry_bytes: int) -> int:
    if capacity is None:
        return max(_FIRST_BYTES // entry_bytes, 2)
    budget = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    most = min(budget // entry_bytes, UNBOUNDED - 1)
    if capacity >= most:
        raise MemoryError(
            message(
                f"the gradient of a loop needs what it kept from more than {capacity} iterations, "
                f"and these already take {capacity * entry_bytes / 2**30:.1f} GiB.",
                "Check that the loop ends. If it does, use fori_loop with a fixed count and checkpoint=True.",
            )
        )
    return min(capacity * _GROWTH, most)


def with_capacity(graph: Graph, capacity: int) -> Graph:
    def shape(old: Shape) -> Shape:
        return (capacity, *old[1:]) if old[:1] == (UNBOUNDED,) else old

    def type(old: Type) -> Type:
        return Type(shape(old.shape), old.dtype)

    def op(old: Op) -> Op:
        match old:
            case Loop():
                return old.with_region(with_capacity(old.region, capacity))
            case Blank() | Result():
                return replace(old, type=type(old.type))
            case BroadcastTo() | Reshape():
                return replace(old, shape=shape(old.shape))
            case Reserve():
                return Reserve(capacity)
        return old

    new: dict[Node, Node] = {}
    for node in (*graph.inputs, *graph.nodes):
        new[node] = Node(op(node.op), tuple([new[operand] for operand in node.inputs]), type(node.type), node.site)
    return Graph(*([new[node] for node in part] for part in (graph.inputs, graph.nodes, graph.outputs)))
