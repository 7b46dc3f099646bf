"""The types of the arguments that NumPy's functions share."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt
from numpy.typing import ArrayLike

__all__ = ["Args", "ArrayLike", "Axes", "DTypeLike", "Kwargs", "NDArray", "Order", "ShapeLike"]

#: None asks for the default.
DTypeLike: TypeAlias = npt.DTypeLike | None
#: A plain array, of any shape and dtype.
NDArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
#: The arguments of a call that is handed on.
Args: TypeAlias = tuple[Any, ...]
Kwargs: TypeAlias = dict[str, Any]
#: One axis, several, or None for all.
Axes: TypeAlias = int | tuple[int, ...] | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Order: TypeAlias = Literal["C", "F", "A", "K"] | None
