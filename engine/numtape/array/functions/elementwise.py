"""Elementwise functions that are not primitives. A ufunc's operands arrive cast to the dtypes of its loop."""

import math
import operator
from typing import Any

import numpy as np
from scipy import special

from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_array, result_type
from numtape.array.dispatch import implements, with_numpy
from numtape.array.functions.common import MISSING, as_array
from numtape.array.tensor import Tensor
from numtape.errors import message, unsupported
from numtape.ops import elementwise
from numtape.tape.record import apply
from numtape_kernels.scalar import BOOL


@implements(np.where)
def where(condition: Any, x: Any = MISSING, y: Any = MISSING, /) -> Any:
    if x is MISSING:
        return with_numpy(np.nonzero, "numpy.where with one argument", (condition,), {})
    if y is MISSING:
        raise ValueError(message("either both or neither of x and y should be given"))
    dtype = result_type(as_tensor(x), as_tensor(y))
    result = apply(elementwise.where, cell_of(condition, BOOL), cell_of(x, dtype), cell_of(y, dtype))
    return new_array(result, elementwise_order((condition, x, y), result.type.shape))


@implements(np.positive, np.conjugate)
def positive(x: Tensor) -> Any:
    return x.copy("K")[()] if x.ndim == 0 else x.copy("K")


@implements(np.reciprocal)
def reciprocal(x: Tensor) -> Any:
    if x.dtype.kind != "f":
        raise unsupported("np.reciprocal of integers", "Write 1 / x.")
    return 1 / x


implements(np.fabs)(np.absolute)
implements(np.float_power)(np.power)
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
implements(np.divmod)(lambda x, y: (x // y, x % y))
implements(np.modf)(lambda x: (np.fmod(np.where(np.isinf(x), np.copysign(0, x), x), 1), np.trunc(x)))
implements(special.log_expit)(lambda x: -np.logaddexp(0, -x))

implements(np.logical_and)(lambda x, y: x.astype(bool, copy=False) & y.astype(bool, copy=False))
implements(np.logical_or)(lambda x, y: x.astype(bool, copy=False) | y.astype(bool, copy=False))
implements(np.logical_xor)(lambda x, y: x.astype(bool, copy=False) ^ y.astype(bool, copy=False))
implements(np.logical_not)(lambda x: ~x.astype(bool, copy=False))

implements(np.real)(lambda val: val)
implements(np.imag)(lambda val: np.zeros_like(val) if val.ndim else np.zeros_like(val)[()])


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError(message("pass the bounds as a_min and a_max or as min and max, not both"))
    a, low, high = as_array(a), min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":
        # A bound that the dtype cannot hold binds nothing, and is no error.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None and high is None:
        return np.positive(a)
    a = a.astype(result_type(a, *[bound for bound in (low, high) if bound is not None]), copy=False)
    raised = a if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


@implements(np.round, np.around)
def round(a: Any, decimals: int = 0) -> Any:
    a, decimals = as_array(a), operator.index(decimals)
    if a.dtype.kind in "iu" and decimals >= 0:
        return positive(a)
    if decimals == 0:
        return np.rint(a)
    if a.dtype.kind == "b":
        raise TypeError(message("bools cannot be rounded to decimals"))
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return rounded.astype(a.dtype, copy=False)
