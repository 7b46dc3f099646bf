"""The values that pass from one iteration to the next, or out of a branch, and how their types join."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.array import Scalar, Tensor, as_tensor, cell_of, dims_of, is_complex, is_weak, mark_weak, new_array
from numtape.array.convert import memory_order, result_type
from numtape.errors import message
from numtape.ir import Type
from numtape.ir.dimensions import has_dims
from numtape.ops.linear import BroadcastTo
from numtape.tape import Cell, apply, duplicate
from numtape.tracing.boundary import handed_back
from numtape.tracing.containers import Structure, flatten
from numtape.tracing.lengths import joined_shape, seen_from_outside, varying_axes


class Slot(NamedTuple):
    """The type of one leaf."""

    type: Type
    is_scalar: bool
    #: A Python number, which takes whatever type the code beside it has.
    is_weak: bool
    #: The axes in memory, outermost first, which decide whether a `reshape` gives a view. None is as in C.
    order: tuple[int, ...] | None = None

    @staticmethod
    def of(leaf: object, *, keeps_order: bool = False) -> "Slot":
        tensor = as_tensor(leaf)
        is_scalar = isinstance(tensor, Scalar) and not isinstance(leaf, np.ndarray)
        order = tuple(memory_order(tensor, "K")) if keeps_order and tensor.ndim > 1 else None
        return Slot(Type(dims_of(tensor), tensor.dtype), is_scalar, is_weak(tensor) or type(leaf) is bool, order)

    def cell(self, leaf: object) -> Cell:
        cell = cell_of(leaf, self.type.dtype)
        return cell if cell.type == self.type or varying_axes(self.type) else apply(BroadcastTo(self.type.shape), cell)

    def outside(self) -> "Slot":
        """The slot of a value that leaves the body which is being traced."""
        return self._replace(type=seen_from_outside(self.type)) if has_dims(self.type.shape) else self

    def tensor(self, cell: Cell) -> Tensor:
        return mark_weak(Scalar(cell) if self.is_scalar else new_array(cell, self.order), self.is_weak)

    def copy(self, cell: Cell) -> Tensor:
        return self.tensor(duplicate(cell))

    def result(self, cell: Cell, *, as_tensor: bool) -> Any:
        """For the caller of a construct."""
        result = handed_back(cell, is_scalar=self.is_scalar, as_tensor=as_tensor)
        return mark_weak(result, self.is_weak) if isinstance(result, Tensor) else result

    def __str__(self) -> str:
        return f"{self.type.dtype} of shape {self.type.shape}"


def join(a: Slot, b: Slot) -> Slot | None:
    """The least slot that holds the values of both, if one is weak enough for there to be any."""
    order = a.order if a.order == b.order else None
    if a.type == b.type:
        return (b if a.is_weak else a)._replace(order=order)
    if a.type.dtype == b.type.dtype and (shape := joined_shape(a.type.shape, b.type.shape)):
        return a._replace(type=Type(shape, a.type.dtype), order=order)
    for weak, firm in ((a, b), (b, a)):
        if weak.is_weak and result_type(weak.type.dtype.type(0).item(), firm.type.dtype) == firm.type.dtype:
            return firm._replace(order=order)
    return None


def widen(a: Slot, b: Slot) -> Slot | None:
    """As `join`, for a variable of Python's. Its dtype may widen, and a 0-d array may become a scalar."""
    if (shape := joined_shape(a.type.shape, b.type.shape)) is None:
        return None
    wider = Type(shape, result_type(a.type.dtype, b.type.dtype))
    joined = join(a, b) or Slot(wider, is_scalar=False, is_weak=False, order=a.order if a.order == b.order else None)
    return joined._replace(is_scalar=a.is_scalar or b.is_scalar)


class Carry(NamedTuple):
    """A container of arrays and numbers that a construct such as `scan` hands on. None may stand anywhere in it."""

    name: str
    structure: Structure
    leaves: list[Any]
    #: For each leaf that is not None.
    slots: list[Slot]

    @staticmethod
    def of(value: object, name: str) -> "Carry":
        leaves, structure = flatten(value)
        return Carry(name, structure, leaves, [Slot.of(leaf) for leaf in leaves if leaf is not None])

    def outside(self) -> "Carry":
        return self._replace(slots=[slot.outside() for slot in self.slots])

    @property
    def values(self) -> list[Any]:
        return [leaf for leaf in self.leaves if leaf is not None]

    def build(self, values: Sequence[object]) -> Any:
        found = iter(values)
        return self.structure.build([None if leaf is None else next(found) for leaf in self.leaves])

    def results(self, cells: Sequence[Cell], *, as_tensors: bool) -> Any:
        return self.build([x.result(cell, as_tensor=as_tensors) for x, cell in zip(self.slots, cells, strict=True)])

    def join(self, value: object, source: str) -> tuple["Carry", list[Any]]:
        """The carry that can also hold another such container, which `source` gave, and the values in that."""
        theirs = self.structure.leaves_of(value, f"the {self.name} that {source} returned", is_exact=True)
        slots: list[Slot] = []
        for position, (mine, leaf) in enumerate(zip(self.leaves, theirs, strict=True)):
            if mine is None and leaf is None:
                continue
            before = None if mine is None else self.slots[len(slots)]
            after = None if leaf is None else Slot.of(leaf).outside()
            if before and before.is_weak and is_complex(leaf):
                raise BecameComplex(self, position, source)
            if (joined := before and after and join(before, after)) is None:
                raise self._mismatch(position, before, after, source)
            slots.append(joined)
        return self._replace(slots=slots), [leaf for leaf in theirs if leaf is not None]

    def with_complex(self, position: int) -> "Carry":
        leaves = [leaf + 0j if number == position else leaf for number, leaf in enumerate(self.leaves)]
        return Carry.of(self.structure.build(leaves), self.name)

    def mismatch(self, number: int, after: Slot, source: str) -> TypeError:
        """The error for a change to the value with this number."""
        positions = [position for position, leaf in enumerate(self.leaves) if leaf is not None]
        return self._mismatch(positions[number], self.slots[number], after, source)

    def _mismatch(self, position: int, before: Slot | None, after: Slot | None, source: str) -> TypeError:
        return TypeError(
            message(
                f"{self.structure.paths(self.name)[position]} is {before}, but {source} gave {after} for it.",
                "It must keep one shape and dtype. Start it with the final ones, or convert it with .astype.",
            )
        )


class BecameComplex(TypeError):
    """A Python number was given a complex value, which has another structure. A loop then starts again."""

    def __init__(self, carry: Carry, position: int, source: str) -> None:
        what = f"{carry.structure.paths(carry.name)[position]} is real, but {source} gave a complex value for it."
        super().__init__(message(what, "Add 0j to the real one."))
        self.carry, self.position = carry, position

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return TypeError, self.args
