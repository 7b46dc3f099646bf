"""What a traced function reads from outside its arguments, and the guards that keep its trace true.

Globals, closure variables, and the attributes and items of what those hold are guarded by identity,
or by value if they are numbers. An array that only meets traced values becomes an input of the
graph. One whose elements Python or a library has seen is guarded by its contents.
"""

import dis
import functools
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from numtape.array.base import DTYPES
from numtape.array.convert import as_tensor
from numtape.array.tensor import Tensor
from numtape.ir import Array
from numtape.tape.cell import Cell
from numtape.transforms.capture.adoption import owner_of
from numtape.transforms.capture.origins import Origin, is_users, origin, python_function

MISSING: Any = object()
NUMBERS = (int, float, complex, np.generic)
IMMUTABLE = (*NUMBERS, str, bytes, range, slice, type(None), np.dtype)
CONTAINERS = (list, tuple, dict, set, deque)

#: How far into an object that a library was given its attributes are guarded.
_DEPTH = 3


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


def is_equal(a: Any, b: Any) -> bool:
    """Whether nothing that a function computes could tell them apart."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(is_equal, a, b))
    if isinstance(a, float | complex | np.inexact):
        return np.asarray(a).tobytes() == np.asarray(b).tobytes()
    return isinstance(a, (*IMMUTABLE, MethodType)) and bool(a == b)


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def item_of(container: Any, key: Any) -> Any:
    """Without the entry that a `defaultdict` would add."""
    if isinstance(container, dict):
        return container.get(key, MISSING)
    return container[key] if -len(container) <= key < len(container) else MISSING


def parts_of(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


class Outside:
    def __init__(self) -> None:
        self._guards: dict[Hashable, Guard] = {}
        #: For what the function has changed, the guard that it needs only if it reads that too.
        self._dormant: dict[Hashable, Guard] = {}
        self._objects: dict[int, Any] = {}
        #: The arrays that were reached, by the `id` of the owner of their memory.
        self._arrays: dict[int, list[Array]] = {}
        self._inputs: dict[Hashable, Cell] = {}
        self._consumed: dict[int, Any] = {}

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(guard for guard in self._guards.values() if guard.expected is not guard.read)

    def has(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return id(owner_of(value)) in self._arrays
        return id(value) in self._objects or isinstance(value, ModuleType | type)

    def note(self, value: Any) -> None:
        """Learn that `value` is older than the trace, and so is all that it hands out without a hook."""
        pending = [value]
        while pending:
            if isinstance(value := pending.pop(), IMMUTABLE) or id(value) in self._objects:
                continue
            self._objects[id(value)] = value
            if isinstance(value, np.ndarray):
                self._arrays.setdefault(id(owner_of(value)), []).append(value)
            else:
                pending += _handed_out(value)

    def watch(self, key: Hashable, read: Callable[[], Any], subject: str) -> None:
        if key not in self._guards:
            self._guards[key] = self._dormant.get(key) or Guard(read, read(), subject)
            self.note(self._guards[key].expected)

    def changing(self, key: Hashable, read: Callable[[], Any], subject: str, *, is_update: bool) -> None:
        """Before a write. What is read after a plain one does not come from outside, and needs no guard."""
        self._dormant.setdefault(key, Guard(read, read() if is_update else read, subject))

    def watch_attribute(self, owner: Any, name: str) -> None:
        self.watch((id(owner), name), *attribute_reader(owner, name))

    def watch_variables(self, function: FunctionType, names: tuple[str, ...] | None, *, cells: bool) -> list[Any]:
        """Guard the globals, and if asked the closure variables, that the function reads. Gives their values."""
        code, namespace = function.__code__, function.__globals__
        closure = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        found = [function.__defaults__, function.__kwdefaults__] if cells else []
        self.note(found)
        for name in tuple(_names_read(code)) if names is None else names:
            if name in closure and cells:
                read: Callable[[], Any] = functools.partial(cell_contents, closure[name])
                self.watch(id(closure[name]), read, f"the closure variable {name}")
            elif name in namespace and name not in closure:
                read = functools.partial(namespace.get, name, MISSING)
                self.watch((id(namespace), name), read, f"the global {name}")
            else:
                continue
            found.append(read())
        return found

    def watch_parts(self, container: Any) -> None:
        if id(container) in self._objects and not isinstance(container, tuple):
            self.watch(id(container), *parts_reader(container))

    def consume(self, value: Any, depth: int = _DEPTH) -> None:
        """Guard all of `value` that code without hooks may have read."""
        if isinstance(value, (*IMMUTABLE, Tensor)):
            return
        if isinstance(value, np.ndarray):
            for array in self._arrays.get(id(owner_of(value)), ()):
                self._watch_contents(array, array.view)
        elif id(value) in self._consumed:
            return
        elif isinstance(value, CONTAINERS):
            self._consume_container(value, depth)
        elif depth:
            self._consume_object(value, depth - 1)

    def _consume_container(self, container: Any, depth: int) -> None:
        self.watch_parts(container)
        self._consumed[id(container)] = container
        for part in parts_of(container):
            self.consume(part, depth)
        if id(container) not in self._objects:  # it may gain others
            del self._consumed[id(container)]

    def _consume_object(self, value: Any, depth: int) -> None:
        is_outside = self.has(value)
        if is_outside:
            self._consumed[id(value)] = value
        if isinstance(value, FunctionType) and is_users(value):
            self.consume(self.watch_variables(value, None, cells=is_outside), _DEPTH)
        elif isinstance(value, ModuleType | type) and not is_users(value):
            return
        elif is_outside and hasattr(type(value), "__array__"):
            self._watch_contents(value, functools.partial(np.asarray, value))
        elif is_outside and isinstance(value, bytearray | memoryview) | hasattr(value, "buffer_info"):
            self._watch_contents(value, functools.partial(np.frombuffer, value, np.uint8))
        else:
            self.consume(_handed_out(value), depth)
            # A library's own objects have state, such as caches, that comes and goes.
            kinds = (np.ndarray, float) if depth < _DEPTH - 1 and not is_users(type(value)) else object
            for name, part in _attributes(value):
                if is_outside and isinstance(part, kinds):
                    self.watch_attribute(value, name)
                self.consume(part, depth)

    def _watch_contents(self, source: Any, read: Callable[[], Array]) -> None:
        if (key := (id(source), MISSING)) not in self._guards:
            array = read()
            subject = f"the contents of an array of shape {array.shape}"
            self._guards[key] = Guard(functools.partial(_holds, read, bytearray(array.tobytes())), True, subject)

    def input_for(self, array: Array) -> Cell:
        """A storage that is older than every trace, so that compiled code reads the array itself at each call."""
        key = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
        if key not in self._inputs:
            cell = self._inputs[key] = as_tensor(array.view())._storage
            cell.data, cell.born = array.view(), -1
        return self._inputs[key]

    def as_input(self, array: Array) -> Any:
        """A Tensor for an array from outside that is about to meet a traced value."""
        if not self.has(array):
            return array
        if type(array) is not np.ndarray or array.dtype not in DTYPES:
            self.consume(array)
            return array
        tensor = Tensor(self.input_for(array))
        tensor._read_only = "it is a view of a plain array"
        return tensor

    def is_input(self, cell: Cell) -> bool:
        return cell.born < 0


def attribute_reader(owner: Any, name: str) -> tuple[Callable[[], Any], str]:
    title = owner.__name__ if isinstance(owner, ModuleType | type) else type(owner).__name__
    return functools.partial(getattr, owner, name, MISSING), f"the attribute {title}.{name}"


def item_reader(container: Any, key: Any) -> tuple[Callable[[], Any], str]:
    return functools.partial(item_of, container, key), f"item {key!r} of a {type(container).__name__}"


def parts_reader(container: Any) -> tuple[Callable[[], Any], str]:
    return functools.partial(parts_of, container), f"the items of a {type(container).__name__}"


def _holds(read: Callable[[], Array], contents: bytearray) -> bool:
    array = read()
    # A bytearray compares itself with any contiguous buffer by `memcmp`.
    return bool(contents == (array.data if array.flags.c_contiguous and array.dtype in DTYPES else array.tobytes()))


def _handed_out(value: Any) -> list[Any]:
    if isinstance(value, CONTAINERS):
        return list(parts_of(value))
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):  # a transform's result holds the user's function
        return [] if is_users(value) else list(map(cell_contents, value.__closure__ or ()))
    if callable(value) and origin(type(value)) is Origin.NUMTAPE:
        return [part for _, part in _attributes(value)]
    owner = getattr(value, "__self__", None) if isinstance(value, type(len)) else None
    return [part for part in (owner, python_function(value)) if part is not None]


def _attributes(value: Any) -> list[tuple[str, Any]]:
    if python_function(value) is not None:
        return []
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    found = {**getattr(value, "__dict__", {}), **{name: getattr(value, name, None) for name in slots}}
    return [(name, part) for name, part in found.items() if isinstance(name, str) and not name.startswith("__")]


def _names_read(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _names_read(instruction.argval)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            yield instruction.argval
