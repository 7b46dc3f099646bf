"""Exponentials, logarithms and trigonometry."""

import functools
from collections.abc import Callable

import numpy as np

from numtape.ops.elementwise import Elementwise, ufunc
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr


def c_function(name: str) -> Callable[..., Expr]:
    return functools.partial(scalar.call, name)


exp = ufunc(np.exp, c_function("exp"), lambda out, x: out)
expm1 = ufunc(np.expm1, c_function("expm1"), lambda out, x: exp(x))
log = ufunc(np.log, c_function("log"), lambda out, x: 1 / x)
log1p = ufunc(np.log1p, c_function("log1p"), lambda out, x: 1 / (1 + x))
tanh = ufunc(np.tanh, c_function("tanh"), lambda out, x: 1 - out * out)
sin = ufunc(np.sin, c_function("sin"), lambda out, x: cos(x))
cos: Elementwise = ufunc(np.cos, c_function("cos"), lambda out, x: -sin(x))
