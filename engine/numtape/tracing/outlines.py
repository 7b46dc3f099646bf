"""A value apart from its numbers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.array import DTYPES, Tensor, cell_of
from numtape.tracing.carries import Slot
from numtape.tracing.containers import Structure, flatten


def is_numeric(leaf: object) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype in DTYPES
    return isinstance(leaf, Tensor) or type(leaf) in (float, bool) or (type(leaf) is int and abs(leaf) < 2**63)


class Outline(NamedTuple):
    structure: Structure
    #: With a Slot for each array and number.
    leaves: list[Any]

    @staticmethod
    def of(value: object, is_data: Callable[[Any], bool] = is_numeric) -> tuple["Outline", list[Any]]:
        """It comes with the leaves that it has left out."""
        leaves, structure = flatten(value)
        return Outline(structure, [Slot.of(x) if is_data(x) else x for x in leaves]), list(filter(is_data, leaves))

    @property
    def slots(self) -> list[Slot]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Slot)]

    @property
    def is_plain(self) -> bool:
        """Whether no module or table is in it."""
        return all(x.blueprint is None for x in _within(self.structure))

    @property
    def is_mutable(self) -> bool:
        """Whether a container in it could be changed."""
        return any(x.kind not in (None, complex) and not issubclass(x.kind, tuple) for x in _within(self.structure))

    @property
    def is_rectangular(self) -> bool:
        """Whether NumPy could make one array of numbers of it."""
        kinds = (x.kind in (None, complex) or issubclass(x.kind, tuple | list) for x in _within(self.structure))
        return all(kinds) and len(self.slots) == len(self.leaves)

    def with_values(self, values: Sequence[Any]) -> Any:
        found = iter(values)
        return self.structure.build([next(found) if isinstance(leaf, Slot) else leaf for leaf in self.leaves])

    def build(self, values: Sequence[Any]) -> Any:
        """From copies of these plain arrays or Tensors, as the arrays, scalars and numbers that its Slots stand for."""
        return self.builder()(values)

    def builder(self) -> Callable[[Sequence[Any]], Any]:
        build, leaves = self.structure.builder(), self.leaves

        def built(values: Sequence[Any]) -> Any:
            found = iter(values)
            return build([_in_form(leaf, next(found)) if type(leaf) is Slot else leaf for leaf in leaves])

        return built


def _within(structure: Structure) -> Iterator[Any]:
    yield structure
    for child in structure.children:
        yield from _within(child)


def _in_form(slot: Slot, value: Any) -> Any:
    if isinstance(value, Tensor):
        return slot.copy(cell_of(value))
    array = np.array(value, slot.type.dtype)
    if not slot.is_scalar:
        return array
    return array.item() if slot.is_weak else array[()]
