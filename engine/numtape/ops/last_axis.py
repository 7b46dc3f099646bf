"""Rearrangements of the last axis, for the rules of the ops that work along it."""

from numtape.ir import Node, Shape, Type
from numtape.ir.dimensions import Dim
from numtape.ops.indexing import Concatenate, Read
from numtape.ops.linear import full
from numtape.ops.window import Window


def _window(shape: Shape, start: int, step: int) -> Window:
    *batch, along = Window.slab(shape).steps
    return Window(shape, tuple(start * n for n in along), (*batch, tuple(step * n for n in along)))


def picks(shape: Shape) -> Window:
    """Elements of this shape, each at the position on the last axis that the shift gives it."""
    return _window(shape, 0, 0)._replace(shifted=(len(shape) - 1,))


def columns(x: Node, start: int, count: int) -> Node:
    return Read(_window((*x.shape[:-1], count), start, 1))(x)


def flipped(x: Node) -> Node:
    return Read(_window(x.shape, x.shape[-1] - 1, -1))(x)


def padded(x: Node, before: int, after: int, filler: float = 0) -> Node:
    front, back = ([full(Type((*x.shape[:-1], n), x.dtype), filler)] if n else [] for n in (before, after))
    return Concatenate(len(x.shape) - 1)(*front, x, *back) if front or back else x


def shifted(x: Node, filler: float, *, reverse: bool = False) -> Node:
    """At each position the element before it, or in `reverse` the one after. No fixed axis may be empty."""
    if isinstance(n := x.shape[-1], Dim):
        return columns(padded(x, int(not reverse), int(reverse), filler), int(reverse), n)
    return padded(columns(x, int(reverse), n - 1), int(not reverse), int(reverse), filler)
