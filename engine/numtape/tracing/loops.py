"""What `scan`, `fori_loop` and `while_loop` do: a Python loop, or one op whose body is traced once."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.analysis.bounds import bounds
from numtape.array import Tensor, as_tensor, cell_of, dims_of, mark_read_only, storage_of
from numtape.array.base import WeakPair
from numtape.array.lengths import as_size
from numtape.array.types import ArrayLike
from numtape.autodiff.checkpoints import checkpointed
from numtape.ir import Array, Shape, Type
from numtape.ir.dimensions import has_dims, refuse
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indexing import Update, broadcasts
from numtape.ops.linear import BroadcastTo, Identity
from numtape.ops.loop import Loop
from numtape.ops.window import Window
from numtape.runtime.devices import on_host
from numtape.tape import Cell, Staging, apply, context, setting
from numtape.tape.examples import example_of
from numtape.tape.selection import index_cell
from numtape.tracing.carries import BecameComplex, Carry, Slot
from numtape.tracing.lengths import varying_axes
from numtape.tracing.regions import BOOKKEEPING, ENDLESS, Region
from numtape_kernels.scalar import BOOL, INT64

#: How often a step is traced again for a longer bound on a carry.
_ATTEMPTS = 8


class Iteration(NamedTuple):
    name: str
    #: `step(counter, carry, x) -> (carry, y)`
    step: Callable[[Any, Any, Any], tuple[Any, Any]]
    carry: Carry
    #: An int or an integer Tensor. None repeats the step for as long as `test(carry)` holds.
    trips: Any
    xs: Carry
    test: Callable[[Any], Any] | None = None

    @property
    def uses_tensors(self) -> bool:
        return context.transforms > 0 or any(isinstance(x, Tensor) for x in (*self.carry.values, *self.xs.values))

    def run(self, *, checkpoint: bool = False, must_trace: bool = False) -> tuple[Any, Any]:
        """The final carry, and the stacked ys."""
        try:
            if context.staging is not None or checkpoint or must_trace:
                return _as_one_op(self, checkpoint)
            return _in_python(self)
        except BecameComplex as change:
            if change.carry.leaves is not self.carry.leaves:
                raise
            carry = self.carry.with_complex(change.position)
        return self._replace(carry=carry).run(checkpoint=checkpoint, must_trace=must_trace)


def _in_python(iteration: Iteration) -> tuple[Any, Any]:
    name, step, carry, trips, xs, test = iteration
    uses_tensors, source = iteration.uses_tensors, f"the body of {name}"

    def own(slot: Slot, leaf: Any) -> Any:
        """A value that the next step may write without changing any other, as it may when traced."""
        if slot.is_weak and type(leaf) in (int, float, bool):
            return slot.type.dtype.type(leaf).item()
        if slot.is_weak and type(leaf) is WeakPair:
            return leaf
        if uses_tensors or isinstance(leaf, Tensor):
            return slot.copy(slot.cell(leaf))
        copy = np.array(np.broadcast_to(leaf, slot.type.shape), slot.type.dtype, order="C")
        return copy[()] if slot.is_scalar else copy

    arrays = list(map(_read_only, xs.values))
    state = list(map(own, carry.slots, carry.values))
    ys: Carry | None = None
    rows = []
    for counter in itertools.count() if trips is None else range(trips):
        if test is not None and not test(carry.build(state)):
            break
        following, y = step(counter, carry.build(state), xs.build([array[counter] for array in arrays]))
        ys, row = (ys or Carry.of(y, "y")).join(y, source)
        rows.append(list(map(own, ys.slots, row)))
        # What the step was given is ours already, and keeping it lets one write cost O(1).
        ours = {id(leaf): Slot.of(leaf) for leaf in state}
        carry, leaves = carry.join(following, source)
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


def _read_only(array: ArrayLike) -> Any:
    if isinstance(array, Tensor):
        return mark_read_only(array[...], "scan only reads its xs")
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _as_one_op(iteration: Iteration, checkpoint: bool) -> tuple[Any, Any]:
    carry, test = iteration.carry, iteration.test
    most_trips = None if test else _most(cell_of(iteration.trips, INT64))
    for attempt in itertools.count():  # a weak carry may take a new type, and then the body is traced for that
        region, joined, ys = _trace_step(iteration._replace(carry=carry), most_trips)
        if joined.slots == carry.slots:
            break
        for number, (before, after) in enumerate(zip(carry.slots, joined.slots, strict=True)):
            is_spread = len(before.type.shape) != len(after.type.shape) or not has_dims(after.type.shape)
            if (
                before.type.shape != after.type.shape
                and is_spread
                and not _only_broadcasts(region, number, after.type.shape)
            ):
                raise carry.mismatch(number, after, f"the body of {iteration.name}")
        if attempt == _ATTEMPTS + len(carry.slots):  # a length grows without a limit
            refuse()
        carry = joined

    initial = list(map(Slot.cell, carry.slots, carry.values))
    if test is None:
        trips = cell_of(iteration.trips, INT64)
    else:
        enters = test(carry.build(list(map(Slot.copy, carry.slots, initial))))
        trips = apply(where, cell_of(enters, BOOL), index_cell(ENDLESS), index_cell(0))
    types = {number: slot.type for number, slot in enumerate([*carry.slots, *ys.slots])}
    starts = [*initial, *(None for _ in ys.slots)]
    cells = region.run(region.loop(types), trips, starts, checkpointed if checkpoint else Loop.results)
    as_tensors, split = iteration.uses_tensors, len(initial)
    return carry.results(cells[:split], as_tensors=as_tensors), ys.results(cells[split:], as_tensors=as_tensors)


def _trace_step(iteration: Iteration, most_trips: int | None) -> tuple[Region, Carry, Carry]:
    """The region, the carry that fits its results too, and the stacked ys. Their leaves are its keys, by number."""
    name, step, carry, trips, xs, test = iteration
    # With no steps the body is traced only for the types of its ys, and needs some row to be given.
    arrays = [
        x if dims_of(x)[0] != 0 else as_tensor(np.zeros((1, *x.shape[1:]), x.dtype)) for x in map(as_tensor, xs.values)
    ]
    firsts = [functools.partial(_first, context.staging, *pair) for pair in zip(carry.slots, carry.values, strict=True)]
    with Region(name).tracing() as region:
        region.staging.surely_runs &= type(trips) is int and trips > 0
        counter = region.start_step(trips, most_trips, stops_early=test is not None)
        state = [region.take(number, slot, firsts[number]) for number, slot in enumerate(carry.slots)]
        for array in arrays:
            region.staging.current(storage_of(array), is_bookkeeping=True)
        following, y = step(counter, carry.build(state), xs.build([_read_only(array)[counter] for array in arrays]))

        carry, leaves = carry.join(following, f"the body of {name}")
        cells = list(map(Slot.cell, carry.slots, leaves))
        for number, cell in enumerate(cells):
            region.give(number, cell)
        ys = Carry.of(y, "y")
        if any(varying_axes(x.type) for x in ys.outside().slots):
            refuse()
        stacks = [
            Slot(Type((as_size(trips), *x.type.shape), x.type.dtype), is_scalar=False, is_weak=False) for x in ys.slots
        ]
        for number, (slot, row) in enumerate(zip(stacks, ys.values, strict=True), len(cells)):
            stack = region.input(number, slot.type, BOOKKEEPING)
            if slot.type.shape[0] != 0:
                stack = apply(Update(Window.entry(slot.type.shape[1:])), stack, cell_of(row), cell_of(counter))
            region.give(number, stack)
        if test is not None:
            region.go_on_if(test(carry.build(list(map(Slot.copy, carry.slots, cells)))))
    return region, carry, ys._replace(slots=stacks)


def _first(staging: Staging | None, slot: Slot, value: object) -> Array:
    with setting("staging", staging):
        return example_of(slot.cell(value), staging)


def _only_broadcasts(region: Region, number: int, shape: Shape) -> bool:
    """Whether a step does to a scalar carry what it would do to an array of this shape, filled with that scalar."""
    scalars, outputs = {region.inputs[number]}, region.outputs.values()
    for node in region.nodes:
        is_stacked = isinstance(node.op, Update) and node in outputs and node.inputs[0].op == BOOKKEEPING
        if is_stacked or scalars.isdisjoint(node.inputs):
            continue
        if not isinstance(node.op, Elementwise | AsType | Identity | BroadcastTo):
            return False
        if node.shape == ():
            scalars.add(node)
        elif not broadcasts(shape, node.shape):
            return False
    return True


def _most(trips: Cell) -> int | None:
    if trips.data is not None:
        return max(int(on_host(trips.data)), 1)
    limits = None if trips.node is None else bounds(trips.node)
    return None if limits is None else max(limits[1], 1)
