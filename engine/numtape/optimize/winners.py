"""Spares the losers of a minimum or a maximum from the work of their adjoints.

Such an adjoint is zero except for one element in each row. It is followed through the ops that keep zeros, as those
elements and their indices, and the forward values that it meets are computed again for them alone. Where it is summed
across the rows, it becomes a scatter.
"""

import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from numtape.analysis.affine import fingerprint
from numtape.analysis.flows import Edges, users_in
from numtape.analysis.work import cost, points
from numtape.errors import Provenance
from numtape.ir import Graph, Node, Rewriter, Shape, Type
from numtape.ops.arithmetic import add, maximum, minimum, multiply, negative, subtract
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.extrema import Max, falls_to, reaches
from numtape.ops.guards import chain, is_ordinary
from numtape.ops.indexing import AddAt, Read
from numtape.ops.indices import Arange
from numtape.ops.linear import BroadcastTo, Reshape, Sum, Transpose, View, broadcast, fill_value, zeros
from numtape.ops.matmul import Matmul
from numtape.ops.require import Require
from numtape.ops.rounding import floor_divide, remainder
from numtape.ops.window import Window
from numtape.optimize.dead_code import remove_dead_code
from numtape_kernels.scalar import INT64

_ALONE = Require(FloatingPointError, "an extreme has several winners")
#: The fewest losers for each winner, and the least work saved, that pay for gathering and scattering.
_FEWEST_LOSERS, _LEAST_SAVED = 7, 2**14
#: The longest chain of forward ops that is computed again.
_DEEPEST = 32


class _Hot(NamedTuple):
    """An array that is zero except at one index along each of some axes."""

    #: Of the array's rank, with an extent of 1 along those axes.
    values: Node
    #: By axis. Each has the array's rank, and broadcasts to the values.
    indices: dict[int, Node]


#: Tells whether a node is such an array. If so, gives a function that emits it from the copies of the operands.
_Source = Callable[[Node], Callable[..., _Hot] | None]


def sparse_adjoints(graph: Graph) -> Graph:
    """For the winners that were picked by their indices."""
    return _followed(graph, _scatter)


def without_ties(graph: Graph) -> Graph:
    """For those of `min` and `max`. A check fails if any has a tie."""
    return _followed(graph, _share)


def _scatter(node: Node) -> Callable[..., _Hot] | None:
    """The adjoint of one element from each row. A user's own zeros would not absorb an infinity."""
    if not isinstance(node.op, AddAt) or fill_value(node.inputs[0]) != 0 or not isinstance(node.site, Provenance):
        return None
    window = node.op.window
    rows = Window.slab(node.shape)
    kept = [axis for axis, n in enumerate(node.shape) if axis not in window.shifted and n > 1]
    walks = [(n, step) for n, step in zip(window.shape, window.steps, strict=True) if n > 1]
    if (
        not (window.shifted and node.type.is_float)
        or any(window.starts)
        or window.limited
        or walks != [(node.shape[axis], rows.steps[axis]) for axis in kept]
    ):
        return None

    def spread(x: Node) -> Node:
        extents = iter(
            n for n, whole in zip(_padded(x.shape, len(window.shape)), window.shape, strict=True) if whole > 1
        )
        return Reshape(tuple(next(extents) if axis in kept else 1 for axis in range(len(node.shape))))(x)

    return lambda _, value, *shifts: _Hot(
        spread(broadcast(value, window.shape)), dict(zip(window.shifted, map(spread, shifts), strict=True))
    )


