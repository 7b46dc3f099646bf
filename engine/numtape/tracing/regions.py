"""The one tracer of bodies: those of `scan` and `cond`, of Python's own `for`, `while` and `if`, and of `vmap`."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from numtape.array import Scalar, Tensor, cell_of
from numtape.array.types import ArrayLike
from numtape.ir import INPUT, Builder, Graph, Input, Node, Shape, Type
from numtape.ir.dimensions import bounded, has_dims, refuse
from numtape.ops.loop import INDEX, Blank, Loop, counter_input, known
from numtape.tape import Cell, Staging, replay
from numtape.tape.effects import advance
from numtape.tape.emitting import Emitting
from numtape.tape.examples import Example
from numtape.tape.lengths import padded
from numtape.tape.staging import SYMBOLS
from numtape.tape.storage import replace
from numtape.tape.symbols import count_up_to, is_local
from numtape.tracing.carries import Slot
from numtape.tracing.lengths import as_carried, put_together, taken_apart, varying_axes
from numtape.tracing.loop_nests import restructured
from numtape_kernels.scalar import BOOL, INT64

#: The trips of a loop that only its condition ends.
ENDLESS = 2**62
BOOKKEEPING = Input(is_bookkeeping=True)

_COUNTER, _COUNT, _GO_ON, _LENGTH = "counter", "count", "go on", "length"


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
        #: The shape of each output, and if that has a `Dim` the node of each length.
        self._shapes: dict[Hashable, tuple[Shape, Sequence[Node]]] = {}
        #: Those of the carries of its loop.
        self._types: list[Type] = []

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
        cells = [self.staging.input(Type(bounded(type.shape), type.dtype), op, None if varying_axes(type) else example)]
        cells += [self.staging.input(INDEX) for _ in varying_axes(type)]
        self.inputs |= zip(_keys(key, type), map(self.staging.node_of, cells), strict=True)
        return put_together(iter(cells), type)

    def take(self, key: Hashable, slot: Slot, example: Example | None = None) -> Tensor:
        return slot.tensor(self.input(key, slot.type, example=example))

    def give(self, key: Hashable, cell: Cell) -> None:
        staging, shape = self.staging, cell.type.shape
        parts = taken_apart(cell) if has_dims(shape) else [cell]
        self.outputs[key], *lengths = (staging.node_of(staging.current(x)) for x in parts)
        self._shapes[key] = shape, lengths

    def give_padded(self, key: Hashable, cell: Cell) -> None:
        """For a graph that is no loop. Its caller must know the lengths."""
        if any(map(is_local, cell.type.shape)):
            refuse()
        self.give(key, padded(cell))

    def start_step(self, trips: object, most_trips: int | None, *, stops_early: bool) -> Tensor:
        """Make this the body of a loop, and give its counter. One that `stops_early` ends with `go_on_if`."""
        self.staging.is_in_loop = True
        counter = self.input(_COUNTER, INDEX, known(counter_input(most_trips)), lambda: np.int64(0))
        if SYMBOLS and most_trips is not None and isinstance(trips, Tensor) and trips.dtype == INDEX.dtype:
            count_up_to(counter, most_trips, cell_of(trips))
        if stops_early:
            self.give(_COUNT, cell_of(Scalar(self.input(_COUNT, INDEX, BOOKKEEPING)) + 1))
        return Slot(INDEX, is_scalar=True, is_weak=True).tensor(counter)

    def go_on_if(self, condition: ArrayLike) -> None:
        self.give(_GO_ON, cell_of(condition, BOOL))

    # Afterwards

    def graph(self, types: Mapping[Any, Type] | None = None) -> Graph:
        """It takes the inputs and then the captured storages. It gives these outputs in these types, or else all.

        After an output come those of its lengths that vary.
        """
        outputs = list(self.outputs.values()) if types is None else []
        with Builder() as casts:
            for key, type in (types or {}).items():
                outputs += as_carried(self.outputs[key], *self._shapes[key], type)
        return Graph([*self.inputs.values(), *self.captured.values()], [*self.nodes, *casts.nodes], outputs)

    def start_carry_as(self, key: Hashable, storage: Cell) -> None:
        """Read a storage from the carry that starts as it, which can then be written in place."""
        if storage in self.captured:
            self.inputs[key] = self.captured.pop(storage)
            self.inputs[key].op = INPUT

    def loop(self, types: Mapping[Any, Type]) -> Loop:
        """The op that carries these outputs, and then the written storages. Without a counter it is a branch."""
        stops_early, self._types = _COUNT in self.inputs, list(types.values())
        if stops_early:
            types = {_COUNT: INDEX, **types}
        body = self.graph(types)
        keys = (x for key, type in types.items() for x in _keys(key, type))
        carries = [self.inputs.get(key) or Node(INPUT, (), x.type) for key, x in zip(keys, body.outputs, strict=True)]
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
        initial = [x for cell, type in zip(initial, self._types, strict=True) for x in _as_carried(cell, type)]
        cells = [trips, *count, *initial, *map(padded, self.operands())]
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
        finals = iter(results)
        return [put_together(finals, type) for type in self._types]


def _keys(key: Hashable, type: Type) -> list[Hashable]:
    """Those of a value's own input, and of its lengths that vary."""
    return [key, *((_LENGTH, key, axis) for axis in varying_axes(type))]


def _as_carried(cell: Cell | None, type: Type) -> Sequence[Cell | None]:
    if cell is None or not has_dims(type.shape):
        return [cell] * (1 + len(varying_axes(type)))
    with Emitting() as builder:
        value, *lengths = map(builder.node_for, taken_apart(cell))
        return list(map(builder.cell_for, as_carried(value, cell.type.shape, lengths, type)))
