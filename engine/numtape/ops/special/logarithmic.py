"""The logistic function and its inverse, entropies, and sums of exponentials."""

import math
import sys
from collections.abc import Callable

import numpy as np

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, ufunc, where
from numtape.ops.links import Slope, saturating, steep
from numtape.ops.logic import isnan
from numtape.ops.special import ufuncs as special
from numtape.ops.special.formulas import formula, in_double
from numtape.ops.transcendental import log, log1p
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, select


def _expit(x: Expr) -> Expr:
    small = scalar.call("exp", -abs(x))
    return select(x > 0, 1, small) / (1 + small)


expit: Elementwise = ufunc(special.expit, _expit, lambda out, x: saturating(out * expit(-x)))


def _logit(x: Expr) -> Expr:
    # Near one half the odds are near 1, and their logarithm would lose its digits.
    near = scalar.call("log1p", (2 * x - 1) / (1 - x))
    return select(x < 0.25, scalar.call("log", x / (1 - x)), near)


logit = ufunc(special.logit, _logit, lambda out, x: 1 / (x * (1 - x)))


def _times(logarithm: str) -> Callable[[Expr, Expr], Expr]:
    return lambda x, y: select(x.eq(0) & ~scalar.isnan(y), 0, x * scalar.call(logarithm, y))


def _over(x: Node, y: Node) -> Slope:
    """The slope of `x * log(y)`, which is constant in y where x is zero, even at the logarithm's pole."""
    return Slope(x * (1 / y), live=x.ne(0))


xlogy = ufunc(special.xlogy, _times("log"), lambda out, x, y: log(y), lambda out, x, y: _over(x, y))
xlog1py = ufunc(special.xlog1py, _times("log1p"), lambda out, x, y: log1p(y), lambda out, x, y: _over(x, 1 + y))


def _entr(x: Expr) -> Expr:
    return select(x < 0, -math.inf, select(x.eq(0), 0, -x * scalar.call("log", x)))


entr = ufunc(special.entr, _entr, lambda out, x: steep(-1 - log(x)))


def _log_ratio(x: Expr, y: Expr) -> Expr:
    """log(x / y) for positive operands, though the quotient be near 1, or overflow, or underflow."""
    ratio = x / y
    is_normal = (ratio > sys.float_info.min) & (ratio < math.inf)
    apart = scalar.call("log", select(is_normal, ratio, x)) - scalar.call("log", select(is_normal, 1, y))
    return select((ratio > 0.5) & (ratio < 2), scalar.call("log1p", (x - y) / y), apart)


_log_of_ratio = formula("log_ratio", _log_ratio, lambda out, x, y: 1 / x, lambda out, x, y: -1 / y)


def _rel_entr(x: Expr, y: Expr) -> Expr:
    is_outside = ~scalar.isnan(x) & ~scalar.isnan(y) & ((x < 0) | (y <= 0))
    return select(x.eq(0) & (y >= 0), 0, select(is_outside, math.inf, x * _log_ratio(x, y)))


rel_entr = ufunc(
    special.rel_entr, in_double(_rel_entr), lambda out, x, y: 1 + _log_of_ratio(x, y), lambda out, x, y: _over(-x, y)
)


def _log_of_sum(x: Expr, y: Expr, exponential: str) -> Expr:
    """The natural logarithm of 1 plus the ratio of the smaller exponential to the larger."""
    # Spelled as `_gap` and `_expit` spell it, so that the value and its adjoint share one `exp`.
    gap = select(scalar.isnan(x - y) & x.eq(y), 0, x - y)
    return scalar.call("log1p", scalar.call(exponential, -abs(gap)))


def _gap(x: Node, y: Node) -> Node:
    """`x - y`, with equal infinities a tie. A finite tie must keep its derivative."""
    return where(isnan(x - y) & x.eq(y), 0, x - y)


logaddexp = ufunc(
    np.logaddexp,
    lambda x, y: select(x > y, x, y) + _log_of_sum(x, y, "exp"),
    lambda out, x, y: saturating(expit(_gap(x, y))),
    lambda out, x, y: saturating(expit(-_gap(x, y))),
)
logaddexp2 = ufunc(
    np.logaddexp2,
    lambda x, y: select(x > y, x, y) + _log_of_sum(x, y, "exp2") * math.log2(math.e),
    lambda out, x, y: saturating(expit(math.log(2) * _gap(x, y))),
    lambda out, x, y: saturating(expit(-(math.log(2) * _gap(x, y)))),
)
