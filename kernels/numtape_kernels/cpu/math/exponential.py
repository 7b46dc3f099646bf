"""The exponential family. Each writes its argument as k ln(2) + r, with r small, and builds 2^k from bits."""

import math

from numtape_kernels.cpu.math.coefficients import COTH, EXP, EXP2, LN2
from numtape_kernels.cpu.math.floats import (
    FORMATS,
    at_least,
    at_most,
    by_width,
    from_exponent,
    nearest_integer,
    polynomial,
    unless,
)
from numtape_kernels.scalar import DType, Expr, copysign, fma, select


def _reduce(x: Expr, offset: int) -> tuple[Expr, Expr]:
    """The remainder r, and a word whose low bits are `k + offset`."""
    k, word = nearest_integer(x, 1 / math.log(2), offset)
    high, low = LN2[x.dtype]
    return fma(k, -low, fma(k, -high, x)), word


def expm1_near_zero(r: Expr) -> Expr:
    return fma(r * r, polynomial(r, EXP), r)


def two_factors(word: Expr, dtype: DType) -> tuple[Expr, Expr]:
    """Floats whose product is 2^k, given `k + 2 * bias` in the low bits of `word`, for |k| <= 2 * bias.

    That covers the whole range: multiplying by the second overflows or underflows as it should.
    """
    half = word >> 1
    return from_exponent(half, dtype), from_exponent(word - half, dtype)


def exp(x: Expr) -> Expr:
    # At the lower limit both factors are zero, so -inf costs no subnormal arithmetic.
    limit = 2 * FORMATS[x.dtype].bias
    r, word = _reduce(at_least(at_most(x, limit * math.log(2)), -limit * math.log(2)), limit)
    first, second = two_factors(word, x.dtype)
    return fma(expm1_near_zero(r), first, first) * second


def exp2(x: Expr) -> Expr:
    limit = 2 * FORMATS[x.dtype].bias
    x = at_least(at_most(x, limit), -limit)
    k, word = nearest_integer(x, 1, limit)
    r = x - k
    first, second = two_factors(word, x.dtype)
    return fma(r, polynomial(r, EXP2), 1) * first * second


def scaled_expm1(x: Expr, exponent: int) -> Expr:
    """`expm1(x) * 2^exponent`, for x such that 2^(k + exponent) is a normal number."""
    r, word = _reduce(x, FORMATS[x.dtype].bias + exponent)
    power = from_exponent(word, x.dtype)
    # Where the leading terms cancel, their sum is exact.
    return fma(power * (r * r), polynomial(r, EXP), fma(power, r, power - 2.0**exponent))


def expm1(x: Expr) -> Expr:
    # Just below overflow, 2^k is infinite though the result is not. Hence the half.
    half = scaled_expm1(at_least(at_most(x, by_width(x, 89, 710)), -40), -1)
    return select(abs(x) < 2.0**-60, x, half + half)  # halving would lose -0.0 and a subnormal's last bit


def _nearly_overflows(x: Expr) -> Expr:
    return abs(x) > by_width(x, 88, 709)


def sinh(x: Expr) -> Expr:
    half = scaled_expm1(abs(x), -1)
    usual = select(abs(x) < 2.0**-60, x, copysign(half + half / fma(half, 2, 1), x))
    return unless(_nearly_overflows(x), usual, "sinh", x)


def cosh(x: Expr) -> Expr:
    half = scaled_expm1(abs(x), -1)
    return unless(_nearly_overflows(x), fma(half + half, half / fma(half, 2, 1), 1), "cosh", x)


def tanh(x: Expr) -> Expr:
    """With |x| = k ln(2)/2 + r, and c = r coth(r), which has a very short series,

    tanh |x| = (minus c + plus r) / (plus c + minus r), where plus, minus = 2^k + 1, 2^k - 1.
    """
    a = at_most(abs(x), by_width(x, 10, 20))
    k, word = nearest_integer(a, 2 / math.log(2), FORMATS[x.dtype].bias)
    r = fma(k, -math.log(2) / 2, a)  # exact, and tanh flattens faster than k magnifies the constant's error
    excess = r * r * polynomial(r * r, COTH)  # c - 1
    power = from_exponent(word, x.dtype)
    plus, minus = power + 1, power - 1
    denominator = fma(plus, excess, fma(minus, r, plus))
    # The plain quotient is off by over 2 ulp, so divide only to correct a guess.
    guess = at_most(a, 1)
    of_c, of_r = fma(-guess, plus, minus), fma(-guess, minus, plus)
    return copysign(guess + fma(of_c, excess, fma(of_r, r, of_c)) / denominator, x)
