"""Repeats on a module what a function has done to its copy: assignments, deletions and changes to its containers."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from types import CellType
from typing import Any, NamedTuple

from numtape.array import Parameter
from numtape.capture.effects import assign, deleting
from numtape.capture.introspection.locations import Location, attribute_location, item_location, variable
from numtape.capture.introspection.objects import MISSING, cell_contents
from numtape.capture.state import state
from numtape.errors import unsupported
from numtape.nn.rebinding import Rebinder
from numtape.tape import context
from numtape.tracing.containers import Composite


class _Watched(NamedTuple):
    original: Any
    copy: Any
    #: The entries of each before the call.
    original_before: dict[Any, Any]
    copy_before: dict[Any, Any]

    def changes(self) -> Iterator[tuple[Any, Any]]:
        """The keys that differ in the copy, each with its new value."""
        now, before = _entries(self.copy), self.copy_before
        if now.keys() == before.keys() and all(map(operator.is_, now.values(), before.values())):
            return
        for key in before | now:
            if (value := now.get(key, MISSING)) is not before.get(key, MISSING):
                yield key, value


class WriteBack:
    def __init__(self, pairs: Sequence[tuple[Any, Any]], parameters: Sequence[tuple[Any, Any]]) -> None:
        """Each pair is an original and its copy."""
        self._pairs = [*pairs, *parameters]
        self._watched = [
            _Watched(old, new, dict(_entries(old)), dict(_entries(new))) for old, new in pairs if _can_change(new)
        ]

    def __call__(self, name: str) -> None:
        """`name` is the transform's."""
        changed = [(watched, changes) for watched in self._watched if (changes := dict(watched.changes()))]
        if not changed:
            return
        for watched, changes in changed:
            _check(name, watched, changes)
        # A new value may lead to the copy, as `self.active = self.first` does.
        values = [x for watched, _ in changed for x in _entries(watched.copy).values()]
        rebind = Rebinder([(new, old) for old, new in self._pairs], values)
        for (original, copy, _, _), changes in changed:
            if isinstance(original, list):
                original[:] = map(rebind, copy)
            else:
                for key, value in changes.items():
                    _assign(_location(original, key), rebind(value))


def _can_change(value: object) -> bool:
    return isinstance(value, (Composite, dict, list, CellType)) or (is_dataclass(value) and hasattr(value, "__dict__"))


def _entries(value: object) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return dict(enumerate(value))
    return {"a closure variable": cell_contents(value)} if isinstance(value, CellType) else vars(value)


def _check(name: str, watched: _Watched, changes: dict[Any, Any]) -> None:
    original, before = watched.original, watched.original_before
    if isinstance(original, list) and context.staging is not None:
        raise unsupported(
            f"a change, inside a traced {name}, to a list of a module's layers or parameters",
            "Change it before the call.",
        )
    for key, value in changes.items():
        place = f"{type(original).__name__}.{key}" if isinstance(original, Composite) else f"{key!r} in a module"
        if _entries(original).get(key, MISSING) is not before.get(key, MISSING):
            raise unsupported(
                f"a change, inside {name}, to {place} both through an argument and by another name",
                f"{name} works on a copy of the module. Reach it only through one argument.",
            )
        if (
            isinstance(original, Composite)
            and isinstance(before.get(key), Parameter)
            and not _may_replace(value, watched)
        ):
            raise unsupported(
                f"an assignment, inside {name}, that would stop {place} from being a parameter",
                "Keep the new value in a variable, or under another name.",
            )


def _may_replace(value: object, watched: _Watched) -> bool:
    """Whether `Module.__setattr__` would let the value's counterpart take the place of a parameter."""
    if value is MISSING or isinstance(value, Parameter | Composite | None):
        return True
    return any(
        value is x and isinstance(watched.original_before.get(key), Parameter) for key, x in watched.copy_before.items()
    )


def _location(owner: object, key: Any) -> Location:
    if isinstance(owner, CellType):
        return variable(key, owner, owner)
    if isinstance(owner, dict):
        return item_location(owner, key)
    # The class's own `__setattr__` has run already, on the copy.
    return attribute_location(owner, key, is_raw=True)


def _assign(location: Location, value: object) -> None:
    """As the user's own assignment would be made, so that a surrounding `jit` repeats it."""
    if value is MISSING:
        deleting(location)
        location.set(value)
        return
    if state.guards is not None and state.guards.is_outside(location.owner):
        state.guards.changing(location.key, location.get, location.name, is_update=False)
    assign(location, value)
