"""Python's built-in functions. Many do what an operator or a statement does, and so need the same hooks."""

import contextlib
import copy
import functools
import operator
import os
import sys
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, is_dynamic, is_weak, python_kind
from numtape.array.convert import result_type
from numtape.array.registry import overrides, overrides_for_tensors
from numtape.capture import growing_lists
from numtape.capture.aliasing import argument_copies
from numtape.capture.aliasing.adoption import adoptions, cannot_be_plain, resolved
from numtape.capture.effects import is_outside, made, refuse
from numtape.capture.escapes import texts
from numtape.capture.escapes.caches import is_differentiated
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.escapes.values import SIMPLE, is_tensor, is_traced, numpys_value, python_number, unpack
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.objects import attributes_of, objects_within, parts_of
from numtape.capture.introspection.origins import is_users_object, users_method
from numtape.capture.introspection.purity import refusing_draws
from numtape.capture.operations import library, numbers, reports
from numtape.capture.operations.attributes import attribute
from numtape.capture.operations.calls import as_callback, library_call, special_method
from numtape.capture.operations.operators import binary, in_place, item
from numtape.capture.operations.targets import Attributes, Items
from numtape.capture.state import state
from numtape.errors import message
from numtape.tape import left_to_python, tick
from numtape.tape.effects import in_python
from numtape.tracing.containers import CONTAINERS

# Attributes and variables


@overrides(getattr)
def _getattr(owner: object, name: str, /, *default: object) -> Any:
    return default[0] if default and not _hasattr(owner, name) else attribute(owner, name)


@overrides(hasattr)
def _hasattr(owner: object, name: str, /) -> bool:
    if is_tensor(owner) and name in ("__len__", "__iter__", "__getitem__", "shape", "dtype"):
        return hasattr(numpys_value(owner), name)
    try:
        attribute(owner, name)
    except AttributeError:
        return False
    return True


@overrides(setattr)
def _setattr(owner: object, name: str, value: object, /) -> None:
    Attributes(owner)[name] = value


@overrides(delattr)
def _delattr(owner: object, name: str, /) -> None:
    del Attributes(owner)[name]


@overrides(vars)
def _vars(*owner: object) -> Any:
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
    if state.guards is not None:
        if function is exec and is_outside(globals if locals is None else locals):
            raise left_to_python("exec in a namespace from outside the function")
        guard_reachable(
            [FunctionType(code, globals), *(locals[x] for x in mentions(code).variables if x in (locals or ()))]
        )
    with refusing_draws(function) if state.guards is not None else contextlib.nullcontext():
        return texts.followed(function(code, globals, locals), source)


for _evaluator in (eval, exec):
    overrides(_evaluator)(functools.partial(_evaluate, _evaluator))


@overrides(os.getenv)
def _getenv(key: str, default: object = None) -> Any:
    if state.guards is not None:
        state.guards.watch((os.getenv, key), functools.partial(os.getenv, key), f"the environment variable {key}")
    return os.getenv(key, default)


@overrides(print)
def _print(*values: object, **options: Any) -> None:
    if state.journal is None:
        return in_python(lambda: library.call(print, *values, **options))  # type: ignore[no-any-return]
    return reports.traced_print(*values, **options)


# Identity


@overrides(id)
def _id(value: object, /) -> int:
    if state.guards is not None:
        if argument_copies.original_of(value) is not value:
            raise left_to_python("id() of an argument", "Compare with `is`.")
        state.guards.pin(value)
    return id(argument_copies.original_of(value))


@overrides(hash)
def _hash(value: object, /) -> int:
    """As a key of a cache, the hash of a point that is being differentiated must find nothing."""
    if method := special_method(value, "__hash__"):
        return hash(method())
    return hash((library.call(hash, value), tick())) if is_differentiated(value) else library.call(hash, value)


# Operators


def _by_special_method(function: object, name: str, /, *args: object, **kwargs: object) -> Any:
    if len(args) == 1 and type(args[0]) not in SIMPLE and (method := special_method(args[0], name)):
        return method()
    return library.call(function, *args, **kwargs)


