"""Rough estimates of how long a graph runs."""

import math
from collections.abc import Iterable, Sequence

from numtape.analysis.bounds import bounds
from numtape.analysis.demand import follows_data
from numtape.ir import Constant, Node, Result, Shape
from numtape.ops.elementwise import Elementwise
from numtape.ops.indexing import Write, own_lengths
from numtape.ops.linear import Identity, Reduction, View
from numtape.ops.loop import Blank, Loop
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Trim
from numtape_kernels.nest import LIKELY_SHORT

#: How many elements one vector instruction takes.
_LANES = 4
#: What a loop without a bound is assumed to take.
_LIKELY_TRIPS = 16


def work(nodes: Iterable[Node], *, at_bounds: bool = False) -> int:
    """About how many instructions they take. Unless `at_bounds`, lengths that follow from data count as short."""
    return _total(list(nodes), set(), at_bounds, None)


def step_work(loop: Loop) -> int:
    return _total(loop.region.nodes, set(), False, loop.counter)


def _total(nodes: Sequence[Node], short: set[int], at_bounds: bool, counter: Node | None) -> int:
    limited = [] if at_bounds else [(x, axis, n) for x in nodes for axis, n in own_lengths(x).items()]
    short = short | {_shape_of(x)[axis] for x, axis, n in limited if follows_data(n, counter)}
    return sum(_work(node, short, at_bounds) for node in nodes)


def _shape_of(node: Node) -> Shape:
    return node.op.window.shape if isinstance(node.op, Write) else node.shape


def _work(node: Node, short: set[int], at_bounds: bool) -> int:
    """An extent that is the bound of a `short` length is taken to be padded."""
    if isinstance(node.op, Loop):
        trips = min(likely_trips(node), LIKELY_SHORT) if node.op.most_trips in short else likely_trips(node)
        return trips * (1 + _total(node.op.region.nodes, short, at_bounds, node.op.counter))
    if isinstance(node.op, Constant | Result | Blank | Identity | Trim):
        return 0
    count = points(node)
    for extent in _extents(node) if short else ():
        count = max(count * min(extent, LIKELY_SHORT) // extent, 1) if extent in short else count
    return cost(node) * vectors(count)


def _extents(node: Node) -> Iterable[int]:
    if isinstance(node.op, Matmul):
        return node.op.extents(*(x.shape for x in node.inputs)).values()
    return node.inputs[0].shape if isinstance(node.op, Reduction) else _shape_of(node)


def vectors(elements: int) -> int:
    return -(-elements // _LANES)


def cost(node: Node) -> int:
    """The instructions at each of its points."""
    return node.op.cost(*(x.dtype for x in node.inputs)) if isinstance(node.op, Elementwise) else 1


def points(node: Node) -> int:
    """How many elements or terms an op computes."""
    return min(node.size, node.inputs[0].size) if isinstance(node.op, View) else math.prod(_extents(node))


def likely_trips(loop: Node) -> int:
    """A count that varies is taken to lie halfway."""
    assert isinstance(loop.op, Loop)
    limits = bounds(loop.inputs[0])
    if limits is None or loop.op.stops_early:
        return min(loop.op.most_trips or _LIKELY_TRIPS, _LIKELY_TRIPS)
    return max(-(-(max(limits[0], 0) + limits[1]) // 2), 0)
