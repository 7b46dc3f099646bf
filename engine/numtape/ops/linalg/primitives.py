"""Solves, Cholesky factors and `slogdet`. Their derivatives are these same ops, and never choose a pivot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import LinAlgError

from numtape.ir import Array, Node, Shape, Type
from numtape.ir.dimensions import broadcast_shapes, has_dims
from numtape.ops.arithmetic import absolute
from numtape.ops.elementwise import AsType, where
from numtape.ops.extrema import Max
from numtape.ops.indexing import Concatenate
from numtape.ops.linalg import lapack, looped, unrolled
from numtape.ops.linalg.matrices import (
    batch_of,
    block,
    column_numbers,
    identity,
    over_rows,
    product,
    row_numbers,
    stacked,
    transpose,
)
from numtape.ops.linalg.structured import is_worth_cutting, joined, lower_of_product, lower_times, lower_triangle
from numtape.ops.linear import Reshape, Sum, full, zeros
from numtape.ops.links import linked
from numtape.ops.logic import less_equal
from numtape.ops.primitive import Expandable
from numtape.ops.require import Require
from numtape.ops.transcendental import log
from numtape_kernels.scalar import INT64

#: The most rows for straight code, which grows with their cube.
_UNROLLED = 4

#: The most rows for loops. They vectorize along a batch and run on a GPU, but LAPACK's blocks gain on them.
_INLINED = 32

#: The most rows of a Cholesky factor whose adjoint is not found block by block.
_WHOLE_ADJOINT = 200


@dataclass(frozen=True)
class Solve(Expandable):
    """`solve(a, b)` is the matrix `x` with `a @ x == b`. The batches of `a` and `b` broadcast."""

    #: It solves with the transpose of `a`, and with the same factorization.
    transposed: bool = False
    name = "solve"
    may_raise = True

    def __str__(self) -> str:
        return self.name + "[transposed]" * self.transposed

    def infer(self, *operands: Type) -> Type:
        a, b = operands
        batch = batch_of(a)
        if b.dtype != a.dtype:
            raise TypeError(f"solve needs operands of one dtype, not {a.dtype} and {b.dtype}")
        if b.shape[-2:-1] != a.shape[-1:]:
            raise ValueError(f"solve: a matrix of shape {a.shape} does not fit a right-hand side of shape {b.shape}")
        return Type(broadcast_shapes(batch, b.shape[:-2]) + b.shape[-2:], a.dtype)

    def evaluate(self, *operands: Array) -> Array:
        a, b = operands
        return np.linalg.solve(a.mT if self.transposed else a, b)

    def expand(self, *operands: Node) -> Node:
        a, b = operands
        result = self.infer(a.type, b.type)
        return self._solved(a, stacked(b, result.shape[:-2])) if result.size else zeros(result)

    def _solved(self, a: Node, b: Node) -> Node:
        lu = factorize(a)
        return self._unless(over_rows(Max, lu.pivots.eq(0)), lu.solve(b, self.transposed))

    def _unless(self, is_singular: Node, x: Node) -> Node:
        return Require(LinAlgError, "Singular matrix")(~is_singular, x)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        d_a, d_b = tangents
        if d_a is not None:
            moved = product(transpose(d_a) if self.transposed else d_a, out)
            d_b = -moved if d_b is None else d_b - moved
        assert d_b is not None
        return self(operands[0], d_b)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        d_b = replace(self, transposed=not self.transposed)(operands[0], cotangent)
        left, right = (out, d_b) if self.transposed else (d_b, out)
        return [-self._outer(left, transpose(right)) if wanted[0] else None, d_b if wanted[1] else None]

    def _outer(self, a: Node, b: Node) -> Node:
        """Those entries of `a @ b` in which the matrix can move."""
        return product(a, b)


class SolveOrNan(Solve):
    """A singular matrix gives NaN, and spares the rest of its batch."""

    name = "solve_or_nan"
    may_raise = False

    def evaluate(self, *operands: Array) -> Array:
        a, b = operands
        a = a.mT if self.transposed else a
        return _solve_unless(np.linalg.slogdet(a).sign == 0, a, b)

    def _unless(self, is_singular: Node, x: Node) -> Node:
        return where(is_singular, math.nan, x)


class SolveLower(Solve):
    """The matrix has zeros above its diagonal. A zero on the diagonal gives infinity or NaN."""

    name = "solve_lower"
    may_raise = False

    def evaluate(self, *operands: Array) -> Array:
        a, b = operands
        is_singular = (a.diagonal(0, -2, -1) == 0).any(-1)
        # On an upper triangle LAPACK finds nothing to eliminate, and only substitutes.
        if self.transposed:
            return _solve_unless(is_singular, a.mT, b)
        return np.flip(_solve_unless(is_singular, np.flip(a, (-2, -1)), np.flip(b, -2)), -2).copy()

    def _outer(self, a: Node, b: Node) -> Node:
        return lower_of_product(a, b) if is_worth_cutting(*a.shape[-2:]) else product(a, b)

    def _solved(self, a: Node, b: Node) -> Node:
        if not is_inlined(a):
            return lapack.substitute(a, b, lower=True, transposed=self.transposed)
        substitute = unrolled.substitute if _is_tiny(a) else looped.substitute
        return substitute(transpose(a) if self.transposed else a, b, lower=not self.transposed)


@dataclass(frozen=True)
class Cholesky(Expandable):
    """The lower factor. Only the lower triangle is read, so only it has a derivative."""

    name = "cholesky"
    may_raise = True

    def infer(self, *operands: Type) -> Type:
        batch_of(operands[0])
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return np.linalg.cholesky(operands[0])

    def expand(self, *operands: Node) -> Node:
        (a,) = operands
        if a.size == 0:
            return a
        if not is_inlined(a):
            return lapack.Potrf()(a)
        factor, pivots = unrolled.cholesky(a) if _is_tiny(a) else looped.cholesky(a)
        is_indefinite = over_rows(Max, less_equal(pivots, 0))
        return Require(LinAlgError, "Matrix is not positive definite")(~is_indefinite, factor)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        (d_a,), n = tangents, out.shape[-1]
        assert d_a is not None
        i, j, solve = row_numbers(n), column_numbers(n), SolveLower()
        # From dA = dL Lᵀ + L dLᵀ: L⁻¹ dA L⁻ᵀ is the lower triangle L⁻¹ dL plus its own transpose.
        both = solve(out, transpose(solve(out, where(i < j, transpose(d_a), d_a))))
        return lower_times(out, _lower_half(both))

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node] | None:
        is_large = not has_dims(out.shape) and out.shape[-1] > _WHOLE_ADJOINT
        return [_cholesky_adjoint(out, cotangent)] if is_large else None


def _lower_half(a: Node) -> Node:
    """The triangle that gives a symmetric `a` when its transpose is added."""
    return where(row_numbers(a.shape[-1]).eq(column_numbers(a.shape[-1])), 0.5 * a, lower_triangle(a))


def _cholesky_adjoint(factor: Node, cotangent: Node) -> Node:
    """It reverses the factorization of two by two blocks, in a sixth of the multiplications of the formula for one.

    That factorizes the first block, divides the one below by its factor, and takes a Gram matrix of that from the last.
    """
    n, solve = factor.shape[-1], SolveLower(transposed=True)
    if n <= _WHOLE_ADJOINT:
        both = solve(
            factor, transpose(solve(factor, _lower_half(product(transpose(factor), lower_triangle(cotangent)))))
        )
        return _lower_half(both + transpose(both))
    k = n // 16 * 8
    corners = ((k, k), (0, 0)), ((n - k, k), (k, 0)), ((n - k, n - k), (k, k))
    (first, below, last), (d_first, d_below, d_last) = ([block(x, *at) for at in corners] for x in (factor, cotangent))
    d_last = _cholesky_adjoint(last, d_last)
    across = solve(first, transpose(d_below - product(d_last + transpose(d_last), below)))
    d_first = _cholesky_adjoint(first, d_first - lower_of_product(across, below))
    return joined([d_first, zeros(across.type)], [transpose(across), d_last])


@dataclass(frozen=True)
class Slogdet(Expandable):
    """The signs of the determinants and the logarithms of their sizes, stacked along a new first axis."""

    name = "slogdet"

    def infer(self, *operands: Type) -> Type:
        return Type((2, *batch_of(operands[0])), operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        return np.array(np.linalg.slogdet(operands[0]))

    def expand(self, *operands: Node) -> Node:
        (a,) = operands
        each = Type(a.shape[:-2], a.dtype)
        if a.size == 0:
            return _pair(full(each, 1), zeros(each), each.shape)
        lu = factorize(a)
        is_singular = over_rows(Max, lu.pivots.eq(0))
        flips = over_rows(Sum, AsType(INT64)(lu.pivots < 0)) + AsType(INT64)(lu.is_odd)
        sign = AsType(a.dtype)(1 - 2 * (flips & 1))
        size = over_rows(Sum, log(absolute(lu.pivots)))
        return _pair(where(is_singular, 0, sign), where(is_singular, -math.inf, size), each.shape)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        (a,), (d_a,) = operands, tangents
        assert d_a is not None
        rank = len(a.shape)
        # A singular matrix has a value here, so asking for the derivative as well must not raise.
        inverse = SolveOrNan()(a, identity(a.shape[-1]))
        trace = Sum((rank - 2, rank - 1))(linked(d_a, transpose(inverse)))
        return _pair(zeros(trace.type), trace, trace.shape)


def _is_tiny(a: Node) -> bool:
    return a.shape[-1] <= _UNROLLED


def is_inlined(a: Node) -> bool:
    return a.shape[-1] <= _INLINED


def factorize(a: Node) -> unrolled.LU | looped.LU | lapack.LU:
    return unrolled.LU(a) if _is_tiny(a) else looped.LU(a) if is_inlined(a) else lapack.LU(a)


def _solve_unless(is_singular: Array, a: Array, b: Array) -> Array:
    if not is_singular.any():
        return np.linalg.solve(a, b)
    is_singular = is_singular[..., None, None]
    return np.where(is_singular, np.nan, np.linalg.solve(np.where(is_singular, np.eye(a.shape[-1]), a), b))


def _pair(first: Node, second: Node, batch: Shape) -> Node:
    return Concatenate(0)(*map(Reshape((1, *batch)), (first, second)))
