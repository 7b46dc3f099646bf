"""Several arrays as one, for an op that has a single result."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.ir import Type
from numtape_kernels.scalar import FLOAT64


class Packing:
    """It works on plain arrays and on Tensors alike, and changes no value. One array stays as it is."""

    def __init__(self, types: Sequence[Type]) -> None:
        self.types = types
        is_mixed = len({type.dtype for type in types}) > 1
        self._are_split = [is_mixed and _is_wide(type) for type in types]
        sizes = (type.size * (1 + is_split) for type, is_split in zip(types, self._are_split, strict=True))
        self._ends = [0, *itertools.accumulate(sizes)]

    @property
    def places(self) -> list[tuple[slice, bool]]:
        """Where each lies, and whether it lies there as its high halves followed by its low ones."""
        return list(zip(itertools.starmap(slice, itertools.pairwise(self._ends)), self._are_split, strict=True))

    @functools.cached_property
    def type(self) -> Type:
        if len(self.types) == 1:
            return self.types[0]
        dtype = FLOAT64 if any(self._are_split) else np.result_type(*(type.dtype for type in self.types))
        return Type((self._ends[-1],), dtype)

    def pack(self, arrays: Sequence[Any]) -> Any:
        if len(arrays) == 1:
            return arrays[0]
        pieces = []
        for array, is_split in zip(arrays, self._are_split, strict=True):
            flat = array.ravel()
            pieces += [flat >> 32, flat & 0xFFFF_FFFF] if is_split else [flat]
        return np.concatenate(pieces, dtype=self.type.dtype)

    def unpack(self, packed: Any) -> list[Any]:
        if len(self.types) == 1:
            return [packed]
        pairs = zip(self.types, self.places, strict=True)
        return [_cast(packed[place], type, is_split) for type, (place, is_split) in pairs]


def _is_wide(type: Type) -> bool:
    """No float holds every such integer, so it goes in halves."""
    return type.dtype.kind in "iu" and type.dtype.itemsize == 8


def _cast(flat: Any, type: Type, is_split: bool) -> Any:
    flat = flat.astype(type.dtype)
    array = (flat[: type.size] << 32 | flat[type.size :] if is_split else flat).reshape(type.shape)
    return array if type.shape else array[()]
