"""How a kernel computes `x ** y`. A small constant exponent needs no `pow`.

The derivative of a power is the next lower one, so these arise even where the user wrote none.
"""

import math

from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, select

# Each factor adds a rounding. Past these exponents, the error would be more than a few ulp, or a
# factor would overflow where the result does not.
_LARGEST_WHOLE = 6
_LARGEST_HALF = 2.5


def raised(x: Expr, y: Expr) -> Expr:
    if x.dtype.kind != "f":
        return _integer_power(x, y)
    exponent = math.nan if y.literal is None else float(y.literal)
    if exponent.is_integer() and abs(exponent) <= _LARGEST_WHOLE:
        return _whole_power(x, int(exponent))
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
