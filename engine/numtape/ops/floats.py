"""The parts of a float, and its neighbours. Operands share a dtype, so an exponent is a float that is whole."""

import math

import numpy as np

from numtape.ir import Array, DType
from numtape.ops.elementwise import Elementwise, ufunc
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, select

#: Scaling by this power of two takes every float to infinity.
_BEYOND_RANGE = 4096


def _bits_of(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def _ldexp(x: Expr, n: Expr) -> Expr:
    limits = np.finfo(x.dtype)
    # A step down stops short of the subnormals, or is followed by one to zero, so that only the last rounds.
    up, down = limits.maxexp - 1, limits.minexp + limits.nmant + 1
    for _ in range(2):
        is_high, is_low = n > up, n < limits.minexp
        x = select(is_high, x * 2.0**up, select(is_low, x * 2.0**down, x))
        n = select(is_high, n - up, select(is_low, n - down, n))
    biased = select(n > up, up, select(n < limits.minexp, limits.minexp, n)) + (2.0**limits.nmant + up)
    return x * (biased.view(_bits_of(x.dtype)) << limits.nmant).view(x.dtype)


def _ldexp_with_numpy(x: Array, n: Array) -> Array:
    return np.ldexp(x, np.clip(n, -_BEYOND_RANGE, _BEYOND_RANGE).astype(np.int32))


ldexp: Elementwise = Elementwise("ldexp", _ldexp_with_numpy, _ldexp, [lambda out, x, n: lambda t: ldexp(t, n), None])


def _exponent(x: Expr) -> Expr:
    limits = np.finfo(x.dtype)
    is_subnormal = abs(x) < limits.tiny
    normal = select(is_subnormal, abs(x) * 2.0**limits.nmant, abs(x))
    biased = (normal.view(_bits_of(x.dtype)) >> limits.nmant).astype(x.dtype)
    unbiased = select(is_subnormal, biased - limits.nmant, biased) + limits.minexp
    return select(x.ne(0) & (abs(x) < math.inf), unbiased, 0)


#: The second result of `np.frexp`.
exponent = Elementwise("exponent", lambda x: np.frexp(x)[1].astype(x.dtype), _exponent, [])


def _next_in_size(x: Expr, step: int) -> Expr:
    return (x.view(_bits_of(x.dtype)) + step).view(x.dtype)


def _nextafter(x: Expr, toward: Expr) -> Expr:
    moved = select((x < toward).eq(x > 0), _next_in_size(x, 1), _next_in_size(x, -1))
    moved = select(x.eq(0), scalar.copysign(np.finfo(x.dtype).smallest_subnormal, toward), moved)
    return select(scalar.isnan(x) | scalar.isnan(toward), math.nan, select(x.eq(toward), toward, moved))


def _spacing(x: Expr) -> Expr:
    x = select(x.eq(0), 0, x)
    return select(abs(x) < math.inf, _next_in_size(x, 1) - x, math.nan)


# A nudge by one place, as off the edge of a domain, should not cut the gradient.
nextafter = ufunc(np.nextafter, _nextafter, lambda *_: 1, None)
spacing = ufunc(np.spacing, _spacing)