overrides(abs)(functools.partial(_by_special_method, abs, "__abs__"))
for _name in ("add", "sub", "mul", "truediv", "pow", "matmul"):
    overrides(getattr(operator, _name))(functools.partial(binary, getattr(operator, _name)))
    overrides(getattr(operator, f"i{_name}"))(functools.partial(in_place, getattr(operator, _name)))
overrides(operator.getitem)(item)
overrides(operator.delitem)(lambda container, key: Items(container).__delitem__(key))
overrides(operator.setitem)(lambda container, key, value: Items(container).__setitem__(key, value))


@overrides(pow)
def _pow(base: object, exp: object, mod: object = None) -> Any:
    return binary(operator.pow, base, exp) if mod is None else library.call(pow, base, exp, mod)


@overrides(divmod)
def _divmod(a: object, b: object, /) -> Any:
    if (is_tensor(a) or is_tensor(b)) and numbers.may_raise(divmod, a, b):
        return binary(operator.floordiv, a, b), binary(operator.mod, a, b)
    return library.call(divmod, a, b)


# Numbers


def _to_number(dtype: type, value: object, *others: object) -> Any:
    """`int` and `bool` are piecewise constant, so a value with data gives the real thing."""
    if others or not isinstance(value, Tensor) or not (cannot_be_plain if dtype is float else is_traced)(value):
        return NotImplemented
    if value.dtype.kind == "c" and dtype is not bool:
        raise TypeError(message(f"{dtype.__name__}() argument must be a real number, not complex"))
    return numbers.to_int(value) if dtype is int else python_number(value != 0 if dtype is bool else value, dtype)


overrides_for_tensors(int)(functools.partial(_to_number, int))
for _kind in (float, bool):
    _converter = functools.partial(_by_special_method, _kind, f"__{_kind.__name__}__")
    overrides(_kind, with_tensors=functools.partial(_to_number, _kind))(_converter)


@overrides_for_tensors(complex)
def _complex(real: object = 0, imag: Any = 0) -> Any:
    return python_number(as_tensor(real + 1j * imag), complex)


