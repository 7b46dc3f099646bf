"""The left sides of assignments, `+=` and `del` in rewritten code."""

import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor
from numtape.array.keys import has_traced_step
from numtape.array.subclasses import Instance, lifted
from numtape.capture import growing_lists
from numtape.capture.aliasing import container_aliases
from numtape.capture.effects import changing, deleting, is_outside, storing
from numtape.capture.escapes.caches import storing_entry
from numtape.capture.escapes.values import (
    SIMPLE,
    beside_traced,
    current,
    holds,
    is_tensor,
    is_traced,
    unpack,
    use,
    use_key,
    watch_store,
)
from numtape.capture.guards.reads import attribute_reader
from numtape.capture.introspection.locations import Location, attribute_location, item_location, variable
from numtape.capture.introspection.objects import MISSING, class_attribute, is_constant
from numtape.capture.introspection.origins import Origin, is_users, origin
from numtape.capture.operations import sparse, subclasses, tables
from numtape.capture.operations.arguments import changing_opaquely, writable
from numtape.capture.operations.attributes import attribute
from numtape.capture.operations.calls import callee, is_followed, special_method
from numtape.capture.operations.containers import change
from numtape.capture.operations.operators import Operator, flat, in_place, index, item
from numtape.capture.state import state
from numtape.errors import unsupported
from numtape.ir import Array
from numtape.scipy.sparse.traced import TracedSparse
from numtape.tape import context
from numtape.tracing.containers import CONTAINERS

_ARRAYS = (np.ndarray, Tensor)


