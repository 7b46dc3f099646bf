"""Built-in functions that do what an operator or a statement does, and so need the same hooks."""

import contextlib
import copy
import functools
import itertools
import operator
import os
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from numtape.array.registry import F
from numtape.capture.aliasing import argument_copies
from numtape.capture.aliasing.adoption import resolved
from numtape.capture.effects import is_outside, made, refuse
from numtape.capture.escapes import texts
from numtape.capture.escapes.caches import is_differentiated
from numtape.capture.escapes.opaque_guards import consume
from numtape.capture.escapes.values import SIMPLE, current, holds, is_tensor, unpack, use
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.objects import attributes_of, parts_of
from numtape.capture.introspection.origins import is_users_object, users_method
from numtape.capture.introspection.randomness import refusing_draws
from numtape.capture.operations import floats, library, reports
from numtape.capture.operations.attributes import attribute
from numtape.capture.operations.calls import SUBSTITUTES, as_callback, callee, library_call, special_method
from numtape.capture.operations.operators import binary, elements, in_place, item
from numtape.capture.operations.targets import Attributes, Items
from numtape.capture.overrides.stand_ins import numpys_value
from numtape.capture.state import state
from numtape.tape.cell import tick
from numtape.tape.scopes import left_to_python
from numtape.tracing.containers import CONTAINERS


def substitutes(function: Any) -> Callable[[F], F]:
    def register(substitute: F) -> F:
        SUBSTITUTES[id(function)] = substitute
        return substitute

    return register


# Attributes and variables


@substitutes(getattr)
def _getattr(owner: Any, name: str, /, *default: Any) -> Any:
    return default[0] if default and not _hasattr(owner, name) else attribute(owner, name)


@substitutes(hasattr)
def _hasattr(owner: Any, name: str, /) -> bool:
    if is_tensor(owner) and name in ("__len__", "__iter__", "__getitem__", "shape", "dtype"):
        return hasattr(numpys_value(owner), name)
    try:
        attribute(owner, name)
    except AttributeError:
        return False
    return True


@substitutes(setattr)
def _setattr(owner: Any, name: str, value: Any, /) -> None:
    Attributes(owner)[name] = value


@substitutes(delattr)
def _delattr(owner: Any, name: str, /) -> None:
    del Attributes(owner)[name]


@substitutes(vars)
def _vars(*owner: Any) -> Any:
    if not owner:
        refuse("calls vars")
        return sys._getframe(1).f_locals
    return attribute(owner[0], "__dict__") if hasattr(owner[0], "__dict__") else vars(*owner)


def _evaluate(function: Any, source: Any, /, globals: Any = None, locals: Any = None) -> Any:
    """`eval` or `exec`, whose text is code without source."""
    name = function.__name__
    refuse(f"calls {name}")
    if globals is None:
        frame = sys._getframe(1)
        globals, locals = frame.f_globals, frame.f_locals if locals is None else locals
    is_text = isinstance(source, str | bytes)
    code = compile(source.strip() if function is eval else source, "<string>", name) if is_text else source
    if state.outside is not None:
        if function is exec and is_outside(globals if locals is None else locals):
            raise left_to_python("exec in a namespace from outside the function")
        consume([FunctionType(code, globals), *(locals[x] for x in mentions(code).variables if x in (locals or ()))])
    with refusing_draws(function) if state.outside is not None else contextlib.nullcontext():
        return texts.followed(function(code, globals, locals), source)


for _evaluator in (eval, exec):
    substitutes(_evaluator)(functools.partial(_evaluate, _evaluator))


@substitutes(os.getenv)
def _getenv(key: str, default: Any = None) -> Any:
    if state.outside is not None:
        state.outside.watch((os.getenv, key), functools.partial(os.getenv, key), f"the environment variable {key}")
    return os.getenv(key, default)


@substitutes(print)
def _print(*values: Any, **options: Any) -> None:
    if state.journal is None:
        return library.call(print, *values, **options)  # type: ignore[no-any-return]
    return reports.traced_print(*values, **options)


# Identity


@substitutes(id)
def _id(value: Any, /) -> int:
    if state.outside is not None:
        if argument_copies.original_of(value) is not value:
            raise left_to_python("id() of an argument", "Compare with `is`.")
        state.outside.pin(value)
    return id(argument_copies.original_of(value))


