"""Finds a module's parameters and buffers, names them, and says how to build the module again.

Note: copies. A transform gives its function a copy of a module, with other values in the places of the
parameters. Whatever leads back to the module, as a stored bound method does, is made anew by `rebinding`. Everything
else in the copy is the original's own object, so a write to a buffer reaches the caller's module as it happens.
"""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from types import UnionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numtape.array import Parameter, Tensor, awaits_values
from numtape.capture import taking_apart
from numtape.errors import Error, message
from numtape.invocation.module_copies import Lineage, ModuleCopy
from numtape.nn.rebinding import Rebinder, release, shallow_copy
from numtape.nn.write_back import WriteBack
from numtape.tracing.containers import Composite, assembler, take_apart

#: The way from a module to one of its values: an attribute, and then any keys.
Path: TypeAlias = tuple[Hashable, ...]
#: A nested tuple that starts with a tag, and says how to make one value.
Spec: TypeAlias = tuple[Any, ...]

#: Values of these classes cannot change.
_CONSTANT = {bool, int, str, bytes, type(None)}
#: These never lead back to a module.
_INERT = (np.ndarray, np.generic, np.ufunc, np.dtype, type(np.sum), type)
_BOOKKEEPING = ("_buffer_names", "_parameter_paths", "_lineage")


class ModuleBase(Composite):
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

    def __init__(self, root: ModuleBase) -> None:
        self.parameters: dict[str, Any] = {}
        self.buffers: dict[str, Tensor] = {}
        self.modules: list[Any] = []
        self._held: list[Any] = []
        self._references: list[tuple[str, Any]] = []
        self._containers: list[Any] = []
        self._seen: dict[int, Spec] = {}
        self._spec = self._module(root, "")
        self.parameters, self.buffers = dict(sorted(self.parameters.items())), dict(sorted(self.buffers.items()))

    def state(self) -> dict[str, Any]:
        return dict(sorted((self.parameters | self.buffers).items()))

    def blueprint(self) -> Blueprint:
        sources = _Sources(self.modules, self._containers, list(self.parameters.values()), self._references)
        return Blueprint(self._spec, tuple(self.parameters), tuple(self._held), sources)

    def check_initialized(self) -> None:
        if blank := [name for name, x in self.parameters.items() if isinstance(x, Parameter) and awaits_values(x)]:
            what = f"these parameters of {type(self.modules[0]).__name__} have no values yet: {', '.join(blank)}."
            raise Error(message(what, "Call model.initialize(seed) on the whole model, or load a state into it."))

    def _module(self, module: ModuleBase, prefix: str) -> Spec:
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

    def _value(self, value: object, name: str, owner: ModuleBase, path: Path) -> Spec:
        if isinstance(value, Parameter) or path in owner._parameter_paths:
            if id(value) not in self._seen or not isinstance(value, Tensor | np.ndarray):
                self._claim(self.parameters, name, value)
                self._seen[id(value)] = ("parameter", name)
            return self._seen[id(value)]
        if type(value) in _CONSTANT:
            return "constant", value, type(value)
        if type(value) is float:
            return "float", value.hex()  # which tells the zeros apart, and equals itself for NaN
        if isinstance(value, ModuleBase):
            return self._seen.get(id(value)) or self._module(value, name)
        if (parts := take_apart(value)) is not None and id(value) not in self._seen:
            taking_apart(value, parts[0])
            return self._container(value, *parts, name, owner, path)
        check_container(value, name)
        return self._hold(value) if isinstance(value, _INERT) else self._reference(value, name, owner)

    def _container(
        self, value: object, keys: tuple[Any, ...], items: Sequence[Any], name: str, owner: ModuleBase, path: Path
    ) -> Spec:
        if not isinstance(value, tuple) and _CONSTANT.issuperset(map(type, items)) and not owner._parameter_paths:
            return self._hold(value)
        labels = keys or getattr(value, "_fields", None) or range(len(items))
        earlier = len(self._references)
        self._seen[id(value)] = ()  # while it is open, for one that holds itself
        specs = {
            number: self._value(items[number], _joined(name, labels[number]), owner, (*path, labels[number]))
            for number in sorted(range(len(items)), key=lambda number: str(labels[number]))
        }
        del self._seen[id(value)]
        stateful = [labels[number] for number, spec in specs.items() if _has_state(spec)]
        if not stateful and not isinstance(value, tuple):
            return self._reference(value, name, owner) if len(self._references) > earlier else self._hold(value)
        for label in stateful:
            if not isinstance(label, str | int):
                what = f"the key {label!r} of {name} cannot be part of a name."
                raise TypeError(message(what, "Use a str or an int."))
        self._containers.append(value)
        in_order = tuple(specs[number] for number in range(len(items)))
        return "container", len(self._containers) - 1, type(value), keys, tuple(labels), in_order, bool(stateful)

    def _hold(self, value: object) -> Spec:
        self._held.append(value)
        return "held", len(self._held) - 1, id(value)

    def _reference(self, value: object, name: str, owner: ModuleBase) -> Spec:
        """Hold what may lead back to the module. Its counterpart in a copy counts as the same thing."""
        self._references.append((name, value))
        return "reference", self._hold(value)[1], id(owner._lineage.origin_of(value))

    def _claim(self, table: dict[str, Any], name: str, value: Any) -> None:
        if name in self.parameters or name in self.buffers:
            raise ValueError(message(f"two parameters or buffers have the name {name}.", "Rename one of them."))
        table[name] = value


def _joined(prefix: str, key: object) -> str:
    return f"{prefix}.{key}" if prefix else str(key)


def _has_state(spec: Spec) -> bool:
    return spec[0] in ("parameter", "module", "again") or (spec[0] == "container" and spec[-1])


