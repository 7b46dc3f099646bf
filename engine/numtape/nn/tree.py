"""Finds a module's parameters and buffers, names them, and says how to build the module again.

Note: copies. A transform gives its function a copy of a module, with other values in the places of the
parameters. Whatever leads back to the module, as a stored bound method does, is made anew by `links`. Everything
else in the copy is the original's own object, so a write to a buffer reaches the caller's module as it happens.
"""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numtape.array.internal import awaits_values
from numtape.array.parameter import Parameter
from numtape.array.tensor import Tensor
from numtape.capture import taking_apart
from numtape.errors import Error, message
from numtape.invocation.module_copies import Copy, Lineage
from numtape.nn.links import Relinker, shallow_copy, unlink
from numtape.nn.write_back import WriteBack
from numtape.tracing.containers import Composite, assembler, split

#: The way from a module to one of its values: an attribute, and then any keys.
Path: TypeAlias = tuple[Hashable, ...]
#: A nested tuple that starts with a tag, and says how to make one value.
Plan: TypeAlias = tuple[Any, ...]

#: Values of these classes cannot change. It is only ever asked for membership.
_CONSTANT = {bool, int, str, bytes, type(None)}
#: These never lead back to a module.
_INERT = (np.ndarray, np.generic, np.ufunc, np.dtype, type(np.sum), type)
_BOOKKEEPING = ("_buffer_names", "_parameter_paths", "_lineage")


class Node(Composite):
    """What the tree needs of a Module."""

    _buffer_names: tuple[str, ...] = ()
    #: In a copy, whose parameters are not of the class Parameter, this is where they are.
    _parameter_paths: tuple[Path, ...] = ()
    _lineage = Lineage()
    #: An attribute that is left out of names.
    _unnamed: str | None = None

    def _taken_apart(self) -> tuple[tuple[str, ...], list[Any], Blueprint]:
        tree = Tree(self)
        tree.check_initialized()
        return tuple(tree.parameters), list(tree.parameters.values()), tree.blueprint()


