"""Versions of Python's and NumPy's functions that would make a Tensor plain, for calls that have one."""

import builtins
import cmath
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import special

from numtape.array.base import RaggedBase
from numtape.array.convert import as_tensor, memory_order, result_type
from numtape.array.functions.guards import checked
from numtape.array.internal import is_weak, python_kind, view_layout
from numtape.array.ragged import making
from numtape.array.registry import F
from numtape.array.tensor import Scalar, Tensor
from numtape.capture.aliasing.adoption import is_tracked
from numtape.capture.escapes.concrete import plain_if_possible
from numtape.capture.escapes.values import holds, is_tensor, is_traced, python_number
from numtape.capture.operations import floats
from numtape.capture.state import state
from numtape.errors import message

#: By the function that each stands in for. One that returns NotImplemented leaves the call to the original.
STAND_INS: dict[Any, Callable[..., Any]] = {}


def stands_in_for(*functions: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        STAND_INS.update(dict.fromkeys(functions, function))
        return function

    return register


# Making arrays


@stands_in_for(np.array)
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Any:
    if isinstance(object, RaggedBase):
        return object.astype(dtype or object.dtype) if copy or dtype else object  # type: ignore[attr-defined]
    array: Any = as_tensor(object)
    is_scalar = array.ndim == 0 and isinstance(array, Scalar)
    order = order or "K"
    fits = order.upper() in "KA" or view_layout(array).is_dense(memory_order(array, order))
    needs_copy = is_scalar or not fits or (dtype is not None and np.dtype(dtype) != array.dtype)
    if needs_copy and copy is False:
        raise ValueError(message("Unable to avoid copy while creating an array as requested."))
    if needs_copy or (copy and array is object):
        array = np.copy(array.astype(dtype or array.dtype, copy=False), order)
    return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array


@stands_in_for(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _array(a, dtype, copy=copy, order=order)


@stands_in_for(np.asarray_chkfinite)
def _asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    array = _asarray(a, dtype, order)
    return checked(array, np.isfinite(array), "array must not contain infs or NaNs")


stands_in_for(np.ascontiguousarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1))
stands_in_for(np.asfortranarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1))


