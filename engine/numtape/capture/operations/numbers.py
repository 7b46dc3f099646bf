"""A Tensor that stands for a Python number raises what Python would, and never overflows unnoticed."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor, compute, is_weak, mark_weak, python_kind, storage_of
from numtape.array.escape import plain
from numtape.array.integers import limits
from numtape.capture.escapes.values import is_traced, python_number
from numtape.capture.state import state
from numtape.errors import NeedsPython, message, unsupported
from numtape.ops.require import Require
from numtape.tape import left_to_python

_DIVIDING = (operator.truediv, operator.floordiv, operator.mod, divmod)
GROWING = (operator.add, operator.sub, operator.mul, operator.pow, operator.lshift)
_QUOTIENTS = (operator.truediv, operator.floordiv, operator.mod)
_COMPARING = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_CHECKED = (*GROWING, *_QUOTIENTS, *_COMPARING)

_LIMIT = 2.0**62
#: A power or a product that is computed no more often than this is better left to Python.
_FEW_RUNS = 200


# Python's floats raise where NumPy's give an infinity or a NaN.


def may_raise(op: Callable[[Any, Any], Any], a: object, b: object) -> bool:
    return (op in _DIVIDING or op is operator.pow) and _is_pythons(a) and _is_pythons(b) and not state.is_numba


def _is_pythons(value: object) -> bool:
    return is_weak(value) if type(value) is Scalar else type(value) in (int, float, bool)


def as_number(value: object) -> Any:
    if not isinstance(value, Tensor):
        return value
    if value.dtype.kind == "c":
        return complex(as_number(value.real), as_number(value.imag))
    data = storage_of(value).data
    return (data if type(data) is np.float64 else plain(value, "a check", "constant")).item()


def on_floats(op: Callable[[Any, Any], Any], a: Any, b: object) -> Any:
    """A quotient or a power of two Python numbers, of which one is a Tensor."""
    if not (is_traced(a) or is_traced(b)):
        is_complex = type(op(as_number(a), as_number(b))) is complex  # Python itself raises what there is to raise
        return op(a + 0j, b) if is_complex else op(a, b)
    if op is operator.pow:
        with np.errstate(all="ignore"):
            return if_ordinary(op(a, b), (a, b), NeedsPython, "a power of floats is complex, or too large")
    if is_traced(b):
        return op(a, required(b != 0, b, ZeroDivisionError, "float division by zero"))
    op(1.0, as_number(b))
    return op(a, b)


def if_ordinary(result: Any, operands: Sequence[Any], error: type[Exception], text: str) -> Any:
    """Python raises if finite operands give a result that is not."""
    if result.dtype.kind not in "fc":
        return result
    is_fine = functools.reduce(operator.or_, (~np.isfinite(x) for x in operands), np.isfinite(result))
    if result.dtype.kind == "c":
        return python_number(required(is_fine, result.real, error, text) + 1j * result.imag, complex)
    return required(is_fine, result, error, text)


def required(condition: Any, value: Any, error: type[Exception], text: str) -> Any:
    return mark_weak(compute(Require(error, message(text), covers_derivatives=False), condition, value), is_weak(value))


def to_int(value: Any) -> Any:
    """A traced number as a Python int. Python knows best what to do with one that does not fit into 64 bits."""
    if value.dtype.kind == "f" and value.size == 1 and not state.is_numba:
        text = "a float that is NaN, infinite or too large for 64 bits cannot become an int in compiled code"
        value = required(np.abs(value) < 2.0**63, value, NotAnInteger, text)
    return python_number(value, int)


class NotAnInteger(NeedsPython, ValueError):
    pass


def rounded(x: Tensor, digits: int) -> Any:
    """`round(x, digits)` for a Python number. Python rounds the exact value, and NumPy the product with 10**digits."""
    if not is_traced(x):
        exact = round(as_number(x), digits)
        # It is piecewise constant, but as the key of a cache it must be known to come from `x`.
        return python_number(np.sign(np.nan_to_num(x)) * 0.0 + exact, float) if type(exact) is float else exact
    if x.dtype.kind != "f" and digits >= 0:
        return +x
    if not 0 <= digits <= 22:  # beyond that, the power of ten is not exact
        raise left_to_python(f"round(x, {digits}) of a traced Python number", "Use np.round.")
    with np.errstate(all="ignore"):
        x, scale = x.detach(), 10.0**digits
        scaled = x * scale
        error = _rounding_error(x, scale, scaled)
        nearest = np.rint(scaled)
        is_false_tie = (np.abs(scaled - nearest) == 0.5) & (error != 0)
        nearest = np.where(is_false_tie, np.copysign(scaled + np.copysign(0.5, error), x), nearest)
        return python_number(np.where(np.abs(scaled) < 2.0**53, nearest / scale, x), float)


def _rounding_error(a: object, b: float, product: object) -> Any:
    """Exactly `a * b - product`, by Dekker's method."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Any) -> tuple[Any, Any]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


