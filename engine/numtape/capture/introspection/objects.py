"""What a Python object holds, and whether two are alike, found out without running the user's code."""

import functools
import gc
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, MappingView
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.origins import Origin, is_users, origin, python_function
from numtape.ir import Array
from numtape.tracing.containers import CONTAINERS

MISSING: Any = object()
NUMBERS = (int, float, complex, np.generic)
IMMUTABLE = (*NUMBERS, str, bytes, range, slice, type(None), np.dtype)


def is_equal(a: Any, b: Any) -> bool:
    """Whether nothing that a function computes could tell them apart."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(is_equal, a, b))
    if isinstance(a, float | complex | np.inexact):
        return np.asarray(a).tobytes() == np.asarray(b).tobytes()
    return (is_constant(a) or isinstance(a, MethodType | BuiltinMethodType | MethodWrapperType)) and bool(a == b)


def is_constant(value: object) -> bool:
    """An instance of a user's subclass of `float`, say, may have attributes that change."""
    return isinstance(value, IMMUTABLE) and not type(value).__dictoffset__


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def cells_of(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def item_of(container: Any, key: Any) -> Any:
    """Without the entry that a `defaultdict` would add."""
    if isinstance(container, dict):
        return dict.get(container, key, MISSING)
    return list.__getitem__(container, key) if -len(container) <= key < len(container) else MISSING


def item_name(key: object) -> str:
    return f"item {key!r}" if is_constant(key) else "an item"


def parts_of(container: Any) -> tuple[Any, ...]:
    """Without the methods of a subclass, which may be the user's."""
    if isinstance(container, dict):
        kind: Any = OrderedDict if isinstance(container, OrderedDict) else dict
        return *kind.keys(container), *kind.values(container)
    return tuple(next(kind for kind in CONTAINERS if isinstance(container, kind)).__iter__(container))


def handed_out(value: object) -> list[Any]:
    """What code may get from `value` without passing through the hook for an attribute."""
    if isinstance(value, CONTAINERS):
        return list(parts_of(value))
    if isinstance(value, MappingView | MappingProxyType | np.ufunc):  # one from `frompyfunc` holds a function
        return [x for x in gc.get_referents(value) if isinstance(x, FunctionType) or type(value) is not np.ufunc]
    if isinstance(value, np.flatiter):
        return [value.base]
    if isinstance(value, MethodType | classmethod | staticmethod):
        return [getattr(value, "__self__", None), value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):  # a library's decorator holds the user's function
        return [] if is_users(value) else list(map(cell_contents, value.__closure__ or ()))
    if callable(value) and origin(type(value)) is Origin.NUMTAPE:
        return [part for _, part in attributes_of(value)]
    if isinstance(value, BuiltinMethodType | MethodWrapperType):
        return [value.__self__]
    return [_wrapped(value)] if _is_wrapper(value) else []


def _wrapped(wrapper: object) -> Any:
    return python_function(wrapper) or getattr(wrapper, "__wrapped__", None)


def _is_wrapper(value: object) -> bool:
    return callable(value) and type(value).__module__.partition(".")[0] in ("functools", "numba")


def attributes_of(value: object) -> list[tuple[str, Any]]:
    if type(value).__module__.startswith("numba."):
        return []
    members = [x for kind in type(value).__mro__ if "__slots__" in vars(kind) for x in vars(kind).values()]
    slots = [member.__name__ for member in members if isinstance(member, MemberDescriptorType)]
    own = vars(value) if type(value).__dictoffset__ else {}
    found = {**own, **{name: getattr(value, name, None) for name in slots}}
    return [(name, part) for name, part in found.items() if isinstance(name, str) and not name.startswith("__")]


def base_of(container: object) -> Any:
    """The class whose methods change the container and do no more."""
    return next(kind for kind in (OrderedDict, dict, list, set, deque) if isinstance(container, kind))


def owner_of(array: Array) -> Array:
    """The outermost array that this one is a view of."""
    owner, base = array, array.base
    while base is not None:  # `as_strided` puts another kind of object in between
        owner = base if isinstance(base, np.ndarray) else owner
        base = getattr(base, "base", None)
    return owner


def objects_within(roots: Iterable[object], parts: Callable[[Any], Iterable[object]]) -> Iterator[Any]:
    """The roots and all that their parts lead to, each once."""
    pending, seen = list(roots), {}
    while pending:
        if id(value := pending.pop()) not in seen:
            seen[id(value)] = value  # which keeps its `id` taken
            yield value
            pending += parts(value)


def class_attribute(classes: Iterable[type], name: str) -> Any:
    """That of the first class that has one, without running a descriptor. Otherwise `MISSING`."""
    return next((vars(base)[name] for base in classes if name in vars(base)), MISSING)


def referents(value: object) -> list[Any]:
    """All that code may get from `value`, short of modules, classes and what lies inside a Tensor."""
    if issubclass(type(value), (type, ModuleType, CodeType, FrameType, Tensor)):
        return []
    if type(value) is FunctionType:
        named = map(value.__globals__.get, mentions(value.__code__).variables)
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, *named]
    if type(value).__module__.startswith("numba.") and callable(value):  # the rest is Numba's whole compiler
        return [_wrapped(value)]
    if type(value) is np.ndarray:  # the collector does not look into one
        return list(value.flat) if value.dtype == object else []
    if type(value) in weakref.ProxyTypes:
        return [getattr(value, "__dict__", None)] if _is_alive(value) else []
    return [value()] if type(value) is weakref.ref else gc.get_referents(value)


def _is_alive(proxy: object) -> bool:
    try:
        return proxy.__class__ is not None
    except ReferenceError:
        return False
