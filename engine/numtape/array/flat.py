"""`Tensor.flat`: the elements in C order, whatever their layout."""

import math
import operator
from typing import Self

import numpy as np

from numtape.array.convert import array_of, as_tensor, holds_tensor
from numtape.array.escape import is_traced
from numtape.array.functions.common import static_value
from numtape.array.functions.rearranging import cycled
from numtape.array.keys import check_mask, coordinates, is_integer, read_item
from numtape.array.lengths import arange, is_dynamic
from numtape.array.registry import Implementation
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, DTypeLike, NDArray
from numtape.errors import message


def _comparison(compare: Implementation) -> Implementation:
    return lambda self, other: compare(self.copy(), other.copy() if isinstance(other, Flat) else other)


class Flat:
    """As `np.flatiter`. Reads give copies, and writes go to the Tensor."""

    __slots__ = ("base", "index")

    def __init__(self, base: Tensor) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return operator.index(self.base.size)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Tensor:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def copy(self) -> Tensor:
        return self.base.flatten()

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NDArray:
        return np.array(self.copy(), dtype)

    def __getitem__(self, key: object) -> Tensor:
        array, key = self._locate(key)
        selected = array[key]
        return selected if isinstance(selected, Scalar) else selected.copy()

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        array, key = self._locate(key)
        value = value.copy() if isinstance(value, Flat) else value
        values = as_tensor(value if holds_tensor(value) else array_of(value, array.dtype))
        if all(map(is_integer, key)):
            array[key] = values
        elif all(n == 1 for n in values._dims):
            array[key] = values.reshape(())
        elif values.size > 0:
            selected = array.detach()[key]
            array[key] = cycled(values, math.prod(selected._dims)).reshape(selected._dims)

    def _locate(self, key: object) -> tuple[Tensor, tuple[object, ...]]:
        """A view of the Tensor, and the subscript of it that `key` means."""
        if isinstance(key, tuple):
            if len(key) > 1:
                raise IndexError(message(f"too many indices for flat iterator: it is 1-dimensional, not {len(key)}"))
            key = key[0] if key else ...
        if key is None:
            raise IndexError(message("None is not a valid index of a flat iterator"))
        item = slice(None) if key is ... else read_item(key)
        if self.base.ndim == 1:
            return self.base, (item,)
        if not is_dynamic(self.base) and self.base.flags.c_contiguous:
            return self.base.reshape(-1), (item,)
        size = math.prod(self.base._dims)
        if isinstance(item, slice):
            item = as_tensor(arange(size))[item]
        elif isinstance(item, Tensor) and item.dtype.kind == "b":
            check_mask(item, (size,), 0)
            if is_traced(item):
                return self.base, (item.reshape(self.base.shape),)
            item = as_tensor(np.flatnonzero(static_value(item, "a mask")))
        assert isinstance(item, int | Tensor)
        return self.base, coordinates(item, self.base._dims)

    __eq__, __ne__, __lt__ = map(_comparison, (operator.eq, operator.ne, operator.lt))
    __le__, __gt__, __ge__ = map(_comparison, (operator.le, operator.gt, operator.ge))
