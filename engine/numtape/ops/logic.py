"""Comparisons, and operations on bools and bits. None has a derivative."""

import operator

import numpy as np

from numtape.ops.elementwise import ufunc
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr

equal = ufunc(np.equal, Expr.eq, result=BOOL)
not_equal = ufunc(np.not_equal, Expr.ne, result=BOOL)
less = ufunc(np.less, operator.lt, result=BOOL)
less_equal = ufunc(np.less_equal, operator.le, result=BOOL)
greater = ufunc(np.greater, operator.gt, result=BOOL)
greater_equal = ufunc(np.greater_equal, operator.ge, result=BOOL)
COMPARISONS = dict.fromkeys([equal, not_equal, less, less_equal, greater, greater_equal])

isnan = ufunc(np.isnan, scalar.isnan, result=BOOL)

bitwise_and = ufunc(np.bitwise_and, operator.and_)
bitwise_or = ufunc(np.bitwise_or, operator.or_)
bitwise_xor = ufunc(np.bitwise_xor, operator.xor)
invert = ufunc(np.invert, operator.invert)
