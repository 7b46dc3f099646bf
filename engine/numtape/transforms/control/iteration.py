"""What the three loops have in common, and running it as a Python loop."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.array.complexness import WeakPair
from numtape.array.tensor import Tensor
from numtape.tape.record import duplicate
from numtape.tape.scopes import context
from numtape.transforms.control.slots import Leaves
from numtape.transforms.slot import Slot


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
        view._read_only = "scan only reads its xs"
    else:
        view.flags.writeable = False
    return view