class Tree:
    """All that a module holds. What it holds twice has the name that is met first, in a walk by sorted names."""

    def __init__(self, root: Node) -> None:
        self.parameters: dict[str, Any] = {}
        self.buffers: dict[str, Tensor] = {}
        self.modules: list[Any] = []
        self._held: list[Any] = []
        self._links: list[tuple[str, Any]] = []
        self._containers: list[Any] = []
        self._seen: dict[int, Plan] = {}
        self._plan = self._module(root, "")
        self.parameters, self.buffers = dict(sorted(self.parameters.items())), dict(sorted(self.buffers.items()))

    def state(self) -> dict[str, Any]:
        return dict(sorted((self.parameters | self.buffers).items()))

    def blueprint(self) -> Blueprint:
        sources = _Sources(self.modules, self._containers, list(self.parameters.values()), self._links)
        return Blueprint(self._plan, tuple(self.parameters), tuple(self._held), sources)

    def check_initialized(self) -> None:
        if blank := [name for name, x in self.parameters.items() if isinstance(x, Parameter) and awaits_values(x)]:
            raise Error(
                message(
                    f"these parameters of {type(self.modules[0]).__name__} have no values yet: {', '.join(blank)}.",
                    "Call model.initialize(seed) on the whole model, or load a state into it.",
                )
            )

    def _module(self, module: Node, prefix: str) -> Plan:
        self._seen[id(module)] = ("again", len(self.modules))
        self.modules.append(module)
        taking_apart(module)
        attributes = []
        for key, value in sorted(vars(module).items()):
            if key in module._buffer_names:
                self._claim(self.buffers, _joined(prefix, key), value)
                attributes.append((key, ("buffer", self._hold(value)[1], id(value))))
            elif key not in _BOOKKEEPING:
                name = prefix if key == module._unnamed else _joined(prefix, key)
                attributes.append((key, self._value(value, name, module, (key,))))
        return "module", type(module), tuple(attributes)

    def _value(self, value: Any, name: str, owner: Node, path: Path) -> Plan:
        if isinstance(value, Parameter) or path in owner._parameter_paths:
            if id(value) not in self._seen or not isinstance(value, Tensor | np.ndarray):
                self._claim(self.parameters, name, value)
                self._seen[id(value)] = ("parameter", name)
            return self._seen[id(value)]
        if type(value) in _CONSTANT:
            return "constant", value, type(value)
        if type(value) is float:
            return "float", value.hex()  # which tells the zeros apart, and equals itself for NaN
        if isinstance(value, Node):
            return self._seen.get(id(value)) or self._module(value, name)
        if (parts := split(value)) is not None and id(value) not in self._seen:
            taking_apart(value, parts[0])
            return self._container(value, parts[0], parts[1], name, owner, path)
        check_container(value, name)
        return self._hold(value) if isinstance(value, _INERT) else self._link(value, name, owner)

    def _container(
        self, value: Any, keys: tuple[Any, ...], items: Sequence[Any], name: str, owner: Node, path: Path
    ) -> Plan:
        if not isinstance(value, tuple) and _CONSTANT.issuperset(map(type, items)) and not owner._parameter_paths:
            return self._hold(value)
        labels = keys or getattr(value, "_fields", None) or range(len(items))
        links = len(self._links)
        self._seen[id(value)] = ()  # while it is open, for one that holds itself
        plans = {
            number: self._value(items[number], _joined(name, labels[number]), owner, (*path, labels[number]))
            for number in sorted(range(len(items)), key=lambda number: str(labels[number]))
        }
        del self._seen[id(value)]
        stateful = [labels[number] for number, plan in plans.items() if _has_state(plan)]
        if not stateful and not isinstance(value, tuple):
            return self._link(value, name, owner) if len(self._links) > links else self._hold(value)
        for label in stateful:
            if not isinstance(label, str | int):
                raise TypeError(
                    message(f"the key {label!r} of {name} cannot be part of a name.", "Use a str or an int.")
                )
        self._containers.append(value)
        in_order = tuple(plans[number] for number in range(len(items)))
        return "container", len(self._containers) - 1, type(value), keys, tuple(labels), in_order, bool(stateful)

    def _hold(self, value: Any) -> Plan:
        self._held.append(value)
        return "held", len(self._held) - 1, id(value)

    def _link(self, value: Any, name: str, owner: Node) -> Plan:
        """Hold what may lead back to the module. Its counterpart in a copy counts as the same thing."""
        self._links.append((name, value))
        return "link", self._hold(value)[1], id(owner._lineage.origin_of(value))

    def _claim(self, table: dict[str, Any], name: str, value: Any) -> None:
        if name in self.parameters or name in self.buffers:
            raise ValueError(message(f"two parameters or buffers have the name {name}.", "Rename one of them."))
        table[name] = value


def _joined(prefix: str, key: object) -> str:
    return f"{prefix}.{key}" if prefix else str(key)


def _has_state(plan: Plan) -> bool:
    return plan[0] in ("parameter", "module", "again") or (plan[0] == "container" and plan[-1])


def check_container(value: Any, name: str) -> None:
    """Refuse state in a collection whose items the tree cannot name."""
    if isinstance(value, set | frozenset) and _holds(value, Node | Tensor):
        raise TypeError(
            message(
                f"{name} is a set of modules or tensors. A set's order differs from one process to the next, "
                "so its items would get other names in each replica, and in each run that loads them.",
                "Use a dict, a list or a tuple.",
            )
        )
    if isinstance(value, list | tuple | dict | deque) and split(value) is None and _holds(value, Node | Parameter):
        raise TypeError(
            message(
                f"{name} holds modules or parameters in a {type(value).__name__}.", "Use a dict, a list or a tuple."
            )
        )


def _holds(collection: Collection[Any], kinds: Any) -> bool:
    return any(
        isinstance(item, kinds) or (isinstance(item, list | tuple | dict | frozenset) and _holds(item, kinds))
        for item in (collection.values() if isinstance(collection, dict) else collection)
    )


class _Sources(NamedTuple):
    """The parts of the module that a blueprint was taken from."""

    modules: list[Node]
    containers: list[Any]
    parameters: list[Any]
    #: What it holds that may lead back to it, by name.
    links: list[tuple[str, Any]]


