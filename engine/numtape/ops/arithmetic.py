"""Arithmetic. No partial squares a value that could overflow."""

import operator
from collections.abc import Callable

import numpy as np

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, chain, ufunc, where
from numtape.ops.logic import isnan
from numtape.ops.powers import raised
from numtape.ops.transcendental import c_function, log
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr, select

add = ufunc(np.add, lambda x, y: x | y if x.dtype == BOOL else x + y, lambda *_: 1, lambda *_: 1)
subtract = ufunc(np.subtract, operator.sub, lambda *_: 1, lambda *_: -1)
multiply = ufunc(np.multiply, operator.mul, lambda out, x, y: y, lambda out, x, y: x)
divide = ufunc(np.divide, operator.truediv, lambda out, x, y: 1 / y, lambda out, x, y: -out / y)
negative = ufunc(np.negative, operator.neg, lambda *_: -1)
square = ufunc(np.square, lambda x: x * x, lambda out, x: 2 * x)
sqrt = ufunc(np.sqrt, scalar.sqrt, lambda out, x: 0.5 / out)
cbrt = ufunc(np.cbrt, c_function("cbrt"), lambda out, x: (1 / 3) / (out * out))


def _sign(x: Expr) -> Expr:
    return select(x > 0, 1, select(x < 0, -1, abs(x))) if x.dtype.kind != "u" else x.ne(0).astype(x.dtype)


sign = ufunc(np.sign, _sign)
absolute = ufunc(np.absolute, lambda x: x if x.dtype.kind in "bu" else abs(x), lambda out, x: sign(x))
copysign: Elementwise = ufunc(np.copysign, scalar.copysign, lambda out, x, y: sign(x) * copysign(1, y), None)
heaviside = ufunc(
    np.heaviside,
    lambda x, at_zero: select(x.eq(0), at_zero, select(x < 0, 0, _sign(x))),
    None,
    lambda out, x, at_zero: lambda t: where(x.eq(0), t, 0),
)

# Both partials have a factor whose zero must absorb: x**0 is constant in x, and 0**y in y.
# At its jump, 0**0, the slope in y is that of the flat side, as in PyTorch and JAX.
power: Elementwise = ufunc(
    np.power,
    raised,
    lambda out, x, y: chain(y, power(x, y - 1)),
    lambda out, x, y: chain(out, log(where(x.eq(0) & y.eq(0), 1, x))),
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
fmax = ufunc(
    np.fmax,
    lambda x, y: select(scalar.isnan(y) | (x > y), x, y),
    lambda out, x, y: _unless_beaten(isnan(x) | (x < y), x.eq(y)),
    lambda out, x, y: _unless_beaten(isnan(y) | (x > y), x.eq(y)),
)
fmin = ufunc(
    np.fmin,
    lambda x, y: select(scalar.isnan(y) | (x < y), x, y),
    lambda out, x, y: _unless_beaten(isnan(x) | (x > y), x.eq(y)),
    lambda out, x, y: _unless_beaten(isnan(y) | (x < y), x.eq(y)),
)
