"""The types of the arguments that NumPy's functions share."""

from collections.abc import Sequence
from typing import Literal, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

__all__ = ["ArrayLike", "Axes", "Casting", "DTypeLike", "Order", "ShapeLike"]

#: One axis, several, or None for all.
Axes: TypeAlias = int | Sequence[int] | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Order: TypeAlias = Literal["C", "F", "A", "K"] | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
