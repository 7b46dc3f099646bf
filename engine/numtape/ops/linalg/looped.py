"""Factorizations as loops of one step a column, so that the code does not grow with the matrix.

Shapes are fixed, so each step visits the whole matrix, and subtracts zeros from the part that is finished.
No step sums along an axis: NumPy, looking for the cause of a failure, then meets the same roundings.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from numtape.ir import INPUT, Builder, Graph, Node, Shape, Type, constant
from numtape.ops.arithmetic import absolute, sqrt
from numtape.ops.elementwise import where
from numtape.ops.extrema import Max, Min
from numtape.ops.indexing import Read, Update
from numtape.ops.linalg import lapack
from numtape.ops.linalg.matrices import (
    column_numbers,
    diagonal,
    over_rows,
    row_numbers,
    rows_window,
    stacked,
    transpose,
)
from numtape.ops.linear import zeros
from numtape.ops.logic import bitwise_xor, isnan
from numtape.ops.loop import Loop, counter_input
from numtape.ops.window import Window
from numtape_kernels.scalar import BOOL, INT64

#: Takes the counter, the carries and the invariants, and gives the next carries.
Step: TypeAlias = Callable[..., Sequence[Node]]

#: The multiplications in one substitution that pay for a call of BLAS.
_WORTH_A_CALL = 2**17


class LU:
    """Gaussian elimination with partial pivoting."""

    def __init__(self, a: Node) -> None:
        batch, n = a.shape[:-2], a.shape[-1]
        even = zeros(Type((*batch, 1, 1), BOOL))
        self._lu, self._order, self.is_odd = _repeat(n, _eliminate, a, stacked(row_numbers(n), batch), even)
        #: The diagonal of U, as a column.
        self.pivots = diagonal(self._lu)

    def solve(self, b: Node, transposed: bool) -> Node:
        lu, reordered = self._lu, rows_window(b.shape)
        if transposed:
            lu = transpose(lu)
            x = substitute(lu, substitute(lu, b, lower=True), lower=False, unit=True)
            return Update(reordered)(zeros(b.type), x, self._order)
        x = substitute(lu, Read(reordered)(b, self._order), lower=True, unit=True)
        return substitute(lu, x, lower=False)

    def times_adjugate(self, b: Node) -> Node:
        """`solve(b)` times the product of the pivots, without dividing by any."""
        x = substitute(self._lu, Read(rows_window(b.shape))(b, self._order), lower=True, unit=True)
        return _repeat(b.shape[-2], _scale_and_substitute, x, self._lu)[0]


def _eliminate(k: Node, a: Node, order: Node, is_odd: Node) -> list[Node]:
    n = a.shape[-1]
    i, j = row_numbers(n), column_numbers(n)
    sizes = where(i < k, -1, absolute(_column(a, k)))
    # A NaN wins, so that it cannot hide behind a zero and pass for a singular matrix.
    best = over_rows(Min, where(sizes.eq(over_rows(Max, sizes)) | isnan(sizes), i, n - 1))
    a, order = _swap_rows(a, k, best), _swap_rows(order, k, best)
    row, column = _row(a, k), _column(a, k)
    pivot = _column(row, k)
    column = where(i > k, column / where(pivot.eq(0), 1, pivot), column)
    a = Update(_column_window(a.shape))(a, column, k)
    return [a - where(i > k, column, 0) * where(j > k, row, 0), order, bitwise_xor(is_odd, best > k)]


def cholesky(a: Node) -> tuple[Node, Node]:
    """The lower factor, and the column of the numbers whose roots are its diagonal."""
    n = a.shape[-1]
    i, j = row_numbers(n), column_numbers(n)
    (reduced,) = _repeat(n, _reduce, a)
    pivots = diagonal(reduced)
    roots = transpose(sqrt(pivots))
    return where(i > j, reduced / roots, where(i.eq(j), roots, 0)), pivots


def _reduce(k: Node, a: Node) -> list[Node]:
    """Take column `k` of the factor out of the later columns. The upper triangle never reaches the lower."""
    column = _column(a, k)
    factor = column / sqrt(_row(column, k))
    return [where(column_numbers(a.shape[-1]) > k, a - factor * transpose(factor), a)]


def substitute(a: Node, b: Node, *, lower: bool, unit: bool = False) -> Node:
    """Solve with one triangle of `a`. A `unit` one has ones on its diagonal, whatever `a` has there."""
    if a.shape[-1] * b.shape[-2] * b.shape[-1] >= _WORTH_A_CALL:
        return lapack.substitute(a, b, lower=lower, unit=unit)
    (x,) = _repeat(a.shape[-1], _substitution(lower, unit), b, a)
    return x if unit else x / diagonal(a)


@functools.cache
def _substitution(lower: bool, unit: bool) -> Step:
    def step(counter: Node, b: Node, a: Node) -> list[Node]:
        n = a.shape[-1]
        i, k = row_numbers(n), counter if lower else n - 1 - counter
        column = _column(a, k)
        solved = _row(b, k) if unit else _row(b, k) / _row(column, k)
        return [b - where(i > k if lower else i < k, column, 0) * solved]

    return step


def _scale_and_substitute(counter: Node, b: Node, a: Node) -> list[Node]:
    """A step of back substitution that multiplies the other rows by the pivot, instead of dividing its own."""
    n = a.shape[-1]
    i, k = row_numbers(n), n - 1 - counter
    column = _column(a, k)
    return [b * where(i.eq(k), 1, _row(column, k)) - where(i < k, column, 0) * _row(b, k)]


def _repeat(trips: int, step: Step, *operands: Node) -> list[Node]:
    return _loop(trips, step, tuple(x.type for x in operands)).results(constant(trips, INT64), *operands)


# Loops are equal by identity. Handing out the same one lets the optimizer share a factorization.
@functools.lru_cache(maxsize=256)
def _loop(trips: int, step: Step, types: tuple[Type, ...]) -> Loop:
    inputs = [counter_input(trips), *(Node(INPUT, (), type) for type in types)]
    with Builder() as builder:
        outputs = step(*inputs)
    return Loop(Graph(inputs, builder.nodes, outputs), len(outputs))


def _column_window(shape: Shape) -> Window:
    return Window.slab((*shape[:-1], 1))._replace(shifted=(len(shape) - 1,))


def _row(a: Node, i: Node) -> Node:
    return Read(rows_window((*a.shape[:-2], 1, a.shape[-1])))(a, i)


def _column(a: Node, j: Node) -> Node:
    return Read(_column_window(a.shape))(a, j)


def _swap_rows(a: Node, i: Node, j: Node) -> Node:
    first, second = _row(a, i), _row(a, j)
    write = Update(rows_window(first.shape))
    return write(write(a, second, i), first, j)
