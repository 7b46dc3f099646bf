"""The one tracer of bodies: those of `scan` and `cond`, of Python's own `for`, `while` and `if`, and of `vmap`."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from numtape.array import Scalar, Tensor, cell_of
from numtape.array.types import ArrayLike
from numtape.ir import INPUT, Builder, Graph, Input, Node, Type
from numtape.ops.elementwise import AsType
from numtape.ops.linear import broadcast
from numtape.ops.loop import INDEX, Blank, Loop, counter_input, known
from numtape.tape import Cell, Staging, replay
from numtape.tape.effects import advance
from numtape.tape.examples import Example
from numtape.tape.storage import replace
from numtape.tracing.carries import Slot
from numtape.tracing.loop_nests import restructured
from numtape_kernels.scalar import BOOL, INT64

#: The trips of a loop that only its condition ends.
ENDLESS = 2**62
BOOKKEEPING = Input(is_bookkeeping=True)

_COUNTER, _COUNT, _GO_ON = "counter", "count", "go on"


class Region:
    """One tracing of a body, whose inputs and outputs go by keys. An input and an output with one key are a carry."""

    def __init__(self, name: str, *, carries: bool = False, writes_back: bool = False) -> None:
        """The options allow writes to the storages from outside. See `Staging`."""
        self.staging = Staging(name, is_body=True, carries=carries, writes_back=writes_back)
        self.inputs: dict[Hashable, Node] = {}
        self.outputs: dict[Hashable, Node] = {}
        self.nodes: list[Node] = []
        #: The input for each storage from outside that it reads, and the final value of each that it carries.
        self.captured: dict[Cell, Node] = {}
        self.written: dict[Cell, Node] = {}
        self._counters: list[Cell] = []

    # While the body runs

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Self]:
        staging = self.staging
        try:
            with staging:
                yield self
            self.nodes, self.captured = staging.nodes, staging.entries
            self._counters = [x for x in staging.counters.values() if x in staging.captured]
            carried = list(staging.captured) if staging.carries else self._counters
            finals = {storage: staging.node_of(staging.captured[storage]) for storage in carried}
            self.written = {storage: x for storage, x in finals.items() if x is not self.captured[storage]}
        finally:
            staging.release()

    def input(self, key: Hashable, type: Type, op: Input = INPUT, example: Example | None = None) -> Cell:
        cell = self.staging.input(type, op, example)
        self.inputs[key] = self.staging.node_of(cell)
        return cell

    def take(self, key: Hashable, slot: Slot, example: Example | None = None) -> Tensor:
        return slot.tensor(self.input(key, slot.type, example=example))

    def give(self, key: Hashable, cell: Cell) -> None:
        self.outputs[key] = self.staging.node_of(self.staging.current(cell))

    def start_step(self, most_trips: int | None, *, stops_early: bool) -> Tensor:
        """Make this the body of a loop, and give its counter. One that `stops_early` ends with `go_on_if`."""
        self.staging.is_in_loop = True
        counter = self.input(_COUNTER, INDEX, known(counter_input(most_trips)), lambda: np.int64(0))
        if stops_early:
            self.give(_COUNT, cell_of(Scalar(self.input(_COUNT, INDEX, BOOKKEEPING)) + 1))
        return Slot(INDEX, is_scalar=True, is_weak=True).tensor(counter)

    def go_on_if(self, condition: ArrayLike) -> None:
        self.give(_GO_ON, cell_of(condition, BOOL))

    # Afterwards

    def graph(self, types: Mapping[Any, Type] | None = None) -> Graph:
        """It takes the inputs and then the captured storages. It gives these outputs in these types, or else all."""
        outputs = list(self.outputs.values())
        with Builder() as casts:
            if types is not None:
                outputs = [_cast(self.outputs[key], type) for key, type in types.items()]
        return Graph([*self.inputs.values(), *self.captured.values()], [*self.nodes, *casts.nodes], outputs)

    def start_carry_as(self, key: Hashable, storage: Cell) -> None:
        """Read a storage from the carry that starts as it, which can then be written in place."""
        if storage in self.captured:
            self.inputs[key] = self.captured.pop(storage)
            self.inputs[key].op = INPUT

    def loop(self, types: Mapping[Any, Type]) -> Loop:
        """The op that carries these outputs, and then the written storages. Without a counter it is a branch."""
        stops_early = _COUNT in self.inputs
        if stops_early:
            types = {_COUNT: INDEX, **types}
        body = self.graph(types)
        carries = [self.inputs.get(key) or Node(INPUT, (), type) for key, type in types.items()]
        inputs = [self.inputs.get(_COUNTER) or counter_input(1), *carries, *(self.captured[x] for x in self.operands())]
        outputs = [*body.outputs, *self.written.values()]
        region = Graph(inputs, body.nodes, [*outputs, self.outputs[_GO_ON]] if stops_early else outputs)
        return Loop(region, len(outputs), "loop" if _COUNTER in self.inputs else "cond", stops_early)

    def operands(self) -> list[Cell]:
        """The storages from outside, in the order in which the loop takes them."""
        return [*self.written, *(storage for storage in self.captured if storage not in self.written)]

    def run(
        self, loop: Loop, trips: Cell, initial: Sequence[Cell | None], emit: Callable[..., list[Node]] = Loop.results
    ) -> list[Cell]:
        """Apply the loop, and give the final carries. None starts one blank. The written storages take their values."""
        count = [cell_of(0, INT64)] if loop.stops_early else []
        cells = [trips, *count, *initial, *self.operands()]
        given = [cell for cell in cells if cell is not None]
        with Builder() as builder:
            operands = [
                Blank(inner.type)() if cell is None else Node(INPUT, (), cell.type)
                for cell, inner in zip(cells, loop.region.inputs, strict=True)
            ]
            outputs = emit(loop, *operands)[len(count) :]
        graph = Graph([node for node in operands if node.op is INPUT], builder.nodes, outputs)
        results = replay(*(restructured(graph, given) if loop.name == "loop" else (graph, given)))
        for storage, result in zip(self.written, results[len(initial) :], strict=True):
            (advance if storage in self._counters else replace)(storage, result)
        return results[: len(initial)]


def _cast(node: Node, type: Type) -> Node:
    return broadcast(node if node.dtype == type.dtype else AsType(type.dtype)(node), type.shape)
