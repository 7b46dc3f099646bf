"""Sine, cosine and tangent of x = k pi/2 + r.

They differ only in their last few instructions, so a kernel that needs a value and its derivative
pays for little more than one of them.
"""

import math

from numtape_kernels.cpu.math.coefficients import COS, HALF_PI, SIN
from numtape_kernels.cpu.math.fallback import unless
from numtape_kernels.cpu.math.floats import FORMATS, bits, by_width, nearest_integer, polynomial
from numtape_kernels.scalar import Expr, fma, select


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
