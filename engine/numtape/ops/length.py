"""Euclidean lengths. They have slope 0 at 0, and square nothing that could overflow or underflow."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, DType, Node, Type, constant
from numtape.ops import kinks
from numtape.ops.elementwise import Elementwise, ufunc, where
from numtape.ops.linear import Reshape, Sum
from numtape.ops.links import Slope, linked, saturating
from numtape.ops.primitive import Expandable
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, select


def _over_length(x: Node | float, length: Node) -> Node:
    """`x / length`. Where the length is zero, so is this, with all its derivatives."""
    return x / where(length.eq(0), math.inf, length)


def _in_sum_of_squares(length: Node) -> Slope:
    return Slope(_over_length(0.5, length))


#: The square root of a sum of squares. Unlike `sqrt`, it has slope 0 at 0.
root = Elementwise(
    "root",
    np.sqrt,
    scalar.sqrt,
    [lambda out, x: lambda t: linked(t, _in_sum_of_squares(out)) + kinks.as_term(t, kinks.in_either(out.eq(0), x, t))],
)


class _UnknownSlope(Elementwise):
    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        slope = where(cotangent.eq(0), 0, constant(math.nan, out.dtype))
        kink = kinks.in_either(out.eq(0), operands[0], cotangent)
        return [linked(cotangent, slope) + kinks.as_term(cotangent, kink)]


#: `sqrt` at a sum of squares of zeros. Its slope in those is unknown but finite, so any adjoint of zero absorbs it.
root_at_origin = _UnknownSlope("root_at_origin", np.sqrt, scalar.sqrt, [lambda out, x: 0.5 / out])


@dataclass(frozen=True)
class Length(Expandable):
    """`length(total, x)` is `root(total)`, for the sum of the squares of `x` along the axes where `total` has 1.

    Knowing `x`, it can tell the directions in which a length of zero stays zero.
    """

    name = "length"

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return np.sqrt(operands[0])

    def expand(self, *operands: Node) -> Node:
        return root(operands[0])

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        x, (d_total, d_x) = operands[1], tangents
        if d_total is None or d_x is None:
            return None
        axes = tuple(axis for axis, n in enumerate(out.shape) if n == 1)
        kink = Reshape(out.shape)(Sum(axes)(kinks.in_tangent(out.eq(0), x, d_x)))
        return linked(d_total, _in_sum_of_squares(out)) + kinks.as_term(d_total, kink)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        kink = kinks.in_adjoint(out.eq(0), operands[1], cotangent)
        return [linked(cotangent, _in_sum_of_squares(out)), kinks.as_term(cotangent, kink)]


def _limit_and_factor(dtype: DType) -> tuple[float, float]:
    """Values beyond the limit, or its inverse, come back within it by the factor, or its inverse."""
    exponent = np.finfo(dtype).maxexp
    return 2.0 ** (2 * exponent // 5), 2.0 ** (3 * exponent // 5)


def _safe_scale(largest: Expr, exponent: int = 1) -> Expr:
    limit, factor = _limit_and_factor(largest.dtype)
    factor **= exponent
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
    largest = scalar.maximum(abs(x), abs(y))
    a, b = x * _safe_scale(largest), y * _safe_scale(largest)
    is_infinite = abs(x).eq(math.inf) | abs(y).eq(math.inf)  # even beside a NaN
    return select(is_infinite, math.inf, scalar.sqrt(scalar.fma(a, a, b * b)) * _safe_scale(largest, -1))


hypot = ufunc(np.hypot, _hypot, lambda out, x, y: cosine(x, y), lambda out, x, y: sine(x, y), kind=kinks.Kinked)


def _direction(x: Expr, y: Expr) -> list[Expr]:
    """The point scaled to length 1, even if its length overflows. Beside an infinity, a finite part is nothing."""
    largest = scalar.maximum(abs(x), abs(y))
    scale = select(largest.eq(math.inf), 0, scalar.maximum(_safe_scale(largest), 0.5))
    parts = [select(abs(part).eq(math.inf), scalar.copysign(1, part), part * scale) for part in (x, y)]
    length = _hypot(*parts)
    return [part / select(length.eq(0), math.inf, length) for part in parts]


def _direction_with_numpy(x: Array, y: Array, position: int) -> Array:
    largest = np.maximum(abs(x), abs(y))
    scale = np.where(np.isinf(largest), 0, np.maximum(_safe_scale_with_numpy(largest), 0.5))
    parts = [np.where(np.isinf(part), np.sign(part), np.where(np.isinf(part), 0, part) * scale) for part in (x, y)]
    length = np.hypot(*parts)
    return parts[position] / np.where(length == 0, np.inf, length)


#: `x / hypot(x, y)` and `y / hypot(x, y)`. At the origin they are zero, with all their derivatives.
cosine: Elementwise = Elementwise(
    "cosine",
    functools.partial(_direction_with_numpy, position=0),
    lambda x, y: _direction(x, y)[0],
    [
        lambda out, x, y: saturating(sine(x, y) * turning(sine, x, y)),
        lambda out, x, y: saturating(-sine(x, y) * turning(cosine, x, y)),
    ],
)
sine: Elementwise = Elementwise(
    "sine",
    functools.partial(_direction_with_numpy, position=1),
    lambda x, y: _direction(x, y)[1],
    [
        lambda out, x, y: saturating(-cosine(x, y) * turning(sine, x, y)),
        lambda out, x, y: saturating(cosine(x, y) * turning(cosine, x, y)),
    ],
)


def turning(part: Elementwise, x: Node, y: Node) -> Node:
    """With `cosine`, how fast the angle of the point grows with `y`. With `sine`, how fast it falls with `x`."""
    return _over_length(part(x, y), hypot(x, y))
