"""Small steps on stacks of matrices. A row, a column and an entry all keep both axes, and so broadcast."""

import string
from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError

from numtape.ir import Array, Node, Shape, Type
from numtape.ops.elementwise import AsType
from numtape.ops.indexing import Read
from numtape.ops.indices import Arange
from numtape.ops.linear import Reduction, Reshape, Transpose, broadcast
from numtape.ops.matmul import Matmul
from numtape.ops.window import Window
from numtape_kernels.scalar import FLOAT64


def batch_of(a: Type, *, square: bool = True) -> Shape:
    """The shape of a stack of matrices, without their own two axes."""
    if a.dtype != FLOAT64:
        raise TypeError(f"a factorization needs float64, not {a.dtype}")
    if len(a.shape) < 2:
        raise LinAlgError(f"{len(a.shape)}-dimensional array given. Array must be at least two-dimensional")
    if square and a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, but its shape is {a.shape}")
    return a.shape[:-2]


def each_matrix(function: Callable[..., Array], *stacks: Array) -> Array:
    """Map a routine for single matrices over stacks that are not empty."""
    batch = stacks[0].shape[:-2]
    if not batch:
        return function(*stacks)
    results = np.array([function(*[stack[i] for stack in stacks]) for i in np.ndindex(batch)])
    return results.reshape(batch + results.shape[1:])


def row_numbers(n: int) -> Node:
    return Reshape((n, 1))(column_numbers(n))


def column_numbers(n: int) -> Node:
    return Arange(0, 1, n)()


def identity(n: int) -> Node:
    return AsType(FLOAT64)(row_numbers(n).eq(column_numbers(n)))


def block(a: Node, shape: Shape, corner: tuple[int, int] = (0, 0)) -> Node:
    batch = a.shape[:-2]
    return Read(Window.slab(batch + shape, (*[0] * len(batch), *corner)))(a)


def rows_window(shape: Shape) -> Window:
    """Rows, each at the position that the shift gives it."""
    window = Window.slab(shape)
    *batch, _, across = window.steps
    return window._replace(steps=(*batch, (0,) * len(shape), across), shifted=(len(batch),))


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
