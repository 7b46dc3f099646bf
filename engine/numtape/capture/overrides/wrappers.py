"""A library's callables that hold a function of the user's, and would run it without its hooks."""

import functools
import operator
from collections.abc import Callable
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from numtape.array.registry import unwraps
from numtape.capture.aliasing.adoption import cannot_be_plain
from numtape.capture.effects import refuse
from numtape.capture.escapes.queries import guarded_call
from numtape.capture.escapes.values import current, holds, is_tensor, numpys_class
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.objects import cell_contents
from numtape.capture.introspection.origins import Origin, is_defined_by_hooks, is_users, is_users_object, origin
from numtape.capture.operations import library, subclasses, tables
from numtape.capture.operations.attributes import attribute, raw_attribute
from numtape.capture.operations.calls import as_numba, callee
from numtape.capture.operations.operators import item
from numtape.capture.operations.targets import RawAttributes, RawItems
from numtape.capture.overrides import vectorize
from numtape.capture.state import state
from numtape.tape import context, left_to_python


def _may_hold_tensors(function: object) -> bool:
    return isinstance(function, MethodType) or (isinstance(function, FunctionType) and is_defined_by_hooks(function))


@unwraps(FunctionType)
def _decorated(wrapper: FunctionType) -> Callable[..., Any] | None:
    """From `singledispatch`, `contextmanager` or `np.errstate`, say."""
    inner = getattr(wrapper, "__wrapped__", None)
    if not (isinstance(inner, FunctionType) and is_users(inner) and origin(wrapper) is Origin.LIBRARY):
        return None
    if dispatch := getattr(wrapper, "dispatch", None):
        return functools.partial(_dispatched, dispatch)
    cells = wrapper.__closure__ or ()
    if not any(cell_contents(cell) is inner for cell in cells):
        return None
    cells = tuple(CellType(callee(inner)) if cell_contents(cell) is inner else cell for cell in cells)
    copy = FunctionType(wrapper.__code__, wrapper.__globals__, wrapper.__name__, wrapper.__defaults__, cells)
    copy.__kwdefaults__ = wrapper.__kwdefaults__
    return copy


def _dispatched(dispatch: Callable[[type], Any], first: object, /, *args: object, **kwargs: object) -> Any:
    return callee(guarded_call(dispatch, numpys_class(first)))(first, *args, **kwargs)


@unwraps(type(functools.cache(len)))
def _cached(wrapper: Any) -> Callable[..., Any]:
    def call(*args: object, **kwargs: object) -> Any:
        given = tuple(map(current, (*args, *kwargs.values())))
        is_fresh = state.guards is not None and any(
            is_users_object(x) and not state.guards.is_outside(x) for x in given
        )
        if is_fresh or holds(given, is_tensor) or _may_hold_tensors(wrapper.__wrapped__):
            return _remembered(wrapper, args, kwargs)
        if state.guards is not None:  # the cache is the truth, and asking it again is quick
            if isinstance(inner := wrapper.__wrapped__, FunctionType) and mentions(inner.__code__).assigned:
                raise left_to_python(f"the assignments that the cached function {inner.__name__} makes outside itself")
            key = (id(wrapper), args, *kwargs.items())
            state.guards.watch(key, functools.partial(wrapper, *args, **kwargs), f"the result of {wrapper.__name__}")
        return wrapper(*args, **kwargs)

    return call


