"""A library's function with its arguments, while they are being prepared for the call."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.array.labels import unlabelled
from numtape.array.registry import Implementation, entry_of
from numtape.array.subclasses import attributes_in
from numtape.capture import growing_lists
from numtape.capture.aliasing import argument_copies
from numtape.capture.aliasing.adoption import cannot_be_plain, for_writing, resolved
from numtape.capture.aliasing.argument_copies import copies
from numtape.capture.effects import changing, is_outside, made
from numtape.capture.escapes.values import beside_traced, current, holds, is_tensor, unpack, use
from numtape.capture.introspection import purity
from numtape.capture.state import state
from numtape.tape import left_to_python

DISPATCHER = type(np.sum)

#: They see whether there is a Tensor only by running through an iterator.
_REDUCERS = (max, min, math.fsum)
#: They make a new object, which the body of a loop may then change. So does every class.
_MAKERS = (sorted, iter)
_ARRAY_METHODS = {name for name in dir(np.ndarray) if callable(getattr(np.ndarray, name))}


class Call:
    __slots__ = ("args", "function", "has_tensors", "kwargs", "owner")

    def __init__(self, function: Implementation, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        #: The `owner` is what a method is bound to.
        self.function, self.owner, self.args, self.kwargs = function, owner, args, kwargs
        self.has_tensors = False

    @property
    def values(self) -> tuple[Any, ...]:
        return *self.args, *self.kwargs.values()

    @property
    def is_array_method(self) -> bool:
        return isinstance(self.owner, np.ndarray | np.generic) and self.function.__name__ in _ARRAY_METHODS

    def is_one_of(self, functions: tuple[Any, ...]) -> bool:
        """By identity, since a callable may define `==` as it likes."""
        return id(self.function) in map(id, functions)

    def convert(self, change: Callable[[Any], Any]) -> None:
        self.args = tuple(map(change, self.args))
        if self.kwargs:
            self.kwargs = {key: change(value) for key, value in self.kwargs.items()}

    def bind_to(self, owner: Any) -> None:
        self.owner, self.function = owner, getattr(owner, self.function.__name__)

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def normalize(self) -> None:
        """Give each argument the one form that the later steps know."""
        if (
            len(self.args) == 1
            and (self.is_one_of(_REDUCERS) or isinstance(self.owner, str))
            and isinstance(self.args[0], Iterator)
        ):
            self.args = (list(use(self.args[0])),)
        if state.rows and not entry_of(self.function).joins_arrays and self._is_numpys():
            self.convert(growing_lists.as_array)
        if any(type(x) is deque or is_numbas_type(x) for x in self.values) and self._is_numpys():
            self.convert(_for_numpy)

    def _is_numpys(self) -> bool:
        module = getattr(self.function, "__module__", None) or type(self.owner).__module__
        return type(self.function) is np.ufunc or module.startswith(("numpy", "numtape.array"))

    def swap_in_tensors(self) -> None:
        """Put its Tensor for each array that holds traced values, and for a plain one whose method is given any."""
        self.convert(current)
        has_tensors = holds(self.values, is_tensor)
        if self.is_array_method:
            owner = current(self.owner)
            self.bind_to(as_tensor(beside_traced(owner)) if owner is self.owner and has_tensors else owner)
        self.has_tensors = has_tensors or is_tensor(self.owner)


def is_numbas_type(value: object) -> bool:
    return type(value).__module__ == "numba.core.types.scalars"


def _for_numpy(value: Any) -> Any:
    if type(value) is deque:
        return list(unpack(value))
    return np.dtype(value.name) if is_numbas_type(value) else value


def writable(target: object, *values: object) -> Any:
    """What to write `values` into: the plain array if it can hold them, and otherwise its Tensor.

    In a body that is being traced every write is recorded, and so under `jit` is each into an array from outside.
    """
    if not isinstance(target, np.ndarray):
        return target
    if copies.by_owner:
        argument_copies.writing(target)
    is_watched = state.attempt is not None or (state.guards is not None and state.guards.is_outside(target))
    is_adopted = resolved(target) is not target  # even if nothing tracks it, its Tensor is what is read
    needs_tensor = is_watched or is_adopted or holds(tuple(map(current, values)), _is_recorded)
    return for_writing(target) if needs_tensor else target


def changing_opaquely(owner: object) -> None:
    """Before a library changes one of its objects, in a way that could be neither undone nor repeated."""
    changing(owner, f"changes a {type(owner).__name__}")
    if is_outside(owner):
        raise left_to_python(f"a change to a {type(owner).__name__} from outside the function", "Change a copy.")


def _is_recorded(value: object) -> bool:
    return is_tensor(value := unlabelled(value)) and (not isinstance(value, Tensor) or cannot_be_plain(value))


def adopt_targets(call: Call) -> None:
    if (out := call.kwargs.get("out")) is not None:
        targets = [writable(x, call.owner, *call.values) for x in (out if isinstance(out, tuple) else (out,))]
        call.kwargs = {**call.kwargs, "out": tuple(targets) if isinstance(out, tuple) else targets[0]}
    if call.args and _writes_first_argument(call):
        call.args = (writable(call.args[0], *call.values), *call.args[1:])
    if call.is_array_method and call.function.__name__ in purity.WRITING_METHODS:
        call.bind_to(writable(call.owner, *call.values))


def _writes_first_argument(call: Call) -> bool:
    return (
        entry_of(call.function).writes_first_argument
        or (isinstance(call.owner, np.ufunc) and call.function.__name__ == "at")
        or (call.function is np.nan_to_num and call.kwargs.get("copy") is False)
    )


def mark_if_new(call: Call, result: object) -> Any:
    if state.attempt is None and state.body is None:
        return result
    if call.is_array_method and call.function.__name__ == "view":
        made(attributes_in(result))
    is_new = (
        isinstance(call.function, type) or call.is_one_of(_MAKERS) or purity.name_of(call.function).endswith("copy")
    )
    return made(result) if is_new else result