# Python's integers have no limit, and traced ones have 64 bits. This keeps the difference from going unnoticed.


class IntegerOverflow(NeedsPython, OverflowError, ValueError):
    pass


def may_differ(op: Callable[[Any, Any], Any], a: object, b: object) -> bool:
    is_quotient = op is operator.truediv and (type(a) is float or python_kind(a) != "")
    return op in _CHECKED and _is_python_int(b) and (is_quotient or _is_python_int(a))


def _is_python_int(value: object) -> bool:
    return type(value) is int or python_kind(value) == "i"


def on_integers(op: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`op(a, b)` for two Python numbers, of which one is a Tensor."""
    b = b if is_traced(b) else operator.index(b)
    if op in _QUOTIENTS:
        if is_traced(b) and limits(b)[0] <= 0 <= limits(b)[1]:
            b = python_number(compute(Require(ZeroDivisionError, message("division by zero")), b != 0, b), int)
        if not is_traced(b) and b == 0:
            raise ZeroDivisionError("division by zero")
        return op(a, b)
    a = a if is_traced(a) else operator.index(a)
    if op in _COMPARING:
        return _compared(op, a, b)
    if not (is_traced(a) or is_traced(b)) or _is_safe(op, limits(a), limits(b)):
        return op(a, b)
    if op is operator.pow and state.is_numba:  # its ints stay ints
        return python_number(np.where((b < 0) & (abs(a) != 1), 0, a ** abs(b)), int)
    if op is operator.pow and -_LIMIT < limits(b)[0] < 0:
        return op(python_number(a, float) if is_traced(a) else float(a), b)
    if op in (operator.add, operator.sub) and (_is_small(a) or _is_small(b)):
        return op(a, b)  # no loop runs for long enough to overflow by counting
    attempt = state.attempt
    if attempt is not None and attempt.in_loop and attempt.runs is not None and attempt.runs <= _FEW_RUNS:
        raise unsupported("an integer that may outgrow 64 bits, or become a fraction, in a native loop")
    x, y = (python_number(x, float) if is_traced(x) else float(x) for x in (a, b))
    size = x * 2.0**y if op is operator.lshift else op(x, y)
    text = "a Python int has outgrown 64 bits in compiled code. Compute it as a float, or without jit"
    return python_number(compute(Require(IntegerOverflow, text), np.abs(size) < 2 * _LIMIT, op(a, b)), int)


def _compared(op: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """A plain bool if the limits decide it, as they do `i > 0` once the first step of a loop has been run."""
    (least_a, most_a), (least_b, most_b) = limits(a), limits(b)
    least, most = least_a - most_b, most_a - least_b
    answers = {op(difference, 0) for difference in (least, most, min(max(least, 0), most))}
    return answers.pop() if len(answers) == 1 else op(a, b)


def _is_small(value: Any) -> bool:
    return max(map(abs, limits(value))) < 2**31


def _is_safe(op: Callable[[Any, Any], Any], a: tuple[int, int], b: tuple[int, int]) -> bool:
    x, y = (float(max(map(abs, ends))) for ends in (a, b))
    if op is operator.pow or op is operator.lshift:
        return b[0] >= 0 and (x <= 1 if op is operator.pow and y > 64 else y <= 64 and op(int(x), int(y)) < _LIMIT)
    return (x * y if op is operator.mul else x + y) < _LIMIT
