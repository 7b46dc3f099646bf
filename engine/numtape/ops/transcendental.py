"""Exponentials, logarithms and trigonometry."""

import functools
import math
from collections.abc import Callable

import numpy as np

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, ufunc
from numtape.ops.links import Slope, saturating
from numtape.ops.logic import isinf
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr


def c_function(name: str) -> Callable[..., Expr]:
    return functools.partial(scalar.call, name)


def growing(slope: Node, *, saturates: bool = False) -> Slope:
    """The slope of a function without poles that grows exponentially, and so overflows when its slope does."""
    return Slope(slope, has_overflowed=isinf(slope), saturates=saturates)


exp = ufunc(np.exp, c_function("exp"), lambda out, x: growing(out, saturates=True))
exp2 = ufunc(np.exp2, c_function("exp2"), lambda out, x: growing(math.log(2) * out, saturates=True))
expm1 = ufunc(np.expm1, c_function("expm1"), lambda out, x: growing(exp(x), saturates=True))

log = ufunc(np.log, c_function("log"), lambda out, x: 1 / x)
log2 = ufunc(np.log2, c_function("log2"), lambda out, x: math.log2(math.e) / x)
log10 = ufunc(np.log10, c_function("log10"), lambda out, x: math.log10(math.e) / x)
log1p = ufunc(np.log1p, c_function("log1p"), lambda out, x: 1 / (1 + x))

sin = ufunc(np.sin, c_function("sin"), lambda out, x: cos(x))
cos: Elementwise = ufunc(np.cos, c_function("cos"), lambda out, x: -sin(x))
# No float is near enough to a pole for the square to overflow.
tan = ufunc(np.tan, c_function("tan"), lambda out, x: 1 + out * out)

sinh = ufunc(np.sinh, c_function("sinh"), lambda out, x: growing(cosh(x)))
cosh: Elementwise = ufunc(np.cosh, c_function("cosh"), lambda out, x: growing(sinh(x)))
tanh = ufunc(np.tanh, c_function("tanh"), lambda out, x: saturating(1 - out * out))
