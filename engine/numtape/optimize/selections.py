"""Leaves the elements of `x[mask]` where they are, if only cheap ops that do not mind their order use them.

The mask has taken a pass over the whole axis already, and one more in vectors is quicker than finding the positions.
"""

from numtape.analysis.demand import Demand, lengths_of
from numtape.analysis.flows import flood, users_in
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


def _selected(found: Node, graph: Graph, demand: Demand, users: dict[Node, list[Node]], is_body: bool) -> list[Node]:
    """The ops that take the selection's length, or none if any use would notice where the elements lie."""
    shape, reads = found.inputs[1].shape, users[found]
    if len(reads) != 1 or reads[0].op != Read(Window.slab(shape)._replace(limited=(0,))):
        return []
    (length,) = lengths_of(reads[0])
    indices = flood(reads, lambda x: [y for y in users[x] if isinstance(y.op, Cut | Within | WrapIndex)])
    gather = Window(shape, (0,), ((0,),), (0,), (0,))

    def is_access(node: Node) -> bool:
        is_gather = isinstance(node.op, Read | Write) and node.op.window == gather and node.inputs[0].shape == shape
        return is_gather and node.inputs[-2] in indices and node.inputs[-1] is length

    def is_unordered(node: Node) -> bool:
        is_safe = not node.op.may_raise and (node.op is not power or node.type.is_float)
        is_pointwise = isinstance(node.op, Elementwise | AsType | BroadcastTo | Identity | Cut) and is_safe
        is_pointwise |= isinstance(node.op, Matmul) and not node.op.summed
        return node.shape == shape and (is_pointwise or (isinstance(node.op, Read) and is_access(node)))

    values = {x: None for x in (*graph.inputs, *graph.nodes) if length in demand.read(x).values() and x not in indices}
    limited = [x for x in graph.nodes if length in lengths_of(x) and x not in indices]
    others = {user: None for x in (*values, *indices) for user in users[x] if not (user in values or user in indices)}
    for node in (*others, *(x for x in limited if x not in values)):
        is_total = not node.shape and node.op.region is None and all(isinstance(x.op, Pad) for x in node.inputs)
        may_round = isinstance(node.op, Sum | Matmul) and node.type.is_float
        if not ((isinstance(node.op, Write) and is_access(node)) or (is_total and not (is_body and may_round))):
            return []
    uses_positions = any(
        x in indices for node in (*values, *others) for x in node.inputs[: 2 - isinstance(node.op, Read)]
    )
    uses_positions |= any(x in indices for node in values if not is_access(node) for x in node.inputs)
    is_checked = any(isinstance(x.op, WrapIndex) and x.op.extent != shape[0] for x in indices)
    is_cut_else = any(isinstance(x.op, Cut) and x not in limited for x in values)
    if uses_positions or is_checked or is_cut_else or length in demand.exceeded or not all(map(is_unordered, values)):
        return []
    return limited if sum(map(cost, values)) <= _CHEAP else []
