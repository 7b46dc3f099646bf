"""Closure conversion: a function as a graph, which takes what the function closes over as further operands."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, cell_of, new_result
from numtape.invocation.programs import ProgramCode, packed
from numtape.ir import INPUT, Array, Constant, Graph, Node, Rewriter, Type
from numtape.ir.dimensions import has_dims, refuse
from numtape.ops.loop import Loop
from numtape.optimize.dead_code import remove_dead_code
from numtape.tape import Cell, context, duplicate, replay
from numtape.tape.examples import example_from
from numtape.tracing.packing import Packing
from numtape.tracing.subgraph import Subgraph


class ClosedFunction:
    """It reads nothing but its operands, so it can be called in any later trace. Equal ones have equal graphs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.types = [node.type for node in graph.outputs]

    def __call__(self, *operands: Any) -> list[Tensor]:
        cells = [cell_of(x, node.dtype) for x, node in zip(operands, self.graph.inputs, strict=True)]
        return list(map(new_result, replay(self.graph, cells)))

    def first(self, *operands: Any) -> Any:
        return self(*operands)[0]

    def only(self, number: int) -> "ClosedFunction":
        """The function that gives just this result."""
        return ClosedFunction(
            remove_dead_code(Graph(self.graph.inputs, self.graph.nodes, [self.graph.outputs[number]]))
        )

    def on_arrays(self, *operands: Array) -> list[Array]:
        """By native code, for a library that calls it many times."""
        arrays = [np.asarray(x, node.dtype) for x, node in zip(operands, self.graph.inputs, strict=True)]
        return self.packing.unpack(self.code.run(*arrays))

    @functools.cached_property
    def packing(self) -> Packing:
        return Packing(self.types)

    @functools.cached_property
    def code(self) -> ProgramCode:
        """It gives the results packed."""
        return ProgramCode(packed(self.graph))

    @functools.cached_property
    def _structure(self) -> Hashable:
        return _structure(self.graph)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClosedFunction) and self._structure == other._structure

    def __hash__(self) -> int:
        return hash(self._structure)


def convert_closure(
    name: str, function: Callable[..., Sequence[Any]], *examples: Any
) -> tuple[ClosedFunction, list[Tensor]]:
    """Trace a function of real arrays like these. Gives it closed, and the operands that follow its arguments.

    The function is numtape's own, and reaches the user's through `call_captured`.
    Outside a trace the constants are operands too, so that other numbers in the closure give an equal function.
    """

    def on_cells(*cells: Cell) -> list[Cell]:
        return list(map(cell_of, function(*(new_result(duplicate(cell)) for cell in cells))))

    given = list(map(cell_of, examples))
    traced = Subgraph(name, on_cells, [cell.type for cell in given], examples=list(map(example_from, given)))
    if any(has_dims(type.shape) for type in (*traced.types, *(cell.type for cell in (*given, *traced.captured)))):
        refuse()
    graph, closure = remove_dead_code(traced.graph), [new_result(duplicate(cell)) for cell in traced.captured]
    if context.staging is None:
        graph, constants = _with_constants_as_inputs(graph)
        closure += [new_result(cell_of(data)) for data in constants]
    return ClosedFunction(graph), closure


def _with_constants_as_inputs(graph: Graph) -> tuple[Graph, list[Array]]:
    inputs: dict[Node, Array] = {}

    def input_for(data: Array) -> Node:
        inputs[node := Node(INPUT, (), Type(data.shape, data.dtype))] = data
        return node

    def lift(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if isinstance(node.op, Loop):
            region, constants = _with_constants_as_inputs(node.op.region)
            return node.op.with_region(region)(*operands, *map(input_for, constants))
        return input_for(node.op.data) if isinstance(node.op, Constant) and node.type.is_float else None

    lifted = Rewriter(graph).run(lift)
    return Graph([*graph.inputs, *inputs], lifted.nodes, lifted.outputs), list(inputs.values())


def _structure(graph: Graph) -> Hashable:
    def content(node: Node) -> Hashable:
        if isinstance(op := node.op, Loop):
            return op.carried, *op.options.values(), _structure(op.region)
        return op.data.tobytes() if isinstance(op, Constant) else op

    place = {node: number for number, node in enumerate((*graph.inputs, *graph.nodes))}
    nodes = tuple((content(node), node.type, *map(place.get, node.inputs)) for node in place)
    return nodes, tuple(map(place.get, graph.outputs))
