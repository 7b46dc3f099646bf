"""The derivatives of gammaln, and their differences.

Past the first they are multiples of Hurwitz's zeta(s, x), the sum of (x + k)^-s. Its first terms
are added up, and the rest is the Euler-Maclaurin series.
"""

import functools
import math
from fractions import Fraction

import numpy as np
from numpy.polynomial import Polynomial

from numtape.ir import Node
from numtape.ops.arithmetic import raised
from numtape.ops.elementwise import Elementwise, ufunc, where
from numtape.ops.logic import isfinite
from numtape.ops.special import ufuncs as special
from numtape.ops.special.coefficients import DIGAMMA_P, DIGAMMA_Q, DIGAMMA_ROOT, DIGAMMA_TAIL, STIRLING_FROM
from numtape.ops.special.formulas import formula, in_double, is_pole, mend, polynomial, rational, sine_over_pi
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, call, fma, select

_LEADING_TERMS = 9
_TAIL_TERMS = 11


def _pi_cotangent(x: Expr) -> Expr:
    r = x - scalar.rint(x)
    return math.pi * sine_over_pi(0.5 - abs(r)) / sine_over_pi(r)


def _digamma(x: Expr) -> Expr:
    a = select(x < 0, 1 - x, x)
    high, low = DIGAMMA_ROOT
    near = (a - high - low) * rational(a, DIGAMMA_P, DIGAMMA_Q) / a
    u = 1 / a
    far = call("log", a) - u * fma(u, polynomial(u * u, DIGAMMA_TAIL), 0.5)
    value = select(a < STIRLING_FROM, near, far)
    return select(x < 0, select(is_pole(x), math.nan, value - _pi_cotangent(x)), value)


def _trigamma(out: Node, x: Node) -> Node:
    return polygamma(1)(x)


digamma = ufunc(special.digamma, in_double(_digamma), _trigamma)
mend(digamma, _digamma, lambda x: x < 0)


@functools.cache
def _bernoulli(n: int) -> Fraction:
    return -sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction()) / (n + 1) if n else Fraction(1)


def _tail(s: int) -> list[float]:
    """P with zeta(s, 1/u) = u^(s-1) / (s-1) + u^s / 2 + u^(s+1) P(u^2)."""
    orders = range(2, 2 * _TAIL_TERMS + 1, 2)
    return [float(_bernoulli(m) * math.comb(s + m - 2, m - 1) / m) for m in orders]


def _zeta(s: int, x: Expr) -> Expr:
    def power(base: Expr, n: int) -> Expr:
        return raised(base, scalar.const(-n, x.dtype))

    end = x + _LEADING_TERMS
    u = 1 / end
    total = power(end, s - 1) * fma(u, fma(u, polynomial(u * u, _tail(s)), 0.5), 1 / (s - 1))
    for k in reversed(range(_LEADING_TERMS)):
        total = total + power(x + k, s)
    return total


def _over_all_integers(s: int, x: Expr) -> Expr:
    """The sum of (x + k)^-s over every integer k. It is a polynomial in pi cot(pi x), the sum for s = 1."""
    series = Polynomial([0, 1])
    for order in range(1, s):
        series = series.deriv() * Polynomial([math.pi**2, 0, 1]) / order
    cotangent = _pi_cotangent(x)
    even = polynomial(cotangent * cotangent, series.coef[s % 2 :: 2].tolist())
    return even * cotangent if s % 2 else even


def _scale(n: int) -> float:
    """The ratio of polygamma(n, x) to zeta(n + 1, x)."""
    return float((-1) ** (n + 1) * special.gamma(n + 1))


def _polygamma(n: int, x: Expr) -> Expr:
    s = n + 1
    zeta = _zeta(s, select(x < 0, 1 - x, x))
    reflected = _over_all_integers(s, x) + (zeta if s % 2 else -zeta)
    return _scale(n) * select(is_pole(x), math.inf, select(x < 0, reflected, zeta))


@functools.cache
def polygamma(n: int) -> Elementwise:
    """The op for the `n`th derivative of digamma."""
    if n == 0:
        return digamma
    return formula(f"polygamma[{n}]", functools.partial(_polygamma, n), lambda out, x: polygamma(n + 1)(x))


def _secant(coefficients: list[float], u: Expr, v: Expr) -> Expr:
    """(P(u) - P(v)) / (u - v), without subtracting."""
    slope = value = scalar.const(coefficients[-1], u.dtype)
    for c in reversed(coefficients[1:-1]):
        value = fma(value, u, c)
        slope = fma(slope, v, value)
    return slope


def _rise(n: int, x: Expr, h: Expr) -> Expr:
    """polygamma(n, x + h) - polygamma(n, x), where x is positive, h is over -x / 2, and their sum is finite."""
    s = n + 1

    def fall(coefficients: list[float], k: int) -> Expr:
        """P(1 / (x + k)) - P(1 / (x + h + k))."""
        u, v = 1 / (x + k), 1 / (x + h + k)
        return h * v * u * _secant(coefficients, u, v)

    tail = np.zeros(s + 2 * _TAIL_TERMS)
    tail[s - 1], tail[s], tail[s + 1 :: 2] = 1 / n if n else 0, 0.5, _tail(s)
    total = fall(tail.tolist(), _LEADING_TERMS)
    if n == 0:  # in place of u^0 / 0
        total = total + call("log1p", h / (x + _LEADING_TERMS))
    for k in reversed(range(_LEADING_TERMS)):
        total = total + fall([0.0] * s + [1.0], k)
    return -_scale(n) * total


@functools.cache
def _polygamma_rise(n: int) -> Elementwise:
    return formula(
        f"polygamma_rise[{n}]",
        functools.partial(_rise, n),
        lambda out, x, h: _polygamma_rise(n + 1)(x, h),
        lambda out, x, h: polygamma(n + 1)(x + h),
    )


def digamma_rise(x: Node, h: Node) -> Node:
    """digamma(x + h) - digamma(x). It and its derivatives keep their digits where `h` is small beside `x`."""
    may_cancel = (x > 0) & (h > -0.5 * x) & isfinite(x + h)
    return where(may_cancel, _polygamma_rise(0)(x, h), digamma(x + h) - digamma(x))
