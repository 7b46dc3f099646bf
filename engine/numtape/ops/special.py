"""SciPy's special functions, and NumPy's that are built on them."""

import math

import numpy as np
from scipy import special

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, ufunc, where
from numtape.ops.logic import isnan
from numtape.ops.transcendental import c_function, exp
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, select

erf = ufunc(special.erf, c_function("erf"), lambda out, x: 2 / math.sqrt(math.pi) * exp(-x * x))
erfc = ufunc(special.erfc, c_function("erfc"), lambda out, x: -2 / math.sqrt(math.pi) * exp(-x * x))
ndtr = ufunc(special.ndtr, c_function("ndtr"), lambda out, x: 1 / math.sqrt(2 * math.pi) * exp(-0.5 * x * x))


def _expit(x: Expr) -> Expr:
    small = scalar.call("exp", -abs(x))
    return select(x > 0, 1, small) / (1 + small)


expit: Elementwise = ufunc(special.expit, _expit, lambda out, x: out * expit(-x))


def _logaddexp(x: Expr, y: Expr) -> Expr:
    # Spelled as `_gap` and `_expit` spell it, so that the value and its adjoint share one `exp`.
    gap = select(scalar.isnan(x - y) & x.eq(y), 0, x - y)
    return select(x > y, x, y) + scalar.call("log1p", scalar.call("exp", -abs(gap)))


def _gap(x: Node, y: Node) -> Node:
    """`x - y`, with equal infinities a tie. A finite tie must keep its derivative."""
    return where(isnan(x - y) & x.eq(y), 0, x - y)


logaddexp = ufunc(np.logaddexp, _logaddexp, lambda out, x, y: expit(_gap(x, y)), lambda out, x, y: expit(-_gap(x, y)))