class _Target:
    """The left side of an assignment, short of its last subscript or attribute."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def updating(self, key: Any) -> Callable[[Operator, Any], None]:
        """For `+=` and its kin. A count that is only ever updated is nothing that the trace depends on."""
        location = None if state.guards is None else self._location(key)
        may_move = isinstance(self._owner, list) and type(key) is int and key < 0  # the operand may append
        if location is not None and is_outside(location.owner) and not may_move and self._is_count(location):
            self._tell_guards(key, is_update=True)
            old = location.get()
            return lambda op, value: self._count(location, key, op, old, value)
        old = self._read(key)
        return lambda op, value: self._finish_update(key, old, in_place(op, old, value))

    def _is_count(self, location: Location) -> bool:
        assert state.guards is not None
        value = location.get()
        return is_constant(value) or (state.guards.is_count(location.key) and is_traced(value) and not value.shape)

    def _count(self, location: Location, key: Any, op: Operator, old: object, value: object) -> None:
        guards, journal = state.guards, state.journal
        assert guards is not None and journal is not None
        is_number = is_constant(value) or isinstance(value, Scalar)
        is_blind = guards.is_count(location.key) and location.get() is old and is_number
        if not is_blind or (state.attempt is not None and is_traced(old)):  # a body carries it from its first value
            self._read(key)
        new = in_place(op, old, value)
        if is_blind and state.attempt is None:
            journal.updating(location, op, value)
            location.put(new)
        else:
            self._store(location, key, new)

    def _finish_update(self, key: Any, old: object, new: object) -> None:
        """`self.u += du` ends by storing the array that is there already."""
        location = None if new is not old or state.guards is None else self._location(key)
        if location is None or location.own_value() is not new:
            self[key] = new

    def _store(self, location: Location, key: Any, value: object) -> None:
        if state.attempt is not None and location.own_value() is value:
            self._read(key)  # with this guard, a body need not repeat the store
            return
        if context.staging is not None:
            growing_lists.reading(self._owner)
            container_aliases.changing(self._owner)
            storing(location)
            self._tell_guards(key, is_update=False)
        elif state.forgotten and isinstance(self._owner, dict):
            storing_entry(self._owner, key, value)
        location.put(value)

    def _delete(self, location: Location) -> None:
        changing(location.owner, f"deletes {location.name}")
        deleting(location)
        location.remove()

    def _location(self, key: Any) -> Location | None:
        """None unless a store to this key just stores."""
        raise NotImplementedError

    def _tell_guards(self, key: Any, *, is_update: bool) -> None:
        raise NotImplementedError

    def _read(self, key: Any) -> Any:
        raise NotImplementedError

    def __setitem__(self, key: Any, value: object) -> None:
        raise NotImplementedError


class RawItems(_Target):
    """Those of a list or a dict, whatever methods a subclass has."""

    __slots__ = ()

    def _location(self, key: Any) -> Location | None:
        owner = self._owner
        if isinstance(owner, dict):
            return item_location(owner, use_key(key))
        is_position = isinstance(owner, list) and isinstance(key, int | np.integer)
        return item_location(owner, operator.index(key)) if is_position else None

    def _tell_guards(self, key: Any, *, is_update: bool) -> None:
        watch_store(self._owner, key if isinstance(self._owner, dict) else operator.index(key), is_update=is_update)

    def _read(self, key: object) -> Any:
        return item(self._owner, key)

    def __setitem__(self, key: object, value: object) -> None:
        if (location := RawItems._location(self, key)) is not None:
            self._store(location, key, value)
        else:
            value = list(unpack(value)) if type(key) is slice else value
            change(self._owner, self._method("__setitem__"), index(key), value)

    def __delitem__(self, key: object) -> None:
        if isinstance(self._owner, dict):
            self._delete(item_location(self._owner, use_key(key)))
        else:
            change(self._owner, self._method("__delitem__"), index(key))

    def _method(self, name: str) -> Any:
        kind = next(base for base in type(self._owner).__mro__ if base in CONTAINERS)
        return getattr(kind, name).__get__(self._owner)


class Items(RawItems):
    __slots__ = ()

    def updating(self, key: Any) -> Callable[[Operator, Any], None]:
        if context.staging is None or not isinstance(self._owner, _ARRAYS) or not has_traced_step(index(key)):
            return super().updating(key)
        self._read(key)  # for its errors
        # Such a slice only stands in for a view, and so takes no write. A view would show what the operand writes.
        return lambda op, value: self.__setitem__(key, in_place(op, self._read(key).copy(), value))

    def _location(self, key: object) -> Location | None:
        kind = type(self._owner)
        if kind is not dict and kind is not list and not _stores_plainly(kind):
            return None
        return super()._location(key)

    def __setitem__(self, key: object, value: object) -> None:
        owner = self._owner
        if context.staging is None and type(owner) in _ARRAYS and type(key) is int and type(value) in SIMPLE:
            writable(owner, value)[key] = value  # the commonest store of an eager loop
            return
        if isinstance(owner, np.flatiter):
            owner = flat(owner, writable(owner.base, key, value), key)
        if type(owner) is np.ndarray and owner.dtype == object:
            _store_objects(owner, index(key), current(value))
        elif sparse.meet(owner, value):
            sparse.write(owner, lambda matrix: matrix.__setitem__(index(key), sparse.operand(value)))
        elif subclasses.takes_write(owner, key, value):
            subclasses.setitem(owner, key, value)
        elif tables.is_subscript(owner, key, value):
            tables.setitem(owner, key, value)
        elif (
            type(owner) is not np.ndarray
            and not is_tensor(owner)
            and (method := special_method(owner, "__setitem__", key, value))
        ):
            method(key, value)
        elif isinstance(owner, np.ndarray | np.flatiter) or is_tensor(owner) or owner is not self._owner:
            key, value = tables.bare((key, value))
            target, value = writable(owner, key, value), current(value)
            target[index(key)] = beside_traced(value) if is_traced(target) else use(value)
        elif isinstance(owner, list | dict | deque) and _stores_plainly(type(owner)):
            super().__setitem__(key, value)
        else:
            changing_opaquely(owner)
            use(owner)[index(key)] = use(value)

    def __delitem__(self, key: Any) -> None:
        owner = self._owner
        if method := special_method(owner, "__delitem__"):
            method(key)
        elif isinstance(owner, list | dict | deque) and _stores_plainly(type(owner)):
            super().__delitem__(key)
        else:
            changing_opaquely(owner)
            del owner[key]


def _store_objects(array: Array, key: Any, value: Any) -> None:
    """An array of objects is a container. It holds a Tensor as it is, where NumPy would ask for its elements."""
    changing_opaquely(array)
    is_spread = isinstance(np.empty(array.shape, bool)[key], np.ndarray)
    if is_spread and holds(value, lambda x: is_tensor(x) or isinstance(x, Instance)):
        parts = list(unpack(value)) if isinstance(value, list | tuple) or value.ndim else [value]
        if len({np.shape(part) for part in parts}) == 1 and np.ndim(parts[0]) and np.ndim(array[key]) > 1:
            raise unsupported("this assignment to an array of objects", "Assign its elements one by one.")
        value = np.fromiter(parts, object, len(parts))
    array[key] = value


def _stores_plainly(kind: type) -> bool:
    holder = next((base for base in kind.__mro__ if "__setitem__" in vars(base)), None)
    return holder in (list, dict, deque, OrderedDict)


class RawAttributes(_Target):
    """As `object.__setattr__` and `object.__delattr__` reach them."""

    __slots__ = ()
    _is_raw = True

    def _location(self, key: str) -> Location | None:
        owner, descriptor = self._owner, _descriptor(self._owner, key)
        if isinstance(owner, np.ndarray) or is_tensor(owner) or descriptor is not None:
            return None
        return attribute_location(owner, key, is_raw=self._is_raw)

    def _tell_guards(self, key: str, *, is_update: bool) -> None:
        if state.guards is not None and is_outside(self._owner):
            state.guards.changing((id(self._owner), key), *attribute_reader(self._owner, key), is_update=is_update)

    def _read(self, key: str) -> Any:
        return attribute(self._owner, key)

    def __setitem__(self, key: str, value: Any) -> None:
        owner, descriptor = self._owner, _descriptor(self._owner, key)
        if isinstance(owner, np.ndarray) and key in ("real", "imag", "flat"):
            Items(getattr(owner, key))[:] = value
        elif type(descriptor) is property and is_followed(descriptor.fset, owner, value):
            self._watch_class(key)
            callee(descriptor.fset)(owner, value)
        elif method := special_method(descriptor, "__set__", owner, value):
            self._watch_class(key)
            method(owner, value)
        elif (location := self._location(key)) is not None:
            self._store(location, key, value)
        else:
            self._changing_opaquely()
            (object.__setattr__ if self._is_raw else setattr)(owner, key, value)

    def __delitem__(self, key: str) -> None:
        owner, descriptor = self._owner, _descriptor(self._owner, key)
        if type(descriptor) is property and descriptor.fdel is not None and is_users(descriptor.fdel):
            callee(descriptor.fdel)(owner)
        elif method := special_method(descriptor, "__delete__"):
            method(owner)
        elif (location := self._location(key)) is not None:
            self._delete(location)
        else:
            self._changing_opaquely()
            (object.__delattr__ if self._is_raw else delattr)(owner, key)

    def _watch_class(self, key: str) -> None:
        if state.guards is not None:
            state.guards.watch_class(type(self._owner), key)

    def _changing_opaquely(self) -> None:
        if is_tensor(self._owner):  # the trace keeps `.grad` itself
            changing(self._owner, "changes a Tensor")
        else:
            changing_opaquely(self._owner)


def _descriptor(owner: object, name: str) -> Any:
    """What runs code in place of a store. A slot only stores."""
    found = class_attribute(type(owner).__mro__, name)
    return found if hasattr(type(found), "__set__") and type(found) is not MemberDescriptorType else None


class Attributes(RawAttributes):
    __slots__ = ()
    _is_raw = False

    def _location(self, key: str) -> Location | None:
        setter = type(self._owner).__setattr__
        runs_code = isinstance(setter, FunctionType) and origin(setter) is not Origin.NUMTAPE
        return None if runs_code else super()._location(key)

    def __setitem__(self, key: str, value: Any) -> None:
        if tables.is_column(self._owner, key):
            Items(self._owner)[key] = value
        elif subclasses.takes_store(self._owner, key, value):
            setattr(lifted(self._owner), key, value)
        elif isinstance(self._owner, TracedSparse):
            super().__setitem__(key, use(value))
        elif method := special_method(self._owner, "__setattr__", value):
            method(key, value)
        else:
            super().__setitem__(key, value)

    def __delitem__(self, key: str) -> None:
        if method := special_method(self._owner, "__delattr__"):
            method(key)
        else:
            super().__delitem__(key)


class Shared(_Target):
    """The `global` and `nonlocal` names. The owner is a function that reads the one in question."""

    __slots__ = ()

    def _location(self, key: str) -> Location:
        reader = self._owner
        if reader.__closure__ is None:
            return item_location(reader.__globals__, key)._replace(name=f"the global {key}")
        return variable(key, reader.__closure__[0], owner=reader.__closure__[0])

    def _tell_guards(self, key: str, *, is_update: bool) -> None:
        if state.guards is not None and is_outside((location := self._location(key)).owner):
            state.guards.changing(location.key, location.get, location.name, is_update=is_update)

    def _read(self, key: str) -> Any:
        if state.guards is not None and is_outside((location := self._location(key)).owner):
            state.guards.watch(location.key, location.get, location.name)
        return self._owner()

    def __setitem__(self, key: str, value: Any) -> None:
        self._store(self._location(key), key, value)

    def __delitem__(self, key: str) -> None:
        if self._location(key).get() is MISSING:
            self._read(key)  # which raises Python's NameError
        self._delete(self._location(key))

    def assigned(self, key: str, value: object) -> Any:
        """For `:=`."""
        self[key] = value
        return value
