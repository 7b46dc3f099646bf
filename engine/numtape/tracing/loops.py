"""What the three loops have in common, and running it as a Python loop."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from numtape.analysis.bounds import bounds
from numtape.array.complexness import WeakPair
from numtape.array.convert import as_tensor, cell_of
from numtape.array.internal import mark_read_only, mark_weak, storage_of
from numtape.array.tensor import Tensor
from numtape.ir import INPUT, Builder, Graph, Input, Node, Shape, Type, constant
from numtape.ops import arithmetic, rounding
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indexing import Update, broadcasts
from numtape.ops.linear import BroadcastTo, Identity
from numtape.ops.loop import INDEX, Blank, Loop, bookkeeping_input, counter_input, known
from numtape.ops.window import Window
from numtape.runtime.devices import on_host
from numtape.tape.cell import Cell
from numtape.tape.record import apply, duplicate, replay
from numtape.tape.scopes import context
from numtape.tape.selection import index_cell
from numtape.tape.staging import Staging
from numtape.tracing.boundary import handed_back
from numtape.tracing.carries import Leaves, Slot
from numtape_kernels.scalar import BOOL, FLOAT64, INT64


class Iteration(NamedTuple):
    name: str
    #: `step(counter, carry, x) -> (carry, y)`
    step: Callable[[Any, Any, Any], tuple[Any, Any]]
    carry: Leaves
    #: An int or an integer Tensor. None repeats the step for as long as `test(carry)` holds.
    trips: Any
    xs: Leaves
    test: Callable[[Any], Any] | None = None

    @property
    def uses_tensors(self) -> bool:
        return context.transforms > 0 or any(isinstance(x, Tensor) for x in (*self.carry.values, *self.xs.values))


def run_in_python(iteration: Iteration) -> tuple[Any, Any]:
    name, step, carry, trips, xs, test = iteration
    uses_tensors = iteration.uses_tensors

    def own(slot: Slot, leaf: Any) -> Any:
        """A value that the next step may write without changing any other, as it may when traced."""
        if slot.is_weak and type(leaf) in (int, float, bool):
            return slot.type.dtype.type(leaf).item()
        if slot.is_weak and type(leaf) is WeakPair:
            return leaf
        if uses_tensors or isinstance(leaf, Tensor):
            return slot.tensor(duplicate(slot.cell(leaf)))
        copy = np.array(np.broadcast_to(leaf, slot.type.shape), slot.type.dtype, order="C")
        return copy[()] if slot.is_scalar else copy

    sources = list(map(read_only, xs.values))
    state = list(map(own, carry.slots, carry.values))
    ys: Leaves | None = None
    rows = []
    for counter in itertools.count() if trips is None else range(trips):
        if test is not None and not test(carry.build(state)):
            break
        following, y = step(counter, carry.build(state), xs.build([source[counter] for source in sources]))
        ys = ys or Leaves(y, "y")
        rows.append(list(map(own, ys.slots, ys.accept(y, f"the body of {name}"))))
        # What the step was given is ours already, and keeping it lets one write cost O(1).
        ours = {id(leaf): Slot.of(leaf) for leaf in state}
        leaves = carry.accept(following, f"the body of {name}")
        state = [
            x if ours.pop(id(x), None) == slot else own(slot, x) for slot, x in zip(carry.slots, leaves, strict=True)
        ]
    if not uses_tensors:
        state = [leaf if isinstance(leaf, Tensor | np.ndarray) else np.asarray(leaf)[()] for leaf in state]
    if ys is None:
        return carry.build(state), None
    return carry.build(state), ys.build(list(map(_stacked, ys.slots, zip(*rows, strict=True))))


def _stacked(slot: Slot, rows: tuple[Any, ...]) -> Any:
    """The first rows may be Python numbers, from before the slot took its shape."""
    shape = slot.type.shape
    rows = tuple(row if np.shape(row) == shape else np.broadcast_to(row, shape) for row in rows)
    return np.stack(rows, dtype=slot.type.dtype)


def read_only(array: Any) -> Any:
    view = array[...] if isinstance(array, Tensor) else np.asarray(array).view()
    if isinstance(view, Tensor):
        mark_read_only(view, "scan only reads its xs")
    else:
        view.flags.writeable = False
    return view


_FOR_EVER = 2**62
_BOOKKEEPING = Input(is_bookkeeping=True)


def run_staged(iteration: Iteration, *, checkpoint: bool = False) -> tuple[Any, Any]:
    carry, test = iteration.carry, iteration.test
    most_trips = None if test else _most(cell_of(iteration.trips, INT64))
    while True:  # a weak carry may take a new type, and then the body is traced for that
        slots = list(carry.slots)
        body = _Body(iteration, most_trips)
        if carry.slots == slots:
            break
        for number, (before, after) in enumerate(zip(slots, carry.slots, strict=True)):
            scalar = body.loop.carries[body.loop.stops_early + number]
            if before.type.shape != after.type.shape and not _only_broadcasts(body.loop, scalar, after.type.shape):
                raise carry.mismatch(number, before, after, f"the body of {iteration.name}")

    initial = [slot.cell(leaf) for slot, leaf in zip(slots, carry.values, strict=True)]
    if test is None:
        given = [cell_of(iteration.trips, INT64), *initial]
    else:
        first = cell_of(
            test(carry.build([as_copy(slot, cell) for slot, cell in zip(slots, initial, strict=True)])), BOOL
        )
        given = [apply(where, first, index_cell(_FOR_EVER), index_cell(0)), index_cell(0), *initial]
    inputs = [Node(INPUT, (), cell.type) for cell in (*given, *body.captured)]
    with Builder() as builder:
        operands = [*inputs[: len(given)], *(Blank(type)() for type in body.stacked), *inputs[len(given) :]]
        results = _in_chunks(body.loop, operands) if checkpoint else body.loop.results(*operands)
    cells = replay(Graph(inputs, builder.nodes, results[body.loop.stops_early :]), [*given, *body.captured])
    finals = hand_back([*slots, *(Slot(type, False, False) for type in body.stacked)], cells, iteration.uses_tensors)
    return carry.build(finals[: len(slots)]), body.ys.build(finals[len(slots) :])


def _only_broadcasts(loop: Loop, carry: Node, shape: Shape) -> bool:
    """Whether a step does to a scalar carry what it would do to an array of this shape, filled with that scalar."""
    scalars = {carry: None}
    for node in loop.region.nodes:
        is_stacked = isinstance(node.op, Update) and node in loop.region.outputs and node.inputs[0].op == _BOOKKEEPING
        if is_stacked or not any(operand in scalars for operand in node.inputs):
            continue
        if not isinstance(node.op, Elementwise | AsType | Identity | BroadcastTo):
            return False
        if node.shape == ():
            scalars[node] = None
        elif not broadcasts(shape, node.shape):
            return False
    return True


def as_copy(slot: Slot, cell: Cell) -> Tensor:
    return slot.tensor(duplicate(cell))


def hand_back(slots: Sequence[Slot], cells: Sequence[Cell], as_tensors: bool) -> list[Any]:
    results = [
        handed_back(cell, is_scalar=x.is_scalar, as_tensor=as_tensors) for x, cell in zip(slots, cells, strict=True)
    ]
    for slot, result in zip(slots, results, strict=True):
        if isinstance(result, Tensor):
            mark_weak(result, slot.is_weak)
    return results


def _most(trips: Cell) -> int | None:
    if trips.data is not None:
        return max(int(on_host(trips.data)), 1)
    limits = None if trips.node is None else bounds(trips.node)
    return None if limits is None else max(limits[1], 1)


class _Body:
    """The loop's carries are the count of a while loop, then the user's, then the `stacked` ys."""

    def __init__(self, iteration: Iteration, most_trips: int | None) -> None:
        name, step, carry, trips, xs, test = iteration
        sources = [as_tensor(x) for x in xs.values]
        # With no steps the body is traced only for the types of its ys, and needs some row to be given.
        sources = [x if len(x) else as_tensor(np.zeros((1, *x.shape[1:]), x.dtype)) for x in sources]
        with Staging(name, is_body=True) as staging:
            counter = staging.input(INDEX, known(counter_input(most_trips)))
            count = [staging.input(INDEX, _BOOKKEEPING)] if test else []
            state = [staging.input(slot.type) for slot in carry.slots]
            inputs = [staging.node_of(cell) for cell in (counter, *count, *state)]
            for source in sources:
                staging.current(storage_of(source), is_bookkeeping=True)
            number = Slot(INDEX, True, True).tensor(counter)
            x = xs.build([read_only(source)[number] for source in sources])
            following, y = step(number, carry.build(list(map(Slot.tensor, carry.slots, state))), x)

            leaves = carry.accept(following, f"the body of {name}")
            outputs = [apply(arithmetic.add, cell, index_cell(1)) for cell in count]
            outputs += map(Slot.cell, carry.slots, leaves)
            self.ys = Leaves(y, "y")
            self.stacked = [Type((trips, *slot.type.shape), slot.type.dtype) for slot in self.ys.slots]
            for type, leaf in zip(self.stacked, self.ys.values, strict=True):
                stack = staging.input(type, _BOOKKEEPING)
                inputs.append(staging.node_of(stack))
                outputs.append(
                    apply(Update(Window.entry(type.shape[1:])), stack, cell_of(leaf), counter) if trips else stack
                )
            carried = len(outputs)
            if test is not None:
                copies = map(as_copy, carry.slots, outputs[1:])
                outputs.append(cell_of(test(carry.build(list(copies))), BOOL))
            graph = staging.graph(outputs)
        self.captured = list(staging.captured)
        invariants = list(map(staging.node_of, staging.captured.values()))
        staging.release()
        self.loop = Loop(
            Graph([*inputs, *invariants], graph.nodes, graph.outputs), carried, stops_early=test is not None
        )


def _in_chunks(loop: Loop, operands: list[Node]) -> list[Node]:
    """Emit `loop` as about sqrt(trips) chunks, of which a derivative keeps only the first state."""
    trips, split, most = operands[0], 1 + loop.carried, loop.most_trips
    if most is None:
        longest = chunks = None
        length = AsType(INT64)(arithmetic.sqrt(AsType(FLOAT64)(arithmetic.maximum(trips, 1))))
    else:
        longest = math.isqrt(most - 1) + 1
        chunks, length = -(-most // longest), constant(longest, INT64)

    step, start = counter_input(longest), Node(INPUT, (), INDEX)
    with Builder() as builder:
        outputs = loop.region.inline([start + step, *loop.carries, *loop.invariants])
    region = Graph([step, *loop.carries, start, *loop.invariants], builder.nodes, outputs)
    inner = replace(loop, region=region, recomputes=True)

    chunk, total, each = counter_input(chunks), bookkeeping_input(INDEX), bookkeeping_input(INDEX)
    with Builder() as builder:
        outputs = inner.results(
            arithmetic.minimum(each, total - chunk * each), *loop.carries, chunk * each, *loop.invariants
        )
    outer = replace(loop, region=Graph([chunk, *loop.carries, total, each, *loop.invariants], builder.nodes, outputs))
    count = rounding.floor_divide(trips + length - 1, length)
    return outer.results(count, *operands[1:split], trips, length, *operands[split:])
