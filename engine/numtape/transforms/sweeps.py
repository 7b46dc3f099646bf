"""Many sweeps of one tape, side by side."""

from collections.abc import Callable, Sequence
from typing import Any

from numtape.array import Tensor, as_tensor, cell_of, new_array, new_result
from numtape.array.lengths import arange
from numtape.ir import UNBOUNDED, Graph, Node, Type
from numtape.ir.dimensions import Size
from numtape.ops.custom import Ruled
from numtape.ops.loop import INDEX
from numtape.tape import Cell, context
from numtape.tape.derivative import Tape
from numtape.tape.lengths import with_type
from numtape.tracing.subgraph import Subgraph
from numtape.transforms.control.loops import scan

#: About the most memory for the rows or columns that are computed together.
CHUNK_BYTES = 2**26

#: The length to reckon with for the log of a while loop.
_USUAL_TRIPS = 1024

#: From a seed for each of some leaves, a derivative for each of others. None is zero.
Sweep = Callable[[Sequence[Cell | None]], list[Cell | None]]


def written_modes(tape: Tape) -> list[str]:
    """Those of the user's rules on it."""
    return [node.op.mode for node in Graph((), tape.nodes, ()).walk() if isinstance(node.op, Ruled)]


def in_chunks(one_row: Callable[[Any], list[Cell]], count: Size) -> list[Tensor]:
    """The rows from 0 to `count`, stacked. Rows past the end are zero, so all the chunks can have one size."""
    traced = Subgraph("jacobian", lambda number: one_row(new_result(number)), [INDEX])
    chunks, size = 1, count  # a run-time number of lanes run in turn
    if isinstance(count, int):
        chunks = -(-count // max(CHUNK_BYTES // max(_peak_bytes(traced.graph, traced.graph.inputs[:1]), 1), 1))
        size = -(-count // max(chunks, 1))
    rows = traced.batched(size, lambda lanes, values: map(lanes.each, values))

    def step(_: None, numbers: Tensor) -> tuple[None, list[Tensor]]:
        stacks = zip(rows([cell_of(numbers)]), traced.types, strict=True)
        return None, [new_array(with_type(cell, Type((size, *shape), dtype))) for cell, (shape, dtype) in stacks]

    numbers = as_tensor(arange(chunks * size))
    if chunks <= 1:
        return step(None, numbers if context.staging is None else new_array(context.staging.stage(cell_of(numbers))))[1]
    stacks = scan(step, None, numbers.reshape(chunks, size))[1]
    return [stack.reshape(chunks * size, *stack.shape[2:])[:count] for stack in stacks]


def _peak_bytes(graph: Graph, sources: Sequence[Node]) -> int:
    """The most that is held at once by the values that depend on the sources."""
    last_use = {operand: node for node in graph.nodes for operand in node.inputs} | dict.fromkeys(graph.outputs)
    held = dict.fromkeys(sources, 0)
    total = peak = 0
    for node in graph.nodes:
        if not any(operand in held for operand in node.inputs):
            continue
        size = node.size // UNBOUNDED * _USUAL_TRIPS if UNBOUNDED in node.shape else node.size
        held[node] = size * node.dtype.itemsize
        total += held[node]
        region = node.op.region
        peak = max(peak, total + (_peak_bytes(region, region.inputs[1:]) if region else 0))
        total -= sum(held.get(operand, 0) for operand in dict.fromkeys(node.inputs) if last_use[operand] is node)
    return peak
