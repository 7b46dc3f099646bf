"""Nested tuples, lists, dicts, named tuples and dataclasses, taken apart into leaves and put together again.

A complex value counts as a container too. See `complex_leaves`. So does a `Composite`, such as a Module, and
a labelled array. See `table_leaves`, `xarray_leaves` and `subclass_leaves`. So does a sparse matrix whose entries are
traced. See `sparse_leaves`.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import numpy as np

from numtape.array import Tensor
from numtape.array.labels import Carrier, any_labelled, is_container_class, is_table_class
from numtape.array.subclasses import bare, is_subclass
from numtape.errors import message
from numtape.scipy.sparse.traced import TracedSparse
from numtape.tracing import complex_leaves, sparse_leaves, subclass_leaves, xarray_leaves

if TYPE_CHECKING:
    from numtape.tracing.table_leaves import Labels

from collections import deque

#: Python's own.
CONTAINERS = (list, tuple, dict, set, deque)

#: Each is told of a labelled container that is about to be taken apart.
TABLE_READERS: list[Callable[[Any], None]] = []


class Blueprint(Protocol):
    """All that a Composite is apart from its children. It is hashable."""

    @property
    def held(self) -> Sequence[Any]:
        """The objects that every copy shares with the original."""

    def assemble(self, children: Sequence[Any]) -> Any: ...

    def for_derivatives(self) -> Blueprint: ...


class Composite:
    """A callable object that takes itself apart."""

    def _taken_apart(self) -> tuple[tuple[str, ...], list[Any], Blueprint]:
        """The names of its children, the children, and the rest."""
        raise NotImplementedError

    def _callee(self) -> Callable[..., Any]:
        """What a call of it runs."""
        raise NotImplementedError


class AnnotatedList(list[Any]):
    """A list that knows where its items came from. A transform takes it apart like any other."""


class Structure(NamedTuple):
    """A container's class, with its keys and its children. A leaf has no class."""

    kind: type | None = None
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] = ()
    blueprint: Blueprint | None = None

    def build(self, leaves: Sequence[Any]) -> Any:
        return leaves[0] if self.kind is None else self.builder()(leaves)

    def builder(self, numbers: Iterator[int] | None = None) -> Callable[[Sequence[Any]], Any]:
        """A function from the list of leaves to the whole."""
        numbers = numbers or itertools.count()
        if self.kind is None:
            return operator.itemgetter(next(numbers))
        if self.kind is tuple and len(self.children) > 1 and not any(child.kind for child in self.children):
            return operator.itemgetter(*itertools.islice(numbers, len(self.children)))  # such as a value and a gradient
        parts, assemble = (
            [child.builder(numbers) for child in self.children],
            assembler(self.kind, self.keys) if self.blueprint is None else self.blueprint.assemble,
        )
        return lambda leaves: assemble([part(leaves) for part in parts])

    @property
    def _labels(self) -> Labels | xarray_leaves.Coordinates | subclass_leaves.Attributes:
        """The blueprint of a labelled container."""
        return cast("Labels", self.blueprint)

    def leaves_of(self, value: object, what: str, *, is_exact: bool = False) -> list[Any]:
        """The parts of `value` that stand where this structure has leaves.

        A tangent or a cotangent needs only an array's elements. If it `is_exact`, the class and attributes count too.
        """
        if self.kind is None:
            return [value]
        if self.kind is complex:
            return [complex_leaves.leaf_of(value)]
        if self.kind is TracedSparse or (is_exact and is_subclass(self.kind)):
            leaves, structure = flatten(value)
            if structure != self:
                raise TypeError(message(f"{what} should have the structure {self}, but has {structure}."))
            return leaves
        keys, children = take_apart(value) or ((), None)
        if is_container_class(self.kind):
            keys, children = self.keys, self._labels.children_of(value)
        if children is not None and isinstance(value, dict) and set(keys) == set(self.keys):
            keys, children = self.keys, [value[key] for key in self.keys]
        if children is None or keys != self.keys or len(children) != len(self.children):
            raise TypeError(message(f"{what} should have the structure {self}, but has {flatten(value)[1]}."))
        pairs = zip(self.children, children, strict=True)
        return [leaf for mine, child in pairs for leaf in mine.leaves_of(child, what, is_exact=is_exact)]

    def are_pairs(self) -> list[bool]:
        """Whether each leaf holds the pairs of a complex value, and so has a last axis that the user does not see."""
        if self.kind is None or self.kind is complex:
            return [self.kind is complex]
        return [found for child in self.children for found in child.are_pairs()]

    def are_attributes(self) -> list[bool]:
        """Whether each leaf is an attribute of an array, such as a mask, and so has no derivative."""
        if self.kind is None:
            return [False]
        is_array = issubclass(self.kind, np.ndarray)
        return [x or (is_array and n > 0) for n, child in enumerate(self.children) for x in child.are_attributes()]

    def with_complex_leaves(self) -> Structure:
        """The same structure, to be built from complex values instead of their pairs."""
        children = tuple([child.with_complex_leaves() for child in self.children])
        return _LEAF if self.kind is complex else self._replace(children=children)

    def for_derivatives(self) -> Structure:
        """The same structure, without the state that its Composites share with their originals."""
        if self.kind is None:
            return self
        children = tuple([child.for_derivatives() if child.children else child for child in self.children])
        return Structure(self.kind, self.keys, children, self.blueprint and self.blueprint.for_derivatives())

    def holds_only(self, *kinds: type) -> bool:
        return self.kind is None or (self.kind in kinds and all(x.holds_only(*kinds) for x in self.children))

    def has_labels(self) -> bool:
        """Whether a labelled container is in it."""
        return (self.kind is not None and is_container_class(self.kind)) or any(x.has_labels() for x in self.children)

    def without_labels(self) -> Structure:
        """The same structure, with an array for each Series and a dict for each DataFrame."""
        if self.kind is not None and is_container_class(self.kind):
            return self._replace(blueprint=self._labels.without_labels())
        return self._replace(children=tuple([child.without_labels() for child in self.children]))

    def held(self) -> list[Any]:
        """The objects that whatever is built shares with the original."""
        own = self.blueprint.held if self.blueprint else ()
        return [*own, *(found for child in self.children if child.kind for found in child.held())]

    def within_composites(self, is_within: bool = False) -> list[bool]:
        """For each leaf, whether it is part of a Composite."""
        if self.kind is None:
            return [is_within]
        return [x for child in self.children for x in child.within_composites(is_within or bool(self.blueprint))]

    def paths(self, root: str) -> list[str]:
        """How the user would spell each leaf, such as `carry[1]['a']`."""
        if self.kind is None or self.kind is complex:
            return [root]
        fields = getattr(self.kind, "_fields", self.keys)
        steps = [f"[{key!r}]" if issubclass(self.kind, dict) else f".{key}" for key in fields]
        steps = steps or [f"[{number}]" for number in range(len(self.children))]
        return [path for step, child in zip(steps, self.children, strict=True) for path in child.paths(root + step)]

    def __str__(self) -> str:
        if self.kind is None:
            return "*"
        if self.kind is complex:
            return "complex"
        if is_container_class(self.kind):
            return f"{self.kind.__name__}({self.blueprint})"
        labels = [f"{key}=" for key in self.keys] or [""] * len(self.children)
        return f"{self.kind.__name__}({', '.join(f'{a}{b}' for a, b in zip(labels, self.children, strict=True))})"


