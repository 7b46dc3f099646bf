"""Rebuilds a graph in order, applying rewrite rules and sharing common subexpressions as it goes."""

from dataclasses import dataclass

from numtape.errors import Provenance
from numtape.ir import Builder, Graph, Node, Op, Result, Type
from numtape.ops.loop import Loop
from numtape.optimize import algebra, constants, indices, pieces, views, zeros
from numtape.optimize.loops import simplify_loop

#: Of the rules for one op or class, the first that applies wins. Within a family they stand in order.
_RULES = indices.RULES + zeros.RULES + algebra.RULES + constants.RULES + pieces.RULES + views.RULES


@dataclass(eq=False)
class Probe(Provenance):
    """A site that only one node has. Passes hand a site on to whatever replaces its node, so this follows it."""

    node: Node
    #: What `simplify` made of it.
    became: Node | None = None


def simplify(graph: Graph) -> Graph:
    with _Simplifier() as builder:
        outputs = graph.inline(graph.inputs)
    return Graph(graph.inputs, builder.nodes, outputs)


class _Simplifier(Builder):
    """What a rule emits comes back here, so one pass reaches the fixed point."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[tuple[Op, tuple[Node, ...]], Node] = {}
        #: What stands for each result of each loop that came in.
        self._results: dict[Node, list[Node]] = {}

    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        node = self._known.get((op, inputs))
        if node is None:
            node = self._known[op, inputs] = self._simplest(op, inputs)
        if isinstance(self.site, Probe):
            self.site.became = node
        return node

    def _simplest(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        type = op.infer(*[operand.type for operand in inputs])
        if isinstance(op, Loop):
            original = Node(op, inputs, type)
            self._results[original] = simplify_loop(op, inputs, _Simplifier, self._append)
            return original
        if isinstance(op, Result):
            return self._results[inputs[0]][op.number]
        for rule in _RULES.for_op(op):
            if (simpler := rule(op, type, *inputs)) is not None:
                return simpler
        return self._append(op, inputs, type)

    def _append(self, op: Op, inputs: tuple[Node, ...], type: Type) -> Node:
        self.nodes.append(Node(op, inputs, type, self.site))
        return self.nodes[-1]
