"""What a traced function reads from outside its arguments, and the guards that keep its trace true.

Globals, closure variables, and the attributes and items of what those hold are guarded by identity,
or by value if they are numbers. An array that only meets traced values becomes an input of the
graph. One whose elements Python or a library has seen is guarded by its contents, in `opaque_guards`.
"""

import builtins
import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from numtape.array import DTYPES, Tensor, as_tensor, mark_read_only, storage_of
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.objects import (
    IMMUTABLE,
    MISSING,
    cell_contents,
    cells_of,
    handed_out,
    is_constant,
    is_equal,
    item_name,
    item_of,
    owner_of,
    parts_of,
)
from numtape.capture.introspection.origins import is_defined_by_hooks, is_users
from numtape.ir import Array
from numtape.tape import Cell
from numtape.tracing.containers import CONTAINERS, is_cached


class Guard(NamedTuple):
    read: Callable[[], Any]
    expected: Any
    #: What it watches, for a warning.
    subject: str


def first_broken(guards: tuple[Guard, ...]) -> Guard | None:
    for guard in guards:
        if (found := guard[0]()) is not guard[1] and not is_equal(found, guard[1]):
            return guard
    return None


class _ArrayGuard:
    """Gives whether the trace still holds. Each of the `inputs` of the graph is a view of what the place holds now."""

    def __init__(self, read: Callable[[], Any], array: Array, inputs: Sequence[Cell] | None) -> None:
        """Without `inputs` the trace depends on this very array."""
        self._read, self._array, self._shape, self._outline = read, array, array.shape, _outline(array)
        views = [(cell, _view_maker(array, cell.data)) for cell in inputs or ()]
        self._views = [(cell, view) for cell, view in views if view is not None]
        self._is_pinned = inputs is None or len(self._views) < len(views) or type(array) is not np.ndarray

    def __call__(self) -> bool:
        array = self._read()
        if array is self._array:
            return bool(array.shape == self._shape)
        if self._is_pinned or type(array) is not np.ndarray or _outline(array) != self._outline:
            return False
        for cell, view in self._views:
            cell.data = view(array)
        self._array = array
        return True


def _outline(array: Array) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.strides, array.flags.aligned


def _view_maker(array: Array, view: Array) -> Callable[[Array], Array] | None:
    """What takes the same view of another array. None if it may reach beyond that."""
    (low, high), (view_low, view_high) = map(np.lib.array_utils.byte_bounds, (array, view))
    if view_low == low and _outline(view) == _outline(array):
        return np.ndarray.view
    if not (array.flags.forc and low <= view_low and view_high <= high):
        return None
    shape, dtype, strides, offset = view.shape, view.dtype, view.strides, view.__array_interface__["data"][0] - low
    return lambda other: np.ndarray(shape, dtype, other.ravel("K"), offset, strides)


