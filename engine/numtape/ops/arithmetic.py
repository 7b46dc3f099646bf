"""Arithmetic. No partial squares a value that could overflow."""

import operator
from collections.abc import Callable

import numpy as np

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, chain, ufunc, where
from numtape.ops.transcendental import log
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr, select

add = ufunc(np.add, lambda x, y: x | y if x.dtype == BOOL else x + y, lambda *_: 1, lambda *_: 1)
subtract = ufunc(np.subtract, operator.sub, lambda *_: 1, lambda *_: -1)
multiply = ufunc(np.multiply, operator.mul, lambda out, x, y: y, lambda out, x, y: x)
divide = ufunc(np.divide, operator.truediv, lambda out, x, y: 1 / y, lambda out, x, y: -out / y)
negative = ufunc(np.negative, operator.neg, lambda *_: -1)
square = ufunc(np.square, lambda x: x * x, lambda out, x: 2 * x)
sqrt = ufunc(np.sqrt, scalar.sqrt, lambda out, x: 0.5 / out)


def _sign(x: Expr) -> Expr:
    return select(x > 0, 1, select(x < 0, -1, abs(x))) if x.dtype.kind != "u" else x.ne(0).astype(x.dtype)


sign = ufunc(np.sign, _sign)
absolute = ufunc(np.absolute, lambda x: x if x.dtype.kind in "bu" else abs(x), lambda out, x: sign(x))


def _power(x: Expr, y: Expr) -> Expr:
    if x.dtype.kind != "f":
        return _integer_power(x, y)
    # The derivative of a power is the next lower one, so these arise even where the user wrote none.
    match y.literal:
        case 0:
            return scalar.const(1, x.dtype)
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 4:
            return (x * x) * (x * x)
        case -1:
            return 1 / x
    return scalar.call("pow", x, y)


def _integer_power(x: Expr, y: Expr) -> Expr:
    known = y.literal is not None and y.literal >= 0
    result, y = scalar.const(1, x.dtype), y if known else scalar.require(y >= 0, y)
    for bit in range(int(y.literal).bit_length() if known else 8 * x.dtype.itemsize):
        result = select(((y >> bit) & 1).ne(0), result * x, result)
        x = x * x
    return result


# Both partials have a factor whose zero must absorb: x**0 is constant in x, and 0**y in y.
power: Elementwise = ufunc(
    np.power, _power, lambda out, x, y: chain(y, power(x, y - 1)), lambda out, x, y: chain(out, log(x))
)


def _unless_beaten(beaten: Node, tied: Node) -> Callable[[Node], Node]:
    return lambda t: where(beaten, 0, where(tied, 0.5 * t, t))


maximum = ufunc(
    np.maximum,
    scalar.maximum,
    lambda out, x, y: _unless_beaten(x < y, x.eq(y)),
    lambda out, x, y: _unless_beaten(x > y, x.eq(y)),
)
minimum = ufunc(
    np.minimum,
    scalar.minimum,
    lambda out, x, y: _unless_beaten(x > y, x.eq(y)),
    lambda out, x, y: _unless_beaten(x < y, x.eq(y)),
)
