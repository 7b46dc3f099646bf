"""The type of a value that passes from one iteration to the next, or out of a branch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.array.complexness import is_complex
from numtape.array.convert import as_tensor, cell_of, new_array, result_type
from numtape.array.internal import is_weak, mark_weak
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message
from numtape.ir import Type
from numtape.ops.linear import BroadcastTo
from numtape.tape.cell import Cell
from numtape.tape.record import apply
from numtape.tracing.containers import flatten


class Slot(NamedTuple):
    type: Type
    is_scalar: bool
    #: A Python number, which takes whatever type the code beside it has.
    is_weak: bool

    @staticmethod
    def of(leaf: Any) -> "Slot":
        tensor = as_tensor(leaf)
        is_scalar = isinstance(tensor, Scalar) and not isinstance(leaf, np.ndarray)
        return Slot(Type(tensor.shape, tensor.dtype), is_scalar, is_weak(tensor) or type(leaf) is bool)

    def joined(self, other: "Slot") -> "Slot | None":
        """The slot that can hold the values of both, if one is weak enough for there to be any."""
        if self.type == other.type:
            return other if self.is_weak else self
        for weak, firm in ((self, other), (other, self)):
            if weak.is_weak and result_type(weak.type.dtype.type(0).item(), firm.type.dtype) == firm.type.dtype:
                return firm
        return None

    def cell(self, leaf: Any) -> Cell:
        cell = cell_of(leaf, self.type.dtype)
        return cell if cell.type == self.type else apply(BroadcastTo(self.type.shape), cell)

    def tensor(self, cell: Cell) -> Tensor:
        return mark_weak(Scalar(cell) if self.is_scalar else new_array(cell), self.is_weak)

    def __str__(self) -> str:
        return f"{self.type.dtype} of shape {self.type.shape}"


class BecameComplex(TypeError):
    """A Python number was given a complex value, which has another structure. A loop starts again with `widened`."""

    leaves: "Leaves"
    widened: Callable[[], "Leaves"]


class Leaves:
    """A container of arrays and numbers. None may stand anywhere in it, and is no leaf."""

    def __init__(self, value: Any, name: str) -> None:
        self._all, self._structure = flatten(value)
        self._name = name
        self.values = [leaf for leaf in self._all if leaf is not None]
        self.slots = [Slot.of(leaf) for leaf in self.values]

    def build(self, values: list[Any]) -> Any:
        found = iter(values)
        return self._structure.build([None if leaf is None else next(found) for leaf in self._all])

    def accept(self, value: Any, source: str) -> list[Any]:
        """The leaves of another such container, from `source`. Weak slots take its types."""
        leaves = self._structure.leaves_of(value, f"the {self._name} that {source} returned")
        accepted: list[Any] = []
        for position, (mine, leaf) in enumerate(zip(self._all, leaves, strict=True)):
            if mine is None and leaf is None:
                continue
            before = None if mine is None else self.slots[len(accepted)]
            after = None if leaf is None else Slot.of(leaf)
            if before and before.is_weak and is_complex(leaf):
                raise self._became_complex(position, source)
            joined = before and after and before.joined(after)
            if joined is None:
                raise self._mismatch(position, before, after, source)
            self.slots[len(accepted)] = joined
            accepted.append(leaf)
        return accepted

    def _became_complex(self, position: int, source: str) -> BecameComplex:
        def widened() -> Leaves:
            values = [leaf + 0j if number == position else leaf for number, leaf in enumerate(self._all)]
            return Leaves(self._structure.build(values), self._name)

        what = f"{self._structure.paths(self._name)[position]} is real, but {source} gave a complex value for it."
        error = BecameComplex(message(what, "Add 0j to the real one."))
        error.leaves, error.widened = self, widened
        return error

    def mismatch(self, number: int, before: Slot, after: Slot, source: str) -> TypeError:
        """The error for a change to the value with this number."""
        positions = [position for position, leaf in enumerate(self._all) if leaf is not None]
        return self._mismatch(positions[number], before, after, source)

    def _mismatch(self, position: int, before: Slot | None, after: Slot | None, source: str) -> TypeError:
        return TypeError(
            message(
                f"{self._structure.paths(self._name)[position]} is {before}, but {source} gave {after} for it.",
                "It must keep one shape and dtype. Start it with the final ones, or convert it with .astype.",
            )
        )
