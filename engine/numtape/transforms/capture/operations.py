"""Operators, subscripts and attributes in rewritten code."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.dispatch import FUNCTIONS
from numtape.array.tensor import Scalar, Tensor
from numtape.tape.scopes import context
from numtape.transforms.capture import histories, integers, tables, twins
from numtape.transforms.capture.adoption import adopted, can_adopt, resolved, storage_of
from numtape.transforms.capture.attributes import attribute, watch_column
from numtape.transforms.capture.calls import callee, special_method
from numtape.transforms.capture.effects import (
    Location,
    attribute_location,
    changing,
    item_location,
    made,
    storing,
)
from numtape.transforms.capture.library import writable
from numtape.transforms.capture.origins import enter_package, is_users
from numtape.transforms.capture.outside import IMMUTABLE, attribute_reader, item_reader, parts_reader
from numtape.transforms.capture.scipy_names import sparse_operator
from numtape.transforms.capture.state import state
from numtape.transforms.capture.values import SIMPLE, beside_traced, current, holds, is_tensor, is_traced, unpack, use

Operator = Callable[[Any, Any], Any]

_NUMBERS = SIMPLE - {str}
_NUMBERS_AND_ARRAYS = _NUMBERS | {np.ndarray}
_SWAPPED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def binary(op: Operator, a: Any, b: Any) -> Any:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        is_weak = (type(a) is Scalar and a._weak) or (type(b) is Scalar and b._weak)
        return integers.checked(op, a, b) if is_weak and integers.may_differ(op, a, b) else op(a, b)
    if context.staging is None and type(a) in _NUMBERS_AND_ARRAYS and type(b) in _NUMBERS_AND_ARRAYS:
        return op(current(a), current(b))
    name = op.__name__.rstrip("_")
    for owner, method, other in ((a, name, b), (b, _SWAPPED.get(name, f"r{name}"), a)):
        if is_tensor(other) and type(owner) is not np.ndarray:
            enter_package(type(owner))
        if (special := special_method(owner, f"__{method}__")) and (result := special(other)) is not NotImplemented:
            return result
    a, b = current(a), current(b)
    if (result := tables.operate(op, a, b)) is not NotImplemented:
        return result
    if isinstance(a, str) and op is operator.mod:
        return a % _for_text(use(b))
    if not (is_tensor(a) or is_tensor(b)):
        joins = isinstance(a, list | tuple) and op is not operator.eq and not isinstance(b, np.ndarray | np.generic)
        return made(op(*map(unpack if joins else use, (a, b))))
    if op is operator.mul and isinstance(b if is_tensor(a) else a, list | tuple | str):
        a, b = (operator.index(x) if isinstance(x, Scalar) and x.dtype.kind == "i" else x for x in (a, b))
    a, b = map(beside_traced if is_traced(a) or is_traced(b) else use, (a, b))
    if op is operator.matmul or op is operator.mul:
        if (result := sparse_operator(op, a, b)) is not NotImplemented:
            return result
        if op is operator.matmul and not is_tensor(a):
            return as_tensor(a) @ b  # pandas would convert the Tensor itself
    return op(a, b)


def unary(op: Callable[[Any], Any], value: Any) -> Any:
    if type(value) not in SIMPLE and (method := special_method(value, f"__{op.__name__}__")):
        return method()
    return op(use(value))


def _for_text(value: Any) -> Any:
    """Text carries no gradient, so `%` may have the data."""
    if type(value) is tuple:
        return tuple(map(_for_text, value))
    data = value._shown() if isinstance(value, Tensor) else None
    return value if data is None else data[()]


def in_place(op: Operator, target: Any, value: Any) -> Any:
    name = op.__name__.rstrip("_")
    if isinstance(target, Scalar) and target._read_only and context.staging is not None:
        context.staging.announce(target._storage)  # where it is a 0-d array, this is a write
    if isinstance(target, (*IMMUTABLE, tuple, Scalar)):
        return binary(op, target, value)
    if special := special_method(target, f"__i{name}__"):
        return special(value)
    if not hasattr(type(target), f"__i{name}__"):
        return binary(op, target, value)
    if tables.is_subscript(target, value):
        return tables.in_place(op, target, value)
    array, value = writable(target, value), current(value)
    if not (is_tensor(array) or isinstance(array, np.ndarray)):
        _changing(target)
        return getattr(operator, f"i{name}")(target, unpack(value))
    result = getattr(operator, f"i{name}")(array, beside_traced(value) if is_traced(array) else use(value))
    return target if result is array else result


def _changing(container: Any) -> None:
    changing(container, f"changes a {type(container).__name__}")
    if state.outside is not None and isinstance(container, list | dict | set) and state.outside.has(container):
        state.outside.changing(id(container), *parts_reader(container), is_update=True)


# Subscripts


def item(container: Any, key: Any) -> Any:
    if type(container) is Tensor and (
        type(key) in SIMPLE or (type(key) is tuple and SIMPLE.issuperset(map(type, key)))
    ):
        return container[key]
    if tables.is_subscript(container, key):
        return tables.getitem(container, key)
    key = tables.bare(key) if isinstance(container, np.ndarray | Tensor | type(np.r_) | type(np.c_)) else key
    if isinstance(container, np.flatiter):
        container = _flat(container, resolved(container.base) if state.adoptions else container.base, key)
    if isinstance(container, np.ndarray):
        return _array_item(container, use(key))
    if type(container) not in (list, tuple, dict) and (method := special_method(container, "__getitem__")):
        return method(key)
    if isinstance(container, list | tuple | dict):
        return _container_item(container, key)
    if watch_column(container, key):
        return container[key]
    key = use(key)
    if (container is np.r_ or container is np.c_) and holds(key, is_tensor):
        return FUNCTIONS["r_"](container, key)
    return use(container)[key]


def _flat(iterator: Any, array: Any, key: Any) -> Any:
    return as_tensor(use(array)).flat if is_tensor(array) or holds(key, is_traced) else iterator


def _array_item(array: Any, key: Any) -> Any:
    if state.adoptions and is_tensor(tensor := resolved(array)):
        return tensor[key]
    if context.staging is None or not holds(key, is_traced):
        result = array[key]
        if state.outside is not None and not (isinstance(result, np.ndarray) and np.may_share_memory(result, array)):
            use(array)
        return result
    source = as_tensor(beside_traced(array))
    result = source[key]
    is_view = not isinstance(result, Scalar) and storage_of(getattr(result, "padded", result)) is storage_of(source)
    # A view must see later writes, and may take some.
    return adopted(array)[key] if is_view and array.flags.writeable and can_adopt(array) else result


def _container_item(container: Any, key: Any) -> Any:
    histories.reading(container)
    kinds = set(map(type, container)) if isinstance(container, list | tuple) and is_traced(key) else set()
    if len(kinds) == 1 and kinds <= {int, float, bool, np.float64, np.float32, np.int64}:
        element = as_tensor(np.array(unpack(container)))[key]
        element._weak = kinds <= {int, float, bool}
        return element
    if state.outside is not None and not isinstance(container, tuple) and state.outside.has(container):
        if isinstance(container, dict) or isinstance(key, int):
            state.outside.watch((id(container), key), *item_reader(container, key))
        else:
            unpack(container)
    if isinstance(container, dict) and hasattr(container, "__missing__") and key not in container:
        _changing(container)
    return made(container[key]) if type(key) is slice else container[key]


def elements(iterable: Any) -> Any:
    """What to iterate over. An array may be adopted halfway through, so each element is fetched anew."""
    if type(iterable) is np.ndarray and iterable.ndim:
        return map(functools.partial(item, iterable), range(len(iterable)))
    method = special_method(iterable, "__iter__")
    return made(method()) if method and not isinstance(iterable, Iterator) else unpack(iterable)


# Stores


class _Target:
    """The left side of an assignment, short of its last subscript or attribute."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def updating(self, key: Any) -> Callable[[Operator, Any], None]:
        """For `+=` and its kin. A count that is only ever updated is nothing that the trace depends on."""
        is_count = self._changing(key, is_update=True)
        old = self._peek(key) if is_count else self._read(key)
        if state.outside is not None and is_count and not isinstance(old, IMMUTABLE):
            old = self._read(key)
        return lambda op, value: self.__setitem__(key, in_place(op, old, value))

    def _changing(self, key: Any, *, is_update: bool) -> bool:
        """Tell the guards of a store, and give whether it is to something that they watch."""
        outside, reader = state.outside, self._reader(key)
        if outside is None or reader is None or not outside.has(self._owner):
            return False
        outside.changing((id(self._owner), _from_the_start(self._owner, key)), *reader, is_update=is_update)
        return True

    def _reader(self, key: Any) -> tuple[Callable[[], Any], str] | None:
        raise NotImplementedError

    def _read(self, key: Any) -> Any:
        raise NotImplementedError

    def _peek(self, key: Any) -> Any:
        raise NotImplementedError

    def __setitem__(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def _store(self, location: Location, key: Any, value: Any) -> None:
        if location.get() is not value:  # `self.u += du` ends by storing the same array
            histories.reading(self._owner)
            twins.changing(self._owner)
            storing(location)
            self._changing(key, is_update=False)
        location.put(value)


def _from_the_start(owner: Any, key: Any) -> Any:
    return key + len(owner) if type(owner) is list and key < 0 else key


class Items(_Target):
    __slots__ = ()

    def _reader(self, key: Any) -> tuple[Callable[[], Any], str] | None:
        is_single = type(self._owner) is dict or (type(self._owner) is list and isinstance(key, int))
        return item_reader(self._owner, key) if is_single else None

    def _read(self, key: Any) -> Any:
        return item(self._owner, key)

    def _peek(self, key: Any) -> Any:
        return self._owner[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        owner = self._owner
        if isinstance(owner, np.flatiter):
            owner = _flat(owner, writable(owner.base, key, value), key)
        if tables.is_subscript(owner, key, value):
            tables.setitem(owner, key, value)
        elif isinstance(owner, np.ndarray) or is_tensor(owner) or owner is not self._owner:
            key, value = tables.bare((key, value))
            target, value = writable(owner, key, value), current(value)
            target[use(key)] = beside_traced(value) if is_traced(target) else use(value)
        elif self._reader(key) is not None:
            self._store(item_location(owner, key), key, value)
        elif method := special_method(owner, "__setitem__"):
            method(key, value)
        else:
            _changing(owner)
            owner[use(key)] = value if isinstance(owner, list | dict) else use(value)

    def __delitem__(self, key: Any) -> None:
        _changing(self._owner)
        del self._owner[key]


class Attributes(_Target):
    __slots__ = ()

    def _reader(self, key: str) -> tuple[Callable[[], Any], str] | None:
        is_property = isinstance(getattr(type(self._owner), key, None), property)
        return None if is_property or isinstance(self._owner, np.ndarray) else attribute_reader(self._owner, key)

    def _read(self, key: str) -> Any:
        return attribute(self._owner, key)

    def _peek(self, key: str) -> Any:
        return getattr(self._owner, key)

    def __setitem__(self, key: str, value: Any) -> None:
        owner = self._owner
        descriptor = getattr(type(owner), key, None)
        if isinstance(owner, np.ndarray) and key in ("real", "imag", "flat"):
            Items(getattr(owner, key))[:] = value
        elif tables.is_column(owner, key):
            Items(owner)[key] = value
        elif type(descriptor) is property and descriptor.fset is not None and is_users(descriptor.fset):
            callee(descriptor.fset)(owner, value)
        elif method := special_method(owner, "__setattr__"):
            method(key, value)
        elif self._reader(key) is not None and not is_tensor(owner):
            self._store(attribute_location(owner, key), key, value)
        else:
            _changing(owner)
            setattr(owner, key, value)

    def __delitem__(self, key: str) -> None:
        _changing(self._owner)
        delattr(self._owner, key)
