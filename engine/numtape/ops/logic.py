"""Comparisons, and operations on bools and bits. None has a derivative."""

import math
import operator
from collections.abc import Callable

import numpy as np

from numtape.ops.elementwise import ufunc
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr, select

equal = ufunc(np.equal, Expr.eq, result=BOOL)
not_equal = ufunc(np.not_equal, Expr.ne, result=BOOL)
less = ufunc(np.less, operator.lt, result=BOOL)
less_equal = ufunc(np.less_equal, operator.le, result=BOOL)
greater = ufunc(np.greater, operator.gt, result=BOOL)
greater_equal = ufunc(np.greater_equal, operator.ge, result=BOOL)
COMPARISONS = dict.fromkeys([equal, not_equal, less, less_equal, greater, greater_equal])


def _isinf(x: Expr) -> Expr:
    return abs(x).eq(math.inf) if x.dtype.kind == "f" else scalar.const(False, BOOL)


def _isfinite(x: Expr) -> Expr:
    return abs(x) < math.inf if x.dtype.kind == "f" else scalar.const(True, BOOL)


isnan = ufunc(np.isnan, scalar.isnan, result=BOOL)
isinf = ufunc(np.isinf, _isinf, result=BOOL)
isfinite = ufunc(np.isfinite, _isfinite, result=BOOL)
signbit = ufunc(np.signbit, lambda x: scalar.copysign(1, x) < 0, result=BOOL)

bitwise_and = ufunc(np.bitwise_and, operator.and_)
bitwise_or = ufunc(np.bitwise_or, operator.or_)
bitwise_xor = ufunc(np.bitwise_xor, operator.xor)
invert = ufunc(np.invert, operator.invert)


def _shift(shift: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    """In NumPy, a count that is negative or too large moves every bit out. In a kernel it is undefined."""

    def body(x: Expr, count: Expr) -> Expr:
        last = scalar.const(8 * x.dtype.itemsize - 1, x.dtype)
        emptied = shift(shift(x, last), scalar.const(1, x.dtype))
        return select(count.eq(count & last), shift(x, count & last), emptied)

    return body


left_shift = ufunc(np.left_shift, _shift(operator.lshift))
right_shift = ufunc(np.right_shift, _shift(operator.rshift))
