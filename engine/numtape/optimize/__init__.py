"""Passes from graph to graph. None reorders the user's ops, or changes a value beyond the sign of a zero."""

from collections.abc import Callable

from numtape.ir import Graph, Node, replace_ops
from numtape.ir.collector import collector_paused
from numtape.ops.primitive import Expandable
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.merge_loops import merge_loops
from numtape.optimize.simplify import simplify

#: Dead code goes early too, which spares `simplify` from folding what nothing uses.
PASSES: list[Callable[[Graph], Graph]] = [merge_loops, remove_dead_code, simplify, remove_dead_code]


@collector_paused()
def optimize(graph: Graph) -> Graph:
    for run in PASSES:
        graph = run(graph)
    return graph


def expanded(graph: Graph) -> Graph:
    """`graph` with only ops that can be lowered, once nothing will differentiate it again."""
    result = graph
    while (further := replace_ops(result, lambda node: isinstance(node.op, Expandable), _expansion)) is not result:
        result = further
    # Simplifying lets expansions share a factorization. Pruning comes second, since it makes equal loops distinct.
    return graph if result is graph else remove_dead_code(simplify(result))


def _expansion(node: Node, operands: tuple[Node, ...]) -> Node:
    assert isinstance(node.op, Expandable)
    return node.op.expand(*operands)
