"""The run-time lengths of a graph that is being lowered: where each is kept, and how much memory is set aside for it.

Note: room. A buffer has the shape of its value's bounds, and the pages that hold only padding are never touched. But
the distances within one group of a million points would have a bound of a million squared. Such a vast value gets room
for fewer elements. A run in which a length does not fit has changed nothing, and is made again with more.
"""

import math
from collections.abc import Iterable

from numtape.analysis.demand import Demand, Lengths, follows_data, takes_lengths
from numtape.ir import UNBOUNDED, Graph, Node, Shape
from numtape.ops.indexing import Read
from numtape.ops.loop import Loop
from numtape.ops.padding import Pad
from numtape_kernels import nest, scalar
from numtape_kernels.nest import Access, Buffer
from numtape_kernels.scalar import INT64, Expr

#: For how many elements, along the axes with short lengths, a vast value has room at first.
FIRST_ROOM = 2**16
#: The elements in a vast value, if its lengths are likely to be short, and otherwise.
_VAST_IF_SHORT, _VAST = 2**20, 2**26


def has_vast_values(graph: Graph) -> bool:
    return any(takes_lengths(x.op) and x.size > _VAST and UNBOUNDED not in x.shape for x in graph.walk())


class LengthTable:
    def __init__(self, graph: Graph, demand: Demand, room: int) -> None:
        self._all = demand.lengths()
        self._buffers: dict[Node, Buffer] = {}
        self._short: dict[Node, None] = {}
        #: The most that each length of a vast value may be.
        self._most: dict[Node, int] = {}
        values = list(self._values(graph, demand, None)) if self._all else []
        # An axis that is longer than every argument is likely to be a product of lengths, as after `ravel`.
        longest = max([_VAST, *(x.size for x in graph.inputs)])
        for node, lengths in values:
            if node.size > _VAST and (len(lengths) > 1 or any(node.shape[axis] > longest for axis in lengths)):
                self._short |= dict.fromkeys(lengths.values())
        for node, lengths in values:
            short = [length for length in lengths.values() if length in self._short]
            if node.size > (_VAST_IF_SHORT if len(short) > 1 else _VAST // 16):
                for length in short:
                    self._most[length] = min(self._most.get(length, room), round(room ** (1 / len(short))))

    def _values(self, graph: Graph, demand: Demand, around: Loop | None) -> Iterable[tuple[Node, Lengths]]:
        """Each value with its lengths. On the way it finds those that are short for what they follow from."""
        for node in (*graph.inputs, *graph.nodes):
            if around and node in self._all and follows_data(node, around.counter):
                self._short[node] = None
            if isinstance(loop := node.op, Loop):
                yield from self._values(
                    loop.region, demand.body(node), loop if around or loop.most_trips != 1 else None
                )
            yield node, demand.computed(node)
            if isinstance(node.op, Pad | Read) and not demand.hides_padding(node):
                yield node, {axis: n for axis, n in demand.own(node).items() if axis in demand.read(node)}

    def __contains__(self, node: Node) -> bool:
        return node in self._all

    def define(self, length: Node, value: Expr) -> tuple[Buffer, Expr]:
        """Its buffer, and what to store there."""
        if length in self._most:
            value = scalar.require(value <= self._most[length], value, scalar.Failure.CRAMPED)
        self._buffers[length] = Buffer(INT64, ())
        return self._buffers[length], value

    def buffers(self, lengths: Iterable[Node]) -> list[Buffer]:
        """Those of the lengths that have been defined so far."""
        return [self._buffers[length] for length in lengths if length in self._buffers]

    def of_nest(self, shape: Shape, lengths: Lengths) -> nest.Lengths:
        """For the nest that covers this shape, in which a unit dimension has no axis."""

        def described(length: Node) -> nest.Length:
            return nest.Length(Access(self._buffers[length], ()).load(), length in self._short)

        axes = [axis for axis, extent in enumerate(shape) if extent != 1] if lengths else []
        return tuple(described(lengths[axis]) if axis in lengths else None for axis in axes)

    def room(self, shape: Shape, *parts: Lengths) -> Shape | None:
        """For a buffer that holds each of these parts of a value."""
        room = tuple(
            min(n, max(self._most.get(lengths[k], n) if k in lengths else n for lengths in parts))
            for k, n in enumerate(shape)
        )
        return room if math.prod(room) < math.prod(shape) else None
