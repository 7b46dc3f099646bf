"""What a traced function leaves in attributes, items and variables outside itself, as in `self.u = u + du`.

These are results of the trace, and are stored after each call. The trace itself leaves these places as they were.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numtape.array.base import DTYPES
from numtape.array.tensor import Tensor
from numtape.tape.staging import Staging
from numtape.transforms.capture.adoption import resolved
from numtape.transforms.capture.effects import Location
from numtape.transforms.capture.outside import IMMUTABLE, MISSING, Outside
from numtape.transforms.structure import Structure, flatten


class Store(NamedTuple):
    location: Location
    structure: Structure
    #: Each is a constant or a `_Slot`.
    leaves: list[Any]


@dataclass(frozen=True)
class _Slot:
    #: Among the values of all the stores.
    number: int


class Stores:
    def __init__(self) -> None:
        self.stores: list[Store] = []
        self._values: dict[int, Any] = {}

    @property
    def values(self) -> list[Any]:
        """What the graph must compute. An array that is stored in two places is one array in both."""
        return list(self._values.values())

    def take_back(self, outside: Outside, staging: Staging) -> None:
        """At the end of a trace, even of one that failed."""
        for location, before in outside.stored.values():
            value = location.get()
            leaves, structure = flatten(value)
            leaves = [resolved(x) if isinstance(x, np.ndarray) and not outside.has(x) else x for x in leaves]
            # A plain value needs no repeating in a place that is guarded, and a count is of traces.
            is_blind = not (outside.is_watched(location.key) or outside.is_count(location.key) or value is MISSING)
            if is_blind or any(_is_computed(leaf, staging) for leaf in leaves):
                location.set(before)
                outside.awaken(location.key)
                leaves = [self._numbered(x) if _is_new(x, outside, staging) else x for x in leaves]
                self.stores.append(Store(location, structure, leaves))
            if not all(isinstance(leaf, (*IMMUTABLE, _Slot)) or leaf is MISSING for leaf in leaves):
                outside.pin_all()  # one of its arrays may have been stored

    def _numbered(self, value: Any) -> _Slot:
        self._values.setdefault(id(value), value)
        return _Slot(list(self._values).index(id(value)))


def put(stores: Sequence[Store], values: Sequence[Any]) -> None:
    for location, structure, leaves in stores:
        location.put(structure.build([values[x.number] if type(x) is _Slot else x for x in leaves]))


def _is_computed(leaf: Any, staging: Staging) -> bool:
    cell = leaf._cell() if isinstance(leaf, Tensor) and leaf._storage.born > staging.born else None
    return cell is not None and cell.data is None and cell.node is not None and cell.node.scopes[0] is staging


def _is_new(leaf: Any, outside: Outside, staging: Staging) -> bool:
    return _is_computed(leaf, staging) or (type(leaf) is np.ndarray and leaf.dtype in DTYPES and not outside.has(leaf))
