"""Where rewritten code hands a subclass of `ndarray` to `array/subclasses/`: once it holds or meets a traced value."""

import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from numtape.array import labels
from numtape.array.base import ArrayBase
from numtape.array.registry import resolve
from numtape.array.subclasses import Instance, attributes_in, calls, class_of, inherited, is_subclass, lifted, protocols
from numtape.array.subclasses.instance import Hooks, bare, call_method, instances_in, may_hold_instance, original, run
from numtape.capture.effects import changing, made
from numtape.capture.escapes.values import current, holds, is_tensor
from numtape.capture.introspection.objects import class_attribute
from numtape.capture.introspection.origins import Origin, enter_package, origin
from numtape.capture.operations.functions import rewritten
from numtape.capture.state import state
from numtape.scipy import equivalent
from numtape.tape import context

_ARRAYS = (np.ndarray, ArrayBase, Instance)


def _followed(function: Any) -> Any:
    if type(function) is not FunctionType:
        return Hooks.callee(function)
    if origin(function) is Origin.NUMTAPE:
        return function
    enter_package(function)
    return rewritten(function) or Hooks.callee(function)


def _looking_up(kind: type, name: str) -> None:
    if state.guards is not None:
        state.guards.watch_class(kind, name, all_bases=True)


Hooks.follow, Hooks.looking_up, Hooks.made, Hooks.changing = _followed, _looking_up, made, changing


def _is_traced(value: object) -> bool:
    if not is_subclass(type(value)):
        return is_tensor(current(value))
    return type(value) is Instance or current(value) is not value or any(map(is_tensor, attributes_in(value).values()))


def meet(*values: object) -> bool:
    """Whether a subclass and a traced value are among these, or one that is both."""
    return may_hold_instance(values) and any(True for _ in instances_in(values)) and holds(values, _is_traced)


def version_of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any] | None:
    """What makes this call of a library's function, unless capture can as usual."""
    values, owner = (*args, *kwargs.values()), getattr(function, "__self__", None)
    is_needed = meet(owner, *values) or (calls.makes_instances(function) and holds((owner, *values), _is_traced))
    if not is_needed and (context.staging is None or not calls.drops_class(function, values)):
        return None
    entry = resolve(function)
    is_known = (entry.tensor_override or entry.real or equivalent(function)) is not None
    if (version := calls.version_of(function, is_known, values)) is None:
        return None
    return lambda: original(version(*lifted(args), **lifted(kwargs)))


def new_zeros(*args: Any, **kwargs: Any) -> Any:
    array = np.ndarray.__new__(*args, **kwargs)
    np.asarray(array)[...] = np.zeros((), array.dtype)
    return array


def attribute(owner: Any, name: str) -> Any:
    if name in ("__class__", "__dict__"):
        return class_of(owner) if name == "__class__" else vars(owner)
    return vars(owner)[name] if _is_stored(owner, name) else lifted(owner).__getattr__(name)


def _runs_code(owner: object, name: str) -> bool:
    return hasattr(class_attribute(class_of(owner).__mro__, name), "__set__")


def _is_stored(owner: object, name: str) -> bool:
    return name in attributes_in(owner) and not _runs_code(owner, name)


def takes_attribute(owner: object, name: str) -> bool:
    return is_subclass(type(owner)) and (_is_stored(owner, name) or _is_traced(owner))


def takes_store(owner: object, name: str, value: object) -> bool:
    return is_subclass(type(owner)) and (meet(owner, value) or not _runs_code(owner, name))


def takes_operator(a: object, b: object) -> bool:
    if not may_hold_instance((a, b)) or isinstance(a, str):
        return False
    arrays = [x for x in (a, b) if isinstance(x, _ARRAYS)]
    return any(map(_is_traced, arrays)) and any(type(protocols.operand(x)) is Instance for x in arrays)


def takes_subscript(container: object, key: object) -> bool:
    return (isinstance(container, _ARRAYS) or container is np.r_ or container is np.c_) and meet(container, key)


def takes_write(target: Any, *parts: object) -> bool:
    """Under `jit` a write of plain values may need a storage too."""
    is_watched = context.staging is not None and is_subclass(type(target))
    takes_arrays = isinstance(target, _ARRAYS) or labels.is_table_class(target.__class__)
    return is_watched or (takes_arrays and meet(target, *parts))


def binary(usual: Callable[..., Any], op: Callable[..., Any], a: object, b: object) -> Any:
    if protocols.is_foreign(a) or protocols.is_foreign(b):
        return usual(op, *protocols.only_elements(a, b))
    return protocols.binary(op.__name__.rstrip("_"), a, b)


def in_place(usual: Callable[..., Any], op: Callable[..., Any], target: Any, value: object) -> Any:
    name = f"__i{op.__name__.rstrip('_')}__"
    if is_subclass(type(target)):
        result = call_method(lifted(target), name, protocols.operand(value))
    elif isinstance(target, _ARRAYS):
        result = inherited.find(name)(target, lifted(value))
    else:
        return usual(op, target, *protocols.only_elements(value))
    return protocols.binary(name[3:-2], target, value) if result is NotImplemented else original(result)


def getitem(container: Any, key: object) -> Any:
    if is_subclass(type(container)):
        return call_method(lifted(container), "__getitem__", lifted(key))
    key = bare(key) if isinstance(container, _ARRAYS) else protocols.only_elements(key)[0]
    return run(operator.getitem, container, key)


def setitem(target: Any, key: object, value: object) -> None:
    if is_subclass(type(target)):
        call_method(lifted(target), "__setitem__", lifted(key), lifted(value))
    else:
        value = bare(value) if isinstance(target, _ARRAYS) else protocols.only_elements(value)[0]
        run(operator.setitem, target, bare(key), value)
