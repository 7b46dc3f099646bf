"""Special cases in NumPy's and SciPy's source, such as `if not np.any(u): return zeros`.

The function is smooth there, but the shortcut has another slope, and its caller can neither see nor edit it. So when
that code finds a differentiated value equal to a constant, the derivative of its result by that value is NaN.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Tensor, is_weak, mark_weak
from numtape.capture.escapes.caches import is_differentiated
from numtape.capture.escapes.failures import check
from numtape.capture.escapes.values import current, is_traced
from numtape.capture.introspection.objects import attributes_of
from numtape.capture.state import state
from numtape.errors import needs_python
from numtape.tape import context
from numtape.tracing.containers import flatten

_EQUALITIES = (operator.eq, operator.ne)
COMPARISONS = frozenset((*_EQUALITIES, operator.lt, operator.le, operator.gt, operator.ge))
#: To hold one magnitude against a smaller number is to ask whether it is zero.
_TOLERANCE = 1e-12
_MAGNITUDES = ("abs", "absolute", "fabs")
#: By name, the functions and methods that compare two arrays, and those that compare one with zero.
_OF_TWO = ("equal", "not_equal", "isclose", "allclose", "array_equal")
_OF_ONE = ("any", "all", "nonzero", "flatnonzero", "argwhere", "count_nonzero", "trim_zeros")
#: Their answer hangs on a tie only if every element is tied.
_OF_THE_WHOLE = ("any", "allclose", "array_equal")


def is_test(function: object) -> bool:
    if getattr(function, "__name__", None) not in (*_OF_TWO, *_OF_ONE, *_MAGNITUDES):
        return False
    is_method = isinstance(getattr(function, "__self__", None), Tensor | np.ndarray)
    return is_method or function is abs or getattr(np, function.__name__, None) is function  # type: ignore[attr-defined]


def call_test(function: Any, hooked: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    name, owner, known = function.__name__, getattr(function, "__self__", None), len(state.ties)
    operands = (owner, *args) if isinstance(owner, Tensor | np.ndarray) else args
    result = hooked(*args, **kwargs)
    if name in _MAGNITUDES:
        state.magnitude = result, operands[0]
    elif name == "trim_zeros" and operands and np.shape(result) == np.shape(current(operands[0])):
        del state.ties[known:]
    elif len(operands) > (name in _OF_TWO):
        is_whole = name in _OF_THE_WHOLE and not np.ndim(result)
        compare(operands[0], operands[1] if name in _OF_TWO else 0, is_whole=is_whole)
    return result


def comparing(op: Callable[..., Any], a: Any, b: object) -> None:
    magnitude, operand = state.magnitude
    if op in _EQUALITIES:
        compare(a, b)
    elif a is magnitude and isinstance(b, float | np.floating) and 0 < b < _TOLERANCE and np.size(magnitude) == 1:
        compare(operand, 0)


def compare(a: object, b: object, *, is_whole: bool = False) -> None:
    """Library code asks whether these are equal."""
    a, b = current(a), current(b)
    value, constant = (a, b) if _may_move(a) else (b, a)
    if not _may_move(value) or not isinstance(constant, int | float | complex | np.number | np.ndarray):
        return
    if np.asarray(constant).dtype.kind not in "biufc" or np.shape(constant) not in ((), np.shape(value)):
        return
    is_tied = (value == constant) & np.isfinite(constant)
    has_tie: Any = np.all(is_tied) if is_whole else np.any(is_tied)
    if is_traced(has_tie):
        what = "a special case in a library's source, at a value that is being differentiated"
        check(~has_tie, needs_python(what, "Move the value a little."))
    elif has_tie:
        distance = np.where(is_tied, value, 0) - np.where(is_tied, constant, 0)
        state.ties.append(np.sqrt(np.sum(np.real(distance * np.conj(distance)))))  # 0, with a slope of NaN


def _may_move(value: object) -> bool:
    """A body does not know what will be done with its graph."""
    if not (isinstance(value, Tensor) and value.dtype.kind in "fc"):
        return False
    return is_differentiated(value) or (context.staging is not None and context.staging.is_body)


def with_ties(result: object) -> Any:
    """The result of the outermost call into a library."""
    ties, state.ties = state.ties, []
    return _tied(result, functools.reduce(operator.add, ties)) if ties else result


def _tied(value: object, zero: Any, depth: int = 2) -> Any:
    def tied(leaf: Any) -> Any:
        if isinstance(leaf, Tensor | np.ndarray | float | complex | np.inexact):
            dtype: Any = getattr(leaf, "dtype", np.dtype(float))
            if dtype.kind not in "fc":
                return leaf
            weak = type(leaf) in (float, complex) or (isinstance(leaf, Tensor) and is_weak(leaf))
            moved = leaf - zero.astype(np.finfo(dtype).dtype)
            return mark_weak(moved) if weak else moved
        if depth and type(leaf).__module__.startswith(("numpy", "scipy")) and type(leaf).__dictoffset__:
            vars(leaf).update(
                {name: _tied(part, zero, depth - 1) for name, part in attributes_of(leaf) if name in vars(leaf)}
            )
        return leaf

    leaves, structure = flatten(current(value))
    return structure.build(list(map(tied, leaves)))
