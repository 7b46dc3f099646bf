"""Guards all that code without hooks may read of a value: a library, or a function of the user's that one calls."""

import abc
import builtins
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from numtape.array import DTYPES, Tensor
from numtape.array.labels import Carrier, LabelLibrary, library_of
from numtape.array.subclasses import Instance
from numtape.capture import growing_lists
from numtape.capture.aliasing.adoption import adoptions
from numtape.capture.guards.reads import Guards
from numtape.capture.introspection import purity
from numtape.capture.introspection.bytecode import imported, mentions
from numtape.capture.introspection.locations import attribute_location, item_location, variable
from numtape.capture.introspection.objects import (
    MISSING,
    attributes_of,
    cell_contents,
    cells_of,
    handed_out,
    is_constant,
    owner_of,
    parts_of,
)
from numtape.capture.introspection.origins import Origin, is_users, is_users_object, origin, python_function
from numtape.capture.state import state
from numtape.ir import Array
from numtape.tape import left_to_python
from numtape.tracing.containers import CONTAINERS

#: How many of a library's objects, one inside the other, are looked into. The user's have no limit.
_DEPTH = 3
#: A class with another base from a library may have any of its methods called by that.
_IDLE_BASES = (object, abc.ABC, tuple)

_CACHED = type(functools.lru_cache(len))
_PYTHONS = frozenset(
    name
    for kind in (np.ndarray, float, list, dict, property, type, Iterator)
    for name in dir(kind)
    if name.startswith("__")
) | {"__getattr__", "__missing__", "__length_hint__", "__bytes__", "__buffer__", "__fspath__"}

Parts = Iterator[tuple[Any, int]]
#: The special methods that no library calls on an object that it is handed.
NOT_CALLED = (
    "__init__",
    "__post_init__",
    "__new__",
    "__del__",
    "__enter__",
    "__exit__",
    "__init_subclass__",
    "__dir__",
)


def guard_reachable(value: object) -> None:
    if (guards := state.guards) is None:
        return
    try:
        _guard(guards, value)
    except Exception:  # the trace may go on by another way, and must then meet this refusal again
        guards.consumed.clear()
        guards.exposing.clear()
        raise


def _guard(guards: Guards, value: object) -> None:
    if id(value) not in guards.consumed:
        refuse_hidden_effects(value)
    reached, known = _walk(guards, value)
    meets_code = any(map(_may_run, reached)) or any(id(x) in guards.exposing for x in known)
    if state.journal is None or not meets_code:
        return
    if any(id(x) not in guards.exposing for x in known):  # so far only a library has had these
        guards.consumed.clear()
        reached, _ = _walk(guards, value)
    guards.exposing |= dict.fromkeys(map(id, reached))
    state.journal.expose([thing for x in reached for thing in _changeable(guards, x)])


def _may_run(value: object) -> bool:
    return isinstance(value, FunctionType) and is_users(value) and value.__name__ not in NOT_CALLED


def _walk(guards: Guards, value: object) -> tuple[list[Any], list[Any]]:
    """Guard all that can be reached. Gives what was looked into, and what had been before."""
    pending = [(value, _DEPTH)]
    reached: dict[int, Any] = {}
    known = []
    while pending:
        value, depth = pending.pop()
        if isinstance(value, np.void):  # a record is a view
            value = value.base
        if is_constant(value) or isinstance(value, Tensor | Instance) or id(value) in reached:
            continue
        if isinstance(value, Carrier) and not guards.is_outside(value):  # what it was made of is guarded already
            continue
        if id(value) in guards.consumed:
            known.append(value)
        elif not (isinstance(value, FunctionType) and hasattr(value, "has_hooks")):  # which guards what it reads
            reached[id(value)] = value
            # What the function made may gain other parts, and so is looked into each time.
            if guards.is_outside(value) and not isinstance(value, np.ndarray):
                guards.consumed[id(value)] = value
            pending += _parts(guards, value, depth)
    return list(reached.values()), known


def _changeable(guards: Guards, value: object) -> list[Any]:
    """What of this value the user's code could change."""
    if isinstance(value, np.ndarray):
        if (
            guards.is_outside(value)
            and (adoption := adoptions.by_owner.get(id(owner_of(value))))
            and adoption.is_written
        ):
            raise left_to_python(
                "code that numtape cannot follow, within reach of an array that the function has written"
            )
        return guards.arrays_around(value)
    if isinstance(value, FunctionType):
        cells = cells_of(value)
        names = mentions(value.__code__).assigned if is_users(value) else ()
        return [variable(x, cells[x]) if x in cells else item_location(value.__globals__, x) for x in names]
    if isinstance(value, ModuleType | type):
        names = tuple(x for x in guards.attributes if x in vars(value) and not x.startswith("__"))
        return [attribute_location(value, name) for name in names if is_users(value)]
    if not guards.is_outside(value) or isinstance(value, tuple):
        return []
    if isinstance(value, CONTAINERS):
        return [value]
    if not is_users_object(value):
        return []
    if type(value).__dictoffset__:
        return [vars(value)]
    return [attribute_location(value, name, is_raw=True) for name, _ in attributes_of(value)]


