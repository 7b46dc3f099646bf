"""The type of a value."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]

#: An ndarray, or the NumPy scalar that stands in for a 0-d one.
Array: TypeAlias = Any

#: The length of a log that no bound on a loop limits. The runtime puts a capacity in its place.
UNBOUNDED = 2**31 - 1


class Type(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        """Whether the value can have a derivative: it is floating point, or holds results that may be."""
        return self.dtype.kind in "fV"

    def __str__(self) -> str:
        name = "bool" if self.dtype.kind == "b" else f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        return f"{name}[{','.join('*' if n == UNBOUNDED else str(n) for n in self.shape)}]"


#: The type of a node with several results, each of which a `Result` node picks out.
SEVERAL = Type((), np.dtype("V0"))
