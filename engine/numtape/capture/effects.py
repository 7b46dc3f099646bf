"""Side effects, which the body of a native loop or branch cannot have.

A body is traced on speculation. Whatever would outlast the attempt is either journalled, so that it
can be undone and carried, or refused before it happens. The loop then runs as plain Python.
"""

import sys
from collections.abc import Iterator
from types import CellType
from typing import Any, TypeVar

import numpy as np

from numtape.capture import growing_lists
from numtape.capture.aliasing import container_aliases
from numtape.capture.introspection.locations import Location
from numtape.capture.state import state
from numtape.errors import Error, NeedsPython, Place, UnsupportedError, describe, message, user_site
from numtape.tape import context, left_to_python

T = TypeVar("T")


class SideEffect(NeedsPython):
    def __init__(self, what: str, site: Place | None = None) -> None:
        super().__init__(_complaint(what))
        self.site = site or self.site
        self.reason = f"it {what}, at {describe(self.site)}"


class FirstStore(NeedsPython):
    """Not a `SideEffect`, since the loop may be native after its first step."""

    def __init__(self, location: Location) -> None:
        super().__init__(_complaint(f"assigns to {location.name}"))
        self.reason = f"it assigns to {location.name}, at {describe(self.site)}"


def _complaint(what: str) -> str:
    return message(
        f"this code {what}, inside a loop or a branch that depends on a traced value. Compiled code cannot do that.",
        "Move it out, or keep the values in an array.",
    )


def refuse(what: str) -> None:
    if state.attempt is not None:
        raise SideEffect(what)


def made(value: T) -> T:
    if state.attempt is not None:
        state.attempt.fresh[id(value)] = value
    if state.body is not None:
        state.body[0][id(value)] = value
    return value


def is_fresh(value: object) -> bool:
    return state.attempt is None or id(value) in state.attempt.fresh


def is_outside(value: object) -> bool:
    """Whether it is older than the trace of `jit` that is running."""
    return state.guards is not None and state.guards.is_outside(value)


def is_foldable(generator: object) -> bool:
    """Whether the trace can draw from it now, and keep the numbers."""
    seeded = state.seeded.get(id(generator))
    return seeded is not None and seeded[1].staging is context.staging and not seeded[1].is_staged


def changing(container: object, what: str) -> None:
    """Before a change that no attempt can undo."""
    growing_lists.reading(container)
    container_aliases.changing(container)
    if not is_fresh(container):
        refuse(what)
    _check_body(container, what)


def _check_body(owner: object, what: str) -> None:
    """The body of `scan`, say, is traced once, and Python would run it at every step."""
    if state.body is None or context.staging is None:
        return
    own, closure = state.body
    is_older = any(owner is cell for cell in closure) if isinstance(owner, CellType) else id(owner) not in own
    if is_older:
        raise left_to_python(f"a body of {context.staging.name} that {what}", "Return the value from the body instead.")


def storing(location: Location) -> None:
    """Before a store. A place outside can be carried if it holds an array, or once this trace has given it a value."""
    attempt, guards, journal = state.attempt, state.guards, state.journal
    what = f"assigns to {location.name}"
    if attempt is None:
        _check_body(location.owner, what)
        if journal is not None and is_outside(location.owner):
            journal.assigning(location)
        return
    if is_fresh(location.owner):
        return
    if guards is None or journal is None:
        raise SideEffect(what)
    if guards.is_count(location.key) and not isinstance(location.get(), np.ndarray):  # its first value is unguarded
        raise SideEffect(what)
    if is_outside(location.owner) and location.key not in journal.locations:
        if not isinstance(location.get(), np.ndarray):  # a number would be a constant, and need a trace for each value
            raise FirstStore(location) if attempt.is_loop else SideEffect(what)
        guards.watch(location.key, location.get, location.name)
        journal.save(location)
    attempt.journal.setdefault(location.key, (location, location.own_value()))


def deleting(location: Location) -> None:
    """Before `del`."""
    if state.attempt is None and state.journal is not None and is_outside(location.owner):
        state.journal.deleting(location)
        assert state.guards is not None
        state.guards.changing(location.key, location.get, location.name, is_update=False)


def assign(location: Location, value: object) -> None:
    """Set it for good, which a surrounding attempt must know."""
    if location.owner is not None:
        storing(location)
    location.set(value)


def advancing(value: object) -> None:
    if not isinstance(value, Iterator):
        return
    if not is_fresh(value):
        refuse("advances an iterator")
    if is_outside(value):
        raise left_to_python("an iterator from outside the function", "Take its items outside, and pass them in.")


def raising(error: Any) -> Any:
    if state.attempt is not None:
        error = error() if isinstance(error, type) and issubclass(error, BaseException) else error
        state.attempt.raised = error, user_site()
    return error


def handling(catches_all: bool) -> None:
    """At the start of an `except` block. What went wrong in an attempt may be the tracing, so nothing may hide it."""
    error = sys.exception()
    if error is not None and must_not_be_caught(error):
        raise error
    if catches_all and isinstance(error, UnsupportedError) and state.depth:
        state.caught_refusal = state.caught_refusal or error


def must_not_be_caught(error: BaseException) -> bool:
    if state.attempt is not None and (state.attempt.in_loop or isinstance(error, Error)):
        return True
    return isinstance(error, NeedsPython) and context.staging is not None


def binding(name: str) -> None:
    """Before a `def`, an `import` or a pattern binds a `global` or `nonlocal` name, which no hook can follow."""
    refuse(f"assigns to {name}")
    if state.guards is not None:
        raise left_to_python(f"binding the shared name {name} in this way", "Bind a local name, and assign that.")
