"""x^y as exp(y log x). The exponential magnifies any error in its argument, so that is held in two floats."""

import math

from numtape_kernels.cpu.math.coefficients import EXP, LN2
from numtape_kernels.cpu.math.exponential import two_factors
from numtape_kernels.cpu.math.fallback import unless
from numtape_kernels.cpu.math.floats import FORMATS, exact_product, exact_sum, nearest_integer, polynomial
from numtape_kernels.cpu.math.logarithm import extended_log, not_positive_normal
from numtape_kernels.scalar import Expr, const, fma


def power(x: Expr, y: Expr) -> Expr:
    log_head, log_tail = extended_log(x)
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

    return unless(not_positive_normal(x) | ~(abs(head) < limit * math.log(2)), usual, "pow", x, y)
