"""What a traced function does outside itself: assignments, changes to containers, and `print`.

The trace does these things too, so that the function reads what it wrote, and undoes them at its end.
Each call then does them again, in the same order, once its compiled code has succeeded.
"""

import functools
import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from numtape.tape.scopes import context, left_to_python
from numtape.transforms.capture.locations import Location
from numtape.transforms.capture.outside import CONTAINERS, MISSING, Outside, parts_reader


class Effect(NamedTuple):
    #: Given one call's values for the `args`, it gives the step to take. One that is interrupted is taken again.
    prepare: Callable[..., Callable[[], Any]]
    args: tuple[Any, ...]


def _calling(function: Callable[..., Any], *args: Any) -> Effect:
    return Effect(functools.partial(functools.partial, function), args)


class Journal:
    def __init__(self, outside: Outside) -> None:
        self._outside, self._staging = outside, context.staging
        #: A location stands for the assignment of whatever it holds in the end.
        self._entries: list[Effect | Location] = []
        self._positions: dict[Hashable, int] = {}
        self._undoing: list[Callable[[], Any]] = []
        #: The keys of the locations that it has changed, and by `id` the containers that it has changed otherwise.
        self.locations: dict[Hashable, None] = {}
        self.containers: dict[int, Any] = {}
        #: By `id`, all the objects that it has changed.
        self.owners: dict[int, Any] = {}

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def assigning(self, location: Location) -> None:
        """Before an assignment. Of several in a row, only the last is repeated."""
        self._check(f"an assignment to {location.name}")
        self.save(location)
        if location.key not in self._positions:
            self._positions[location.key] = len(self._entries)
            self._entries.append(location)

    def updating(self, location: Location, op: Callable[[Any, Any], Any], operand: Any) -> None:
        """Before `+=` or its kin on a value that the trace has not read, and so need not depend on."""
        self._check(f"an assignment to {location.name}")
        if location.key not in self.locations:
            self._outside.watch((location.key, type), functools.partial(_kind_of, location), location.name)
        self.save(location)
        if location.key not in self._positions:
            in_place = getattr(operator, f"i{op.__name__.rstrip('_')}")
            self._entries.append(Effect(functools.partial(_Update, location, in_place), (operand,)))

    def deleting(self, location: Location) -> None:
        self._check(f"`del` of {location.name}")
        if location.key not in self.locations:
            self._outside.watch((location.key, bool), functools.partial(_is_bound, location), location.name)
        if _is_bound(location):
            self._close(location.owner)
            self.save(location)
            self._save_contents(location.owner)  # a dict must get its order back too
            self._entries.append(_calling(location.remove))

    def changing(self, container: Any) -> None:
        """Before any other change to a list, dict, set or deque. `record` or `record_contents` comes after it."""
        self._check(f"a change to a {type(container).__name__}")
        self._outside.changing(id(container), *parts_reader(container), is_update=True)
        self._close(container)
        self._save_contents(container)
        self.containers[id(container)] = self.owners[id(container)] = container

    def record(self, function: Callable[..., Any], *args: Any, undo: Callable[[], Any] | None = None) -> None:
        self._check(f"a call of {getattr(function, '__name__', 'a function')}")
        self._entries.append(_calling(function, *args))
        if undo is not None:
            self._undoing.append(undo)

    def record_contents(self, container: Any) -> None:
        """For a container whose earlier contents are guarded."""
        self.record(functools.partial(_refill, container), _contents(container))

    def save(self, location: Location) -> None:
        """Prepare to undo a change."""
        if location.key in self.locations:
            return
        owner = location.owner
        self.locations[location.key], self.owners[id(owner)] = None, owner
        self._undoing.append(functools.partial(location.set, location.own_value()))
        if isinstance(owner, CONTAINERS):
            self._outside.changing(id(owner), *parts_reader(owner), is_update=True)

    def effects(self) -> list[Effect]:
        """At the end of the trace, before `undo`."""
        return [self._closed(entry) if isinstance(entry, Location) else entry for entry in self._entries]

    def undo(self) -> None:
        while self._undoing:
            self._undoing.pop()()

    def _check(self, what: str) -> None:
        if context.staging is not self._staging:
            assert context.staging is not None
            raise left_to_python(f"{what} inside {context.staging.name}", "Return the value from the body instead.")

    def _close(self, owner: Any) -> None:
        """Settle the assignments to the parts of `owner`, which the next change may move or remove."""
        for key, position in list(self._positions.items()):
            location = self._entries[position]
            assert isinstance(location, Location)
            if location.owner is owner or getattr(location.owner, "__dict__", None) is owner:
                self._entries[position] = self._closed(location)
                del self._positions[key]

    def _closed(self, location: Location) -> Effect:
        value = location.own_value()
        return _calling(_nothing) if value is MISSING else _calling(location.put, value)

    def _save_contents(self, owner: Any) -> None:
        if isinstance(owner, CONTAINERS) and id(owner) not in self.containers:
            self._undoing.append(functools.partial(_refill, owner, _contents(owner)))


def _nothing() -> None:
    """What is left of an assignment that raised."""


def _kind_of(location: Location) -> Any:
    """`+=` writes into an array, and rebinds a number of any class."""
    value = location.get()
    return complex if isinstance(value, int | float | complex | np.number) else type(value)


def _is_bound(location: Location) -> bool:
    return location.own_value() is not MISSING


class _Update:
    def __init__(self, location: Location, op: Callable[[Any, Any], Any], operand: Any) -> None:
        self._location, self._op, self._operand, self._new = location, op, operand, MISSING

    def __call__(self) -> None:
        if self._new is MISSING:
            self._new = self._op(self._location.get(), self._operand)
        self._location.put(self._new)


def _base_of(container: Any) -> Any:
    """The class whose methods change the container and do no more."""
    return next(kind for kind in (OrderedDict, dict, list, set, deque) if isinstance(container, kind))


def _contents(container: Any) -> list[Any]:
    kind = _base_of(container)
    return list(kind.items(container) if isinstance(container, dict) else kind.__iter__(container))


def _refill(container: Any, contents: list[Any]) -> None:
    kind = _base_of(container)
    kind.clear(container)
    if isinstance(container, dict):
        for key, value in contents:
            kind.__setitem__(container, key, value)
    elif kind is set:
        set.update(container, contents)
    else:
        kind.extend(container, contents)
