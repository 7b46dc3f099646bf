"""Rounding, and division with a remainder."""

from collections.abc import Callable

import numpy as np

from numtape.ops.elementwise import ufunc
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, copysign, select


def _of_floats(rounded: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: rounded(x) if x.dtype.kind == "f" else x


floor = ufunc(np.floor, _of_floats(scalar.floor))
ceil = ufunc(np.ceil, _of_floats(scalar.ceil))
trunc = ufunc(np.trunc, _of_floats(scalar.trunc))
rint = ufunc(np.rint, scalar.rint)


def _safe_divisor(y: Expr) -> Expr:
    """The processor traps on an integer over 0, and on the least one over -1. NumPy leaves no remainder of either."""
    traps = y.eq(0) | y.eq(-1) if y.dtype.kind == "i" else y.eq(0)
    return select(traps, 1, y)


def _fmod(x: Expr, y: Expr) -> Expr:
    return x % (y if y.dtype.kind == "f" else _safe_divisor(y))


def _was_rounded_up(rest: Expr, y: Expr) -> Expr:
    """Whether the division toward zero that left `rest` overshot the floor."""
    return rest.ne(0) & (rest < 0).ne(y < 0)


def _remainder(x: Expr, y: Expr) -> Expr:
    rest = _fmod(x, y)
    rest = select(_was_rounded_up(rest, y), rest + y, rest)
    return copysign(rest, y) if x.dtype.kind == "f" else rest


def _floor_divide(x: Expr, y: Expr) -> Expr:
    rest = _fmod(x, y)
    excess = _was_rounded_up(rest, y).astype(x.dtype)
    if x.dtype.kind != "f":
        quotient = x / _safe_divisor(y) - excess
        return select(y.eq(0), 0, select(y.eq(-1), -x, quotient) if x.dtype.kind == "i" else quotient)
    # `floor(x / y)` would disagree with the remainder where the division rounds to a whole number.
    quotient = (x - rest) / y - excess
    whole = scalar.floor(quotient)
    nearest = select(quotient - whole > 0.5, whole + 1, whole)
    return select(y.eq(0), x / y, copysign(nearest, x / y))


floor_divide = ufunc(np.floor_divide, _floor_divide)
remainder = ufunc(np.remainder, _remainder, lambda *_: 1, lambda out, x, y: -floor_divide(x, y))
fmod = ufunc(np.fmod, _fmod, lambda *_: 1, lambda out, x, y: rint((out - x) / y))
