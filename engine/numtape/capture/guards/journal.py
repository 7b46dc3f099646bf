"""What a traced function does outside itself: assignments, changes to containers, and `print`.

The trace does these things too, so that the function reads what it wrote, and undoes them at its end.
Each call then does them again, in the same order, once its compiled code has succeeded.
"""

import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from numtape.capture.guards.reads import Guards, parts_reader
from numtape.capture.introspection.locations import Location
from numtape.capture.introspection.objects import MISSING, base_of, is_equal
from numtape.tape import context, left_to_python
from numtape.tracing.containers import CONTAINERS


class Effect(NamedTuple):
    #: Given one call's values for the `args`, it gives the step to take. One that is interrupted is taken again.
    prepare: Callable[..., Callable[[], Any]]
    args: tuple[Any, ...]


def _calling(function: Callable[..., Any], *args: object) -> Effect:
    return Effect(functools.partial(functools.partial, function), args)


class Journal:
    def __init__(self, guards: Guards) -> None:
        self._guards, self._staging = guards, context.staging
        #: A location stands for the assignment of whatever it holds in the end.
        self._entries: list[Effect | Location] = []
        self._positions: dict[Hashable, int] = {}
        self._undoing: list[Callable[[], Any]] = []
        #: The keys of the locations that it has changed, and by `id` the containers that it has changed otherwise.
        self.locations: dict[Hashable, None] = {}
        self.containers: dict[int, Any] = {}
        #: The locations and containers for which `_undoing` has an entry since the last `expose`.
        self._saved: set[Hashable] = set()
        self._exposed: dict[int, Any] = {}
        #: Whether `undo` has found that code without hooks changed something.
        self.has_opaque_changes = False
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

    def updating(self, location: Location, op: Callable[[Any, Any], Any], operand: object) -> None:
        """Before `+=` or its kin on a value that the trace has not read, and so need not depend on."""
        self._check(f"an assignment to {location.name}")
        if location.key not in self.locations:
            self._guards.watch((location.key, type), functools.partial(_kind_of, location), location.name)
        self.save(location)
        if location.key not in self._positions:
            in_place = getattr(operator, f"i{op.__name__.rstrip('_')}")
            self._entries.append(Effect(functools.partial(_Update, location, in_place), (operand,)))

    def deleting(self, location: Location) -> None:
        self._check(f"`del` of {location.name}")
        if location.key not in self.locations:
            self._guards.watch((location.key, bool), functools.partial(_is_bound, location), location.name)
        if _is_bound(location):
            self._close(location.owner)
            self.save(location)
            self._save_contents(location.owner)  # a dict must get its order back too
            self._entries.append(_calling(location.remove))

    def changing(self, container: object) -> None:
        """Before any other change to a list, dict, set or deque. `record` or `record_contents` comes after it."""
        self._check(f"a change to a {type(container).__name__}")
        self._guards.changing(id(container), *parts_reader(container), is_update=True)
        self._close(container)
        self._save_contents(container)
        self.containers[id(container)] = self.owners[id(container)] = container

    def record(self, function: Callable[..., Any], *args: object) -> None:
        self._check(f"a call of {getattr(function, '__name__', 'a function')}")
        self._entries.append(_calling(function, *args))

    def record_contents(self, container: object) -> None:
        """For a container whose earlier contents are guarded."""
        self.record(functools.partial(_refill, container), _contents(container))

    def save(self, location: Location) -> None:
        """Prepare to undo a change."""
        if location.key in self._saved:
            return
        owner = location.owner
        if type(owner).__dictoffset__ and not isinstance(owner, type | ModuleType):
            self._guards.mark_outside(vars(owner))  # later it would hold values that are not from outside
        self._saving(location.key)
        self._saved.discard((id(owner), list))  # this entry must be back in its place before it is restored
        self.locations[location.key], self.owners[id(owner)] = None, owner
        self._undoing.append(functools.partial(location.set, location.own_value()))
        if isinstance(owner, CONTAINERS):
            self._guards.changing(id(owner), *parts_reader(owner), is_update=True)

    def expose(self, things: Iterable[Any]) -> None:
        """Before the user's code may run without hooks, given the locations, containers and arrays in its reach."""
        self._saved.clear()
        for thing in things:
            if isinstance(thing, Location):
                self._remember(thing.own_value, thing.set, operator.is_)
            elif not isinstance(thing, np.ndarray):
                self._remember(functools.partial(_contents, thing), functools.partial(_refill, thing), _are_same)
            elif id(thing) not in self._exposed and thing.flags.writeable:  # no hook changes its memory
                self._exposed[id(thing)] = thing
                self._remember(thing.copy, functools.partial(np.copyto, thing), lambda a, b: a.tobytes() == b.tobytes())

    def _remember(self, get: Callable[[], Any], put: Callable[[Any], Any], is_same: Callable[[Any, Any], bool]) -> None:
        def restore(before: object) -> None:
            if not is_same(get(), before):
                self.has_opaque_changes = True
                put(before)

        self._undoing.append(functools.partial(restore, get()))

    def _saving(self, key: Hashable) -> None:
        self._saved.add(key)
        self._guards.forget_code()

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

    def _close(self, owner: object) -> None:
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

    def _save_contents(self, owner: object) -> None:
        if isinstance(owner, CONTAINERS) and (id(owner), list) not in self._saved:
            self._saving((id(owner), list))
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
    def __init__(self, location: Location, op: Callable[[Any, Any], Any], operand: object) -> None:
        self._location, self._op, self._operand, self._new = location, op, operand, MISSING

    def __call__(self) -> None:
        if self._new is MISSING:
            self._new = self._op(self._location.get(), self._operand)
        self._location.put(self._new)


def _contents(container: object) -> list[Any]:
    kind = base_of(container)
    return list(kind.items(container) if isinstance(container, dict) else kind.__iter__(container))


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return is_equal(tuple(first), tuple(second))


def _refill(container: Any, contents: list[Any]) -> None:
    kind = base_of(container)
    kind.clear(container)
    if isinstance(container, dict):
        for key, value in contents:
            kind.__setitem__(container, key, value)
    elif kind is set:
        set.update(container, contents)
    else:
        kind.extend(container, contents)