@substitutes(hash)
def _hash(value: Any, /) -> int:
    """As a key of a cache, the hash of a point that is being differentiated must find nothing."""
    if method := special_method(value, "__hash__"):
        return hash(method())
    return hash((library.call(hash, value), tick())) if is_differentiated(value) else library.call(hash, value)


# Operators


def _by_special_method(function: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and type(args[0]) not in SIMPLE and (method := special_method(args[0], name)):
        return method()
    return library.call(function, *args, **kwargs)


for _function, _name in ((abs, "__abs__"), (bool, "__bool__"), (float, "__float__"), (len, "__len__")):
    substitutes(_function)(functools.partial(_by_special_method, _function, _name))
for _name in ("add", "sub", "mul", "truediv", "pow", "matmul"):
    substitutes(getattr(operator, _name))(functools.partial(binary, getattr(operator, _name)))
    substitutes(getattr(operator, f"i{_name}"))(functools.partial(in_place, getattr(operator, _name)))
substitutes(operator.getitem)(item)
substitutes(operator.delitem)(lambda container, key: Items(container).__delitem__(key))
substitutes(operator.setitem)(lambda container, key, value: Items(container).__setitem__(key, value))


@substitutes(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return binary(operator.pow, base, exp) if mod is None else library.call(pow, base, exp, mod)


@substitutes(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    if (is_tensor(a) or is_tensor(b)) and floats.may_raise(divmod, a, b):
        return binary(operator.floordiv, a, b), binary(operator.mod, a, b)
    return library.call(divmod, a, b)


@substitutes(sum)
def _sum(values: Any, /, start: Any = 0) -> Any:
    if type(values) in (list, tuple) and any(users_method(x, "__add__") for x in (start, *values[:1])):
        return functools.reduce(functools.partial(binary, operator.add), unpack(values), start)
    return library.call(sum, values, start)


# Iterators


@substitutes(map)
def _map(function: Any, /, *iterables: Any, **options: Any) -> Any:
    return library.call(map, as_callback(function), *iterables, **options)


@substitutes(next)
def _next(iterator: Any, /, *default: Any) -> Any:
    if (step := special_method(iterator, "__next__")) is None:
        return library.call(next, iterator, *default)
    return next(iter(step, object()), *default)


def _ordering(function: Any, /, *args: Any, **options: Any) -> Any:
    """`sorted` and its kin, which would run the user's comparisons without their hooks."""
    values = args[0] if len(args) == 1 else args
    is_listed = type(values) in (list, tuple) and options.get("key") is None
    if is_listed and any(users_method(x, name) for x in values[:1] for name in ("__lt__", "__gt__")):
        return made(function(unpack(values), **options | {"key": _Compared}))
    return library_call(function, *args, **options)


class _Compared:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __lt__(self, other: "_Compared") -> bool:
        return bool(binary(operator.lt, self._value, other._value))

    def __gt__(self, other: "_Compared") -> bool:
        return bool(binary(operator.gt, self._value, other._value))


for _order in (sorted, min, max):
    substitutes(_order)(functools.partial(_ordering, _order))


@substitutes(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    values = list(itertools.islice(use(elements(iter)), None if count < 0 else count))
    if holds(current(values), is_tensor) and len(values) >= count:
        return callee(np.array)(values, np.dtype(dtype).base)
    return library.call(np.fromiter, values, dtype, count)


@substitutes(np.ndenumerate)
def _ndenumerate(arr: Any) -> Any:
    array = callee(np.asarray)(arr)
    return made((index, item(array, index)) for index in np.ndindex(array.shape))


@substitutes(copy.deepcopy)
def _deepcopy(x: Any, memo: dict[int, Any] | None = None) -> Any:
    """A plain array that holds traced values is copied as its Tensor, however deep in the user's objects it lies."""
    memo, pending, seen = {} if memo is None else memo, [x] * bool(state.adoptions), set()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray) and is_tensor(tensor := resolved(value)):
            memo.setdefault(id(value), tensor.copy("K"))
        elif isinstance(value, CONTAINERS):
            pending += parts_of(value)
        elif is_users_object(value):
            pending += [part for _, part in attributes_of(value)]
    return made(library.call(functools.partial(copy.deepcopy, memo=memo), x))
