"""To a transform, an instance of a subclass of `ndarray` is a container of its elements and its array attributes.

Its class and its other attributes are part of its structure. Only the elements have a derivative.
"""

import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.array.subclasses import attributes_in, bare, class_of
from numtape.array.subclasses.instance import assembled

#: What a masked array notes for itself, which changes nothing that it computes.
_IDLE = ("_sharedmask", "_isfield", "_basedict")
_BY_VALUE = (str, bytes, int, frozenset, range, enum.Enum, np.dtype, type(None))
#: Among the fixed values, it stands for a child.
_CHILD: Any = object()


@dataclass(frozen=True)
class Attributes:
    """The blueprint of an instance."""

    kind: type
    #: That of its `__dict__`, and what tells the leaves of that from others.
    structure: Any
    signature: tuple[Hashable, ...]
    fixed: tuple[Any, ...] = field(compare=False)
    #: Whether `assemble` gives an instance, or else the bare elements.
    is_labelled: bool = True

    @property
    def keys(self) -> tuple[str, ...]:
        paths = self.structure.paths("")
        return "data", *(path.strip("[']") for path, x in zip(paths, self.fixed, strict=True) if x is _CHILD)

    @property
    def held(self) -> list[Any]:
        return [x for x in self.fixed if x is not _CHILD and not isinstance(x, (*_BY_VALUE, float, np.generic))]

    def __str__(self) -> str:
        paths = self.structure.paths("")
        pairs = zip(paths, self.fixed, strict=True)
        return ", ".join(f"{path.strip('[]')}: {'*' if x is _CHILD else repr(x)}" for path, x in pairs)

    def assemble(self, children: Sequence[Any]) -> Any:
        elements, others = children[0], iter(children[1:])
        if not self.is_labelled or not isinstance(elements, np.ndarray | np.generic | Tensor):
            return elements
        attributes = self.structure.build([next(others) if x is _CHILD else x for x in self.fixed])
        return assembled(elements, self.kind, attributes)

    def without_labels(self) -> "Attributes":
        return replace(self, is_labelled=False)

    for_derivatives = without_labels

    def children_of(self, value: object) -> list[Any]:
        """Of a tangent or a cotangent."""
        return [bare(value), *[None] * (len(self.keys) - 1)]


def taken_apart(array: Any, flatten: Callable[[Any], tuple[list[Any], Any]]) -> tuple[type, list[Any], Attributes]:
    own = attributes_in(array)
    leaves, structure = flatten({name: own[name] for name in sorted(own) if name not in _IDLE})
    fixed = tuple(_CHILD if _is_child(x) else x for x in leaves)
    blueprint = Attributes(class_of(array), structure, tuple(map(_signature, fixed)), fixed)
    return class_of(array), [bare(array), *filter(_is_child, leaves)], blueprint


def _is_child(leaf: object) -> bool:
    return isinstance(leaf, Tensor) or (type(leaf) is np.ndarray and leaf.ndim > 0 and leaf.dtype.kind in "biuf")


def _signature(value: Any) -> tuple[Any, ...]:
    if isinstance(value, float | np.generic | np.ndarray):
        data = np.asarray(value)
        return type(value), data.dtype, data.shape, data.tobytes()
    return type(value), value if isinstance(value, _BY_VALUE) else id(value)