def _share(node: Node) -> Callable[..., _Hot] | None:
    """`where(wins, share, 0)`. Values that are clamped tie too often."""
    if node.op is not where or node.inputs[0].op not in (reaches, falls_to) or fill_value(node.inputs[2]) != 0:
        return None
    best, x = node.inputs[0].inputs
    if x.shape != node.shape or x.op in (maximum, minimum):
        return None
    axes = tuple(axis for axis, n in enumerate(_padded(best.shape, len(x.shape))) if n < x.shape[axis])

    def emit(wins: Node, share: Node, _: Node) -> _Hot:
        rows = Reshape(tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
        extents = tuple(n if axis in axes else 1 for axis, n in enumerate(x.shape))
        position = Max(axes)(where(wins, Reshape(extents)(Arange(0, 1, math.prod(extents))()), 0))
        position, is_alone = rows(position), rows(Sum(axes)(AsType(INT64)(wins))).eq(1)
        indices = {
            axis: remainder(floor_divide(position, math.prod(extents[axis + 1 :])), extents[axis]) for axis in axes
        }
        indices = indices if len(axes) > 1 else {axes[0]: position}
        return _Hot(_ALONE(is_alone, broadcast(_Gathers(indices, len(x.shape))(share), position.shape)), indices)

    return emit if axes else None


def _followed(graph: Graph, source: _Source) -> Graph:
    if not any(map(source, graph.walk())):
        return graph
    users = users_in(graph, lambda operand, user: True)
    starts = {node: emit for node in graph.nodes if (emit := source(node)) and _pays(node, users)}
    regions = {
        x: new for x in graph.nodes if x.op.region and (new := _followed(x.op.region, source)) is not x.op.region
    }
    if not (starts or regions):
        return graph
    hot: dict[Node, _Hot] = {}

    def rule(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node in regions:
            return node.op.with_region(regions[node])(*operands)
        if node in starts:
            found: _Hot | Node | None = starts[node](*operands)
        elif _keeps_zeros(node, hot):
            found = _through(node, operands, [hot.get(x) for x in node.inputs])
        else:
            return None
        if isinstance(found, _Hot):
            hot[node] = found
            return _dense(found, node.shape)
        return found

    return remove_dead_code(Rewriter(graph).run(rule))


def _pays(start: Node, users: Edges) -> bool:
    winners = start.inputs[0].inputs[0].size if start.op is where else points(start)
    followers, pending = {start: None}, [start]
    while pending:
        found = [x for x in users[pending.pop()] if x not in followers and _keeps_zeros(x, followers)]
        followers |= dict.fromkeys(found)
        pending += [x for x in found if x.size >= start.size]
    saved = sum(cost(x) * points(x) for x in followers if not isinstance(x.op, View))
    return start.size > _FEWEST_LOSERS * winners and saved >= max(_LEAST_SAVED, 3 * start.size)


def _keeps_zeros(node: Node, hot: Container[Node]) -> bool:
    op, flags = node.op, [x in hot for x in node.inputs]
    if not (any(flags) and node.type.is_float):
        return False
    if op in (add, subtract, where):
        return all(x in hot or fill_value(x) == 0 for x in node.inputs[-2:])
    if op is multiply:
        return any(map(is_ordinary, node.inputs))
    if op is chain or isinstance(op, Matmul):
        return flags[:2] == [True, False] or (isinstance(op, Matmul) and flags == [False, True])
    return op is negative or isinstance(op, AsType | BroadcastTo | Reshape | Sum | Transpose)


def _through(node: Node, operands: tuple[Node, ...], given: list[_Hot | None]) -> _Hot | Node | None:
    """The node's result: still sparse, or an ordinary array. None if the indices cannot be followed."""
    op, rank = node.op, len(node.shape)
    position, hot = next((k, x) for k, x in enumerate(given) if x)
    shape = node.inputs[position].shape
    if isinstance(op, Sum):
        return _summed(hot, shape, op.axes)
    if isinstance(op, Transpose):
        return _moved(hot, op.axes)
    if isinstance(op, Reshape):
        before, after = ([axis for axis, n in enumerate(x) if n != 1] for x in (shape, node.shape))
        if [shape[axis] for axis in before] != [node.shape[axis] for axis in after]:
            return None
        return _moved(hot, [dict(zip(after, before, strict=True)).get(axis) for axis in range(rank)])
    if isinstance(op, Matmul):
        extents, terms = op.extents(*(x.shape for x in node.inputs)), (op.left, op.right)
        ours, theirs = (
            [term.index(x) if x in term else None for x in extents] for term in (terms[position], terms[1 - position])
        )
        hot, whole = _moved(hot, ours), tuple(extents.values())
        product = chain(hot.values, _Gathers(hot.indices, len(whole))(_arranged(operands[1 - position], theirs)))
        return _summed(hot._replace(values=product), whole, tuple(range(rank, len(whole))))
    padded = [x and _moved(x, [None] * (rank - len(x.values.shape)) + list(range(len(x.values.shape)))) for x in given]
    places = [{axis: fingerprint(index) for axis, index in x.indices.items()} for x in padded if x]
    if any(place != places[0] for place in places):
        return None
    indices = next(filter(None, padded)).indices
    gather = _Gathers(indices, rank)
    parts = [x.values if x else gather(operand) for x, operand in zip(padded, operands, strict=True)]
    values = parts[0] if isinstance(op, BroadcastTo) else op(*parts)
    return _Hot(broadcast(values, tuple(1 if axis in indices else n for axis, n in enumerate(node.shape))), indices)


def _summed(hot: _Hot, shape: Shape, axes: tuple[int, ...]) -> _Hot | Node:
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    indices = {kept.index(axis): index for axis, index in hot.indices.items() if axis in kept}
    if not any(index.shape[axis] > 1 for index in indices.values() for axis in axes):
        rest = {axis: _arranged(index, kept) for axis, index in indices.items()}
        return _Hot(Sum(axes)(hot.values), rest) if rest else Sum(axes)(hot.values)
    steps = tuple(tuple(int(k == axis and k not in hot.indices) for axis in kept) for k in range(len(shape)))
    window = Window(hot.values.shape, (0,) * len(kept), steps, tuple(sorted(indices)))
    total = zeros(Type(tuple(shape[axis] for axis in kept), hot.values.dtype))
    return AddAt(window)(total, hot.values, *(indices[axis] for axis in window.shifted))


def _moved(hot: _Hot, sources: Sequence[int | None]) -> _Hot:
    indices = {sources.index(axis): _arranged(index, sources) for axis, index in hot.indices.items()}
    return _Hot(_arranged(hot.values, sources), indices)


def _arranged(x: Node, sources: Sequence[int | None]) -> Node:
    """With these of its axes in this order, and a new one for each None. The others have one element."""
    order = [axis for axis in sources if axis is not None]
    order += [axis for axis in range(len(x.shape)) if axis not in order]
    moved = x if order == sorted(order) else Transpose(tuple(order))(x)
    shape = tuple(1 if axis is None else x.shape[axis] for axis in sources)
    return moved if shape == moved.shape else Reshape(shape)(moved)


def _dense(hot: _Hot, shape: Shape) -> Node:
    """For a user that needs all of it. It fuses with that one, and is never stored."""
    values = hot.values
    for axis, index in hot.indices.items():
        positions = Reshape((shape[axis], *[1] * (len(shape) - axis - 1)))(Arange(0, 1, shape[axis])())
        values = where(positions.eq(index), values, 0)
    return broadcast(values, shape)


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


class _Gathers:
    """Gives the elements of an array at the indices. What was computed elementwise is computed for them alone."""

    def __init__(self, indices: dict[int, Node], rank: int) -> None:
        self._indices, self._rank = indices, rank
        self._found: dict[Node, Node] = {}

    def __call__(self, x: Node, depth: int = _DEEPEST) -> Node:
        if x not in self._found:
            self._found[x] = self._gathered(x, depth)
        return self._found[x]

    def _gathered(self, x: Node, depth: int) -> Node:
        shape = _padded(x.shape, self._rank)
        indices = {axis: self._indices[axis] for axis in sorted(self._indices) if shape[axis] > 1}
        if not indices:
            return x
        if depth and isinstance(x.op, BroadcastTo):
            return self(x.inputs[0], depth - 1)
        if depth and isinstance(x.op, Elementwise | AsType):
            return x.op(*(self(operand, depth - 1) for operand in x.inputs))
        rows = tuple(1 if axis in indices else n for axis, n in enumerate(shape))
        steps = tuple(tuple(int(k == axis and rows[k] > 1) for axis in range(self._rank)) for k in range(self._rank))
        extents = np.broadcast_shapes(rows, *(index.shape for index in indices.values()))
        return Read(Window(extents, (0,) * self._rank, steps, tuple(indices)))(Reshape(shape)(x), *indices.values())
