"""A function traced apart from the code around it, and the way to run its graph once that has been rewritten."""

import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

import numpy as np

from numtape.analysis.demand import lengths_of
from numtape.analysis.flows import flood
from numtape.batching import Lanes, Value
from numtape.batching.lanes import lane_users
from numtape.ir import INPUT, UNBOUNDED, Builder, Graph, Input, Node, Type
from numtape.ir.dimensions import Dim, Size, bound
from numtape.ops.loop import INDEX, as_one_op
from numtape.optimize import optimize
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.loops.merging import merge_loops
from numtape.runtime.devices import first_device
from numtape.runtime.interpreter import Interpreter
from numtape.tape import Cell, context, open_scopes, replay
from numtape.tape.examples import Example
from numtape.tape.symbols import value_of
from numtape.tracing.regions import Region


class Subgraph:
    """The graph takes a value of each of the `types`, then the `captured` storages, which start with `closure`.

    It takes and gives arrays with run-time lengths in their padded forms.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., list[Cell]],
        types: Iterable[Type],
        closure: Iterable[Cell] = (),
        examples: Sequence[Example] = (),
    ) -> None:
        with Region(name).tracing() as region:
            region.staging.is_mapped = True
            pairs = enumerate(zip_longest(types, examples))
            inputs = [region.input(number, type, example=example) for number, (type, example) in pairs]
            for cell in closure:
                region.staging.capture(cell)
            outputs = function(*inputs)
            for number, cell in enumerate(outputs):
                region.give_padded(number, cell)
        self.captured = list(region.captured)
        #: Those of its results.
        self.types = [cell.type for cell in outputs]
        # A rewritten loop is a new one, which `merge_loops` could no longer pair with its derivative's copy.
        self.graph = remove_dead_code(merge_loops(region.graph()))

    def batched(self, size: Size, finish: Callable[[Lanes, list[Value]], Iterable[Node]]) -> "Runnable":
        """The graph with lanes in every input that is not captured. `finish` emits its outputs.

        If the lanes' lengths differ, they run one after another, and so each takes the time of its own elements.
        """
        count = Node(Input((0, bound(size))), (), INDEX) if isinstance(size, Dim) else None
        lanes, split = Lanes(bound(size), length=count), len(self.graph.inputs) - len(self.captured)
        inputs = [Value(Node(INPUT, (), lanes.type(x.type)), True) for x in self.graph.inputs[:split]]
        inputs += [Value(x, False) for x in self.graph.inputs[split:]]
        with Builder() as builder:
            values = self._in_turn(lanes, inputs) if count or self._lengths_differ else lanes.sweep(self.graph, inputs)
            outputs = list(finish(lanes, values))
        graph = Graph([*(x.node for x in inputs), *filter(None, [count])], builder.nodes, outputs)
        return Runnable(graph, [*self.captured, value_of(size)] if isinstance(size, Dim) else self.captured)

    @functools.cached_property
    def _varying(self) -> dict[Node, None]:
        return flood(
            self.graph.inputs[: len(self.graph.inputs) - len(self.captured)], lane_users(self.graph).__getitem__
        )

    @property
    def _lengths_differ(self) -> bool:
        return any(length in self._varying for node in self.graph.walk() for length in lengths_of(node))

    def _in_turn(self, lanes: Lanes, inputs: list[Value]) -> list[Value]:
        graph = self.graph

        def part(outputs: list[Node]) -> Graph:
            return remove_dead_code(Graph(graph.inputs, graph.nodes, outputs))

        own, shared = ([x for x in graph.outputs if (x in self._varying) == varies] for varies in (True, False))
        stacks, same = iter(lanes.in_turn(part(own), inputs)), iter(lanes.sweep(part(shared), inputs))
        return [Value(next(stacks), True) if x in self._varying else next(same) for x in graph.outputs]


class Runnable:
    """Runs a graph through the tape if anything is watching, and otherwise optimized and with writes in place."""

    def __init__(self, graph: Graph, captured: list[Cell]) -> None:
        has_logs = any(UNBOUNDED in node.shape for node in graph.nodes)  # only native code can hold them
        self._graph = as_one_op(graph) if has_logs and context.staging is None else graph
        self._captured = captured

    @functools.cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(optimize(self._graph))

    def __call__(self, given: Sequence[Cell]) -> list[Cell]:
        cells = [*given, *self._captured]
        if context.staging or context.detects_anomalies or any(x.data is None or open_scopes(x) for x in cells):
            return replay(self._graph, cells)
        try:
            with np.errstate(all="ignore"):
                arrays = self._interpreter.on(first_device(x.data for x in cells))(lambda number: cells[number].data)
        except (IndexError, ValueError):
            pass
        else:
            return [Cell(node.type, array) for node, array in zip(self._graph.outputs, arrays, strict=True)]
        return replay(self._graph, cells)  # which meets the error again, and knows the user's line
