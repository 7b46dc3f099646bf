"""Gives the logs of unbounded loops a length, and holds all logs to a budget.

A while loop may run any number of times, so the length of its logs is a guess. A run that fills
them has changed nothing, and is simply made again with longer ones. The kernels stay the same.
"""

from dataclasses import replace

from numtape.errors import OutOfMemoryError, message
from numtape.ir import UNBOUNDED, Graph, Node, Op, Result, Rewriter, Shape, Type
from numtape.ops.linear import BroadcastTo, Reshape
from numtape.ops.loop import Blank, Reserve
from numtape_kernels.resource_limits import LOOP_MEMORY, loop_memory
from numtape_kernels.scalar import Failure

_FIRST_BYTES = 2**22
_GROWTH = 4


class LogsFull(OutOfMemoryError):
    """The logs of a loop without a bound have outgrown the budget."""


def bytes_per_entry(graph: Graph) -> int:
    """What one more entry in each unbounded log takes. Zero if the graph has no such log."""
    logs = [x for x in graph.walk() if isinstance(x.op, Blank | BroadcastTo) and x.shape[:1] == (UNBOUNDED,)]
    return sum(max(log.size // UNBOUNDED, 1) * log.dtype.itemsize for log in logs)


def next_capacity(capacity: int | None, entry_bytes: int) -> int:
    most = min(loop_memory() // entry_bytes, UNBOUNDED - 1)
    if capacity is None:
        return max(min(_FIRST_BYTES // entry_bytes, most), 2)
    if capacity >= most:
        what = f"the gradient of a loop needs more than {capacity} entries in its logs"
        raise LogsFull(_over_budget(what, "Check that the loop ends. If it does, give it a fixed count"))
    return min(capacity * _GROWTH, most)


def grown(failures: int, capacity: int | None, entry_bytes: int, room: int) -> tuple[int | None, int]:
    """The capacity of the logs, and the room for run-time lengths, after a run that had too little of either."""
    return (capacity, room * _GROWTH**2) if failures & Failure.CRAMPED else (next_capacity(capacity, entry_bytes), room)


def check_fixed_logs(graph: Graph, workspace_bytes: int) -> None:
    """Logs of a known length may take turns in the workspace, so they need no more than its size."""
    logs = [x for x in graph.walk() if isinstance(x.op, Blank) and x.shape[:1] != (UNBOUNDED,)]
    needed = min(sum(log.size * log.dtype.itemsize for log in logs), workspace_bytes)
    if needed > 2**20 and needed > loop_memory():  # finding the budget reads several files
        what = f"compiled loops would keep {needed / 2**20:,.0f} MiB from their iterations, even with checkpoints"
        raise OutOfMemoryError(_over_budget(what, "Carry smaller arrays from step to step"))


def _over_budget(what: str, remedy: str) -> str:
    return message(
        f"{what}, which is over the budget of {loop_memory() // 2**20:,} MiB.", f"{remedy}, or raise {LOOP_MEMORY}."
    )


def with_capacity(graph: Graph, capacity: int) -> Graph:
    def shape(old: Shape) -> Shape:
        return (capacity, *old[1:]) if old[:1] == (UNBOUNDED,) else old

    def type(old: Type) -> Type:
        return Type(shape(old.shape), old.dtype)

    def op(old: Op) -> Op:
        match old:
            case Blank() | Result():
                return replace(old, type=type(old.type))
            case BroadcastTo() | Reshape():
                return replace(old, shape=shape(old.shape))
            case Reserve():
                return Reserve(capacity)
        return old

    def resize(node: Node, operands: tuple[Node, ...]) -> Node:
        resized = rewriter.keep(node, operands, op(node.op))
        resized.type = type(node.type)
        return resized

    inputs = [Node(node.op, (), type(node.type), node.site) for node in graph.inputs]
    rewriter = Rewriter(graph, inputs=inputs, regions=lambda region: with_capacity(region, capacity))
    return rewriter.run(resize)
