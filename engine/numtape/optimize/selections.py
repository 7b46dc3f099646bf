"""Leaves the elements of `x[mask]` where they are, if only cheap ops that do not mind their order use them.

The mask has taken a pass over the whole axis already, and one more in vectors is quicker than finding the positions.
"""

from numtape.analysis.demand import Demand, lengths_of
from numtape.analysis.flows import Edges, flood, users_in
from numtape.analysis.work import cost
from numtape.ir import Graph, Node, Rewriter
from numtape.ops.arithmetic import power
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indexing import Read, Write
from numtape.ops.indices import TruePositions, Within, WrapIndex
from numtape.ops.linear import BroadcastTo, Identity, Sum
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Cut, Pad
from numtape.ops.window import Window

#: The most instructions for each element, which those that are not selected would take too.
_CHEAP = 200


def without_compaction(graph: Graph, *, is_body: bool = False) -> Graph:
    """In a body no sum changes its order, since a checkpoint's two runs of it must agree."""
    if not any(isinstance(node.op, TruePositions) for node in graph.walk()):
        return graph
    demand, users = Demand(graph), users_in(graph, lambda source, user: True)
    masks: dict[Node, Node] = {}
    for node in graph.nodes:
        if isinstance(node.op, TruePositions):
            masks |= dict.fromkeys(_selected(node, graph, demand, users, is_body), node.inputs[1])

    def in_place(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node not in masks:
            return None
        op, mask, first = node.op, rewriter.new[masks[node]], operands[0]
        if isinstance(op, Write):
            return first + where(mask, operands[1], -0.0) if op.combine else where(mask, operands[1], first)
        if isinstance(op, Read) and node.type.is_float:  # functions take a slow path outside their domains
            return where(mask, first, 1)
        return where(mask, first, op.fill) if isinstance(op, Pad) else first

    rewriter = Rewriter(graph, regions=lambda region: without_compaction(region, is_body=True))
    return rewriter.run(in_place)


def _selected(found: Node, graph: Graph, demand: Demand, users: Edges, is_body: bool) -> list[Node]:
    """The ops that take the selection's length, or none if any use would notice where the elements lie."""
    shape, reads = found.inputs[1].shape, users[found]
    if len(reads) != 1 or reads[0].op != Read(Window.slab(shape)._replace(limited=(0,))):
        return []
    selection = _Selection(reads[0], graph, demand, users)
    is_unordered = selection.is_computed_pointwise and selection.hides_positions and selection.ends_unordered(is_body)
    is_cheap = sum(map(cost, selection.values)) <= _CHEAP
    return selection.limited if is_unordered and is_cheap and selection.length not in demand.exceeded else []


class _Selection:
    """The nodes that have to do with one mask."""

    def __init__(self, positions: Node, graph: Graph, demand: Demand, users: Edges) -> None:
        self._shape, (self.length,) = positions.shape, lengths_of(positions)
        self._indices = flood(
            [positions], lambda x: [y for y in users[x] if isinstance(y.op, Cut | Within | WrapIndex)]
        )
        others = [x for x in (*graph.inputs, *graph.nodes) if x not in self._indices]
        #: Those with an element for each position, and the ops that take the length.
        self.values = {x: None for x in others if self.length in demand.read(x).values()}
        self.limited = [x for x in others if self.length in lengths_of(x)]
        inside = self.values | self._indices
        self._outer_users = {user: None for x in inside for user in users[x] if user not in inside}

    def _is_access(self, node: Node) -> bool:
        """Whether it is `x[mask]` or `x[mask] = values`."""
        gather = Window(self._shape, (0,), ((0,),), (0,), (0,))
        if not (isinstance(node.op, Read | Write) and node.op.window == gather and node.inputs[0].shape == self._shape):
            return False
        return node.inputs[-2] in self._indices and node.inputs[-1] is self.length

    @property
    def is_computed_pointwise(self) -> bool:
        return all(x.shape == self._shape and self._is_pointwise(x) for x in self.values)

    def _is_pointwise(self, node: Node) -> bool:
        op = node.op
        if isinstance(op, Read):
            return self._is_access(node)
        if isinstance(op, Cut):
            return node in self.limited
        if isinstance(op, Matmul):
            return not op.summed
        is_safe = not op.may_raise and (op is not power or node.type.is_float)
        return is_safe and isinstance(op, Elementwise | AsType | BroadcastTo | Identity)

    @property
    def hides_positions(self) -> bool:
        """Whether the positions serve only as such, in arrays as long as the mask."""
        for node in (*self.values, *self._outer_users):
            data = node.inputs[:-2] if self._is_access(node) else node.inputs
            if any(x in self._indices for x in data):
                return False
        return all(x.op.extent == self._shape[0] for x in self._indices if isinstance(x.op, WrapIndex))

    def ends_unordered(self, is_body: bool) -> bool:
        """Whether the values end in writes through the mask, or in totals."""

        def is_total(node: Node) -> bool:
            may_round = isinstance(node.op, Sum | Matmul) and node.type.is_float
            is_whole = not node.shape and node.op.region is None and all(isinstance(x.op, Pad) for x in node.inputs)
            return is_whole and not (is_body and may_round)

        ends = (*self._outer_users, *(x for x in self.limited if x not in self.values))
        return all((isinstance(x.op, Write) and self._is_access(x)) or is_total(x) for x in ends)
