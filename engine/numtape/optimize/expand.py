"""Replaces each expandable op with ordinary ones. It is for graphs that nothing will differentiate again."""

from numtape.ir import Graph, Node, replace_ops
from numtape.ops.primitive import Expandable


def expand(graph: Graph) -> Graph:
    """Gives back `graph` itself if there is nothing to expand."""
    while (expanded := replace_ops(graph, lambda node: isinstance(node.op, Expandable), _expansion)) is not graph:
        graph = expanded
    return graph


def _expansion(node: Node, operands: tuple[Node, ...]) -> Node:
    assert isinstance(node.op, Expandable)
    return node.op.expand(*operands)
