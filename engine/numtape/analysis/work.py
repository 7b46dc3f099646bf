"""Rough estimates of how long a graph runs."""

import math
from collections.abc import Iterable

from numtape.analysis.bounds import bounds
from numtape.ir import Constant, Node, Result
from numtape.ops.elementwise import Elementwise
from numtape.ops.indexing import Write
from numtape.ops.linear import Identity, Reduction, View
from numtape.ops.loop import Blank, Loop
from numtape.ops.matmul import Matmul

#: How many elements one vector instruction takes.
_LANES = 4
#: What a loop without a bound is assumed to take.
_LIKELY_TRIPS = 16


def work(nodes: Iterable[Node]) -> int:
    """About how many instructions they take."""
    return sum(map(_work, nodes))


def _work(node: Node) -> int:
    if isinstance(node.op, Loop):
        return likely_trips(node) * (1 + work(node.op.region.nodes))
    if isinstance(node.op, Constant | Result | Blank | Identity):
        return 0
    return cost(node) * vectors(points(node))


def vectors(elements: int) -> int:
    return -(-elements // _LANES)


def cost(node: Node) -> int:
    """The instructions at each of its points."""
    return node.op.cost(*(x.dtype for x in node.inputs)) if isinstance(node.op, Elementwise) else 1


def points(node: Node) -> int:
    """How many elements or terms an op computes."""
    op = node.op
    if isinstance(op, Matmul):
        return math.prod(op.extents(*(x.shape for x in node.inputs)).values())
    if isinstance(op, Write):
        return math.prod(op.window.shape)
    if isinstance(op, View):
        return min(node.size, node.inputs[0].size)
    return node.inputs[0].size if isinstance(op, Reduction) else node.size


def likely_trips(loop: Node) -> int:
    """A count that varies is taken to lie halfway."""
    assert isinstance(loop.op, Loop)
    limits = bounds(loop.inputs[0])
    if limits is None or loop.op.stops_early:
        return min(loop.op.most_trips or _LIKELY_TRIPS, _LIKELY_TRIPS)
    return max(-(-(max(limits[0], 0) + limits[1]) // 2), 0)
