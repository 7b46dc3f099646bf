"""Reads the piece that was put somewhere, instead of the whole that it was put into.

Every complex result is a concatenation of its parts, and every complex adjoint a sum of two writes.
With these rules a chain of complex arithmetic stores neither, and fuses as real arithmetic does.
"""

from numtape.ir import Node, Shape, Type
from numtape.ops.indexing import AddAt, Concatenate, Read
from numtape.ops.linear import Reshape, broadcast, fill_value
from numtape.ops.window import Window
from numtape.optimize.rules import Rules

RULES = Rules()


def _takes_block(window: Window, shape: Shape) -> bool:
    """Whether the window takes a block of this shape in order, so that the two differ only by unit axes."""

    def moves(window: Window) -> list[tuple[int, tuple[int, ...]]]:
        return [(n, step) for n, step in zip(window.shape, window.steps, strict=True) if n != 1]

    return not (window.shifted or window.limited) and moves(window) == moves(Window.slab(shape))


def _part(window: Window, pairs: Node) -> int | None:
    """0 or 1, if the window takes exactly that position of a last axis of 2."""
    return window.starts[-1] if pairs.shape[-1:] == (2,) and _takes_block(window, (*pairs.shape[:-1], 1)) else None


@RULES.on(Read)
def _read_of_concatenation(op: Read, type: Type, x: Node, *shifts: Node) -> Node | None:
    source, window = x, op.window
    while type.size and (found := _piece_under(source, window)):
        source, window = found
    if source is x:
        return None
    return Reshape(type.shape)(source) if _takes_block(window, source.shape) else Read(window)(source, *shifts)


def _piece_under(x: Node, window: Window) -> tuple[Node, Window] | None:
    if not isinstance(x.op, Concatenate) or x.op.axis in window.shifted:
        return None
    reach = window.reach(x.op.axis)
    for piece, place in zip(x.inputs, x.op.windows(x.inputs), strict=True):
        start = place.starts[x.op.axis]
        if start <= reach.start and reach.stop <= start + piece.shape[x.op.axis]:
            return piece, window._replace(starts=tuple(a - b for a, b in zip(window.starts, place.starts, strict=True)))
    return None


@RULES.on(Read)
def _read_of_part(op: Read, type: Type, x: Node, *shifts: Node) -> Node | None:
    """For the whole of one part, from writes that each cover the whole of one."""
    part = _part(op.window, x)
    if part is None:
        return None
    terms, base = [], x
    while isinstance(base.op, AddAt) and (written := _part(base.op.window, base)) is not None:
        if written == part:
            terms.append(Reshape(x.shape[:-1])(broadcast(base.inputs[1], base.op.window.shape)))
        base = base.inputs[0]
    # Had the base been stored, this would keep it from being overwritten in place.
    if base is x or (fill_value(base) is None and not isinstance(base.op, Concatenate)):
        return None
    return Reshape(type.shape)(sum(reversed(terms), Reshape(x.shape[:-1])(op(base))))
