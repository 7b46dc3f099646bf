"""Looks through code of the user's that will run without hooks, for effects that no guard would show."""

import builtins
import inspect
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from numtape.capture.introspection import purity, randomness
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.objects import MISSING, cell_contents, cells_of, is_constant, parts_of
from numtape.capture.introspection.origins import Origin, is_users, is_users_object, origin, python_function
from numtape.tape.scopes import left_to_python
from numtape.tracing.containers import CONTAINERS

#: The special methods that no library calls on an object that it is handed.
NOT_CALLED = ("__init__", "__post_init__", "__new__", "__del__", "__enter__", "__exit__", "__init_subclass__")


def refuse_hidden_effects(value: Any) -> None:
    """`value` is about to go to Python or a library, which may call it or its special methods."""
    _Search().start(value)


class _Search:
    def __init__(self) -> None:
        self._seen: set[int] = set()
        #: The objects and modules that the code has come by, and the attributes that it names.
        self._owners: list[Any] = []
        self._names: dict[str, None] = {}
        self._entry = ""

    def start(self, value: Any) -> None:
        if is_constant(value) or getattr(type(value), "__module__", "") == "numpy" or id(value) in self._seen:
            return
        value = python_function(value) or value
        if isinstance(value, CONTAINERS):
            self._seen.add(id(value))
            for part in parts_of(value):
                self.start(part)
        if isinstance(value, FunctionType | MethodType) and not hasattr(value, "has_hooks"):
            function = getattr(value, "__func__", value)
            if is_users(function):
                self._entry = value.__qualname__
                self._visit(value)
        elif is_users(type(value)):
            for name, method in _special_methods(type(value)):
                self._entry = f"{type(value).__name__}.{name}"
                self._add_owner(value)
                self._visit(method)

    def _visit(self, value: Any) -> None:
        """Something that the code names."""
        if value is MISSING or is_constant(value) or id(value) in self._seen:
            return
        self._seen.add(id(value))
        value = python_function(value) or value
        if isinstance(value, MethodType | staticmethod | classmethod) and is_users(value.__func__):
            self._add_owner(getattr(value, "__self__", None))
            self._visit(value.__func__)
        elif isinstance(value, property):
            self._visit(value.fget)
        elif isinstance(value, FunctionType) and is_users(value):
            self._visit_function(value)
        elif isinstance(value, ModuleType) or is_users_object(value) or (isinstance(value, type) and is_users(value)):
            self._add_owner(value)
        elif isinstance(value, randomness.GENERATORS):
            raise randomness.refusal(value)
        elif _has_effects(value):
            raise left_to_python(
                f"{purity.name_of(value)} in {self._entry}, which Python or a library calls by itself",
                "Move it out of that function.",
            )

    def _visit_function(self, function: FunctionType) -> None:
        found = mentions(function.__code__)
        cells = cells_of(function)
        new = [name for name in found.attributes if name not in self._names]
        self._names |= dict.fromkeys(new)
        self._follow(list(self._owners), new)
        for name in found.variables:
            if name in cells:
                self._visit(cell_contents(cells[name]))
            else:
                self._visit(function.__globals__.get(name, vars(builtins).get(name, MISSING)))

    def _add_owner(self, owner: Any) -> None:
        if owner is not None and not any(owner is x for x in self._owners):
            self._owners.append(owner)
            self._follow([owner], list(self._names))

    def _follow(self, owners: list[Any], names: list[str]) -> None:
        for owner in owners:
            for name in names:
                self._visit(inspect.getattr_static(owner, name, MISSING))


def _special_methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    for base in filter(is_users, kind.__mro__):
        for name, method in vars(base).items():
            if (
                name.startswith("__")
                and name not in NOT_CALLED
                and isinstance(method, FunctionType)
                and is_users(method)
            ):
                yield name, method


def _has_effects(value: Any) -> bool:
    if origin(value if isinstance(value, FunctionType | type) else type(value)) is not Origin.LIBRARY:
        return False
    if callable(value):
        return value is not id and purity.kind_of(value) in (purity.Kind.READS, purity.Kind.UNKNOWN)
    return purity.has_hidden_state(value) or isinstance(value, Iterator)
