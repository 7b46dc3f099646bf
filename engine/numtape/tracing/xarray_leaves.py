"""To a transform, xarray's DataArray is a container of one leaf. Its labels are part of its structure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from numtape.array import Tensor


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The blueprint of a DataArray."""

    #: One with the same labels, and zeros that take no memory.
    template: Any
    #: Whether `assemble` gives a DataArray, or else the bare leaf.
    is_labelled: bool = True
    held = ()
    keys = ("data",)

    def __hash__(self) -> int:
        return hash((self.template.dims, self.template.shape))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coordinates) and bool(self.template.identical(other.template))

    def __str__(self) -> str:
        return f"{self.template.name!r}, {dict(self.template.sizes)}"

    def assemble(self, children: Sequence[Any]) -> Any:
        (leaf,) = children
        fits = isinstance(leaf, np.ndarray | np.generic | Tensor) and leaf.shape == self.template.shape
        return self.template.copy(data=leaf) if fits and self.is_labelled else leaf

    def without_labels(self) -> "Coordinates":
        return replace(self, is_labelled=False)

    for_derivatives = without_labels

    def children_of(self, value: object) -> list[Any] | None:
        if not isinstance(value, type(self.template)):
            return [value]
        is_alike = value.dims == self.template.dims and value.coords.equals(self.template.coords)
        return [value.data] if is_alike else None


def taken_apart(array: Any) -> tuple[type, list[Any], Coordinates]:
    return type(array), [array.data], Coordinates(array.copy(data=np.broadcast_to(False, array.shape)))
