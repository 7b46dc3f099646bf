"""The gamma and beta functions, and their logarithms. A negative argument is reflected."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from numtape.ops.elementwise import Elementwise, ufunc
from numtape.ops.links import Slope
from numtape.ops.logic import isinf
from numtape.ops.special import ufuncs as special
from numtape.ops.special.coefficients import GAMMA, GAMMALN_P, GAMMALN_Q, STIRLING, STIRLING_FROM
from numtape.ops.special.formulas import clamp, in_double, is_odd, is_pole, mend, polynomial, rational, sine_over_pi
from numtape.ops.special.polygamma import digamma, digamma_rise
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, call, fma, select

LOG_ROOT_TAU = math.log(math.tau) / 2

#: Below this, gamma is a product of whole steps, which gives every factorial that a float holds exactly.
_STEPS_BELOW = 24
#: Here the gamma function of either sign is far out of range, and its two factors are not.
_LARGEST = 200


def stirling_remainder(x: Expr) -> Expr:
    """gammaln(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, from `STIRLING_FROM` up."""
    u = 1 / x
    return u * polynomial(u * u, STIRLING)


def gammaln_of(x: Expr) -> Expr:
    a = abs(x)
    t = select(a < 1, a, a - 1)
    # This is gammaln(1 + a) below 1, and gammaln(a) above. The factors keep the roots exact.
    near = t * (t - 1) * rational(t, GAMMALN_P, GAMMALN_Q)
    log_a = call("log", a)
    far = fma(a - 0.5, log_a - 1, stirling_remainder(a) + (LOG_ROOT_TAU - 0.5))
    shifted = select(a < STIRLING_FROM, near, far)
    # Elements that are not reflected get an argument that keeps `log` on its fast path.
    sine = select(x < 0, abs(sine_over_pi(x - scalar.rint(x))) * select(a < 1, 1, a), 1)
    value = select(x < 0, -call("log", sine) - shifted, select(a < 1, shifted - log_a, shifted))
    return select(a.eq(math.inf), x, select(is_pole(x), math.inf, value + 0))  # the sum turns -0.0 into 0.0


class _Factors(NamedTuple):
    """A product that may overflow, though its reciprocal does not."""

    first: Expr
    second: Expr


def _gamma_of_positive(a: Expr) -> _Factors:
    """gamma(1 + a) below 1, and gamma(a) above."""
    fraction = a - scalar.floor(a)
    steps = scalar.const(1, a.dtype)
    for k in range(1, _STEPS_BELOW - 1):
        steps = select(a >= k + 1, steps * (a - k), steps)
    near = steps / fma(fraction, polynomial(fraction, GAMMA), 1)

    large = clamp(a, _STEPS_BELOW, _LARGEST)
    root = call("pow", large, 0.5 * large - 0.25)
    far = root * call("exp", -large) * fma(call("expm1", stirling_remainder(large)), *[math.sqrt(math.tau)] * 2)
    return _Factors(select(a < _STEPS_BELOW, near, far), select(a < _STEPS_BELOW, 1, root))


def gamma_of(x: Expr) -> Expr:
    a, whole = abs(x), scalar.rint(x)
    first, second = _gamma_of_positive(a)
    sine = sine_over_pi(x - whole)
    reflected = select(is_odd(whole), -1, scalar.const(1, x.dtype)) / (sine * select(a < 1, 1, a) * first) / second
    return select(x < 0, select(is_pole(x), math.nan, reflected), select(a < 1, first / x, first * second))


def gammasgn_of(x: Expr) -> Expr:
    sign = select((x < 0) & ~is_odd(scalar.floor(x)), 1, scalar.copysign(1, x))
    return select(scalar.isnan(x) | (x < 0) & is_pole(x), math.nan, sign)


gammaln = ufunc(special.gammaln, in_double(gammaln_of), lambda out, x: digamma(x))
gamma: Elementwise = ufunc(
    special.gamma, in_double(gamma_of), lambda out, x: Slope(out * digamma(x), has_overflowed=isinf(out) & (x > 1))
)
gammasgn = ufunc(special.gammasgn, gammasgn_of)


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
