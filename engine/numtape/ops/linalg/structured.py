"""Products that skip a triangle of zeros, or one that nothing needs. Each takes little more than half the time.

A large product is cut into strips of columns, and each strip ends at the diagonal. The strips are ordinary ops, so they
have derivatives of every order, and run on any device. A small product is made whole.
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from numtape.ir import Node, Type
from numtape.ir.dimensions import has_dims
from numtape.ops.elementwise import where
from numtape.ops.indexing import Concatenate
from numtape.ops.linalg.matrices import block, column_numbers, product, row_numbers, transpose
from numtape.ops.linear import zeros

#: Narrower strips would skip more, and lose it again by packing the other operand more often.
_STRIP, _MOST_STRIPS = 128, 8
#: With fewer terms in each sum, putting the strips together takes as long as they save.
_FEWEST_TERMS = 128


def is_worth_cutting(rows: int, other: int) -> bool:
    """`other` is the extent that the triangle does not have."""
    return not has_dims((rows, other)) and rows >= 3 * _STRIP and other >= _FEWEST_TERMS


class Strip(NamedTuple):
    """Columns of a product, those of their rows that are needed, and the terms of their sums that can be nonzero."""

    columns: range
    rows: range
    terms: range


def strips_of(n: int) -> list[range]:
    count = min(n // _STRIP, _MOST_STRIPS)
    return list(itertools.starmap(range, itertools.pairwise([n * k // count // 16 * 16 for k in range(count)] + [n])))


def in_strips(a: Node, b: Node, strips: Iterable[Strip]) -> Node:
    """`a @ b`, with zeros in the rows that are not needed."""

    def part(x: Node, rows: range, columns: range) -> Node:
        return block(x, (len(rows), len(columns)), (rows.start, columns.start))

    def strip(columns: range, rows: range, terms: range) -> Node:
        def blank(height: int) -> list[list[Node]]:
            return [[zeros(Type((*b.shape[:-2], height, len(columns)), b.dtype))]] if height else []

        if not (rows and terms):
            return joined(*blank(a.shape[-2]))
        computed = product(part(a, rows, terms), part(b, terms, columns))
        return joined(*blank(rows.start), [computed], *blank(a.shape[-2] - rows.stop))

    return joined(list(itertools.starmap(strip, strips)))


def lower_triangle(a: Node) -> Node:
    return where(row_numbers(a.shape[-2]) < column_numbers(a.shape[-1]), 0, a)


def joined(*rows: list[Node]) -> Node:
    """The matrix of these blocks."""
    across = len(rows[0][0].shape) - 1
    strips = [Concatenate(across)(*row) if row[1:] else row[0] for row in rows]
    return Concatenate(across - 1)(*strips) if strips[1:] else strips[0]


def _up_to_diagonal(a: Node, b: Node) -> Node:
    """The square matrix `a @ b`, with anything above its diagonal."""
    n, terms = a.shape[-2:]
    if not is_worth_cutting(n, terms):
        return product(a, b)
    return in_strips(a, b, (Strip(x, range(x.start, n), range(terms)) for x in strips_of(n)))


def lower_of_product(a: Node, b: Node) -> Node:
    return lower_triangle(_up_to_diagonal(a, b))


def symmetric_product(a: Node, b: Node) -> Node:
    """`a @ b`, which must be symmetric however `a` and `b` move."""
    n, part = a.shape[-2], _up_to_diagonal(a, b)
    return where(row_numbers(n) < column_numbers(n), transpose(part), part) if is_worth_cutting(*a.shape[-2:]) else part


def times_upper(a: Node, b: Node) -> Node:
    """`a @ b`, for a `b` that has zeros below its diagonal."""
    rows, n = a.shape[-2:]
    if b.shape[-1] != n or not is_worth_cutting(n, rows):
        return product(a, b)
    return in_strips(a, b, (Strip(x, range(rows), range(x.stop)) for x in strips_of(n)))


def lower_times(a: Node, b: Node) -> Node:
    """`a @ b`, for a square `a` that has zeros above its diagonal."""
    return transpose(times_upper(transpose(b), transpose(a))) if is_worth_cutting(*b.shape[-2:]) else product(a, b)