def guard_imports(guards: Guards) -> None:
    """No hook sees what `from module import name` gives inside a function, so it is guarded after the trace."""
    for module, name in [found for function in guards.functions.values() for found in imported(function)]:
        if _is_followed(module) and not isinstance(getattr(module, name, None), ModuleType):
            guards.watch_attribute(module, name)
            if not callable(value := getattr(module, name, None)):
                guard_reachable(value)


def _is_followed(thing: object) -> bool:
    return origin(thing) in (Origin.USER, Origin.INSTALLED)


def _parts(guards: Guards, value: object, depth: int) -> Parts:
    """Guard what `value` itself holds, and give the things that may be reached from it."""
    if isinstance(value, np.ndarray):
        for array in guards.arrays_around(value):
            yield from watch_contents(guards, (id(array), MISSING), functools.partial(np.asarray, array))
        yield from ((part, depth) for part in getattr(value, "__dict__", {}).values())
    elif isinstance(value, FunctionType) and _is_followed(value):
        yield from _of_function(guards, value, depth)
    elif isinstance(value, ModuleType | type):
        if _is_followed(value):
            guards.namespaces.append(value)
            yield from _of_namespace(guards, value, depth)
    else:
        if isinstance(value, CONTAINERS):
            growing_lists.reading(value)
            guards.watch_parts(value)
            yield from ((part, depth) for part in parts_of(value))
        if type(value) not in CONTAINERS and depth:
            yield from _of_object(guards, value, depth if is_users_object(value) else depth - 1)


def _of_function(guards: Guards, function: FunctionType, depth: int) -> Parts:
    code = mentions(function.__code__)
    if is_users(function):
        yield from ((x, _DEPTH) for x in guards.watch_variables(function, (*code.variables, *code.assigned)))
    elif depth:  # a package's private names are its caches and counters
        names = tuple(name for name in code.variables if not name.startswith("_") or _is_function(function, name))
        yield from ((x, depth - 1) for x in guards.watch_variables(function, names))
    if not guards.attributes.keys() >= set(code.attributes):
        guards.attributes |= dict.fromkeys(code.attributes)
        for namespace in guards.namespaces:
            yield from _of_namespace(guards, namespace, depth)


def _is_function(reader: FunctionType, name: str) -> bool:
    return isinstance(reader.__globals__.get(name), FunctionType)


def _of_namespace(guards: Guards, owner: ModuleType | type, depth: int) -> Parts:
    """Of a module or a class: what opaque code names, and the special methods, which it need not name."""
    bases = owner.__mro__ if isinstance(owner, type) else ()
    is_open = any(not is_users(base) and base not in _IDLE_BASES for base in bases)
    for holder in filter(_is_followed, bases or [owner]):
        for name, part in list(vars(holder).items()):
            is_code = isinstance(part, FunctionType | property)
            is_unnamed = bool(bases) and is_code and is_users(holder) and (is_open or name.startswith("__"))
            is_named = name in guards.attributes and (is_code or is_users(holder) or not name.startswith("_"))
            if is_unnamed or is_named:
                guards.watch_entry(holder, name)
                yield part, _DEPTH if is_users(holder) else depth


def _of_object(guards: Guards, value: Any, depth: int) -> Parts:
    is_outside, is_own = guards.is_outside(value), is_users_object(value)
    yield type(value), depth
    if is_outside and library_of(value.__class__) is LabelLibrary.XARRAY:
        guards.watch((id(value), MISSING), functools.partial(value.identical, value.copy(deep=True)), "an xarray")
        return
    if not is_own and is_outside and hasattr(type(value), "__array__") and not isinstance(value, np.flatiter):
        yield from watch_table(guards, (id(value), MISSING), lambda: value)
        return
    if is_outside and (isinstance(value, bytearray | memoryview) or hasattr(type(value), "buffer_info")):
        yield from watch_contents(guards, (id(value), MISSING), lambda: np.asarray(memoryview(value)))
    yield from ((part, depth) for part in handed_out(value))
    if is_outside and is_own and type(value).__dictoffset__:  # it may gain an attribute
        guards.watch((id(value), vars), functools.partial(_names_in, value), f"a {type(value).__name__}'s attributes")
    # Deep in a library's objects is state, such as caches, that comes and goes.
    kinds = object if is_own or depth >= _DEPTH - 1 else (np.ndarray, float)
    for name, part in attributes_of(value):
        if is_outside and isinstance(part, kinds):
            guards.watch_attribute(value, name)
        yield part, depth


def _names_in(value: object) -> tuple[str, ...]:
    return tuple(vars(value))


def watch_table(guards: Guards, key: object, read: Callable[[], Any]) -> list[tuple[Any, int]]:
    """Guard a library's own kind of array, with its labels if it is one of pandas."""
    for name in ("index", "columns"):
        if hasattr(getattr(read(), name, None), "is_"):
            labels = getattr(read(), name)
            guards.watch((key, name), functools.partial(_has_labels, read, name, labels), f"a table's {name}")
    return watch_contents(guards, key, lambda: np.asarray(read()))


