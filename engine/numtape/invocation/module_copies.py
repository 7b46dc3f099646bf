"""Keeps a differentiation faithful to the modules that it copies.

What the function assigns on a copy reaches the original. And a use of an original parameter, through something that
the copy holds and that could not be made to point into it, is refused: its share of the gradient would be lost.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self, cast

from numtape.analysis.flows import flood
from numtape.array import Parameter, Tensor, is_detached, storage_of
from numtape.capture.introspection.objects import objects_within, referents
from numtape.errors import unsupported
from numtape.ir import Node
from numtape.ops.linear import StopGradient
from numtape.tape import BACKWARD, Cell, Recorded, context, tick
from numtape.tape.scopes import Scope
from numtape.tracing.containers import Blueprint, Composite, Structure


class ModuleCopy(NamedTuple):
    #: It takes the name of the transform.
    write_back: Callable[[str], None]
    release: Callable[[], None]
    #: The values in the copy that may lead to an original, each with the name of its attribute.
    held: list[tuple[str, Any]]


class Reporting(Protocol):
    def reporting_to(self, copies: list[ModuleCopy]) -> Blueprint:
        """The same blueprint, which appends what it assembles."""


class Lineage:
    """What a copy remembers of its original. No user's code passes through it, and a pickle leaves it empty."""

    def __init__(self, rebuilt: Iterable[tuple[Any, Any]] = (), stands_for: object = None) -> None:
        self._origins = {id(new): (old, new) for old, new in rebuilt}
        #: The module that its callables still point at, if they were not made anew.
        self.stands_for = stands_for

    def origin_of(self, value: object) -> Any:
        return self._origins.get(id(value), (value,))[0]

    def shared_with_copy_of(self, module: object) -> "Lineage":
        """For a copy that holds the very same callables as the module that has this lineage."""
        return Lineage(self._origins.values(), module if self.stands_for is None else self.stands_for)

    def __reduce__(self) -> Any:
        return Lineage, ()


class CompositeCopies:
    """A context around one call of the function."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._copies: list[ModuleCopy] = []
        #: The differentiated parameters, and what the copies of their modules hold.
        self._storages: list[Cell] = []
        self._held: list[tuple[str, Any]] = []
        self._watcher: Scope | None = None
        self._start = 0

    def __enter__(self) -> Self:
        return self

    def build(self, structure: Structure, leaves: Sequence[Any], copies: Sequence[Any], is_differentiated: bool) -> Any:
        """An argument, with `copies` in the places of its `leaves`."""
        if structure.kind is None:
            return copies[0]
        made: list[ModuleCopy] = []
        argument = _reporting(structure, made).build(copies)
        self._copies += made
        if made and is_differentiated:
            self._storages += [storage_of(leaf) for leaf in leaves if isinstance(leaf, Parameter)]
            self._held += [entry for copy in made for entry in copy.held]
        return argument

    def begin(self) -> None:
        """Once every argument is copied."""
        self._start = tick()
        if self._held and not context.grad_enabled and context.staging is None:
            # Under `no_grad` a use of an original would leave no node.
            self._watcher = Scope(self._name)
            for storage in self._storages:
                if storage.node and any(_leads_to(value, {storage}) for _, value in self._held):
                    storage.node.scopes += (self._watcher,)

    def check(self, outputs: Iterable[Cell]) -> None:
        if not self._held:
            return
        staging = context.staging
        nodes = [cell.node for cell in outputs if cell.node]
        if staging is None:
            nodes = [node for node in nodes if BACKWARD in node.scopes or self._watcher in node.scopes]
        sources: dict[Node, None] = flood(nodes, functools.partial(_gradient_operands, self._start))
        used = {x for x in self._storages if (staging.current(x) if staging else x).node in sources}
        for attribute, value in self._held:
            if used and _leads_to(value, used):
                raise unsupported(
                    f"a module, inside {self._name}, that reaches its own parameters through {attribute}",
                    f"{self._name} works on a copy of the module, and this {type(value).__name__} leads to the "
                    "original, by a global or by an object that is no nn.Module. Make that object an nn.Module, "
                    "or use a method, a closure or a functools.partial.",
                )

    def __exit__(self, *_: object) -> None:
        if self._watcher is not None:
            self._watcher.is_open = False
            for node in filter(None, (storage.node for storage in self._storages)):
                node.scopes = tuple(scope for scope in node.scopes if scope is not self._watcher)
        copies, self._copies, self._held = self._copies, [], []
        for copy in copies:
            copy.write_back(self._name)
            copy.release()


def _reporting(structure: Structure, copies: list[ModuleCopy]) -> Structure:
    if structure.kind is not None and issubclass(structure.kind, Composite):
        return structure._replace(blueprint=cast(Reporting, structure.blueprint).reporting_to(copies))
    if not any(child.kind for child in structure.children):
        return structure
    return structure._replace(children=tuple([_reporting(child, copies) for child in structure.children]))


def _gradient_operands(start: int, node: Node) -> Sequence[Node]:
    """Where a gradient goes on to, by way of the nodes that were recorded since `start`."""
    is_new = isinstance(node, Recorded) and node.sequence > start
    return node.inputs if is_new and node.type.is_float and not isinstance(node.op, StopGradient) else ()


def _leads_to(root: object, storages: Collection[Cell]) -> bool:
    tensors = (x for x in objects_within([root], _referents) if issubclass(type(x), Tensor))
    return any(storage_of(tensor) in storages and not is_detached(tensor) for tensor in tensors)


def _referents(value: object) -> list[Any]:
    return [] if type(value) is Lineage else referents(value)