class Guards:
    def __init__(self) -> None:
        self._guards: dict[Hashable, Guard] = {}
        #: For what the function has changed, the guard that it needs only if it reads that too.
        self._dormant: dict[Hashable, Guard] = {}
        self._objects: dict[int, Any] = {}
        #: The arrays that were reached, by the `id` of the owner of their memory.
        self._arrays: dict[int, list[Array]] = {}
        self._inputs: dict[Hashable, Cell] = {}
        #: By `id`, the arrays that the trace may depend on by another way than their guards. None is all.
        self._pinned: set[int] | None = set()
        #: Each time that `is` was asked of an argument: the two sides, and the answer.
        self.identities: list[tuple[Any, Any, bool]] = []
        self.functions: dict[int, FunctionType] = {}
        #: What code without hooks has been given, the attributes that it names, and the modules and classes among it.
        self.consumed: dict[int, Any] = {}
        #: The `id`s of those of them that were reached together with code of the user's.
        self.exposing: dict[int, None] = {}
        self.attributes: dict[str, None] = {}
        self.namespaces: list[Any] = []

    def finish(self) -> tuple[Guard, ...]:
        guards = [guard for guard in self._guards.values() if guard.expected is not guard.read]
        places = Counter(id(guard.expected) for guard in guards)
        return tuple(self._following(x, places) if isinstance(x.expected, np.ndarray) else x for x in guards)

    def _following(self, guard: Guard, places: Counter[int]) -> Guard:
        array = guard.expected
        is_alone = places[id(array)] == 1 and len(self.arrays_around(array)) == 1
        is_free = (
            self._pinned is not None and id(array) not in self._pinned and (id(array), MISSING) not in self._guards
        )
        inputs = [x for x in self._inputs.values() if owner_of(x.data) is owner_of(array)]
        return Guard(_ArrayGuard(guard.read, array, inputs if is_alone and is_free else None), True, guard.subject)

    def place_of(self, array: Array) -> Callable[[], Any] | None:
        """What reads the place where this array was found. Another like it may be there at a later call."""
        return next((guard.read for guard in self._guards.values() if guard.expected is array), None)

    def read_arrays(self) -> list[Array]:
        """Those whose contents are guarded."""
        return [x for arrays in self._arrays.values() for x in arrays if (id(x), MISSING) in self._guards]

    def forget_code(self) -> None:
        """After a change that the user's code without hooks may meet, so that it is looked into again."""
        while self.exposing:
            self.consumed.pop(self.exposing.popitem()[0], None)

    def pin(self, *values: object) -> None:
        if self._pinned is not None:
            self._pinned.update(id(value) for value in values if isinstance(value, np.ndarray))

    def pin_all(self) -> None:
        self._pinned = None

    def is_outside(self, value: object) -> bool:
        if isinstance(value, np.ndarray):
            return id(owner_of(value)) in self._arrays
        return id(value) in self._objects or isinstance(value, ModuleType | type)

    def arrays_around(self, array: Array) -> list[Array]:
        """Those from outside that it may be a view of."""
        return self._arrays.get(id(owner_of(array)), [])

    def mark_outside(self, value: object) -> None:
        """Learn that `value` is older than the trace, and so is all that it hands out without a hook."""
        pending = [value]
        while pending:
            value = pending.pop()
            if isinstance(value, np.void):  # a record is a view
                self.pin(value := value.base)
            if is_constant(value) or id(value) in self._objects:
                continue
            self._objects[id(value)] = value
            if isinstance(value, np.ndarray):
                self._arrays.setdefault(id(owner_of(value)), []).append(value)
                if (attributes := getattr(value, "__dict__", None)) is not None:  # NumPy hands them on to views
                    self._objects[id(attributes)] = attributes
                    self.watch_parts(attributes)
                continue
            pending += (parts := handed_out(value))
            if not isinstance(value, list | dict):  # whose items are reached only under a guard
                self.pin(*parts)

    def is_watched(self, key: Hashable) -> bool:
        return key in self._guards and self._guards[key].expected is not self._guards[key].read

    def watch(self, key: Hashable, read: Callable[[], Any], subject: str) -> None:
        if key not in self._guards:
            self._guards[key] = self._dormant.get(key) or Guard(read, read(), subject)
            self.mark_outside(self._guards[key].expected)

    def changing(self, key: Hashable, read: Callable[[], Any], subject: str, *, is_update: bool) -> None:
        """Before a write. What is read after a plain one does not come from outside, and needs no guard."""
        self._dormant.setdefault(key, Guard(read, read() if is_update else read, subject))

    def is_changed(self, key: Hashable) -> bool:
        return key in self._dormant

    def is_count(self, key: Hashable) -> bool:
        """Whether the function has so far only updated this place, as with `+= 1`."""
        guard = self._dormant.get(key)
        return guard is not None and guard.expected is not guard.read and key not in self._guards

    def watch_attribute(self, owner: object, name: str) -> None:
        self.watch((id(owner), name), *attribute_reader(owner, name))

    def watch_entry(self, owner: object, name: str) -> None:
        """Guard what the object's own `__dict__` has under this name, which runs no code."""
        subject = attribute_reader(owner, name)[1]
        self.watch((id(owner), name, MISSING), functools.partial(vars(owner).get, name, MISSING), subject)

    def watch_class(self, kind: type, name: str, *, all_bases: bool = False) -> None:
        for base in filter(is_users, kind.__mro__):
            self.watch_entry(base, name)
            if name in vars(base) and not all_bases:
                return

    def watch_variables(self, function: FunctionType, names: tuple[str, ...]) -> list[Any]:
        """Guard the function and these of its globals and closure variables. Gives what they hold, and its defaults."""
        code, namespace = function.__code__, function.__globals__
        # The cells of a function that rewritten code has just defined are that code's own, or are guarded already.
        is_outside = self.is_outside(function) or not is_defined_by_hooks(function)
        closure = cells_of(function)
        self._objects[id(namespace)], self.functions[id(code)] = namespace, function
        if is_outside:
            self._watch_definition(function)
        if is_users(function):  # one that is unbound now may be bound at a later call
            for name in names:
                if name not in closure and name not in namespace and name not in vars(builtins):
                    self.watch(*_variable(name, closure, namespace))
        found = [function.__defaults__, function.__kwdefaults__]
        for name in (*names, *mentions(code).variables) if is_users(function) else names:
            if name in closure and not is_outside:
                if name in names:
                    found.append(cell_contents(closure[name]))
            elif name in closure or name in namespace:
                key, read, subject = _variable(name, closure, namespace)
                if name in names or not isinstance(read(), IMMUTABLE):
                    self.watch(key, read, subject)
                    found.append(read())
                else:
                    self.changing(key, read, subject, is_update=True)
        return found

    def _watch_definition(self, function: FunctionType) -> None:
        """A notebook's `%autoreload` changes a function in place."""
        self.mark_outside(function.__closure__)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name) is not None:
                self.watch((id(function), name), functools.partial(getattr, function, name), function.__name__)
        self.watch_parts(function.__kwdefaults__)

    def watch_parts(self, container: object) -> None:
        if id(container) in self._objects and isinstance(container, CONTAINERS) and not isinstance(container, tuple):
            self.watch(id(container), *parts_reader(container))

    def input_for(self, array: Array) -> Cell:
        """A storage that is older than every trace, so that compiled code reads the array itself at each call."""
        key = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
        if key not in self._inputs:
            cell = self._inputs[key] = storage_of(as_tensor(array.view()))
            cell.data, cell.born = array.view(), -1
        return self._inputs[key]

    def can_be_input(self, array: object) -> bool:
        return type(array) is np.ndarray and array.dtype in DTYPES and self.is_outside(array)

    def as_input(self, array: Array) -> Tensor:
        """A Tensor for an array from outside that is about to meet a traced value."""
        return mark_read_only(Tensor(self.input_for(array)), "it is a view of a plain array")


def attribute_reader(owner: object, name: str) -> tuple[Callable[[], Any], str]:
    title = owner.__name__ if isinstance(owner, ModuleType | type) else type(owner).__name__
    read = vars(owner).get if is_cached(type(owner), name) else functools.partial(getattr, owner)  # it computes nothing
    return functools.partial(read, name, MISSING), f"the attribute {title}.{name}"


def item_reader(container: object, key: object) -> tuple[Callable[[], Any], str]:
    return functools.partial(item_of, container, key), f"{item_name(key)} of a {type(container).__name__}"


def parts_reader(container: Any) -> tuple[Callable[[], Any], str]:
    read = tuple if type(container) is list else parts_of  # which is quicker
    return functools.partial(read, container), f"the items of a {type(container).__name__}"


def _variable(
    name: str, closure: dict[str, CellType], namespace: dict[str, Any]
) -> tuple[Hashable, Callable[[], Any], str]:
    if name in closure:
        return id(closure[name]), functools.partial(cell_contents, closure[name]), f"the closure variable {name}"
    return (id(namespace), name), functools.partial(namespace.get, name, MISSING), f"the global {name}"
