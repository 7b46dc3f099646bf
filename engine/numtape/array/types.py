"""The types of the arguments that NumPy's functions share."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

__all__ = ["ArrayLike", "Axes", "Casting", "DTypeLike", "NDArray", "Order", "ShapeLike"]

#: A plain array, of any shape and dtype.
NDArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
#: One axis, several, or None for all.
Axes: TypeAlias = int | tuple[int, ...] | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Order: TypeAlias = Literal["C", "F", "A", "K"] | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
