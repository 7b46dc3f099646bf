"""Applies ops to values whose shapes have a `Dim`. It pairs lengths by NumPy's rules, with checks where it must."""

import itertools
from collections.abc import Iterable, Sequence

from numtape.errors import Site, message, user_site
from numtape.ir import Node, Op, Shape, Type
from numtape.ir.dimensions import Dim, Size, bound, has_dims, limits, minimum, positive, with_dims
from numtape.ops import arithmetic
from numtape.ops.elementwise import Elementwise, where
from numtape.ops.erasure import Erasing, size_of
from numtape.ops.indexing import Read
from numtape.ops.linear import BroadcastTo
from numtape.ops.padding import positions
from numtape.ops.require import Require
from numtape.ops.window import Window
from numtape.runtime.traps import traps
from numtape.tape.cell import Cell
from numtape.tape.emitting import Emitting
from numtape.tape.scopes import context
from numtape.tape.symbols import symbol_for, value_of

_PAIRED = Require(ValueError, "operands could not be broadcast together: their run-time lengths differ")


class Symbolic(Erasing):
    """While entered, ops on nodes whose shapes may have a `Dim` are recorded in the running trace."""

    def __init__(self, site: Site | None = None) -> None:
        self._trace = Emitting()
        self._trace.site = site or user_site()
        super().__init__(lambda dim: self._trace.node_for(value_of(dim)))

    def __enter__(self) -> "Symbolic":
        self._trace.__enter__()
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._trace.__exit__(*error)

    def node(self, cell: Cell) -> Node:
        return self.lifted(self._trace.node_for(cell), cell.type)

    def cell(self, node: Node) -> Cell:
        return Cell(node.type, None, self._trace.cell_for(self.padded(node)).node)


def with_type(cell: Cell, type: Type) -> Cell:
    """The same value. One of the two types is the padded form of the other."""
    return cell if cell.type == type else Cell(type, None, cell.node)


def padded(cell: Cell) -> Cell:
    """The value as a graph takes or gives it, with a fixed shape."""
    if not has_dims(cell.type.shape):
        return cell
    with Symbolic() as builder:
        return builder.cell(builder.stored(builder.node(cell)))


def trimmed(cell: Cell) -> Cell:
    """The same value. Its adjoint will be computed no further than its lengths, although only windows read it."""
    with Symbolic() as builder:
        return builder.cell(builder.lifted(builder.computed(builder.node(cell)), cell.type))


def apply_at_lengths(op: Op, operands: Sequence[Cell], site: Site | None) -> Cell:
    if isinstance(op, Elementwise | Require | BroadcastTo):
        shapes = [x.type.shape for x in operands]
        shape = op.shape if isinstance(op, BroadcastTo) else shapes[1] if isinstance(op, Require) else paired(shapes)
        operands = [stretched(x, shape) for x in operands]
    with Symbolic(site) as builder:
        nodes = list(map(builder.node, operands))
        if isinstance(op, Elementwise) and (context.detects_anomalies or traps()):  # these look at the padding too
            clean = [
                builder.lifted(builder.pad(builder.computed(x), x.shape, fill=0.5 if x.type.is_float else 1), x.type)
                for x in nodes
            ]
            result = op(*clean)
            return builder.cell(builder.lifted(builder.pad(builder.padded(result), result.shape), result.type))
        try:
            return builder.cell(op(*nodes))
        except (IndexError, ValueError) as error:
            raise type(error)(message(str(error))) from None


def paired(shapes: Iterable[Shape]) -> Shape:
    """The shape that these broadcast to, if they do. `stretched` checks that."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(_paired([n for n in dict.fromkeys(column) if n != 1] or [1]) for column in columns)[::-1]


def _paired(sizes: list[Size]) -> Size:
    sure = [n for n in sizes if not limits(n)[0] <= 1 <= limits(n)[1]]
    if sure or len(sizes) == 1:
        return min(sure or sizes, key=lambda n: (isinstance(n, Dim), bound(n)))
    with Symbolic() as builder:
        first, *others = map(size_of, sizes)
        for other in others:
            first = where(first.eq(1), other, first)
    return symbol_for(builder.cell(first), 0, max(map(bound, sizes)))


def stretched(cell: Cell, shape: Shape) -> Cell:
    """The value with the length that it broadcasts to along each of its axes, except those that are plainly 1."""
    for axis, (own, wanted) in enumerate(zip(cell.type.shape[::-1], shape[::-1], strict=False), 1):
        if own not in (1, wanted):
            cell = resized(cell, len(cell.type.shape) - axis, wanted, _PAIRED, may_repeat=True)
    return cell


def resized(cell: Cell, axis: int, size: Size, check: Require, *, may_repeat: bool = False) -> Cell:
    """The value with another form of its length along this axis. It raises unless they are equal, or one repeats."""
    own, shape = cell.type.shape[axis], (*cell.type.shape[:axis], size, *cell.type.shape[axis + 1 :])
    low, high = limits(own - size)
    may_repeat &= limits(own)[0] <= 1 <= limits(own)[1] and (low, high) != (0, 0)
    if not (low <= 0 <= high or may_repeat):
        raise check.error(message(f"{check.text}: {own} and {size}"))
    with Symbolic() as builder:
        x, given, wanted, window = builder.node(cell), size_of(own), size_of(size), Window.slab(shape)
        if low == high and isinstance(size, Dim):
            return builder.cell(Read(window)(x))
        fits = given.eq(wanted) | given.eq(1) if may_repeat else given.eq(wanted)
        if may_repeat:
            # After a failed check the step is 0 too, so that no position is out of range.
            step = check(fits, size_of(minimum(positive(own - 1), 1)))
            steps = tuple(tuple(n * (k != axis) for n in row) for k, row in enumerate(window.steps))
            return builder.cell(Read(window._replace(steps=steps, shifted=(axis,)))(x, positions(shape, axis) * step))
        lengths = builder.lengths(shape) | {axis: check(fits, arithmetic.minimum(given, wanted))}
        if size in (0, 1):
            return builder.cell(Read(window)(check(fits, x)))
        limited = with_dims(window, bound)._replace(limited=tuple(sorted(lengths)))
        node = Read(limited)(builder.stored(x), *(lengths[k] for k in limited.limited))
        return with_type(builder.cell(node), Type(shape, cell.type.dtype))
