"""Small steps on stacks of matrices. A row, a column and an entry all keep both axes, and so broadcast."""

import string
from collections.abc import Callable

from numtape.ir import Node, Shape
from numtape.ops.indexing import Arange, Read
from numtape.ops.linear import Reduction, Reshape, Transpose, broadcast
from numtape.ops.matmul import Matmul
from numtape.ops.window import Window


def row_numbers(n: int) -> Node:
    return Reshape((n, 1))(column_numbers(n))


def column_numbers(n: int) -> Node:
    return Arange(0, 1, n)()


def transpose(a: Node) -> Node:
    *batch, rows, columns = range(len(a.shape))
    return Transpose((*batch, columns, rows))(a)


def product(a: Node, b: Node) -> Node:
    """`a @ b`, where the batch of `a` broadcasts to that of `b`."""
    batch = string.ascii_uppercase[: len(b.shape) - 2]
    return Matmul(f"{batch}ik", f"{batch}kj", f"{batch}ij")(stacked(a, b.shape[:-2]), b)


def stacked(a: Node, batch: Shape) -> Node:
    return broadcast(a, batch + a.shape[-2:])


def diagonal(a: Node) -> Node:
    """The diagonal, as a column."""
    window = Window.slab((*a.shape[:-1], 1))
    *batch, down, across = window.steps
    return Read(window._replace(steps=(*batch, (*down[:-1], 1), across)))(a)


def over_rows(kind: Callable[[tuple[int, ...]], Reduction], a: Node) -> Node:
    """The row that a reduction of this kind makes of all the rows."""
    reduction = kind((len(a.shape) - 2,))
    return reduction.spread(reduction(a), a.shape)