def check_container(value: object, name: str) -> None:
    """Refuse state in a collection whose items the tree cannot name."""
    if isinstance(value, set | frozenset) and _holds(value, ModuleBase | Tensor):
        raise TypeError(
            message(
                f"{name} is a set of modules or tensors. A set's order differs from one process to the next, "
                "so its items would get other names in each replica, and in each run that loads them.",
                "Use a dict, a list or a tuple.",
            )
        )
    if not isinstance(value, list | tuple | dict | deque):
        return
    if take_apart(value) is None and _holds(value, ModuleBase | Parameter):
        what = f"{name} holds modules or parameters in a {type(value).__name__}."
        raise TypeError(message(what, "Use a dict, a list or a tuple."))


def _holds(collection: Collection[Any], kinds: type | UnionType) -> bool:
    return any(
        isinstance(item, kinds) or (isinstance(item, list | tuple | dict | frozenset) and _holds(item, kinds))
        for item in (collection.values() if isinstance(collection, dict) else collection)
    )


class _Sources(NamedTuple):
    """The parts of the module that a blueprint was taken from."""

    modules: list[ModuleBase]
    containers: list[Any]
    parameters: list[Any]
    #: What it holds that may lead back to it, by name.
    references: list[tuple[str, Any]]


@dataclass(frozen=True)
class Blueprint:
    """A module without its parameters. Two are equal if no function could tell their modules apart."""

    spec: Spec
    names: tuple[str, ...]
    #: The spec knows these by identity.
    held: tuple[Any, ...] = field(compare=False)
    #: None for a derivative, which has no buffers and is not meant to be called.
    sources: _Sources | None = field(compare=False)
    has_buffers: bool = True
    copies: list[ModuleCopy] | None = field(default=None, compare=False)

    def for_derivatives(self) -> Blueprint:
        return replace(self, sources=None, has_buffers=False)

    def reporting_to(self, copies: list[ModuleCopy]) -> Blueprint:
        return replace(self, copies=copies)

    def assemble(self, parameters: Sequence[Any]) -> Any:
        builder = _Builder(self, parameters)
        module = builder.build(self.spec, [], ())
        builder.finish()
        return module


class _Builder:
    def __init__(self, blueprint: Blueprint, parameters: Sequence[Any]) -> None:
        self._blueprint, self._parameters = blueprint, dict(zip(blueprint.names, parameters, strict=True))
        self._modules: list[ModuleBase] = []
        #: Each that it has built, by its number among the sources.
        self._containers: dict[int, Any] = {}
        #: The copies of the modules, if references need them before they are filled.
        self._shells: list[ModuleBase] = []
        self._rebind: Rebinder | None = None
        sources = blueprint.sources
        # Around the same parameters, as under `jit`, a reference may as well go on pointing at the original.
        if sources and sources.references and any(map(operator.is_not, sources.parameters, parameters)):
            self._shells = list(map(shallow_copy, sources.modules))
            pairs = list(zip([*sources.modules, *sources.parameters], [*self._shells, *parameters], strict=True))
            pairs += [
                (older, new)
                for old, new in zip(sources.modules, self._shells, strict=True)
                if (older := old._lineage.stands_for) is not None
            ]
            self._rebind = Rebinder(pairs, [value for _, value in sources.references])

    def finish(self) -> None:
        if (sources := self._blueprint.sources) is None:
            return
        modules = list(zip(sources.modules, self._modules, strict=True))
        rebuilt = self._rebind.rebuilt if self._rebind else []
        for old, new in modules:
            if rebuilt:
                vars(new)["_lineage"] = Lineage((old._lineage.origin_of(a), b) for a, b in rebuilt)
            elif sources.references and self._rebind is None:
                vars(new)["_lineage"] = old._lineage.shared_with_copy_of(old)
        if self._blueprint.copies is not None:
            held = [(name, self._rebind(value) if self._rebind else value) for name, value in sources.references]
            containers = [(sources.containers[number], new) for number, new in self._containers.items()]
            parameters = list(zip(sources.parameters, self._parameters.values(), strict=True))
            write_back = WriteBack([*modules, *containers, *rebuilt], parameters)
            self._blueprint.copies.append(
                ModuleCopy(write_back, functools.partial(release, self._modules, rebuilt), held)
            )

    def build(self, spec: Spec, found: list[Path], path: Path) -> Any:
        """`found` collects the paths of the parameters of the module that is being filled."""
        match spec:
            case "parameter", name:
                found.append(path)
                return self._parameters[name]
            case "constant", value, _:
                return value
            case "float", text:
                return float.fromhex(text)
            case "buffer", _, _ if not self._blueprint.has_buffers:
                return None
            case "reference", number, _ if self._rebind:
                return self._rebind(self._blueprint.held[number])
            case "held" | "reference" | "buffer", number, _:
                return self._blueprint.held[number]
            case "again", number:
                return self._modules[number]
            case "container", place, kind, keys, labels, specs, _:
                order = sorted(range(len(specs)), key=lambda number: str(labels[number]))
                items = {number: self.build(specs[number], found, (*path, labels[number])) for number in order}
                self._containers[place] = assembler(kind, keys)([items[number] for number in range(len(specs))])
                return self._containers[place]
        return self._module(*spec[1:])

    def _module(self, kind: type[ModuleBase], attributes: tuple[tuple[str, Spec], ...]) -> ModuleBase:
        module = self._shells[len(self._modules)] if self._shells else object.__new__(kind)
        found: list[Path] = []
        self._modules.append(module)
        vars(module).update({key: self.build(spec, found, (key,)) for key, spec in attributes})
        buffers = [key for key, spec in attributes if spec[0] == "buffer" and self._blueprint.has_buffers]
        vars(module).update(_buffer_names=tuple(buffers), _parameter_paths=tuple(found))
        return module