def _remembered(wrapper: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A traced value must not enter a cache that outlives it, so there is one for the transform and for each body."""
    if holds(args, lambda x: is_tensor(x) and x.dtype.kind in "iu"):
        refuse(f"looks a counter up in the cache of {wrapper.__name__}")  # the recursion would have no end
    cache = state.caches.setdefault((wrapper, context.staging, context.transforms), {})
    key = (*kwargs, *((type(x), id(x) if holds(x, is_tensor) else x) for x in (*args, *kwargs.values())))
    if key not in cache:
        cache[key] = callee(wrapper.__wrapped__)(*args, **kwargs), args, kwargs
    return cache[key][0]


@unwraps(BuiltinMethodType)
def _clearing(method: Any) -> Callable[..., Any] | None:
    def clear() -> None:
        state.caches.clear()
        library.call(method)

    return clear if method.__name__ == "cache_clear" else None


@unwraps(np.vectorize)
def _numpys_vectorized(wrapper: Any) -> Callable[..., Any] | None:
    if wrapper.signature is not None or not callable(wrapper.pyfunc):
        return None

    def call(*args: object, **kwargs: object) -> Any:
        given = {key: tables.bare(current(x)) for key, x in (*enumerate(args), *kwargs.items())}
        mapped = {key: x for key, x in given.items() if key not in wrapper.excluded}
        is_numeric = all(holds(x, is_tensor) or np.asarray(x).dtype.kind in "biufc" for x in mapped.values())
        is_needed = holds(list(given.values()), is_tensor) or _may_hold_tensors(wrapper.pyfunc)
        if not (mapped and is_numeric and is_needed) or "O" in (wrapper.otypes or ""):
            return library.call(wrapper, *args, **kwargs)
        function = functools.partial(vectorize.with_some, wrapper.pyfunc, given, tuple(mapped))
        return callee(vectorize.mapped)(function, tuple(mapped.values()), wrapper.otypes)

    return call


@unwraps("numba.np.ufunc.dufunc.DUFunc")
def _numbas_vectorized(wrapper: Any) -> Callable[..., Any]:
    def call(*args: object, **kwargs: object) -> Any:
        if kwargs or len(args) != wrapper.nin or not holds(current(args), cannot_be_plain):
            return library.call(wrapper, *args, **kwargs)
        arrays = tuple(map(callee(np.asarray), args))
        dtypes = [array.dtype for array in arrays]
        declared = wrapper.ufunc.resolve_dtypes((*dtypes, None))[-1:] if wrapper._frozen else None
        return as_numba(callee(vectorize.mapped), wrapper.__wrapped__, arrays, declared, np.result_type(*dtypes))[()]

    return call


@unwraps(*(f"numba.core.types.scalars.{name}" for name in ("Float", "Integer", "Boolean", "Complex")))
def _numbas_cast(kind: Any) -> Any:
    return callee(np.dtype(kind.name).type)


@unwraps(MethodDescriptorType, WrapperDescriptorType)
def _unbound(method: Any) -> Callable[..., Any]:
    """`np.ndarray.sum(x)` is `x.sum()`, and `list.append(a, x)` is nearly `a.append(x)`."""

    def call(owner: object, /, *args: object, **kwargs: object) -> Any:
        if method.__objclass__ is np.ndarray and subclasses.meet(owner, *args):
            return library.call(method, owner, *args, **kwargs)
        is_array = method.__objclass__ is np.ndarray and (is_tensor(owner) or type(owner) is np.ndarray)
        return callee(getattr(owner, method.__name__) if is_array else method.__get__(owner))(*args, **kwargs)

    return call


@unwraps(MethodWrapperType)
def _slot(method: Any) -> Callable[..., Any] | None:
    """What a class's own `__setattr__` or `__setitem__` ends in, or a key such as `scores.__getitem__`."""
    owner, name = method.__self__, method.__name__
    if method.__objclass__ is object and name in ("__setattr__", "__delattr__"):
        return getattr(RawAttributes(owner), name.replace("attr", "item"))  # type: ignore[no-any-return]
    if isinstance(owner, list | dict) and name in ("__setitem__", "__delitem__"):
        return getattr(RawItems(owner), name)  # type: ignore[no-any-return]
    if method.__objclass__ is object and name == "__getattribute__":
        return functools.partial(raw_attribute, owner)
    if method.__objclass__ is object and name in ("__init__", "__init_subclass__"):
        return method  # type: ignore[no-any-return]
    return None


@unwraps(operator.itemgetter, operator.attrgetter)
def _getter(getter: object) -> Callable[..., Any]:
    def get(owner: object, key: Any) -> Any:
        if type(getter) is operator.itemgetter:
            return item(owner, key)
        return functools.reduce(attribute, key.split("."), owner)

    keys = getter.__reduce__()[1]
    return lambda owner: get(owner, keys[0]) if len(keys) == 1 else tuple(get(owner, key) for key in keys)
