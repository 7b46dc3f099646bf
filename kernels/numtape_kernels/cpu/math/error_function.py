"""The error function family. One formula covers each whole range, so no lane computes a branch it drops."""

import math

from numtape_kernels.cpu.math.coefficients import (
    ERF_P,
    ERF_Q,
    ERFC_P,
    ERFC_Q,
    LN2,
    NDTR_P,
    NDTR_Q,
    TAIL_SLOPES,
)
from numtape_kernels.cpu.math.exponential import exp_near_zero, scaled_expm1
from numtape_kernels.cpu.math.floats import (
    FORMATS,
    at_most,
    by_width,
    from_exponent,
    nearest_integer,
    rational,
)
from numtape_kernels.scalar import Expr, copysign, fma, select

_HEADROOM = 64  # keeps a tail normal until the last product, which rounds it to a subnormal


def erf(x: Expr) -> Expr:
    """erf(a) = -expm1(log erfc(a)), and that logarithm is nearly a parabola."""
    a = at_most(abs(x), by_width(x, 4, 6))
    slope = fma(a, rational(a, ERF_P, ERF_Q), 2 / math.sqrt(math.pi) - 1)
    return copysign(scaled_expm1(-fma(a, slope, a), 0), x)


def _gaussian_over(a: Expr, rate: float, divisor: Expr) -> Expr:
    """exp(-rate a^2) / divisor, where `rate` is a power of two."""
    k, word = nearest_integer(a * a, -rate / math.log(2), FORMATS[a.dtype].bias + _HEADROOM)
    high, low = LN2[a.dtype]
    # Rounding a^2 would cost hundreds of ulp far out. The fused product cancels before it rounds.
    r = fma(k, -low, fma(a, a * -rate, k * -high))
    return exp_near_zero(r) / divisor * from_exponent(word, a.dtype) * 2.0**-_HEADROOM


# Each divisor is a straight line less a small rational term, whose rounding errors so count for little.
def erfc(x: Expr) -> Expr:
    a = at_most(abs(x), by_width(x, 10.1, 27.3))
    slope, _ = TAIL_SLOPES[x.dtype]
    divisor = fma(a, slope, fma(-a, rational(a, ERFC_P, ERFC_Q), 1))
    tail = _gaussian_over(a, 1, divisor)
    return select(x < 0, 2 - tail, tail)


def ndtr(x: Expr) -> Expr:
    a = at_most(abs(x), by_width(x, 14.2, 38.6))
    _, slope = TAIL_SLOPES[x.dtype]
    divisor = fma(a, slope, fma(-a, rational(a, NDTR_P, NDTR_Q), 2))
    tail = _gaussian_over(a, 0.5, divisor)
    return select(x > 0, 1 - tail, tail)
