"""The decompositions with a triangular factor: QR, and LU as SciPy hands it out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Shape, Type
from numtape.ir.dimensions import minimum
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Concatenate, Read
from numtape.ops.linalg.decomposition import Decomposition, undefined
from numtape.ops.linalg.determinant import Det
from numtape.ops.linalg.lapack import Getrf
from numtape.ops.linalg.matrices import block, column_numbers, identity, product, row_numbers, rows_window, transpose
from numtape.ops.linalg.primitives import SolveLower, SolveOrNan
from numtape.ops.linalg.structured import lower_times, times_upper
from numtape.ops.linear import Reshape
from numtape.ops.primitive import Library
from numtape_kernels.library import orthogonal, triangular
from numtape_kernels.library.routine import Routine
from numtape_kernels.scalar import INT64


@dataclass(frozen=True)
class Qr(Decomposition):
    """`q`, and those rows of `r` that can be nonzero."""

    complete: bool = False
    name = "qr"

    def __str__(self) -> str:
        return self.name + "[complete]" * self.complete

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        k = minimum(rows, columns)
        return [(rows, rows if self.complete else k), (k, columns)]

    def factorize(self, a: Array) -> Sequence[Array]:
        q, r = np.linalg.qr(a, "complete") if self.complete else np.linalg.qr(a)
        return q, r[..., : a.shape[-1], :]

    def routine(self, *operands: Type) -> Routine:
        return orthogonal.Qr(self.complete)

    def tangent(self, number: int, factors: Sequence[Node], d_a: Node) -> Node:
        all_q, r = factors
        rows, (k, columns) = all_q.shape[-2], r.shape[-2:]
        q, i = block(all_q, (rows, k)), row_numbers(k)
        # From dA = dQ R + Q dR: Qᵀ dA R⁻¹ is a skew matrix plus an upper triangle.
        moved = _over_upper(block(d_a, (rows, k)), block(r, (k, k)))
        both = product(transpose(q), moved)
        below = where(i > column_numbers(k), both, 0)
        skew = below - transpose(below)
        if number == 1:
            return where(i > column_numbers(columns), 0, product(transpose(q), d_a) - times_upper(skew, r))
        if rows == k:
            return product(q, skew)
        d_q = product(q, skew - both) + moved
        return Concatenate(len(q.shape) - 1)(d_q, _tangent_of_rest(q, d_q)) if self.complete else d_q


def _tangent_of_rest(q: Node, d_q: Node) -> Node:
    """The tangent of the columns that complete `q`.

    The whole is a product of `k` reflections, so it differs from the identity by a matrix of rank `k`. The first
    columns of that difference, `head` over `tail`, decide the others: they are the first times `(tail / head)ᵀ`.
    """
    rows, k = q.shape[-2:]
    first = q - block(identity(rows), (rows, k))
    head, tail = block(first, (k, k)), block(first, (rows - k, k), (k, 0))
    # LAPACK leaves out the reflection of a column that needs none, and so jumps there.
    jumps = Reshape((*q.shape[:-2], 1, 1))(Det()(head)).eq(0)
    head, solve = where(jumps, identity(k), head), SolveOrNan(transposed=True)
    ratio = solve(head, transpose(tail))
    d_head, d_tail = block(d_q, (k, k)), block(d_q, (rows - k, k), (k, 0))
    d_ratio = solve(head, transpose(d_tail) - product(transpose(d_head), ratio))
    return undefined(jumps, product(d_q, ratio) + product(first, d_ratio))


@dataclass(frozen=True)
class PivotedLU(Decomposition):
    """Both triangles in one transposed matrix, the row with which each changed places, and the final order."""

    name = "lu_factor"
    needs_square = True

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        return [(rows, rows), (1, rows), (1, rows)]

    def routine(self, *operands: Type) -> Routine:
        return triangular.LU()

    def factorize(self, a: Array) -> Sequence[Array]:
        n = a.shape[-1]
        return np.split(Getrf().evaluate(a), [n * n, n * n + n], -1) if a.size else (a, a, a)

    def tangent(self, number: int, factors: Sequence[Node], d_a: Node) -> Node | None:
        if number > 0:
            return None
        lu, order, n = transpose(factors[0]), transpose(AsType(INT64)(factors[2])), d_a.shape[-1]
        is_below = row_numbers(n) > column_numbers(n)
        lower, upper = where(is_below, lu, identity(n)), where(is_below, 0, lu)
        # From P dA = dL U + L dU: L⁻¹ P dA U⁻¹ is L⁻¹ dL below the diagonal, and dU U⁻¹ elsewhere.
        both = _over_upper(SolveLower()(lower, Read(rows_window(d_a.shape))(d_a, order)), upper)
        return transpose(lower_times(lower, where(is_below, both, 0)) + times_upper(where(is_below, 0, both), upper))


@dataclass(frozen=True)
class RowOrder(Library):
    """From LAPACK's swaps, along the last axis, to the row that ends up in each place."""

    name = "row_order"

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        (swaps,) = operands
        orders = np.empty_like(swaps)
        for matrix in np.ndindex(swaps.shape[:-1]):
            order = list(range(swaps.shape[-1]))
            for i, j in enumerate(swaps[matrix].tolist()):
                order[i], order[j] = order[j], order[i]
            orders[matrix] = order
        return orders

    def routine(self, *operands: Type) -> Routine:
        return triangular.RowOrder()


def _over_upper(b: Node, upper: Node) -> Node:
    """`b @ inv(upper)`."""
    return transpose(SolveLower()(transpose(upper), transpose(b)))