def _has_labels(read: Callable[[], Any], name: str, labels: Any) -> bool:
    return bool(labels.is_(getattr(read(), name, None)))


def watch_contents(guards: Guards, key: object, read: Callable[[], Array]) -> list[tuple[Any, int]]:
    """Gives the elements, if they are objects."""
    if guards.is_watched(key):
        return []
    array = read()
    subject = f"the contents of an array of shape {array.shape}"
    if array.dtype != object:
        guards.watch(key, functools.partial(_holds, read, array.shape, bytearray(array.tobytes())), subject)
        return []
    guards.watch(key, lambda: tuple(read().flat), subject)
    return [(element, _DEPTH) for element in array.flat]


def _holds(read: Callable[[], Array], shape: tuple[int, ...], contents: bytearray) -> bool:
    array = read()
    # A bytearray compares itself with any contiguous buffer by `memcmp`.
    is_buffer = type(array) is np.ndarray and array.flags.c_contiguous and array.dtype in DTYPES
    return array.shape == shape and bool(contents == (array.data if is_buffer else array.tobytes()))


# The user's code that will run without hooks may also have effects that no guard would show.


def refuse_hidden_effects(value: object) -> None:
    """`value` is about to go to Python or a library, which may call it or its special methods."""
    _Search().start(value)


class _Search:
    def __init__(self) -> None:
        self._seen: set[int] = set()
        #: The objects and modules that the code has come by, and the attributes that it names.
        self._owners: list[Any] = []
        self._names: dict[str, None] = {}
        self._entry = ""

    def start(self, value: object) -> None:
        if is_constant(value) or getattr(type(value), "__module__", "") == "numpy" or id(value) in self._seen:
            return
        value = python_function(value) or value
        if isinstance(value, CONTAINERS):
            self._seen.add(id(value))
            for part in parts_of(value):
                self.start(part)
        if isinstance(value, FunctionType | MethodType) and not hasattr(value, "has_hooks"):
            function = getattr(value, "__func__", value)
            if is_users(function):
                self._entry = value.__qualname__
                self._visit(value)
        elif is_users(type(value)):
            for name, method in _special_methods(type(value)):
                self._entry = f"{type(value).__name__}.{name}"
                self._add_owner(value)
                self._visit(method)

    def _visit(self, value: object) -> None:
        """Something that the code names."""
        if value is MISSING or is_constant(value) or id(value) in self._seen:
            return
        self._seen.add(id(value))
        value = python_function(value) or value
        if isinstance(value, _CACHED):
            self._visit(value.__wrapped__)
        elif isinstance(value, MethodType | staticmethod | classmethod) and is_users(value.__func__):
            self._add_owner(getattr(value, "__self__", None))
            self._visit(value.__func__)
        elif isinstance(value, classmethod | staticmethod):
            self._visit(value.__func__)
        elif isinstance(value, property):
            self._visit(value.fget)
        elif isinstance(value, FunctionType) and is_users(value):
            self._visit_function(value)
        elif isinstance(value, ModuleType) or is_users_object(value) or (isinstance(value, type) and is_users(value)):
            self._add_owner(value)
        elif isinstance(value, purity.GENERATORS):
            raise purity.draw_refusal(value)
        elif _has_effects(value):
            raise left_to_python(
                f"{purity.name_of(value)} in {self._entry}, which Python or a library calls by itself",
                "Move it out of that function.",
            )

    def _visit_function(self, function: FunctionType) -> None:
        found = mentions(function.__code__)
        cells = cells_of(function)
        new = [name for name in found.attributes if name not in self._names]
        self._names |= dict.fromkeys(new)
        self._follow(list(self._owners), new)
        for name in found.variables:
            if name in cells:
                self._visit(cell_contents(cells[name]))
            else:
                self._visit(function.__globals__.get(name, vars(builtins).get(name, MISSING)))

    def _add_owner(self, owner: object) -> None:
        if owner is not None and not any(owner is x for x in self._owners):
            self._owners.append(owner)
            self._follow([owner], list(self._names))

    def _follow(self, owners: list[Any], names: list[str]) -> None:
        for owner in owners:
            for name in names:
                self._visit(inspect.getattr_static(owner, name, MISSING))


def _special_methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    for base in filter(is_users, kind.__mro__):
        for name, method in vars(base).items():
            if _may_be_called(name) and isinstance(method, FunctionType) and is_users(method):
                yield name, method


def _may_be_called(name: str) -> bool:
    """Whether Python or NumPy knows this special method, and computes more than a text with it."""
    is_known = name in _PYTHONS or name.startswith("__array")
    return is_known and name not in (*NOT_CALLED, "__repr__", "__str__", "__format__")


def _has_effects(value: object) -> bool:
    if origin(value if isinstance(value, FunctionType | type) else type(value)) is not Origin.LIBRARY:
        return False
    if getattr(value, "__objclass__", None) in (object, str, BaseException):  # as a subclass names their methods
        return False
    if callable(value):
        return value is not id and purity.kind_of(value) in (purity.Kind.READS, purity.Kind.UNKNOWN)
    return purity.has_hidden_state(value) or isinstance(value, Iterator)
