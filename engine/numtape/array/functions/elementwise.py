"""Elementwise functions that are not primitives. A ufunc's operands arrive cast to the dtypes of its loop."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.complex.convert import Parts
from numtape.array.complex.linear import by_parts
from numtape.array.complex.tensor import Complex
from numtape.array.convert import (
    as_array,
    as_dtype,
    as_tensor,
    cell_of,
    elementwise_order,
    new_array,
    new_result,
    result_type,
    scalar_if_0d,
)
from numtape.array.escape import is_traced
from numtape.array.functions import complex_formulas
from numtape.array.functions.common import MISSING
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message, unsupported
from numtape.ops import elementwise, floats
from numtape.ops.special import ufuncs as special
from numtape.tape import apply
from numtape_kernels.scalar import BOOL


@implements(np.where, complex=by_parts("x", "y"))
def where(condition: ArrayLike, x: ArrayLike = MISSING, y: ArrayLike = MISSING, /) -> Any:
    if x is MISSING:
        return np.nonzero(as_tensor(condition))
    if y is MISSING:
        raise ValueError(message("either both or neither of x and y should be given"))
    dtype = result_type(as_tensor(x), as_tensor(y))
    result = apply(elementwise.where, cell_of(condition, BOOL), cell_of(x, dtype), cell_of(y, dtype))
    return new_array(result, elementwise_order((condition, x, y), result.type.shape))


@implements(np.positive, complex=lambda z: z)
def positive(x: Tensor) -> Tensor:
    return scalar_if_0d(x.copy("K"))


implements(np.conjugate, complex=lambda z: Parts(z.re, -z.im))(positive)


@implements(np.reciprocal, complex=complex_formulas.reciprocal)
def reciprocal(x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        raise unsupported("np.reciprocal of integers", "Write 1 / x.")
    return 1 / x


implements(np.fabs)(np.absolute)
implements(np.float_power, complex=complex_formulas.power)(np.power)
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
implements(np.divmod)(lambda x, y: (x // y, x % y))
implements(np.modf)(lambda x: (np.fmod(np.where(np.isinf(x), np.copysign(0, x), x), 1), np.trunc(x)))
implements(special.expm1)(np.expm1)
implements(special.log1p)(np.log1p)
implements(special.log_expit)(lambda x: -np.logaddexp(0, -x))

implements(np.fix, calls_method=True)(lambda x: np.trunc(x))


@implements(np.real, complex=SAME)
def real(val: ArrayLike) -> Tensor:
    return as_tensor(val).real


@implements(np.imag, complex=SAME)
def imag(val: ArrayLike) -> Tensor:
    val = as_tensor(val)
    return val.imag if isinstance(val, Complex) else scalar_if_0d(np.zeros_like(val))


@implements(np.angle, complex=SAME)
def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    z = as_tensor(z)
    radians = np.arctan2(z.imag if isinstance(z, Complex) else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


def _primitive(op: elementwise.Elementwise, x: Tensor, *others: Tensor) -> Tensor:
    result = apply(op, *[cell_of(operand, x.dtype) for operand in (x, *others)])
    return new_result(result, elementwise_order((x, *others), result.type.shape))


@implements(np.ldexp)
def ldexp(x: Tensor, n: Tensor) -> Tensor:
    return _primitive(floats.ldexp, x, n)


@implements(np.frexp)
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    n = _primitive(floats.exponent, x.detach())
    return ldexp(x, -n), n.astype(np.int32)


#: The series of `sin(y) / y` in `y**2`, highest term first. Up to 1, it is exact to rounding.
_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1)]


@implements(np.sinc, complex=SAME)
def sinc(x: ArrayLike) -> Tensor:
    """Near 0 it is a series, since the derivatives of the quotient cancel there."""
    y = math.pi * as_array(x)
    is_small = abs(y) < 1
    near_square, far = np.square(np.where(is_small, y, 0)), np.where(is_small, 1, y)
    series = functools.reduce(lambda total, term: total * near_square + term, _SINC_SERIES)
    return np.where(is_small, series, np.sin(far) / far)[()]


@implements(np.select, complex=by_parts("choicelist", "default"), joins_arrays=True)
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Tensor:
    if len(condlist) != len(choicelist):
        raise ValueError(message("list of cases must be same length as list of conditions"))
    if len(condlist) == 0:
        raise ValueError(message("select with an empty condition list is not possible"))
    result = as_dtype(default, result_type(*map(as_tensor, (*choicelist, default))))
    for number in reversed(range(len(condlist))):
        if as_tensor(condlist[number]).dtype != BOOL:
            raise TypeError(message(f"invalid entry {number} in condlist: should be boolean ndarray"))
        result = where(condlist[number], choicelist[number], result)
    return result


@implements(np.piecewise, joins_arrays=True)
def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Tensor:
    x = as_array(x)
    if np.isscalar(condlist) or (x.ndim != 0 and np.ndim(condlist[0]) == 0):
        condlist = [condlist]
    masks = [as_tensor(condition).astype(BOOL, copy=False) for condition in condlist]
    if len(funclist) == len(masks) + 1:
        masks.append(~functools.reduce(operator.or_, masks))
    if len(funclist) != len(masks):
        raise ValueError(message(f"with {len(masks)} condition(s), {len(masks)} or one more functions are expected"))
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if is_traced(mask) or mask.any():
            result[mask] = piece(x[mask], *args, **kwargs) if callable(piece) else piece
    return result


@implements(np.clip, calls_method=True)
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Tensor:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError(message("pass the bounds as a_min and a_max or as min and max, not both"))
    a = as_array(a)
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    if a.dtype.kind in "iu":
        # A bound that the dtype cannot hold binds nothing, and is no error.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None and high is None:
        return np.positive(a)
    a = a.astype(result_type(a, *[bound for bound in (low, high) if bound is not None]), copy=False)
    raised = a if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


@implements(np.round, np.around, complex=by_parts(), calls_method=True)
def round(a: ArrayLike, decimals: int = 0) -> Tensor:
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


@implements(np.i0)
def i0(x: ArrayLike) -> Tensor:
    x = as_array(x)
    value: Tensor = special.i0(x if x.dtype.kind == "f" else x.astype(float))
    return value if value.ndim else value[...].copy()  # NumPy gives an array, not a scalar
