"""Finds a module's parameters and buffers, names them, and says how to build the module again.

Note: copies. A transform gives its function a copy of a module, with other values in the places of the
parameters. Everything else in the copy is the original's own object. So a write to a buffer reaches the
caller's module as it happens, and nothing has to be copied back.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from numtape.array.parameter import Parameter
from numtape.array.tensor import Tensor
from numtape.errors import Error, message
from numtape.transforms.capture import taking_apart
from numtape.transforms.structure import Composite, assembler, split

#: The way from a module to one of its values: an attribute, and then any keys.
Path: TypeAlias = tuple[Hashable, ...]
#: A nested tuple that starts with a tag, and says how to make one value.
Plan: TypeAlias = tuple[Any, ...]

#: Values of these classes cannot change. It is only ever asked for membership.
_CONSTANT = {bool, int, str, bytes, type(None)}
_BOOKKEEPING = ("_buffer_names", "_parameter_paths")


class Node(Composite):
    """What the tree needs of a Module."""

    _buffer_names: tuple[str, ...] = ()
    #: In a copy, whose parameters are not of the class Parameter, this is where they are.
    _parameter_paths: tuple[Path, ...] = ()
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
        self._seen: dict[int, Plan] = {}
        self._plan = self._module(root, "")
        self.parameters, self.buffers = dict(sorted(self.parameters.items())), dict(sorted(self.buffers.items()))

    def state(self) -> dict[str, Any]:
        return dict(sorted((self.parameters | self.buffers).items()))

    def blueprint(self) -> Blueprint:
        return Blueprint(self._plan, tuple(self.parameters), tuple(self._held))

    def check_initialized(self) -> None:
        if blank := [name for name, x in self.parameters.items() if isinstance(x, Parameter) and x._is_blank]:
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
        return self._hold(value)

    def _container(
        self, value: Any, keys: tuple[Any, ...], items: Sequence[Any], name: str, owner: Node, path: Path
    ) -> Plan:
        if not isinstance(value, tuple) and _CONSTANT.issuperset(map(type, items)) and not owner._parameter_paths:
            return self._hold(value)
        labels = keys or getattr(value, "_fields", None) or range(len(items))
        self._seen[id(value)] = ()  # while it is open, for one that holds itself
        plans = {
            number: self._value(items[number], _joined(name, labels[number]), owner, (*path, labels[number]))
            for number in sorted(range(len(items)), key=lambda number: str(labels[number]))
        }
        del self._seen[id(value)]
        stateful = [labels[number] for number, plan in plans.items() if _has_state(plan)]
        if not stateful and not isinstance(value, tuple):
            return self._hold(value)
        for label in stateful:
            if not isinstance(label, str | int):
                raise TypeError(
                    message(f"the key {label!r} of {name} cannot be part of a name.", "Use a str or an int.")
                )
        return "container", type(value), keys, tuple(labels), tuple(plans[n] for n in range(len(items))), bool(stateful)

    def _hold(self, value: Any) -> Plan:
        self._held.append(value)
        return "held", len(self._held) - 1, id(value)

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


@dataclass(frozen=True)
class Blueprint:
    """A module without its parameters. Two are equal if no function could tell their modules apart."""

    plan: Plan
    names: tuple[str, ...]
    #: The plan knows these by identity.
    held: tuple[Any, ...] = field(compare=False)
    has_buffers: bool = True

    def for_derivatives(self) -> Blueprint:
        return replace(self, has_buffers=False)

    def assemble(self, parameters: Sequence[Any]) -> Any:
        return _Builder(self, dict(zip(self.names, parameters, strict=True))).build(self.plan, [], ())


class _Builder:
    def __init__(self, blueprint: Blueprint, parameters: dict[str, Any]) -> None:
        self._blueprint, self._parameters = blueprint, parameters
        self._modules: list[Node] = []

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
            case "held" | "buffer", number, _:
                return self._blueprint.held[number]
            case "again", number:
                return self._modules[number]
            case "container", kind, keys, labels, plans, _:
                order = sorted(range(len(plans)), key=lambda number: str(labels[number]))
                items = {number: self.build(plans[number], found, (*path, labels[number])) for number in order}
                return assembler(kind, keys)([items[number] for number in range(len(plans))])
        return self._module(*plan[1:])

    def _module(self, kind: type[Node], attributes: tuple[tuple[str, Plan], ...]) -> Node:
        module, found = object.__new__(kind), list[Path]()
        self._modules.append(module)
        vars(module).update({key: self.build(plan, found, (key,)) for key, plan in attributes})
        buffers = [key for key, plan in attributes if plan[0] == "buffer" and self._blueprint.has_buffers]
        vars(module).update(_buffer_names=tuple(buffers), _parameter_paths=tuple(found))
        return module
