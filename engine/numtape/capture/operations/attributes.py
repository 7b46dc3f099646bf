"""Reading an attribute in rewritten code."""

import functools
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from numtape.array.escape import OWN_RULE
from numtape.capture.effects import assign, is_foldable
from numtape.capture.escapes.opaque_guards import guard_reachable, watch_table
from numtape.capture.escapes.queries import guarded_call
from numtape.capture.escapes.values import SIMPLE, is_tensor, numpys_class, use
from numtape.capture.guards.reads import Guards
from numtape.capture.introspection.locations import attribute_location
from numtape.capture.introspection.objects import IMMUTABLE, MISSING, class_attribute, is_equal
from numtape.capture.introspection.origins import Origin, is_users, origin, users_method
from numtape.capture.introspection.purity import draw_refusal, has_hidden_state
from numtape.capture.operations import sparse, subclasses, tables
from numtape.capture.operations.calls import callee, is_followed, special_method
from numtape.capture.state import state
from numtape.errors import UnsupportedAttributeError, message

#: The attributes of an array that give away none of its elements.
_OUTLINE = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags", "T", "mT", "real", "imag")
#: Library code looks for these on any array.
_PROTOCOL = ("__array_wrap__", "__array_namespace__", "__array_interface__", "__array_struct__")


def _unwrapped(array: Any, context: object = None, return_scalar: bool = False) -> Any:
    return array[()] if return_scalar else array


def attribute(owner: object, name: str) -> Any:
    kind, guards = type(owner), state.guards
    if name == "__class__" and is_tensor(owner):
        return numpys_class(owner)
    if name in _PROTOCOL and is_tensor(owner):
        if name == "__array_wrap__":
            return _unwrapped
        if name == "__array_namespace__":
            return np.empty(0).__array_namespace__
        raise UnsupportedAttributeError(message(f"numtape does not support ndarray.{name} on a Tensor.", OWN_RULE))
    if kind in SIMPLE or (kind is ModuleType and guards is None) or kind in (list, dict, set) or is_tensor(owner):
        return getattr(owner, name)
    if state.seeded and id(owner) in state.seeded and not is_foldable(owner) and not callable(getattr(owner, name)):
        raise draw_refusal(owner)  # its state is out of date
    if state.drawn and id(owner) in state.drawn:
        raise draw_refusal(owner)
    if name in tables.ATTRIBUTES and (value := tables.attribute(owner, name)) is not None:
        return value
    if name in sparse.VIEWS and sparse.meet(owner):
        return getattr(sparse.operand(owner), name)
    if kind is not np.ndarray and subclasses.takes_attribute(owner, name):
        return subclasses.attribute(owner, name)
    if isinstance(owner, np.ndarray):
        if kind is not np.ndarray and is_users(kind) and (value := _computed(owner, name)) is not MISSING:
            return value
        # A method's call takes care of the array that it is bound to.
        is_data = name not in _OUTLINE and not callable(getattr(kind, name, None))
        return getattr(use(owner) if is_data and name != "flat" else owner, name)
    if guards is not None and users_method(owner, "__getattribute__"):
        return getattr(use(owner), name)
    if (is_users(kind) or _computes_from_traced(owner, name)) and (value := _computed(owner, name)) is not MISSING:
        return value
    if guards is not None and (is_users(kind) or not isinstance(owner, IMMUTABLE)):
        _watch(guards, owner, name)
    return getattr(owner, name)


def _computes_from_traced(owner: object, name: str) -> bool:
    """For a library's object: whether this is a property, which may meet a traced value in it."""
    found = getattr(type(owner), name, None)
    return is_followed(getattr(found, "fget" if type(found) is property else "func", None), owner)


def raw_attribute(owner: object, name: str) -> Any:
    """As `object.__getattribute__`."""
    return object.__getattribute__(use(owner), name)


def _computed(owner: object, name: str) -> Any:
    """The value, if code of the user's computes it. That code is rewritten, and so guards what it reads."""
    kind, guards = type(owner), state.guards
    found = class_attribute(kind.__mro__, name)
    is_own = name in getattr(owner, "__dict__", ()) if kind.__dictoffset__ else False
    is_outside = guards is not None and guards.is_outside(owner)
    if guards is not None and not (is_outside and is_own):
        guards.watch_class(kind, name)
    if type(found) is property and is_followed(found.fget, owner):
        return callee(found.fget)(owner)
    if type(found) is functools.cached_property and not is_own and is_followed(found.func, owner):
        if guards is not None and is_outside:
            guards.watch_attribute(owner, name)
        assign(attribute_location(owner, name, is_raw=True), value := callee(found.func)(owner))
        return value
    if type(found) is functools.singledispatchmethod:
        return functools.partial(_dispatched, found.dispatcher, owner)
    if (getter := special_method(found, "__get__", owner)) and (hasattr(found, "__set__") or not is_own):
        return getter(owner, kind)
    if found is MISSING and not is_own and (fallback := special_method(owner, "__getattr__")):
        if guards is not None and is_outside and kind.__dictoffset__:
            guards.watch_entry(owner, name)
        return fallback(name)
    return MISSING


def _dispatched(dispatcher: Any, owner: object, first: object, /, *args: object, **kwargs: object) -> Any:
    method = guarded_call(dispatcher.dispatch, numpys_class(first))
    return callee(method.__get__(owner, type(owner)))(first, *args, **kwargs)


def _watch(guards: Guards, owner: object, name: str) -> None:
    if isinstance(owner, super):
        guards.watch_class(owner.__self_class__, name, all_bases=True)  # type: ignore[attr-defined]
    elif isinstance(owner, ModuleType | type) and not is_users(owner):
        value = getattr(owner, name, None)
        is_setting = origin(owner) is Origin.INSTALLED and not isinstance(value, ModuleType) and not callable(value)
        is_state = isinstance(value, Mapping | list) or (not callable(value) and has_hidden_state(value))
        if is_setting or is_state:  # as `os.environ` and `sys.stdout` are
            guards.watch_attribute(owner, name)
    elif not guards.is_outside(owner):
        if origin(type(owner)) is Origin.INSTALLED and not name.startswith("_"):  # its class is older
            guards.watch_attribute(type(owner), name)
            guard_reachable(getattr(type(owner), name, None))
    elif is_equal(getattr(owner, name, MISSING), getattr(owner, name, MISSING)):
        guards.watch_attribute(owner, name)
    elif has_hidden_state(owner):
        guarded_call(getattr, owner, name)
    elif not watch_column(owner, name):  # it is made anew each time, from whatever the object holds
        guard_reachable(owner)


def watch_column(table: Any, name: object) -> bool:
    """Guard one column of a DataFrame from outside, if this is one. To compare the whole of it takes long."""
    guards = state.guards
    is_table = guards is not None and guards.is_outside(table) and type(table).__name__ == "DataFrame"
    if guards is None or not (is_table and type(name) is str and name in table.columns):
        return False
    guard_reachable([part for part, _ in watch_table(guards, (id(table), name), functools.partial(table.get, name))])
    return True
