"""Several arrays as one, for ops that have one result."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.ir import Type


class Packing(NamedTuple):
    """It works on plain arrays and on Tensors alike, and changes no value. One array stays as it is."""

    types: Sequence[Type]

    @property
    def type(self) -> Type:
        if len(self.types) == 1:
            return self.types[0]
        return Type((sum(type.size for type in self.types),), np.result_type(*(type.dtype for type in self.types)))

    def pack(self, arrays: Sequence[Any]) -> Any:
        return arrays[0] if len(arrays) == 1 else np.concatenate([np.ravel(array) for array in arrays])

    def unpack(self, packed: Any) -> list[Any]:
        if len(self.types) == 1:
            return [packed]
        ends = itertools.accumulate(type.size for type in self.types)
        return [_cast(packed[end - type.size : end], type) for end, type in zip(ends, self.types, strict=True)]


def _cast(flat: Any, type: Type) -> Any:
    array = flat.reshape(type.shape).astype(type.dtype)
    return array if type.shape else array[()]
