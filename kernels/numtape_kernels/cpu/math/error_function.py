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
from numtape_kernels.cpu.math.exponential import expm1_near_zero, scaled_expm1
from numtape_kernels.cpu.math.floats import (
    FORMATS,
    at_most,
    by_width,
    from_exponent,
    nearest_integer,
    rational,
)
from numtape_kernels.scalar import Expr, copysign, fma, select

_HEADROOM = 64  # lifts both sides of a tail's quotient, so that only the division goes subnormal


def erf(x: Expr) -> Expr:
    """erf(a) = -expm1(log erfc(a)), and that logarithm is nearly a parabola."""
    a = at_most(abs(x), by_width(x, 4, 6))
    slope = fma(a, rational(a, ERF_P, ERF_Q), 2 / math.sqrt(math.pi) - 1)
    return copysign(scaled_expm1(-fma(a, slope, a), 0), x)


def _gaussian_tail(a: Expr, rate: float, intercept: float, slope: float, sag: Expr) -> Expr:
    """exp(-rate a^2) / (intercept + slope a - sag a), where `rate` is a power of two.

    The divisor is nearly a straight line, so the rounding errors in `sag` count for little.
    """
    k, word = nearest_integer(a * a, -rate / math.log(2), FORMATS[a.dtype].bias + _HEADROOM)
    high, low = LN2[a.dtype]
    # Rounding a^2 would cost hundreds of ulp far out. The fused product cancels before it rounds.
    r = fma(k, -low, fma(a, a * -rate, k * -high))
    power, lift = from_exponent(word, a.dtype), 2.0**_HEADROOM
    divisor = fma(a, slope * lift, fma(a * -lift, sag, intercept * lift))
    return fma(expm1_near_zero(r), power, power) / divisor


def erfc(x: Expr) -> Expr:
    a = at_most(abs(x), by_width(x, 10.1, 27.3))  # where the tail has rounded to zero
    slope, _ = TAIL_SLOPES[x.dtype]
    tail = _gaussian_tail(a, rate=1, intercept=1, slope=slope, sag=rational(a, ERFC_P, ERFC_Q))
    return select(x < 0, 2 - tail, tail)


def ndtr(x: Expr) -> Expr:
    # This has its own fit, because the tail would magnify the rounding in erfc(-x / sqrt(2)).
    a = at_most(abs(x), by_width(x, 14.2, 38.6))
    _, slope = TAIL_SLOPES[x.dtype]
    tail = _gaussian_tail(a, rate=0.5, intercept=2, slope=slope, sag=rational(a, NDTR_P, NDTR_Q))
    return select(x > 0, 1 - tail, tail)
