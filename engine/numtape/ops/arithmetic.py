"""Arithmetic. No partial squares a value that could overflow."""

import math
import operator
from collections.abc import Callable

import numpy as np

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, ufunc, where
from numtape.ops.guards import factor, is_ordinary
from numtape.ops.kinks import Kinked
from numtape.ops.links import Slope, steep
from numtape.ops.logic import isinf, isnan
from numtape.ops.transcendental import c_function, log
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr, select

# Each factor adds a rounding. Past these exponents, the error would be more than a few ulp, or a
# factor would overflow where the result does not.
_LARGEST_WHOLE = 6
_LARGEST_HALF = 2.5
#: Up to this one, products that carry their rounding errors along are quicker than `pow`.
_LARGEST_COMPENSATED = 64


def raised(x: Expr, y: Expr) -> Expr:
    """`x ** y` in a kernel. A small constant exponent needs no `pow`.

    The derivative of a power is the next lower one, so these arise even where the user wrote none.
    """
    if x.dtype.kind != "f":
        return _integer_power(x, y)
    exponent = math.nan if y.literal is None else float(y.literal)
    if exponent.is_integer() and abs(exponent) <= _LARGEST_WHOLE:
        return _whole_power(x, int(exponent))
    if exponent.is_integer() and 0 < exponent <= _LARGEST_COMPENSATED:
        return _compensated_power(x, int(exponent))
    if (2 * exponent).is_integer() and abs(exponent) <= _LARGEST_HALF:
        return _half_power(x, exponent)
    return scalar.call("pow", x, y)


def _whole_power(x: Expr, n: int) -> Expr:
    if n in (0, 1):
        return x if n else scalar.const(1, x.dtype)
    larger, smaller = _whole_power(x, (abs(n) + 1) // 2), _whole_power(x, abs(n) // 2)
    if n > 0:
        return larger * smaller
    # 1 / x**n would overflow on its way to a subnormal result.
    return 1 / x if n == -1 else 1 / larger / smaller


def _compensated_power(x: Expr, n: int) -> Expr:
    def with_error(a: Expr, b: Expr, earlier: Expr | None) -> tuple[Expr, Expr]:
        rounding = scalar.fma(a, b, -(a * b))
        return a * b, rounding if earlier is None else rounding + earlier

    value, error = with_error(x, x, None)
    for position, digit in enumerate(f"{n:b}"[1:]):
        if position:
            value, error = with_error(value, value, error * (value + value))
        if digit == "1":
            value, error = with_error(value, x, error * x)
    # After an overflow the error is NaN, and adding it to a zero could change the sign.
    return select(abs(error) < abs(value), value + error, value)


def _half_power(x: Expr, exponent: float) -> Expr:
    if exponent == 0.5:
        return scalar.sqrt(x)  # as in NumPy
    # Unlike sqrt, pow takes -0.0 and -inf for positive.
    root = abs(scalar.sqrt(select(x.eq(-math.inf), math.inf, x)))
    if exponent == -0.5:
        return 1 / root
    whole = _whole_power(abs(x), int(abs(exponent)))
    return whole * root if exponent > 0 else 1 / root / whole


def _integer_power(x: Expr, y: Expr) -> Expr:
    if y.literal is not None and y.literal >= 0:
        bits = int(y.literal).bit_length()
    else:
        bits, y = 8 * x.dtype.itemsize, scalar.require(y >= 0, y)
    result = scalar.const(1, x.dtype)
    for bit in range(bits):
        result = select(((y >> bit) & 1).ne(0), result * x, result)
        x = x * x
    return result


def _in_factor(other: Node) -> Slope:
    return factor(other, is_scaled=None if is_ordinary(other) else other.ne(0))


def _in_numerator(out: Node, x: Node, y: Node) -> Slope:
    if is_ordinary(y):
        return Slope(1 / y, is_linear=True)
    return Slope(1 / y, is_scaled=~isinf(y), has_overflowed=y.eq(0), is_linear=True)


def _in_denominator(out: Node, x: Node, y: Node) -> Slope:
    # The quotient tells a numerator of zero, which spares the tape from keeping that.
    is_scaled = None if is_ordinary(x) else out.ne(0) | isinf(y)
    return Slope(-out / y, is_scaled=is_scaled, has_overflowed=isinf(out) & y.ne(0), saturates=True)


add = ufunc(np.add, lambda x, y: x | y if x.dtype == BOOL else x + y, lambda *_: 1, lambda *_: 1)
subtract = ufunc(np.subtract, operator.sub, lambda *_: 1, lambda *_: -1)
multiply = ufunc(np.multiply, operator.mul, lambda out, x, y: _in_factor(y), lambda out, x, y: _in_factor(x))
divide = ufunc(np.divide, operator.truediv, _in_numerator, _in_denominator)
negative = ufunc(np.negative, operator.neg, lambda *_: -1)
square = ufunc(np.square, lambda x: x * x, lambda out, x: Slope(2 * x, has_overflowed=isinf(x)))
sqrt = ufunc(np.sqrt, scalar.sqrt, lambda out, x: steep(0.5 / out))
cbrt = ufunc(np.cbrt, c_function("cbrt"), lambda out, x: steep((1 / 3) / (out * out)))


def _sign(x: Expr) -> Expr:
    return select(x > 0, 1, select(x < 0, -1, abs(x))) if x.dtype.kind != "u" else x.ne(0).astype(x.dtype)


sign = ufunc(np.sign, _sign)
absolute = ufunc(
    np.absolute,
    lambda x: x if x.dtype.kind in "bu" else abs(x),
    lambda out, x: Slope(sign(x), is_linear=True),
    kind=Kinked,
)
copysign: Elementwise = ufunc(
    np.copysign, scalar.copysign, lambda out, x, y: Slope(sign(x) * copysign(1, y), is_linear=True), None, kind=Kinked
)
heaviside = ufunc(
    np.heaviside,
    lambda x, at_zero: select(x.eq(0), at_zero, select(x < 0, 0, _sign(x))),
    None,
    lambda out, x, at_zero: lambda t: where(x.eq(0), t, 0),
)


def _in_base(out: Node, x: Node, y: Node) -> Slope:
    slope = y * _lower_power(x, y - 1)
    # The product stands in for the result, which spares the tape from keeping that.
    return Slope(slope, live=y.ne(0), has_overflowed=isinf(slope * x) & x.ne(0), is_steep=True, saturates=True)


def _in_exponent(out: Node, x: Node, y: Node, live: Node) -> Slope:
    return Slope(out * log(x), live, has_overflowed=isinf(out) | (isinf(x) & y.ne(0)), saturates=True)


# At its jump, 0**0, the slope in y is that of the flat side, as in PyTorch and JAX.
power = ufunc(np.power, raised, _in_base, lambda out, x, y: _in_exponent(out, x, y, x.ne(0)))

#: The power in the slope of another. For it, 0**0 is no jump of the user's, and has an infinite slope.
_lower_power: Elementwise = Elementwise(
    "power", np.power, raised, [_in_base, lambda out, x, y: _in_exponent(out, x, y, x.ne(0) | y.eq(0))]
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
