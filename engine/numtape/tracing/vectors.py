"""A container of real and complex arrays as one real vector, for an algorithm that knows only those."""

from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.errors import message
from numtape.tracing.boundary import is_array
from numtape.tracing.carries import Slot
from numtape.tracing.containers import flatten
from numtape.tracing.packing import Packing


class Vectors:
    """Converts the values that are like an example. Its integers count as floats."""

    def __init__(self, example: object, what: str) -> None:
        leaves, self._structure = flatten(example)
        self._what = what
        if not leaves or not all(is_array(leaf) or type(leaf) is int for leaf in leaves):
            raise TypeError(message(f"{what} must be made of numbers and arrays, but is {example!r}."))
        self._slots = [Slot.of(as_tensor(leaf) * 1.0) for leaf in leaves]
        self._packing = Packing([slot.type for slot in self._slots])
        self.size = self._packing.type.size

    def ravel(self, value: object) -> Tensor:
        pairs = zip(self._structure.leaves_of(value, self._what), self._slots, strict=True)
        arrays = [as_tensor(leaf).astype(slot.type.dtype).reshape(slot.type.shape) for leaf, slot in pairs]
        return as_tensor(np.ravel(self._packing.pack(arrays)))

    def unravel(self, vector: Any) -> Any:
        arrays = self._packing.unpack(vector.reshape(self._packing.type.shape).copy())
        pairs = zip(arrays, self._slots, strict=True)
        return self._structure.build([array[()] if slot.is_scalar else array for array, slot in pairs])
