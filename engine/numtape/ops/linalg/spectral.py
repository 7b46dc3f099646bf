"""Eigenvalues of symmetric matrices, and singular values, with their vectors. Least squares builds on them.

A vector's derivative divides by the gaps between its value and the others. Where a gap is no more than rounding,
the quotient would be noise, so the derivative of that vector alone is `undefined`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Shape, Type, constant
from numtape.ir.dimensions import minimum
from numtape.ops import kinks
from numtape.ops.arithmetic import absolute
from numtape.ops.elementwise import AsType, where
from numtape.ops.extrema import Max
from numtape.ops.guards import reached
from numtape.ops.indexing import Concatenate
from numtape.ops.linalg.decomposition import Decomposition, undefined
from numtape.ops.linalg.lapack import scipy_linalg
from numtape.ops.linalg.matrices import batch_of, block, each_matrix, over_rows, product, transpose
from numtape.ops.linalg.structured import symmetric_product
from numtape.ops.linear import Sum, broadcast
from numtape.ops.links import Slope, linked
from numtape.ops.logic import less_equal
from numtape.ops.primitive import Expandable, Library
from numtape_kernels.library import orthogonal, symmetric
from numtape_kernels.library.routine import Routine
from numtape_kernels.scalar import BOOL, INT64

#: Values are tied if they differ by no more than this many roundings of the largest.
ROUNDINGS = 32


@dataclass(frozen=True)
class Eigh(Decomposition):
    """The values and the vectors. The matrix and its tangent are symmetric."""

    #: The precision that the results will be used in.
    epsilon: float
    #: These two decide the signs of the vectors. The driver is one of SciPy's, or None for NumPy's.
    lower: bool = True
    driver: str | None = None
    #: The vectors serve only derivatives, in which their signs cancel.
    any_signs: bool = False
    name = "eigh"
    may_raise = True
    failure = "Eigenvalues did not converge"
    #: How often every value occurs, without being tied.
    copies = 1
    needs_square = True

    def __str__(self) -> str:
        return self.name

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        return [(1, rows), (rows, rows)]

    def routine(self, *operands: Type) -> Routine:
        return symmetric.Eigh(self.lower, self.driver or "evd", self.any_signs)

    def factorize(self, a: Array) -> Sequence[Array]:
        if self.any_signs and not np.isfinite(a).all():
            np.linalg.eigvalsh(a)  # it raises on a large matrix too, where `eigh` may leave some values finite
        if self.driver is None or a.size == 0:
            return np.linalg.eigh(a, "L" if self.lower else "U")
        both = each_matrix(self._with_scipy, a)
        return both[..., :1, :], both[..., 1:, :]

    def _with_scipy(self, a: Array) -> Array:
        return np.vstack(scipy_linalg().eigh(a, lower=self.lower, driver=self.driver, check_finite=False))

    def tangent(self, number: int, factors: Sequence[Node], d_a: Node) -> Node:
        w, v = factors
        if number == 0:
            return _tangent_of_values(v, w, v, d_a)
        gaps = _Gaps(w, self.epsilon, self.copies)
        turn = gaps.divide(product(transpose(v), product(d_a, v)), w - transpose(w))
        return undefined(gaps.is_tied, product(v, turn))

    def adjoint(self, number: int, factors: Sequence[Node], cotangent: Node) -> Node | None:
        w, v = factors
        return _adjoint_of_values(v, w, v, cotangent, reached(cotangent)) if number == 0 else None


@dataclass(frozen=True)
class Svd(Decomposition):
    """NumPy's `u`, `s` and `vh`."""

    #: The precision that the results will be used in.
    epsilon: float
    full: bool = False
    hermitian: bool = False
    #: As for `Eigh`.
    any_signs: bool = False
    name = "svd"
    may_raise = True
    failure = "SVD did not converge"

    def __str__(self) -> str:
        return self.name + "[full]" * self.full

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        k = minimum(rows, columns)
        return [(rows, rows if self.full else k), (1, k), (columns if self.full else k, columns)]

    def factorize(self, a: Array) -> Sequence[Array]:
        return np.linalg.svd(a, self.full, hermitian=self.hermitian)

    def routine(self, *operands: Type) -> Routine:
        return symmetric.SymmetricSvd() if self.hermitian else orthogonal.Svd(self.full, self.any_signs)

    def tangent(self, number: int, factors: Sequence[Node], d_a: Node) -> Node:
        u, s, v = factors[0], factors[1], transpose(factors[2])
        if number == 0:
            return self._tangent_of_vectors(u, s, _paired(v, s), d_a)
        if number == 2:
            return transpose(self._tangent_of_vectors(v, s, _paired(u, s), transpose(d_a)))
        return _kinked(s, _tangent_of_values(_paired(u, s), s, _paired(v, s), d_a))

    def adjoint(self, number: int, factors: Sequence[Node], cotangent: Node) -> Node | None:
        u, s, v = factors[0], factors[1], transpose(factors[2])
        if number != 1:
            return None
        return _adjoint_of_values(_paired(u, s), s, _paired(v, s), _kinked(s, cotangent), reached(cotangent) & s.ne(0))

    def _tangent_of_vectors(self, all_u: Node, s: Node, v: Node, d_a: Node) -> Node:
        u, gaps, moved = _paired(all_u, s), _Gaps(s, self.epsilon), product(d_a, v)
        p = product(transpose(u), moved)
        turn = gaps.divide(p + transpose(p), s - transpose(s)) + gaps.divide(p - transpose(p), s + transpose(s))
        rows, k = u.shape[-2:]
        if rows == k:
            return undefined(gaps.is_tied, product(u, 0.5 * turn))

        # The vectors outside the range of a tall matrix have the singular value 0, and tie with any other such.
        is_null = less_equal(s, gaps.rounding)
        divisor = where(is_null, math.inf, s)
        d_u = undefined(gaps.is_tied | is_null, product(u, 0.5 * turn - p / divisor) + moved / divisor)
        if not self.full:
            return d_u
        if rows - k == 1:
            d_last = -product(u, product(transpose(moved / divisor), block(all_u, (rows, 1), (0, k))))
            d_outside = undefined(over_rows(Max, transpose(is_null)), d_last)
        else:
            anything = broadcast(block(moved, (rows, 1)), (*u.shape[:-1], rows - k))
            d_outside = undefined(constant(True, BOOL), anything)
        return Concatenate(len(u.shape) - 1)(d_u, d_outside)


