"""The type of a value that passes from one iteration to the next, or out of a branch."""

from typing import Any, NamedTuple

import numpy as np

from numtape.array.convert import as_tensor, cell_of, new_array, result_type
from numtape.array.tensor import Scalar, Tensor
from numtape.ir import Type
from numtape.ops.linear import BroadcastTo
from numtape.tape.cell import Cell
from numtape.tape.record import apply


class Slot(NamedTuple):
    type: Type
    is_scalar: bool
    #: A Python number, which takes whatever type the code beside it has.
    is_weak: bool

    @staticmethod
    def of(leaf: Any) -> "Slot":
        tensor = as_tensor(leaf)
        is_scalar = isinstance(tensor, Scalar) and not isinstance(leaf, np.ndarray)
        return Slot(Type(tensor.shape, tensor.dtype), is_scalar, tensor._weak or type(leaf) is bool)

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
        tensor = Scalar(cell) if self.is_scalar else new_array(cell)
        tensor._weak = self.is_weak
        return tensor

    def __str__(self) -> str:
        return f"{self.type.dtype} of shape {self.type.shape}"
