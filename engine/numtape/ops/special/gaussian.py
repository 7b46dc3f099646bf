"""The error function and the normal distribution: their tails, scaled and in logarithms, and their inverses."""

import functools
import math

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, ufunc, where
from numtape.ops.links import saturating
from numtape.ops.special import coefficients
from numtape.ops.special import ufuncs as special
from numtape.ops.special.formulas import clamp, formula, in_double, rational
from numtape.ops.transcendental import c_function, exp, growing
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, call, fma, select

_ROOT_PI, _ROOT_TAU, _ROOT_HALF = math.sqrt(math.pi), math.sqrt(math.tau), math.sqrt(0.5)

erf = ufunc(special.erf, c_function("erf"), lambda out, x: saturating(2 / _ROOT_PI * exp(-x * x)))
erfc = ufunc(special.erfc, c_function("erfc"), lambda out, x: saturating(-2 / _ROOT_PI * exp(-x * x)))
ndtr = ufunc(special.ndtr, c_function("ndtr"), lambda out, x: saturating(1 / _ROOT_TAU * exp(-0.5 * x * x)))

# Note: the derivatives of erfcx.
# Its equation, y' = 2 x y - 2 / sqrt(pi), cancels for large x. So the rules use the ratios
# r(n) = -y^(n) / y^(n-1) instead, for which r(n) = 2n / (2x + r(n+1)) and r(n)' = r(n) (r(n) - r(n+1)).

#: From here r(1) is 1/x to the last bit.
_ASYMPTOTIC_FROM = 1e9
#: From here that recurrence loses digits upward, and converges downward within so many steps.
_DOWNWARD_FROM, _DOWNWARD_STEPS = 2, 64


def _excess(x: Expr) -> Expr:
    """1 / erfcx(x) - sqrt(pi) x, for x from 0 to `_ASYMPTOTIC_FROM`."""
    return rational(clamp(x, 0, _ASYMPTOTIC_FROM), coefficients.ERFCX_P, coefficients.ERFCX_Q)


def _erfcx_of_positive(x: Expr) -> Expr:
    return select(x > _ASYMPTOTIC_FROM, 1 / _ROOT_PI / x, 1 / fma(_ROOT_PI, x, _excess(x)))


def _erfcx(x: Expr) -> Expr:
    tail, a = _erfcx_of_positive(abs(x)), clamp(-x, 0, 27)  # where it has overflowed
    # The exponential would magnify the rounding of a^2, so that error is put back.
    return select(x < 0, fma(call("exp", a * a), fma(2, fma(a, a, -(a * a)), 2), -tail), tail)


def _ratio(n: int, x: Expr) -> Expr:
    upward = select(x > _ASYMPTOTIC_FROM, 1 / x, 2 / _ROOT_PI * _excess(x))
    if n == 1:
        return upward
    for k in range(1, n):
        upward = 2 * k / upward - 2 * x
    downward = scalar.const(math.sqrt(2 * (n + _DOWNWARD_STEPS)) - _DOWNWARD_FROM, x.dtype)
    for k in reversed(range(n, n + _DOWNWARD_STEPS)):
        downward = k / fma(0.5, downward, x)
    return select(x < _DOWNWARD_FROM, upward, downward)


@functools.cache
def _erfcx_ratio(n: int) -> Elementwise:
    """The op for r(n), where x is not negative."""
    body = functools.partial(_ratio, n)
    return formula(f"erfcx_ratio[{n}]", body, lambda out, x: out * (out - _erfcx_ratio(n + 1)(x)))


erfcx = ufunc(
    special.erfcx,
    in_double(_erfcx),
    lambda out, x: growing(where(x < 0, 2 * x * out - 2 / _ROOT_PI, -out * _erfcx_ratio(1)(x)), saturates=True),
)


def _log_ndtr(x: Expr) -> Expr:
    left = fma(-0.5 * x, x, call("log", 0.5 * _erfcx_of_positive(_ROOT_HALF * abs(x))))
    return select(x < 0, left, call("log1p", -call("ndtr", -abs(x))))


def _hazard(log_cdf: Node, x: Node) -> Node:
    """The normal density over the distribution function."""
    left = _ROOT_HALF * _erfcx_ratio(1)(-_ROOT_HALF * x) - x
    return where(x < 0, left, 1 / _ROOT_TAU * exp(-0.5 * x * x - log_cdf))


log_ndtr = ufunc(special.log_ndtr, in_double(_log_ndtr), lambda out, x: saturating(_hazard(out, x)))


def _inverse(x: Expr, tail: Expr) -> Expr:
    """erfinv(x), given also 1 - |x|, since each has digits that the other lacks."""
    is_far = tail < coefficients.INVERSE_TAIL_BELOW
    w = -call("log", select(is_far, tail, select(tail < 0.5, tail * (2 - tail), fma(-x, x, 1))))
    near = x * fma(w, rational(w, coefficients.ERFINV_P, coefficients.ERFINV_Q), _ROOT_PI / 2)
    root = scalar.sqrt(w)
    far = select(tail.eq(0), math.inf, root - rational(root - 2.5, coefficients.ERFCINV_P, coefficients.ERFCINV_Q))
    return select(is_far, scalar.copysign(far, x), near)


def _erfinv(x: Expr) -> Expr:
    return _inverse(x, 1 - abs(x))


def _erfcinv(q: Expr) -> Expr:
    return _inverse(1 - q, select(q < 1, q, 2 - q))


def _ndtri(p: Expr) -> Expr:
    return math.sqrt(2) * _inverse(2 * p - 1, 2 * select(p < 0.5, p, 1 - p))


#: The slope of erfinv where its value is y, and erfc(|y|) is `tail`. That is sqrt(pi)/2 exp(y^2),
#: but the exponential would magnify the rounding of y. The second operand only refines the first.
_inverse_slope = formula(
    "erfinv_slope",
    lambda y, tail: select(tail.eq(0), math.inf, _ROOT_PI / 2 * _erfcx_of_positive(abs(y)) / tail),
    lambda out, y, tail: 2 * y * out,
    None,
)

erfinv = ufunc(special.erfinv, in_double(_erfinv), lambda out, x: _inverse_slope(out, where(x < 0, 1 + x, 1 - x)))
erfcinv = ufunc(special.erfcinv, in_double(_erfcinv), lambda out, q: -_inverse_slope(out, where(q < 1, q, 2 - q)))
ndtri = ufunc(
    special.ndtri,
    in_double(_ndtri),
    lambda out, p: 2 * math.sqrt(2) * _inverse_slope(_ROOT_HALF * out, 2 * where(p < 0.5, p, 1 - p)),
)
