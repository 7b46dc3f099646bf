"""Python's integers have no limit, and traced ones have 64 bits. This keeps the difference from going unnoticed."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.convert import compute
from numtape.array.internal import python_kind
from numtape.array.ragged.integers import limits
from numtape.capture.escapes.values import is_traced, python_number
from numtape.capture.state import state
from numtape.errors import NeedsPython, message, unsupported
from numtape.ops.require import Require

_GROWING = (operator.add, operator.sub, operator.mul, operator.pow, operator.lshift)
_DIVIDING = (operator.truediv, operator.floordiv, operator.mod)
_COMPARING = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_CHECKED = (*_GROWING, *_DIVIDING, *_COMPARING)

_LIMIT = 2.0**62
#: A power or a product that is computed no more often than this is better left to Python.
_FEW_RUNS = 200


class IntegerOverflow(NeedsPython, OverflowError, ValueError):
    pass


def may_differ(op: Callable[[Any, Any], Any], a: Any, b: Any) -> bool:
    is_quotient = op is operator.truediv and (type(a) is float or python_kind(a) != "")
    return op in _CHECKED and _is_python_int(b) and (is_quotient or _is_python_int(a))


def _is_python_int(value: Any) -> bool:
    return type(value) is int or python_kind(value) == "i"


def checked(op: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`op(a, b)` for two Python numbers, of which one is a Tensor."""
    b = b if is_traced(b) else operator.index(b)
    if op in _DIVIDING:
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
