"""Several arrays as one, for an op that has a single result."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.ir import Type
from numtape_kernels.scalar import FLOAT64


class Packing(NamedTuple):
    """It works on plain arrays and on Tensors alike, and changes no value. One array stays as it is."""

    types: Sequence[Type]

    @property
    def type(self) -> Type:
        if len(self.types) == 1:
            return self.types[0]
        dtype = np.result_type(*(type.dtype for type in self.types))
        size = sum(self._sizes())
        return Type((size,), FLOAT64 if size > sum(type.size for type in self.types) else dtype)

    def _sizes(self) -> list[int]:
        is_mixed = len({type.dtype for type in self.types}) > 1
        return [type.size * (2 if is_mixed and _is_wide(type) else 1) for type in self.types]

    def pack(self, arrays: Sequence[Any]) -> Any:
        if len(arrays) == 1:
            return arrays[0]
        pieces = []
        for array, type, size in zip(map(np.ravel, arrays), self.types, self._sizes(), strict=True):
            pieces += [array] if size == type.size else [array >> 32, array & 0xFFFF_FFFF]
        return np.concatenate(pieces, dtype=self.type.dtype)

    def unpack(self, packed: Any) -> list[Any]:
        if len(self.types) == 1:
            return [packed]
        bounds = itertools.pairwise([0, *itertools.accumulate(self._sizes())])
        return [_cast(packed[start:end], type) for (start, end), type in zip(bounds, self.types, strict=True)]


def _is_wide(type: Type) -> bool:
    """No float holds every such integer, so it goes in halves."""
    return type.dtype.kind in "iu" and type.dtype.itemsize == 8


def _cast(flat: Any, type: Type) -> Any:
    flat = flat.astype(type.dtype)
    array = (flat if flat.size == type.size else flat[: type.size] << 32 | flat[type.size :]).reshape(type.shape)
    return array if type.shape else array[()]
