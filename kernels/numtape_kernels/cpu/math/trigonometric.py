"""Sine, cosine and tangent of x = k pi/2 + r, and the inverse functions, trigonometric and hyperbolic.

They differ only in their last few instructions, so a kernel that needs a value and its derivative
pays for little more than one of them.
"""

import math

from numtape_kernels.cpu.math.coefficients import ATAN, COS, HALF_PI, SIN
from numtape_kernels.cpu.math.floats import FORMATS, bits, by_width, nearest_integer, polynomial, unless
from numtape_kernels.cpu.math.logarithm import log1p
from numtape_kernels.scalar import Expr, const, copysign, fma, select, sqrt


def _reduced(x: Expr) -> tuple[Expr, Expr, Expr]:
    """The sine and cosine of r, and a word whose low bits are k."""
    k, word = nearest_integer(x, 2 / math.pi)
    r = x
    for part in HALF_PI[x.dtype]:  # three parts, because x may cancel all of the first
        r = fma(k, -part, r)
    square = r * r
    cube = fma(square, r, 0)  # adding zero is what lets sin(-0.0) keep its sign
    return fma(cube, polynomial(square, SIN), r), fma(square, polynomial(square, COS), 1), word


def _is_huge(x: Expr) -> Expr:
    return abs(x) > by_width(x, 2.0**16, 2.0**40)


def _sine(x: Expr, quarter_turns: int, name: str) -> Expr:
    sine, cosine, word = _reduced(x)
    odd = (word & 1).ne(0)
    value = select(odd, sine, cosine) if quarter_turns else select(odd, cosine, sine)
    sign = (word + quarter_turns) >> 1 << (FORMATS[x.dtype].width - 1)
    return unless(_is_huge(x), (bits(value) ^ sign).view(x.dtype), name, x)


def sin(x: Expr) -> Expr:
    return _sine(x, 0, "sin")


def cos(x: Expr) -> Expr:
    return _sine(x, 1, "cos")


def tan(x: Expr) -> Expr:
    sine, cosine, word = _reduced(x)
    odd = (word & 1).ne(0)
    return unless(_is_huge(x), select(odd, -cosine, sine) / select(odd, sine, cosine), "tan", x)


def _angle(y: Expr, x: Expr) -> Expr:
    """A multiple of pi/4, plus the arctangent of something no larger than 1/2. The point is finite, and not 0."""
    is_steep = abs(y) > abs(x)
    short, long = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    is_diagonal = short + short > long  # then their difference is exact
    t = select(is_diagonal, short - long, short) / select(is_diagonal, short + long, long)
    quarters = select(is_diagonal, const(0.5, x.dtype), 0)
    for is_mirrored, mirror in ((is_steep, 1), ((bits(x) >> FORMATS[x.dtype].width - 1).ne(0), 2)):
        quarters, t = select(is_mirrored, mirror - quarters, quarters), select(is_mirrored, -t, t)
    high, low, _ = HALF_PI[x.dtype]
    return copysign(fma(quarters, high, t + fma(t * t * t, polynomial(t * t, ATAN), quarters * low)), y)


def atan2(y: Expr, x: Expr) -> Expr:
    size = abs(x) + abs(y)
    return unless(~((size > 0) & (size < math.inf)), _angle(y, x), "atan2", y, x)


def atan(x: Expr) -> Expr:
    return _angle(x, const(1, x.dtype))


def asin(x: Expr) -> Expr:
    return _angle(x, sqrt(fma(x, -x, 1)))


def acos(x: Expr) -> Expr:
    return _angle(sqrt(fma(x, -x, 1)), x)


def _can_be_squared(a: Expr) -> Expr:
    return a < 2.0 ** (FORMATS[a.dtype].bias // 2)


def asinh(x: Expr) -> Expr:
    a = abs(x)
    return unless(~_can_be_squared(a), copysign(log1p(fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x), "asinh", x)


def acosh(x: Expr) -> Expr:
    return unless(~((x >= 1) & _can_be_squared(x)), log1p(x - 1 + sqrt(fma(x, x, -1))), "acosh", x)


def atanh(x: Expr) -> Expr:
    a = abs(x)
    return copysign(0.5 * log1p((a + a) / (1 - a)), x)