@dataclass(frozen=True)
class Blueprint:
    """A module without its parameters. Two are equal if no function could tell their modules apart."""

    plan: Plan
    names: tuple[str, ...]
    #: The plan knows these by identity.
    held: tuple[Any, ...] = field(compare=False)
    #: None for a derivative, which has no buffers and is not meant to be called.
    sources: _Sources | None = field(compare=False)
    has_buffers: bool = True
    copies: list[Copy] | None = field(default=None, compare=False)

    def for_derivatives(self) -> Blueprint:
        return replace(self, sources=None, has_buffers=False)

    def reporting_to(self, copies: list[Copy]) -> Blueprint:
        return replace(self, copies=copies)

    def assemble(self, parameters: Sequence[Any]) -> Any:
        builder = _Builder(self, parameters)
        module = builder.build(self.plan, [], ())
        builder.finish()
        return module


class _Builder:
    def __init__(self, blueprint: Blueprint, parameters: Sequence[Any]) -> None:
        self._blueprint, self._parameters = blueprint, dict(zip(blueprint.names, parameters, strict=True))
        self._modules: list[Node] = []
        #: Each that it has built, by its number among the sources.
        self._containers: dict[int, Any] = {}
        #: The copies of the modules, if links need them before they are filled.
        self._shells: list[Node] = []
        self._relink: Relinker | None = None
        sources = blueprint.sources
        # Around the same parameters, as under `jit`, a link may as well go on pointing at the original.
        if sources and sources.links and any(map(operator.is_not, sources.parameters, parameters)):
            self._shells = list(map(shallow_copy, sources.modules))
            pairs = list(zip([*sources.modules, *sources.parameters], [*self._shells, *parameters], strict=True))
            pairs += [
                (older, new)
                for old, new in zip(sources.modules, self._shells, strict=True)
                if (older := old._lineage.stands_for) is not None
            ]
            self._relink = Relinker(pairs, [value for _, value in sources.links])

    def finish(self) -> None:
        if (sources := self._blueprint.sources) is None:
            return
        modules = list(zip(sources.modules, self._modules, strict=True))
        rebuilt = self._relink.rebuilt if self._relink else []
        for old, new in modules if sources.links else ():
            if rebuilt:
                vars(new)["_lineage"] = Lineage((old._lineage.origin_of(a), b) for a, b in rebuilt)
            elif self._relink is None:
                vars(new)["_lineage"] = old._lineage.shared_with_copy_of(old)
        if self._blueprint.copies is not None:
            held = [(name, self._relink(value) if self._relink else value) for name, value in sources.links]
            containers = [(sources.containers[number], new) for number, new in self._containers.items()]
            parameters = list(zip(sources.parameters, self._parameters.values(), strict=True))
            write_back = WriteBack([*modules, *containers, *rebuilt], parameters)
            self._blueprint.copies.append(Copy(write_back, functools.partial(unlink, self._modules, rebuilt), held))

    def build(self, plan: Plan, found: list[Path], path: Path) -> Any:
        """`found` collects the paths of the parameters of the module that is being filled."""
        match plan:
            case "parameter", name:
                found.append(path)
                return self._parameters[name]
            case "constant", value, _:
                return value
            case "float", text:
                return float.fromhex(text)
            case "buffer", _, _ if not self._blueprint.has_buffers:
                return None
            case "link", number, _ if self._relink:
                return self._relink(self._blueprint.held[number])
            case "held" | "link" | "buffer", number, _:
                return self._blueprint.held[number]
            case "again", number:
                return self._modules[number]
            case "container", place, kind, keys, labels, plans, _:
                order = sorted(range(len(plans)), key=lambda number: str(labels[number]))
                items = {number: self.build(plans[number], found, (*path, labels[number])) for number in order}
                self._containers[place] = assembler(kind, keys)([items[number] for number in range(len(plans))])
                return self._containers[place]
        return self._module(*plan[1:])

    def _module(self, kind: type[Node], attributes: tuple[tuple[str, Plan], ...]) -> Node:
        module, found = self._shells[len(self._modules)] if self._shells else object.__new__(kind), list[Path]()
        self._modules.append(module)
        vars(module).update({key: self.build(plan, found, (key,)) for key, plan in attributes})
        buffers = [key for key, plan in attributes if plan[0] == "buffer" and self._blueprint.has_buffers]
        vars(module).update(_buffer_names=tuple(buffers), _parameter_paths=tuple(found))
        return module
