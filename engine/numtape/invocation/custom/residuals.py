"""Keeps what `fwd` has saved as it was, although `fwd` or its caller may reuse a work array before `bwd` runs.

An array in a container is copied. An object or a closure must stay itself, since `bwd` may count or log in it. So
what has changed inside one is put back for the time of the call.
"""

import contextlib
import functools
import operator
from collections import deque
from collections.abc import Iterator
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from numtape.array import DTYPES
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.locations import Location, attribute_location, item_location, variable
from numtape.capture.introspection.objects import IMMUTABLE, MISSING, attributes_of, handed_out
from numtape.capture.introspection.origins import Origin, is_users, is_users_object, origin
from numtape.invocation.custom.call import copied
from numtape.ir import Array
from numtape.tape.versions import snapshot
from numtape.tracing.containers import flatten

#: How many of a library's objects, one inside the other, are searched for arrays, such as a sparse matrix has.
_DEPTH = 2
_BOUND = (MethodType, BuiltinMethodType, functools.partial)


class Residuals:
    def __init__(self, residuals: object) -> None:
        self._value = copied(residuals)
        self._arrays: list[tuple[Array, Array]] = []
        self._bindings: list[tuple[Location, Any]] = []
        self._lists: list[tuple[Any, list[Any]]] = []
        pending = [(leaf, _DEPTH) for leaf in flatten(self._value)[0] if not isinstance(leaf, np.ndarray)]
        seen: dict[int, Any] = {}
        while pending:
            value, depth = pending.pop()
            if not isinstance(value, (*IMMUTABLE, type, ModuleType)) and id(value) not in seen:
                seen[id(value)] = value
                pending += self._keep(value, depth)

    def _keep(self, value: object, depth: int) -> list[tuple[Any, int]]:
        """Remember what `value` itself holds, and give its parts. Of a library's state, only arrays are put back."""
        places: list[Location] = []
        parts = handed_out(value) if isinstance(value, (tuple, list, deque, dict, *_BOUND)) else []
        if isinstance(value, np.ndarray):
            if value.dtype != object:
                self._arrays.append((value, snapshot(value) if value.dtype in DTYPES else value.copy()))
        elif isinstance(value, FunctionType):
            parts = [value.__closure__, value.__defaults__, value.__kwdefaults__]
            names = mentions(value.__code__).variables if is_users(value) else ()
            places = [item_location(value.__globals__, name) for name in names if name in value.__globals__]
        elif isinstance(value, CellType):
            places = [variable("", value)]
        elif isinstance(value, dict):
            places = [item_location(value, key) for key in value]
        elif isinstance(value, list | deque):
            self._lists += [(value, list(value))] if depth == _DEPTH else []
        elif is_users_object(value):
            places = [attribute_location(value, name, is_raw=True) for name, _ in attributes_of(value)]
        elif not parts and depth and origin(type(value)) is not Origin.NUMTAPE:
            return [(part, depth - 1) for _, part in attributes_of(value)]
        bindings = [(place, place.get()) for place in places]
        self._bindings += bindings if depth == _DEPTH else []
        return [(part, depth) for part in (*parts, *(held for _, held in bindings))]

    @contextlib.contextmanager
    def as_saved(self) -> Iterator[Any]:
        """The residuals, for one call of `bwd`. It may write them, and run again."""
        with contextlib.ExitStack() as stack:
            # All are compared first, since views of one array may overlap.
            changed = [(array, old, array.copy()) for array, old in self._arrays if array.tobytes() != old.tobytes()]
            for array, old, new in changed:
                stack.enter_context(_with_contents(array, old, new))
            for place, value in self._bindings:
                if value is not MISSING and place.get() is not value:
                    stack.enter_context(_with_binding(place, value))
            for sequence, items in self._lists:
                # One that has only grown is a log, or a stack that `bwd` pops.
                if len(sequence) < len(items) or any(map(operator.is_not, sequence, items)):
                    stack.enter_context(_with_items(sequence, items))
            yield copied(self._value)


@contextlib.contextmanager
def _with_contents(array: Array, old: Array, new: Array) -> Iterator[None]:
    target = _writable(array)
    target[...] = old
    try:
        yield
    finally:
        if array.tobytes() == old.tobytes():
            target[...] = new
        elif array.dtype.kind in "iufc" and array.tobytes() != new.tobytes():
            with np.errstate(all="ignore"):  # `bwd` may be adding up in it
                target += new - old


def _writable(array: Array) -> Array:
    """A read-only view, such as `broadcast_to` gives, has changed through another array."""
    if array.flags.writeable:
        return array
    view = array.view()
    view.flags.writeable = True
    return view


@contextlib.contextmanager
def _with_binding(place: Location, old: object) -> Iterator[None]:
    new = place.get()
    place.set(old)
    try:
        yield
    finally:
        if (left := place.get()) is old:
            place.set(new)
        elif type(left) is type(old) is type(new) is int:  # `bwd` is counting
            place.set(new + left - old)


@contextlib.contextmanager
def _with_items(sequence: Any, old: list[Any]) -> Iterator[None]:
    new = list(sequence)
    sequence.clear()
    sequence.extend(old)
    try:
        yield
    finally:
        added = list(sequence)[len(old) :]
        sequence.clear()
        sequence.extend(new + added)
