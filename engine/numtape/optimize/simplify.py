"""Rebuilds a graph in order, applying rewrite rules and sharing common subexpressions as it goes."""

from numtape.ir import Builder, Graph, Node, Op
from numtape.optimize import algebra, constants, views, zeros  # noqa: F401 (they register rules)
from numtape.optimize.rules import rules_for


def simplify(graph: Graph) -> Graph:
    new = {node: node for node in graph.inputs}
    with _Simplifier() as builder:
        for node in graph.nodes:
            builder.site = node.site
            new[node] = builder.add(node.op, tuple([new[operand] for operand in node.inputs]))
    return Graph(graph.inputs, builder.nodes, (new[node] for node in graph.outputs))


class _Simplifier(Builder):
    """What a rule emits comes back here, so one pass reaches the fixed point."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[tuple[Op, tuple[Node, ...]], Node] = {}

    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        node = self._known.get((op, inputs))
        if node is None:
            node = self._known[op, inputs] = self._simplest(op, inputs)
        return node

    def _simplest(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        type = op.infer(*[operand.type for operand in inputs])
        for rule in rules_for(op):
            if (simpler := rule(op, type, *inputs)) is not None:
                return simpler
        self.nodes.append(Node(op, inputs, type, self.site))
        return self.nodes[-1]