@overrides_for_tensors(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return numbers.to_int(np.rint(number)) if is_traced(number) else NotImplemented
    is_pythons = python_kind(number) and not state.is_numba
    return numbers.rounded(number, operator.index(ndigits)) if is_pythons else NotImplemented


# Questions about a value


@overrides_for_tensors(isinstance)
def _isinstance(x: object, kinds: Any) -> bool:
    """A traced number is a Tensor, but is not `Iterable` for that."""
    return isinstance(numpys_value(x), kinds) or (isinstance(x, kinds) and not isinstance(np.empty(0), kinds))


@overrides_for_tensors(type)
def _type(x: object, *rest: object) -> Any:
    return NotImplemented if rest else type(numpys_value(x))


@overrides(len, with_tensors=lambda x: x.shape[0] if is_dynamic(x) else NotImplemented)
def _len(*args: object, **kwargs: object) -> Any:
    if len(args) == 1 and (rows := growing_lists.rows_of(args[0])) is not None:
        return rows.size()
    return _by_special_method(len, "__len__", *args, **kwargs)


# Iterators and reductions


@overrides(map)
def _map(function: object, /, *iterables: object, **options: object) -> Any:
    return library.call(map, as_callback(function), *iterables, **options)


@overrides(next)
def _next(iterator: object, /, *default: object) -> Any:
    if (step := special_method(iterator, "__next__")) is None:
        return library.call(next, iterator, *default)
    return next(iter(step, object()), *default)


def _ordering(function: Any, /, *args: Any, **options: object) -> Any:
    """`sorted` and its kin, which would run the user's comparisons without their hooks."""
    if function is not sorted and len(args) == 1 and not options:
        args = (_numbers_as_array(args[0]),)
    values = args[0] if len(args) == 1 else args
    is_listed = type(values) in (list, tuple) and options.get("key") is None
    if is_listed and any(users_method(x, name) for x in values[:1] for name in ("__lt__", "__gt__")):
        return made(function(unpack(values), **options | {"key": _Compared}))
    return library_call(function, *args, **options)


def _numbers_as_array(values: object) -> Any:
    """For a list that a native loop has filled."""
    rows = growing_lists.rows_of(values)
    return values if rows is None or rows.outline.structure.kind else growing_lists.as_array(values)


class _Compared:
    def __init__(self, value: object) -> None:
        self._value = value

    def __lt__(self, other: "_Compared") -> bool:
        return bool(binary(operator.lt, self._value, other._value))

    def __gt__(self, other: "_Compared") -> bool:
        return bool(binary(operator.gt, self._value, other._value))


def _extremum(ufunc: np.ufunc, reduction: Callable[..., Any], *args: object, **options: object) -> Any:
    """Unlike Python's, ties share the derivative. As in Python's, only a NaN that comes first wins."""
    values: Any = args[0] if len(args) == 1 else args
    if options or np.ndim(values[0] if isinstance(values, list | tuple) and values else 0):
        return NotImplemented
    if is_tensor(values):
        if values.ndim != 1 or values.dtype.kind != "f":
            return reduction(values) if values.ndim == 1 else NotImplemented
        return reduction(np.where(np.isnan(values), values[0], values))

    def better(best: Any, other: Any) -> Any:
        if not (is_tensor(best) or is_tensor(other)):
            return reduction([best, other]).item() if other == other else best
        chosen = ufunc(best, other)
        if chosen.dtype.kind == "f" and (is_tensor(other) or other != other):
            chosen = np.where(np.isnan(other), best, chosen)[()]
        is_pythons = all(is_weak(x) or type(x) in (int, float) for x in (best, other))
        return python_number(chosen, result_type(chosen)) if is_pythons else chosen

    return functools.reduce(better, values)


overrides(sorted)(functools.partial(_ordering, sorted))
overrides(max, with_tensors=functools.partial(_extremum, np.maximum, np.max))(functools.partial(_ordering, max))
overrides(min, with_tensors=functools.partial(_extremum, np.minimum, np.min))(functools.partial(_ordering, min))


def _quantifier(reduction: Callable[..., Any], values: Iterable[Any]) -> Any:
    array: Any = values if is_tensor(values) else as_tensor(values)
    return python_number(reduction(array), bool) if array.ndim == 1 and is_traced(array) else NotImplemented


overrides_for_tensors(any)(functools.partial(_quantifier, np.any))
overrides_for_tensors(all)(functools.partial(_quantifier, np.all))


def _sum_of_rows(values: Any, /, start: object = 0) -> Any:
    return start + np.sum(values, axis=0) if is_tensor(values) and values.ndim else NotImplemented


@overrides(sum, with_tensors=_sum_of_rows)
def _sum(values: Any, /, start: object = 0) -> Any:
    values = _numbers_as_array(values)
    if type(values) in (list, tuple) and any(users_method(x, "__add__") for x in (start, *values[:1])):
        return functools.reduce(functools.partial(binary, operator.add), unpack(values), start)
    return library.call(sum, values, start)


# Copies


@overrides(copy.deepcopy)
def _deepcopy(x: object, memo: dict[int, Any] | None = None) -> Any:
    """A plain array that holds traced values is copied as its Tensor, however deep in the user's objects it lies."""
    memo = {} if memo is None else memo
    for value in objects_within([x] if adoptions.by_owner else [], _users_parts):
        if isinstance(value, np.ndarray) and is_tensor(tensor := resolved(value)):
            memo.setdefault(id(value), tensor.copy("K"))
    return made(library.call(functools.partial(copy.deepcopy, memo=memo), x))


def _users_parts(value: object) -> Iterable[object]:
    if isinstance(value, CONTAINERS):
        return parts_of(value)
    return [part for _, part in attributes_of(value)] if is_users_object(value) else []