@stands_in_for(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    if holds(shape := plain_if_possible(shape), is_traced):
        return making.full(shape, fill_value, dtype)
    if not isinstance(fill_value := as_tensor(fill_value), Tensor):
        return NotImplemented
    return np.full_like(fill_value, fill_value, dtype, order, shape=tuple(map(operator.index, np.atleast_1d(shape))))


def _of_traced_length(make: Callable[..., Any]) -> Callable[..., Any]:
    def stand_in(*args: Any, **options: Any) -> Any:
        is_ours = options.keys() <= {"dtype", "k"} and holds(args := plain_if_possible(args), is_traced)
        return make(*args, **options) if is_ours else NotImplemented

    return stand_in


stands_in_for(np.zeros, np.empty)(_of_traced_length(lambda shape, dtype=float: making.full(shape, 0.0, dtype)))
stands_in_for(np.ones)(_of_traced_length(lambda shape, dtype=float: making.full(shape, 1.0, dtype)))
stands_in_for(np.eye)(_of_traced_length(making.eye))
stands_in_for(np.identity)(_of_traced_length(lambda n, dtype=float: making.eye(n, dtype=dtype)))
stands_in_for(np.arange)(_of_traced_length(making.arange))


@stands_in_for(np.full_like)
def _full_like(a: Any, fill_value: Any, *args: Any, **options: Any) -> Any:
    return np.full_like(as_tensor(a), fill_value, *args, **options)


def _converted(dtype: Any, value: Any) -> Any:
    tensor: Any = value if isinstance(value, RaggedBase) else as_tensor(value)
    return tensor.astype(dtype)[()] if tensor.ndim == 0 else tensor.astype(dtype)


STAND_INS |= {np.dtype(code).type: functools.partial(_converted, np.dtype(code)) for code in "?bhilqBHILQfdFD"}


stands_in_for(np.ndenumerate)(lambda arr: ((index, arr[index]) for index in np.ndindex(arr.shape)))


# Python's numbers


def _to_number(dtype: type, value: Any, *others: Any) -> Any:
    """`int` and `bool` are piecewise constant, so a value with data gives the real thing."""
    if others or not isinstance(value, Tensor) or not (is_tracked if dtype is float else is_traced)(value):
        return NotImplemented
    if value.dtype.kind == "c" and dtype is not bool:
        raise TypeError(message(f"{dtype.__name__}() argument must be a real number, not complex"))
    return floats.to_int(value) if dtype is int else python_number(value != 0 if dtype is bool else value, dtype)


STAND_INS |= {kind: functools.partial(_to_number, kind) for kind in (float, int, bool)}
stands_in_for(complex)(lambda real=0, imag=0: python_number(as_tensor(real + 1j * imag), complex))


def item(tensor: Any, *position: Any) -> Any:
    element = tensor.reshape(-1)[position] if len(position) == 1 else tensor[position] if position else tensor
    return python_number(element, {"b": bool, "f": float, "c": complex}.get(tensor.dtype.kind, int))


def tolist(tensor: Any) -> Any:
    return [tolist(part) for part in tensor] if tensor.ndim else item(tensor)


def _stand_in_for_math(original: Any, function: Callable[..., Any], result: type = float, given: type = float) -> None:
    def stand_in(*args: Any) -> Any:
        numbers = [python_number(x, given) if is_tensor(x) else given(x) for x in args]
        return _as_python(floats.math_call(original, function, numbers), result)

    STAND_INS[original] = stand_in


def _as_python(value: Any, kind: type) -> Any:
    if kind in (int, bool) and not is_traced(value):
        return kind(value)
    return floats.to_int(value) if kind is int else python_number(value, kind)


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_SAME_NAME = (
    *("exp", "exp2", "expm1", "log2", "log10", "log1p", "sqrt", "cbrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "fabs", "fmod", "copysign", "degrees", "radians"),
)
for _name in _SAME_NAME:
    _stand_in_for_math(getattr(math, _name), getattr(np, _name))
    if hasattr(cmath, _name):
        _stand_in_for_math(getattr(cmath, _name), getattr(np, _name), complex, complex)
for _name in ("floor", "ceil", "trunc"):
    _stand_in_for_math(getattr(math, _name), getattr(np, _name), int)
for _name in ("isnan", "isinf", "isfinite"):
    _stand_in_for_math(getattr(math, _name), getattr(np, _name), bool)
for _name in ("erf", "erfc", "gamma"):
    _stand_in_for_math(getattr(math, _name), getattr(special, _name))
_stand_in_for_math(math.log, _log)
_stand_in_for_math(math.pow, np.power)
_stand_in_for_math(math.lgamma, special.gammaln)
_stand_in_for_math(math.hypot, lambda *sides: functools.reduce(np.hypot, sides, 0.0))
_stand_in_for_math(math.remainder, lambda x, y: x - y * np.rint(x / y))
_stand_in_for_math(cmath.log, _log, complex, complex)
_stand_in_for_math(cmath.phase, np.angle, float, complex)
STAND_INS |= {
    math.dist: lambda p, q: STAND_INS[math.hypot](*(a - b for a, b in zip(p, q, strict=True))),
    math.ldexp: lambda x, i: python_number(
        floats.math_call(math.ldexp, np.ldexp, [python_number(as_tensor(x), float), i]), float
    ),
    math.modf: lambda x: tuple(python_number(part, float) for part in np.modf(python_number(x, float))),
}


@stands_in_for(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    allowed = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return _as_python((a == b) | ((abs(a - b) <= allowed) & np.isfinite(a) & np.isfinite(b)), bool)


@stands_in_for(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return floats.to_int(np.rint(number)) if is_traced(number) else NotImplemented
    is_pythons = python_kind(number) and not state.is_numba
    return floats.rounded(number, operator.index(ndigits)) if is_pythons else NotImplemented


# Python's reductions


@stands_in_for(sum)
def _sum(values: Any, /, start: Any = 0) -> Any:
    return start + np.sum(values, axis=0) if is_tensor(values) and values.ndim else NotImplemented


@stands_in_for(math.fsum)
def _fsum(values: Any) -> Any:
    return python_number(np.sum(_asarray(values, float)), float)


def _extremum(ufunc: np.ufunc, reduction: Callable[..., Any], *args: Any, **options: Any) -> Any:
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


STAND_INS[max] = functools.partial(_extremum, np.maximum, np.max)
STAND_INS[min] = functools.partial(_extremum, np.minimum, np.min)


def _quantifier(reduction: Callable[..., Any], values: Iterable[Any]) -> Any:
    array: Any = values if is_tensor(values) else as_tensor(values)
    return python_number(reduction(array), bool) if array.ndim == 1 and is_traced(array) else NotImplemented


STAND_INS |= {getattr(builtins, name): functools.partial(_quantifier, getattr(np, name)) for name in ("any", "all")}


# Questions about a value


def numpys_value(value: Any) -> Any:
    """A plain value of the class that NumPy code would have here."""
    if not isinstance(value, Scalar):
        return np.empty(0) if is_tensor(value) else value
    return value.dtype.type(0).item() if is_weak(value) else value.dtype.type(0)


@stands_in_for(isinstance)
def _isinstance(x: Any, kinds: Any) -> bool:
    """A traced number is a Tensor, but is not `Iterable` for that."""
    return isinstance(numpys_value(x), kinds) or (isinstance(x, kinds) and not isinstance(np.empty(0), kinds))


stands_in_for(type)(lambda x, *rest: NotImplemented if rest else type(numpys_value(x)))
stands_in_for(len)(lambda x: x.shape[0] if isinstance(x, RaggedBase) else NotImplemented)  # type: ignore[attr-defined]
