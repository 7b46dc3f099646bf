"""What the special functions are written with. A formula is a branch-free kernel body in float64.

It uses only elementary functions, so it fuses and vectorizes on every back end, and it shares no
state between threads, as C's `lgamma` does. Where SciPy has no accurate ufunc to stand in for it
on small arrays, NumPy interprets it.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from numtape.ir import Array
from numtape.ops.elementwise import Elementwise, Partial
from numtape.ops.special.coefficients import SINPI
from numtape_kernels import scalar
from numtape_kernels.scalar import FLOAT64, Expr, fma, select

Body: TypeAlias = Callable[..., Expr]


def formula(name: str, body: Body, *partials: Partial) -> Elementwise:
    """Define an op that has no ufunc. It has one partial for each operand."""
    return Elementwise(name, interpreted(body), in_double(body), partials)


def mend(op: Elementwise, body: Body, is_weak: Callable[..., Any]) -> None:
    """On small arrays too, use `body` for the elements at which SciPy's ufunc loses digits."""
    theirs, ours = op.evaluate, interpreted(body)

    def evaluate(*arrays: Array) -> Any:
        with np.errstate(all="ignore"):
            weak: Array = is_weak(*arrays)
        value = theirs(*arrays)
        mended: Any = np.where(weak, ours(*arrays), value) if weak.any() else value
        return mended[()]

    op.evaluate = evaluate  # type: ignore[method-assign]


def in_double(body: Body) -> Body:
    """`body` at either width. Like SciPy, it computes float32 in float64 and rounds once."""
    return lambda *operands: body(*(x.astype(FLOAT64) for x in operands)).astype(operands[0].dtype)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """By Horner's rule, which rounds least. The lowest power comes first."""
    *rest, last = coefficients
    return functools.reduce(lambda total, c: fma(total, x, c), reversed(rest), scalar.const(last, x.dtype))


def rational(x: Expr, numerator: Sequence[float], denominator: Sequence[float]) -> Expr:
    return polynomial(x, numerator) / polynomial(x, denominator)


def clamp(x: Expr, low: float, high: float) -> Expr:
    """NaN passes through."""
    return select(x < low, low, select(x > high, high, x))


def is_pole(x: Expr) -> Expr:
    """Whether `x` is one of 0, -1, -2 and so on, or -inf."""
    return (x <= 0) & x.eq(scalar.floor(x))


def is_odd(whole: Expr) -> Expr:
    return (0.5 * whole).ne(scalar.floor(0.5 * whole))


def sine_over_pi(r: Expr) -> Expr:
    """sin(pi r) / pi, for |r| up to 1/2."""
    return fma(r * (r * r), polynomial(r * r, SINPI), r)


_NUMPY: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": operator.abs,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "fma": lambda a, b, c: a * b + c,
}


def interpreted(body: Body) -> Callable[..., Array]:
    """`body` as a function of arrays. An `fma` rounds twice here, so its last bits may be a kernel's or not."""

    @functools.cache
    def parts(count: int) -> tuple[list[Expr], Expr, dict[Expr, Any]]:
        operands = [scalar.make("operand", FLOAT64, attr=slot) for slot in range(count)]
        root = body(*operands)
        return operands, root, {x: x.literal for x in scalar.walk([root]) if x.op == "const"}

    def evaluate(*arrays: Array) -> Any:
        operands, root, constants = parts(len(arrays))
        known = constants | {x: array.astype(FLOAT64)[()] for x, array in zip(operands, arrays, strict=True)}
        with np.errstate(all="ignore"):
            return np.full(np.broadcast(*arrays).shape, _value(root, known), arrays[0].dtype)[()]

    return evaluate


def _value(expr: Expr, known: dict[Expr, Any]) -> Any:
    if expr not in known:
        known[expr] = _compute(expr, known)
    return known[expr]


def _compute(expr: Expr, known: dict[Expr, Any]) -> Any:
    if expr.op == "select":  # a side that no element takes costs nothing
        condition = _value(expr.args[0], known)
        taken = np.count_nonzero(condition)
        if taken in (0, condition.size):
            return _value(expr.args[1 if taken else 2], known)
    function = _NUMPY.get(expr.op) or getattr(np, expr.attr or expr.op.replace("select", "where"))
    return function(*[_value(arg, known) for arg in expr.args])
