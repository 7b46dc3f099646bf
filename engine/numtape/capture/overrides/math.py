"""`math` and `cmath` on Tensors, with the errors that Python raises."""

import cmath
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.array.registry import overrides_for_tensors
from numtape.capture.escapes.values import is_tensor, is_traced, python_number
from numtape.capture.operations.calls import callee
from numtape.capture.operations.numbers import as_number, if_ordinary, required, to_int
from numtape.capture.overrides.arrays import asarray
from numtape.capture.state import state
from numtape.errors import NeedsPython
from numtape.ops.special import ufuncs as special

#: Where each of these functions of `math` raises ValueError. NaN is in every domain.
_OUTSIDE_THE_DOMAIN: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("log", "log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("asin", "acos"), lambda x: abs(x) > 1),
    **dict.fromkeys(("sin", "cos", "tan"), np.isinf),
    "sqrt": lambda x: x < 0,
    "log1p": lambda x: x <= -1,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
}
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "ldexp")
_NEVER_RAISING = (
    *("cbrt", "tanh", "atan", "atan2", "asinh", "fabs", "copysign", "degrees", "radians", "erf", "erfc", "hypot"),
    *("floor", "ceil", "trunc", "phase"),
)


def _checked_call(original: Callable[..., Any], function: Callable[..., Any], numbers: Sequence[Any]) -> Any:
    """`function(*numbers)`, which stands for this function of `math` or `cmath`."""
    name, is_real = original.__name__, original.__module__ == "math"
    if state.is_numba or name in _NEVER_RAISING:
        return function(*numbers)
    if not any(map(is_traced, numbers)):
        original(*map(as_number, numbers))
        return function(*numbers)
    with np.errstate(all="ignore"):  # which is nothing to `math`
        if is_real and len(numbers) == 1 and name in _OUTSIDE_THE_DOMAIN:
            (x,) = numbers
            return function(required(~_OUTSIDE_THE_DOMAIN[name](x), x, ValueError, "math domain error"))
        if is_real and name in _OVERFLOWING:
            return if_ordinary(function(*numbers), numbers, OverflowError, "math range error")
        return if_ordinary(function(*numbers), numbers, NeedsPython, f"{name} has no finite result here")


def _define(original: Any, function: Callable[..., Any], result: type = float, given: type = float) -> None:
    def override(*args: object) -> Any:
        numbers = [python_number(x, given) if is_tensor(x) else given(x) for x in args]
        return _as_python(_checked_call(original, function, numbers), result)

    overrides_for_tensors(original)(override)


def _define_test(original: Any, ufunc: np.ufunc) -> None:
    """Every integer gets the same answer. Array API code asks for it of each length."""

    def override(x: Any) -> Any:
        is_integer = is_tensor(x) and x.dtype.kind in "biu" and not x.ndim
        return original(0) if is_integer else _as_python(ufunc(python_number(x, float)), bool)

    overrides_for_tensors(original)(override)


def _as_python(value: Any, kind: type) -> Any:
    if kind in (int, bool) and not is_traced(value):
        return kind(value)
    return to_int(value) if kind is int else python_number(value, kind)


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_SAME_NAME = (
    *("exp", "exp2", "expm1", "log2", "log10", "log1p", "sqrt", "cbrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "fabs", "fmod", "copysign", "degrees", "radians"),
)
for _name in _SAME_NAME:
    _define(getattr(math, _name), getattr(np, _name))
    if hasattr(cmath, _name):
        _define(getattr(cmath, _name), getattr(np, _name), complex, complex)
for _name in ("floor", "ceil", "trunc"):
    _define(getattr(math, _name), getattr(np, _name), int)
for _name in ("isnan", "isinf", "isfinite"):
    _define_test(getattr(math, _name), getattr(np, _name))
for _name in ("erf", "erfc", "gamma"):
    _define(getattr(math, _name), getattr(special, _name))
_define(math.log, _log)
_define(math.pow, np.power)
_define(math.lgamma, special.gammaln)
_define(math.hypot, lambda *sides: functools.reduce(np.hypot, sides, 0.0))
_define(math.remainder, lambda x, y: x - y * np.rint(x / y))
_define(cmath.log, _log, complex, complex)
_define(cmath.phase, np.angle, float, complex)


@overrides_for_tensors(math.dist)
def _dist(p: Iterable[Any], q: Iterable[Any]) -> Any:
    return callee(math.hypot)(*(a - b for a, b in zip(p, q, strict=True)))


@overrides_for_tensors(math.ldexp)
def _ldexp(x: object, i: object) -> Any:
    return python_number(_checked_call(math.ldexp, np.ldexp, [python_number(as_tensor(x), float), i]), float)


@overrides_for_tensors(math.modf)
def _modf(x: Tensor) -> tuple[Any, ...]:
    return tuple(python_number(part, float) for part in np.modf(python_number(x, float)))


@overrides_for_tensors(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    allowed = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return _as_python((a == b) | ((abs(a - b) <= allowed) & np.isfinite(a) & np.isfinite(b)), bool)


@overrides_for_tensors(math.fsum)
def _fsum(values: Any) -> Any:
    return python_number(np.sum(asarray(values, float)), float)
