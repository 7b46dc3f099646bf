"""How each value of a graph is used, which decides whether it gets memory."""

import math
from dataclasses import dataclass

from numtape.ir import Graph, Node
from numtape.ops.indexing import Concatenate, Write
from numtape.ops.linear import View
from numtape.ops.matmul import Matmul


@dataclass
class Usage:
    #: The position of the last node that takes the value as an operand. Outputs are used for ever.
    last: float = -1
    #: How many ops compute with it, directly or through views.
    users: int = 0
    #: Whether one of them reads some element more than once.
    repeated: bool = False


def usage_of(graph: Graph) -> dict[Node, Usage]:
    usage = {node: Usage() for node in (*graph.inputs, *graph.nodes)}
    for node in graph.outputs:
        usage[node].last = math.inf
        usage[node].users += 1
    for position in reversed(range(len(graph.nodes))):
        node = graph.nodes[position]
        through = usage[node] if isinstance(node.op, View) else Usage(users=1)
        points = _points(node)
        for operand in dict.fromkeys(node.inputs):
            use = usage[operand]
            use.last = max(use.last, position)
            use.users += through.users
            use.repeated |= through.repeated or points > operand.size
    return usage


def _points(node: Node) -> int:
    """How many times the op reads an operand, at least."""
    if isinstance(node.op, Matmul):
        return math.prod(node.op.extents(*(x.shape for x in node.inputs)).values())
    if isinstance(node.op, Write):
        return math.prod(node.op.window.shape)
    return 0 if isinstance(node.op, Concatenate) else node.size
