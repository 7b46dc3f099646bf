"""Side effects, which the body of a native loop or branch cannot have.

A body is traced on speculation. Whatever would outlast the attempt is either journalled, so that it
can be undone and carried, or refused before it happens. The loop then runs as plain Python.
"""

import functools
import io
import itertools
import operator
import sys
from collections.abc import Callable, Hashable, Iterator
from types import CellType, FunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from numtape.errors import Error, Place, UnsupportedError, describe, message, user_site
from numtape.transforms.capture import histories, twins
from numtape.transforms.capture.origins import is_users
from numtape.transforms.capture.outside import IMMUTABLE, MISSING, cell_contents, item_of
from numtape.transforms.capture.state import state
from numtape.transforms.capture.unseen import consume

T = TypeVar("T")


class SideEffect(UnsupportedError):
    remedy = "Move it out, keep the values in an array, or call the function without jit."
    #: Whether it lies under a traced condition.
    is_guarded = False

    def __init__(self, what: str) -> None:
        self.site = user_site()
        self.reason = f"it {what}, at {describe(self.site)}"
        self.fault = (
            f"this code {what}, inside a loop or a branch that depends on a traced value. Compiled code cannot do that."
        )
        super().__init__(message(self.fault, self.remedy))


class FirstStore(UnsupportedError):
    """Not a `SideEffect`, since the loop may be native after its first step."""

    def __init__(self, location: "Location") -> None:
        effect = SideEffect(f"assigns to {location.name}")
        self.reason = effect.reason
        super().__init__(*effect.args)


class Location(NamedTuple):
    """Somewhere that holds a value: a variable, an attribute or an item."""

    key: Hashable
    name: str
    get: Callable[[], Any]
    put: Callable[[Any], None]
    remove: Callable[[], None]
    #: What it is a part of. A variable of the running function has none.
    owner: Any = None

    def set(self, value: Any) -> None:
        if value is not MISSING:
            self.put(value)
        elif self.get() is not MISSING:
            self.remove()

    def assign(self, value: Any) -> None:
        """Set it for good, which a surrounding attempt must know."""
        if self.owner is not None:
            storing(self)
        self.set(value)


def variable(name: str, cell: CellType, owner: Any = None) -> Location:
    put, remove = (functools.partial(change, cell, "cell_contents") for change in (setattr, delattr))
    return Location(id(cell), name, functools.partial(cell_contents, cell), put, remove, owner)


def attribute_location(owner: Any, name: str) -> Location:
    get, put, remove = (functools.partial(action, owner, name) for action in (_stored_attribute, setattr, delattr))
    return Location((id(owner), name), f"the attribute {name}", get, put, remove, owner)


def _stored_attribute(owner: Any, name: str) -> Any:
    """Without `__getattr__`, which may need the very attribute that is about to be set."""
    has_own_setter = any("__setattr__" in vars(base) for base in type(owner).__mro__[:-1])
    try:
        return getattr(owner, name) if has_own_setter else object.__getattribute__(owner, name)
    except (AttributeError, KeyError):  # the second from a dict that gives its items as attributes
        return MISSING


def item_location(owner: Any, key: Any) -> Location:
    key = key + len(owner) if isinstance(owner, list) and key < 0 else key
    get, put, remove = (functools.partial(act, owner, key) for act in (item_of, operator.setitem, operator.delitem))
    return Location((id(owner), key), f"item {key!r}", get, put, remove, owner)


class Attempt:
    """One tracing of a body."""

    def __init__(self, *, is_loop: bool, trips: int | None = None, is_known: bool = False) -> None:
        outer = self.outer = state.attempt
        #: Whether Python could tell how often the body runs.
        self.is_known = is_known
        #: Whether a failure has a way out, which is to run a loop as Python.
        self.can_unroll: bool = is_known or (outer is not None and outer.can_unroll)
        self.is_loop = is_loop
        self.in_loop: bool = is_loop or (outer is not None and outer.in_loop)
        #: How often the body runs in all, if that is known.
        self.runs: int | None = trips if is_loop else 1
        if outer is not None and self.runs is not None:
            self.runs = outer.runs and outer.runs * self.runs
        #: The objects that the body made, and so may change.
        self.fresh: dict[int, Any] = {}
        #: What each location that it stored to held before.
        self.journal: dict[Hashable, tuple[Location, Any]] = {}
        #: The exception of its latest `raise` statement, and the place.
        self.raised: tuple[BaseException, Place] | None = None


def refuse(what: str) -> None:
    if state.attempt is not None:
        raise SideEffect(what)


def made(value: T) -> T:
    if state.attempt is not None:
        state.attempt.fresh[id(value)] = value
    return value


def is_fresh(value: Any) -> bool:
    return state.attempt is None or id(value) in state.attempt.fresh


def changing(container: Any, what: str) -> None:
    """Before a change that cannot be journalled."""
    histories.reading(container)
    twins.changing(container)
    if not is_fresh(container):
        refuse(what)


def storing(location: Location) -> None:
    """Before a store. A place outside can be carried if it holds an array, or once this trace has given it a value."""
    attempt, outside = state.attempt, state.outside
    is_outside = outside is not None and outside.has(location.owner)
    if outside is not None and is_outside and attempt is None:
        outside.stored.setdefault(location.key, (location, location.get()))
    if attempt is None or is_fresh(location.owner):
        return
    if outside is None or (outside.is_count(location.key) and isinstance(location.get(), IMMUTABLE)):
        raise SideEffect(f"assigns to {location.name}")
    if is_outside and location.key not in outside.stored:
        if not isinstance(location.get(), np.ndarray):  # a number would be a constant, and need a trace for each value
            raise FirstStore(location) if attempt.is_loop else SideEffect(f"assigns to {location.name}")
        outside.watch(location.key, location.get, location.name)
        outside.stored[location.key] = location, location.get()
    attempt.journal.setdefault(location.key, (location, location.get()))


def rebinding(reader: FunctionType, name: str) -> None:
    """Before a store to a `global` or `nonlocal` name, which `reader` reads."""
    if reader.__closure__ is None:
        storing(item_location(reader.__globals__, name)._replace(name=f"the global {name}"))
    else:
        storing(variable(name, reader.__closure__[0], owner=reader.__closure__[0]))


def advancing(value: Any) -> None:
    if not isinstance(value, Iterator):
        return
    if not is_fresh(value):
        refuse("advances an iterator")
    if state.outside is not None and state.outside.has(value) and not isinstance(value, io.IOBase):
        # Its position cannot be read, so this guard never holds.
        state.outside.watch(id(value), itertools.count().__next__, "the position of an iterator")


def entering(manager: T) -> T:
    if not isinstance(manager, np.errstate) and not is_fresh(manager):
        refuse("enters a context manager")
    if is_users(type(manager)):
        consume(manager)
    return manager


def raising(error: Any) -> Any:
    if state.attempt is not None:
        error = error() if isinstance(error, type) and issubclass(error, BaseException) else error
        state.attempt.raised = error, user_site()
    return error


def handling(catches_all: bool) -> None:
    """At the start of an `except` block. What went wrong in an attempt may be the tracing, so nothing may hide it."""
    error = sys.exception()
    if error is not None and state.attempt is not None and (state.attempt.in_loop or isinstance(error, Error)):
        raise error
    if catches_all and isinstance(error, UnsupportedError) and state.depth:
        state.swallowed = state.swallowed or error
