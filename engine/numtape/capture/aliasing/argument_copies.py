"""The copies that a transform hands its function in place of the arguments.

To `is`, a copy is its original. But the two do not share memory. So if the function also reaches the original, as an
attribute say, then after a write under one name the other can be read only where the two agree.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from numtape.array import ObservedTensor, Tensor
from numtape.array.escape import plain
from numtape.capture.aliasing.adoption import resolved
from numtape.capture.introspection.objects import owner_of
from numtape.capture.state import state
from numtape.capture.trace_local import TraceLocal
from numtape.errors import unsupported
from numtape.ir import Array
from numtape.tape import context, left_to_python
from numtape.tape.layout import share_memory


@dataclass(eq=False)
class ArgumentCopy:
    original: Any
    copy: Any
    #: Whether the function has written the original, or a copy that is a plain array.
    is_original_written: bool = False
    is_plain_copy_written: bool = False

    @property
    def is_copy_written(self) -> bool:
        return self.copy.version > 0 if isinstance(self.copy, Tensor) else self.is_plain_copy_written


class _Copies(TraceLocal):
    def __init__(self) -> None:
        #: By the `id` of the copy, and by that of the owner of each plain array that has copies or is one.
        self.by_copy: dict[int, ArgumentCopy] = {}
        self.by_owner: dict[int, list[ArgumentCopy]] = {}


copies = _Copies()


@contextlib.contextmanager
def standing_in(pairs: Iterable[tuple[Any, Any]], *, checks_writes: bool = False) -> Iterator[None]:
    """Around a call that gets the second of each pair in place of the first."""
    before = copies.by_copy, copies.by_owner
    by_copy, by_owner = dict(copies.by_copy), dict(copies.by_owner)
    for original, copy in pairs:
        if copy is original:
            continue
        entry = by_copy[id(copy)] = ArgumentCopy(original, copy)
        if checks_writes and isinstance(original, np.ndarray):
            for key in [id(owner_of(x)) for x in (original, copy) if isinstance(x, np.ndarray)]:
                by_owner[key] = [*by_owner.get(key, ()), entry]
    copies.by_copy, copies.by_owner = by_copy, by_owner
    try:
        yield
    finally:
        copies.by_copy, copies.by_owner = before


def original_of(value: object) -> Any:
    while (entry := copies.by_copy.get(id(value))) is not None:
        value = entry.original
    return value


def are_identical(a: object, b: object) -> bool:
    """`a is b`, as it would be without the copies. A trace then holds only for calls with the same answer."""
    first, second = original_of(a), original_of(b)
    if state.guards is not None and type(first) is type(second) and (first is not a or second is not b):
        state.guards.pin(first, second)
        state.guards.identities.append((_outermost(a), _outermost(b), first is second))
    return first is second


def _outermost(value: object) -> Any:
    """The copy that was made of the original itself, if this is any copy."""
    while (entry := copies.by_copy.get(id(value))) is not None and id(entry.original) in copies.by_copy:
        value = entry.original
    return value


def reading(array: Array, key: object = ...) -> None:
    """Before a read of these elements."""
    for entry in copies.by_owner.get(id(array if array.base is None else owner_of(array)), ()):
        if array is entry.copy or _is_of_the_copy(array, entry):
            if entry.is_original_written:
                _compare(entry, key if array is entry.copy else ...)
        elif entry.is_copy_written and share_memory(array, entry.original):
            _compare(entry, key if array is entry.original else ...)


def writing(array: Array) -> None:
    for entry in copies.by_owner.get(id(owner_of(array)), ()):
        if _is_of_the_copy(array, entry):
            entry.is_plain_copy_written = True
        elif share_memory(array, entry.original):
            entry.is_original_written = True
            if type(entry.copy) is Tensor:
                entry.copy.__class__ = _Outdated


def _is_of_the_copy(array: Array, entry: ArgumentCopy) -> bool:
    return isinstance(entry.copy, np.ndarray) and owner_of(array) is owner_of(entry.copy)


class _Outdated(ObservedTensor):
    """A copy whose original has been written."""

    __slots__ = ()

    def before_read(self, key: object) -> None:
        if (entry := copies.by_copy.get(id(self))) is not None:
            _compare(entry, key)


def _compare(entry: ArgumentCopy, key: object) -> None:
    """Python has one array. Two give the same numbers for as long as they agree, as after `self.p[:] = p`."""
    what = (
        "reading an array that has been written under another name, where one name is an argument of a transform. "
        "The function has a copy of each argument, so it would not see the write"
    )
    remedy = "Pass a .copy(), or use one name for the array inside the function."
    if context.staging is not None:
        raise left_to_python(what, remedy)
    first, second = (_data(x)[key if _is_basic(key) else ...] for x in (entry.original, entry.copy))
    if not np.array_equal(first, second, equal_nan=first.dtype.kind in "fc"):
        raise unsupported(what, remedy)


def _is_basic(key: object) -> bool:
    return all(isinstance(part, int | np.integer | slice) for part in (key if type(key) is tuple else [key]))


def _data(array: object) -> Any:
    array = resolved(array) if isinstance(array, np.ndarray) else array
    array = array.unobserved() if type(array) is _Outdated else array
    return plain(array, "A comparison", "constant") if isinstance(array, Tensor) else array
