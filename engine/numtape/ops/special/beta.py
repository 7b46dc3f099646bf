"""The beta function and its logarithm."""

import math
import sys
from typing import Any

import numpy as np
from scipy import special

from numtape.ops.elementwise import Elementwise, ufunc
from numtape.ops.special.coefficients import STIRLING_FROM
from numtape.ops.special.formulas import in_double, is_odd, is_pole, mend
from numtape.ops.special.gamma import LOG_ROOT_TAU, gamma_of, gammaln_of, gammasgn_of, stirling_remainder
from numtape.ops.special.polygamma import digamma_rise
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, call, select


def _ordered(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The lesser and the greater. Where a pole above cancels one below, a pair with the same |beta| and no pole."""
    low, high = select(a < b, a, b), select(a < b, b, a)
    cancels = is_pole(low) & is_pole(-high) & (low + high <= 0) & (low > -math.inf)
    low = select(cancels, 1 - low - high, low)
    return select(low < high, low, high), select(low < high, high, low)


def _of_large(low: Expr, high: Expr) -> Expr:
    """Stirling's series for the large operands, arranged so that its leading terms do not cancel."""
    log_high, log_growth = call("log", high), call("log1p", low / high)
    shared = stirling_remainder(high) - stirling_remainder(low + high) - (high - 0.5) * log_growth
    one = gammaln_of(low) - low * (log_high + log_growth - 1)
    both = (
        stirling_remainder(low) + LOG_ROOT_TAU - 0.5 * call("log", low) - low * (log_growth - call("log", low / high))
    )
    return shared + select(low < STIRLING_FROM, one, both)


def _is_large(low: Any, high: Any) -> Any:
    return (high >= STIRLING_FROM) & (low + high >= STIRLING_FROM) & (high < math.inf)


def _betaln(a: Expr, b: Expr) -> Expr:
    low, high = _ordered(a, b)
    direct = gammaln_of(low) + (gammaln_of(high) - gammaln_of(low + high))
    direct = select(high.eq(math.inf) & (abs(low) < math.inf), gammaln_of(low) - low * high, direct)
    return select(is_pole(low) | is_pole(high), math.inf, select(_is_large(low, high), _of_large(low, high), direct))


def _has_finite_gamma(x: Expr) -> Expr:
    return (abs(x) > sys.float_info.min) & (abs(x) < 170)


def _beta(a: Expr, b: Expr) -> Expr:
    low, high = _ordered(a, b)
    total = low + high
    in_range = _has_finite_gamma(low) & _has_finite_gamma(high) & _has_finite_gamma(total)
    outer, inner = select(-low < high, high, low), select(-low < high, low, high)
    near = gamma_of(outer) / gamma_of(total) * gamma_of(inner)
    far = call("exp", _betaln(a, b)) * (gammasgn_of(low) * gammasgn_of(high) * gammasgn_of(total))
    value = select(is_pole(low) | is_pole(high), math.inf, select(is_pole(total), 0, select(in_range, near, far)))
    changes_sign = is_pole(scalar.minimum(a, b)) & (low > 0) & is_odd(scalar.maximum(a, b))
    return select(changes_sign, -value, value)


betaln = ufunc(
    special.betaln, in_double(_betaln), lambda out, a, b: -digamma_rise(a, b), lambda out, a, b: -digamma_rise(b, a)
)
mend(betaln, _betaln, lambda a, b: _is_large(np.minimum(a, b), np.maximum(a, b)))

beta: Elementwise = ufunc(
    special.beta,
    in_double(_beta),
    lambda out, a, b: -out * digamma_rise(a, b),
    lambda out, a, b: -out * digamma_rise(b, a),
)
