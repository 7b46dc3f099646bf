"""Traces the body of a loop once, and applies the loop as one op."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, cell_of
from numtape.array.tensor import Tensor
from numtape.ir import INPUT, Builder, Graph, Input, Node, Shape, Type, constant
from numtape.ops import arithmetic, rounding
from numtape.ops.bounds import bounds
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indexing import Update, broadcasts
from numtape.ops.linear import BroadcastTo, Identity
from numtape.ops.loop import INDEX, Blank, Loop, bookkeeping_input, counter_input, known
from numtape.ops.window import Window
from numtape.runtime.devices import on_host
from numtape.tape.cell import Cell
from numtape.tape.record import apply, duplicate, replay
from numtape.tape.selection import index_cell
from numtape.tape.staging import Staging
from numtape.transforms.boundary import handed_back
from numtape.transforms.control.iteration import Iteration, read_only
from numtape.transforms.control.slots import Leaves
from numtape.transforms.slot import Slot
from numtape_kernels.scalar import BOOL, FLOAT64, INT64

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
            result._weak = slot.is_weak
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
                staging.current(source._storage, is_bookkeeping=True)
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