_LEAF = Structure()


def flatten(value: object) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _flatten(value, leaves)


def _flatten(value: Any, leaves: list[Any]) -> Structure:
    if type(value) is float or (type(value) is np.ndarray and value.dtype.kind != "c"):  # as most leaves are
        leaves.append(value)
        return _LEAF
    if isinstance(value, Composite):
        names, children, blueprint = value._taken_apart()
        return Structure(type(value), names, tuple([_flatten(child, leaves) for child in children]), blueprint)
    parts = take_apart(value)
    if parts is not None:
        return Structure(type(value), parts[0], tuple([_flatten(child, leaves) for child in parts[1]]))
    if isinstance(value, TracedSparse):
        values, pattern = sparse_leaves.taken_apart(value)
        return Structure(TracedSparse, ("data",), (_flatten(values, leaves),), pattern)
    if is_subclass(type(value)):
        kind, children, attributes = subclass_leaves.taken_apart(value, flatten)
        return Structure(kind, attributes.keys, tuple([_flatten(child, leaves) for child in children]), attributes)
    if any_labelled([value]):
        if is_container_class(value.__class__):
            return _flatten_labelled(value, leaves)
        if isinstance(value, Carrier):
            value = value._as_leaf()
    if complex_leaves.is_complex_data(value):
        leaves.append(complex_leaves.leaf_of(value))
        return Structure(complex, complex_leaves.keys_of(value), (_LEAF,))
    leaves.append(value)
    return _LEAF


def _flatten_labelled(value: Any, leaves: list[Any]) -> Structure:
    for read in TABLE_READERS:
        read(value)
    labels: Labels | xarray_leaves.Coordinates
    if is_table_class(value.__class__):
        from numtape.tracing import table_leaves

        kind, children, labels = table_leaves.taken_apart(value)
    else:
        kind, children, labels = xarray_leaves.taken_apart(value)
    return Structure(kind, labels.keys, tuple([_flatten(child, leaves) for child in children]), labels)


def take_apart(value: Any) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
    """The keys and the children of a container. None for a leaf."""
    kind = type(value)
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return (), value
    if kind is dict or kind is OrderedDict:
        return tuple(value), list(value.values())
    if isinstance(value, Composite):
        return value._taken_apart()[:2]
    if isinstance(value, AnnotatedList):
        return (), value
    if hasattr(kind, "__dataclass_fields__"):
        # Whatever else `__post_init__` has set belongs to the value too.
        declared = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
        own = [name for name in getattr(value, "__dict__", ()) if not is_cached(kind, name)]  # those go stale
        names = tuple(dict.fromkeys([*declared, *own]))
        return names, [getattr(value, name) for name in names]
    return None


def is_cached(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), functools.cached_property)


def parts_in(value: object) -> list[Any]:
    """The value, and all the containers and leaves in it. A copy that a Structure builds has its own in this order."""
    parts = [value]
    for part in parts:
        if type(part) in (np.ndarray, float, Tensor):
            continue
        if (found := take_apart(part)) is not None:
            parts += found[1]
        elif is_subclass(type(part)):
            parts.append(bare(part))
    return parts


def assembler(kind: Any, keys: tuple[Any, ...]) -> Callable[[list[Any]], Any]:
    if kind is complex:
        return lambda children: complex_leaves.from_leaf(children[0], keys)
    if issubclass(kind, tuple | list):
        return getattr(kind, "_make", kind)  # type: ignore[no-any-return]
    if issubclass(kind, dict):
        return lambda children: kind(zip(keys, children, strict=True))

    def dataclass(children: list[Any]) -> Any:
        # `__init__` is bypassed: its checks are meant for parameters, not for tracers or gradients.
        instance = object.__new__(kind)
        for name, child in zip(keys, children, strict=True):
            object.__setattr__(instance, name, child)
        return instance

    return dataclass
