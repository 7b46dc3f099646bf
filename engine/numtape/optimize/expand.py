"""Replaces each expandable op with ordinary ones. It is for graphs that nothing will differentiate again."""

from numtape.ir import Builder, Graph, Node, Op
from numtape.ops.loop import Loop
from numtape.ops.primitive import Expandable


def expand(graph: Graph) -> Graph:
    """Gives back `graph` itself if there is nothing to expand."""
    if not any(isinstance(node.op, Expandable) for node in graph.walk()):
        return graph
    with _Expander() as builder:
        outputs = graph.inline(graph.inputs)
    return Graph(graph.inputs, builder.nodes, outputs)


class _Expander(Builder):
    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        if isinstance(op, Expandable):
            return op.expand(*inputs)
        if isinstance(op, Loop) and (region := expand(op.region)) is not op.region:
            op = op.with_region(region)
        return super().add(op, inputs)