class _Gaps:
    """Which of a row of values are too close to tell apart."""

    def __init__(self, values: Node, epsilon: float, copies: int = 1) -> None:
        self.rounding = ROUNDINGS * epsilon * over_rows(Max, transpose(absolute(values)))
        self._are_close = less_equal(absolute(values - transpose(values)), self.rounding)
        self.is_tied = over_rows(Sum, AsType(INT64)(self._are_close)) > copies

    def divide(self, x: Node, divisor: Node) -> Node:
        """The quotient for each pair of values, or zero for those that are close, as each is to itself."""
        return x / where(self._are_close, math.inf, divisor)


def _kinked(s: Node, derivative: Node) -> Node:
    """Like any absolute value, a singular value has slope 0 at 0."""
    slope = Slope(AsType(s.dtype)(s.ne(0)), is_linear=True)
    return linked(derivative, slope) + kinks.as_term(derivative, kinks.in_either(s.eq(0), s, derivative))


def _paired(vectors: Node, values: Node) -> Node:
    """The columns that have a value."""
    shape = (vectors.shape[-2], values.shape[-1])
    return vectors if shape == vectors.shape[-2:] else block(vectors, shape)


def _shared(values: Node, derivative: Node) -> Node:
    """Equal values share their derivatives equally, which then do not depend on the vectors that LAPACK chose."""
    are_equal = values.eq(transpose(values))
    count = over_rows(Sum, AsType(values.dtype)(are_equal))
    return over_rows(Sum, where(are_equal, transpose(derivative), 0)) / count


def _tangent_of_values(u: Node, values: Node, v: Node, d_a: Node) -> Node:
    return _shared(values, over_rows(Sum, u * product(d_a, v)))


def _adjoint_of_values(u: Node, values: Node, v: Node, cotangent: Node, is_reached: Node) -> Node:
    # A second derivative differentiates these vectors, and must not meet a tie among the unused ones.
    is_used = over_rows(Max, values.eq(transpose(values)) & transpose(is_reached))
    multiply = symmetric_product if u is v else product
    u, v = where(is_used, u, 0), where(is_used, v, 0)
    return multiply(u * _shared(values, cotangent), transpose(v))


# The product with a pseudo-inverse. Its derivative needs no singular vectors, so ties do it no harm.


@dataclass(frozen=True)
class LeastSquares(Library, Expandable):
    """`lstsq(a, b, left, right)` is `pinv(a) @ b`, given that `pinv(a)` is `right @ left.T`.

    Those two factors are constants. The derivative is Golub and Pereyra's, for an `a` whose rank does not change.
    """

    name = "lstsq"
    may_raise = True

    def infer(self, *operands: Type) -> Type:
        a, b, _, _ = operands
        return Type((*batch_of(a, square=False), a.shape[-1], b.shape[-1]), a.dtype)

    def evaluate(self, *operands: Array) -> Array:
        _, b, left, right = operands
        return right @ (left.mT @ b)

    def expand(self, *operands: Node) -> Node:
        _, b, left, right = operands
        return product(right, product(transpose(left), b))

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (a, b, left, right), (d_a, d_b, _, _) = operands, tangents
        if d_a is None:
            return None if d_b is None else self(a, d_b, left, right)
        # The residual is zero where the rows are independent, and the two terms in `free` cancel where the columns are.
        residual = b - product(a, out)
        free = product(transpose(d_a), self._with_transpose(operands, out))
        moved = self._with_transpose(operands, product(transpose(d_a), residual)) - product(d_a, out) - product(a, free)
        return self(a, moved if d_b is None else moved + d_b, left, right) + free

    def vjp(
        self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]
    ) -> list[Node | None] | None:
        return None if wanted[0] else [None, self._with_transpose(operands, cotangent), None, None]

    def _with_transpose(self, operands: Sequence[Node], y: Node) -> Node:
        a, _, left, right = operands
        return self(transpose(a), y, right, left)
