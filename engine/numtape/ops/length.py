"""Euclidean lengths. They have slope 0 at 0, and square nothing that could overflow or underflow."""

import math

import numpy as np

from numtape.ir import Array, DType, Node
from numtape.ops.elementwise import Elementwise, ufunc, where
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, select


def over_length(x: Node | float, length: Node) -> Node:
    """`x / length`. Where the length is zero, so is this, with all its derivatives."""
    return x / where(length.eq(0), math.inf, length)


#: The square root of a sum of squares. Unlike `sqrt`, it has slope 0 at 0.
root = Elementwise("root", np.sqrt, scalar.sqrt, [lambda out, x: over_length(0.5, out)])


def _limit_and_factor(dtype: DType) -> tuple[float, float]:
    """Values beyond the limit, or its inverse, come back within it by the factor, or its inverse."""
    exponent = np.finfo(dtype).maxexp
    return 2.0 ** (2 * exponent // 5), 2.0 ** (3 * exponent // 5)


def _safe_scale(largest: Expr) -> Expr:
    limit, factor = _limit_and_factor(largest.dtype)
    is_tiny = (largest > 0) & (largest < 1 / limit)
    return select(largest > limit, 1 / factor, select(is_tiny, factor, scalar.const(1, largest.dtype)))


def _safe_scale_with_numpy(largest: Array) -> Array:
    limit, factor = _limit_and_factor(largest.dtype)
    is_tiny = (largest > 0) & (largest < 1 / limit)
    return np.where(largest > limit, 1 / factor, np.where(is_tiny, factor, largest.dtype.type(1)))


#: A power of two, usually 1, that makes values of up to this magnitude safe to square and add.
#: Zeros need none, and their tangents, which are not small, would overflow with it.
safe_scale = Elementwise("safe_scale", _safe_scale_with_numpy, _safe_scale, [])


def _hypot(x: Expr, y: Expr) -> Expr:
    scale = _safe_scale(scalar.maximum(abs(x), abs(y)))
    a, b = x * scale, y * scale
    is_infinite = abs(x).eq(math.inf) | abs(y).eq(math.inf)  # even beside a NaN
    return select(is_infinite, math.inf, scalar.sqrt(scalar.fma(a, a, b * b)) / scale)


hypot = ufunc(np.hypot, _hypot, lambda out, x, y: over_length(x, out), lambda out, x, y: over_length(y, out))
