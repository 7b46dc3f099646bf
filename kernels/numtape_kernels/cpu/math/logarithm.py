"""The logarithm family, and `power`. Each writes its argument as 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).

Then log(1 + f) = 2 atanh(s), where s = f / (2 + f), and that series is short and odd.
"""

import math

import numpy as np

from numtape_kernels.cpu.math.coefficients import ATANH, ATANH_EXTENDED, EXP, LN2, LOG2_E, LOG10_E, TWO_THIRDS
from numtape_kernels.cpu.math.exponential import two_factors
from numtape_kernels.cpu.math.floats import FORMATS, bits, exact_product, exact_sum, nearest_integer, polynomial, unless
from numtape_kernels.scalar import Expr, const, copysign, fma, rint, select


def _pattern(value: float, like: Expr) -> int:
    return int(const(value, like.dtype).literal.view(FORMATS[like.dtype].unsigned))


def not_positive_normal(x: Expr) -> Expr:
    """One unsigned comparison finds zeros, subnormals, negatives, infinities and NaN."""
    smallest = 1 << FORMATS[x.dtype].fraction_bits
    return bits(x) - smallest >= _pattern(np.inf, x) - smallest


def _decompose(x: Expr) -> tuple[Expr, Expr]:
    """-k, which is +0.0 when k is zero, and the integer that multiplies by 2^-k when added to a float."""
    form = FORMATS[x.dtype]
    biased = (bits(x) + (_pattern(1, x) - _pattern(math.sqrt(0.5), x))) >> form.fraction_bits
    shifted = (biased | _pattern(form.shifter, x)).view(x.dtype)
    return (form.shifter + form.bias) - shifted, (form.bias - biased) << form.fraction_bits


def _times_power(x: Expr, step: Expr) -> Expr:
    return (bits(x) + step).view(x.dtype)


def _series(f: Expr) -> tuple[Expr, Expr]:
    """s and t with log(1 + f) = f - s t. Since f is exact, the division rounds only a correction."""
    s = f / (f + 2)
    return s, fma(-(s * s), polynomial(s * s, ATANH), f)


def _natural(minus_k: Expr, f: Expr) -> Expr:
    s, t = _series(f)
    return fma(minus_k, -math.log(2), fma(-s, t, f))


def log(x: Expr) -> Expr:
    minus_k, step = _decompose(x)
    return unless(not_positive_normal(x), _natural(minus_k, _times_power(x, step) - 1), "log", x)


def log1p(x: Expr) -> Expr:
    # 1 + x rounds, so it only chooses k. Taken from x itself, f is exact and keeps the sign of zero.
    minus_k, step = _decompose(1 + x)
    power = _times_power(const(1, x.dtype), step)
    f = fma(x, power, -(1 - power))
    usual = (x > -1) & (x < 2.0 ** (FORMATS[x.dtype].bias - 1))
    return unless(~usual, _natural(minus_k, f), "log1p", x)


def log2(x: Expr) -> Expr:
    minus_k, step = _decompose(x)
    f = _times_power(x, step) - 1
    s, t = _series(f)
    high, low = LOG2_E[x.dtype]
    return unless(not_positive_normal(x), fma(f, high, fma(s * -high, t, f * low)) - minus_k, "log2", x)


def log10(x: Expr) -> Expr:
    # The extra precision is what makes log10(1000) exactly 3.
    head, tail = extended_log(x)
    high, low = LOG10_E[x.dtype]
    return unless(not_positive_normal(x), fma(head, high, fma(tail, high, head * low)), "log10", x)


def extended_log(x: Expr) -> tuple[Expr, Expr]:
    """The logarithm of a positive normal x as an unevaluated sum, about ten bits better than one float."""
    minus_k, step = _decompose(x)
    f = _times_power(x, step) - 1
    reciprocal = 1 / (f + 2)
    s = f * reciprocal
    s_error = fma(-s, f, fma(s, -2, f)) * reciprocal

    # 2s + 2/3 s^3 needs two floats. The rest of the series is small enough for one.
    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    high, low = TWO_THIRDS[x.dtype]
    cubic, tail = exact_product(cube, high)
    tail = fma(fma(square_error, s, cube_error), high, tail)
    tail = fma(s_error, fma(square, fma(square, 2, 2), 2), tail)  # the derivative is 2 / (1 - s^2)
    tail = fma(cube, fma(square, polynomial(square, ATANH_EXTENDED), low), tail)

    high, low = LN2[x.dtype]
    head, first_error = exact_sum(minus_k * -high, s + s)
    head, second_error = exact_sum(head, cubic)
    return exact_sum(head, fma(minus_k, -low, first_error + second_error) + tail)


def power(x: Expr, y: Expr) -> Expr:
    """exp(y log x). The exponential magnifies any error in its argument, so that is held in two floats."""
    log_head, log_tail = extended_log(abs(x))
    head, tail = exact_product(y, log_head)

    limit = 2 * FORMATS[x.dtype].bias
    k, word = nearest_integer(head, 1 / math.log(2), limit)
    high, low = LN2[x.dtype]
    r, r_error = exact_sum(fma(k, -high, head), fma(k, -low, fma(y, log_tail, tail)))
    # Only the last addition rounds by much, so a result such as 3^2 comes out exact.
    leading, error = exact_sum(const(1, x.dtype), r)
    rest = fma(r * r, polynomial(r, EXP), fma(r_error, leading, error))
    first, second = two_factors(word, x.dtype)
    usual = fma(rest, first, leading * first) * second

    is_whole, vanishes = rint(y).eq(y), x.eq(0) & (y > 0)
    size = select(vanishes, 0, usual)
    signed = select(is_whole & rint(0.5 * y).ne(0.5 * y), copysign(size, x), size)
    is_rare = not_positive_normal(select(is_whole, abs(x), x)) | ~(abs(head) < limit * math.log(2))
    return unless(is_rare & ~vanishes, signed, "pow", x, y)
