"""The one way to make a changed copy of a graph."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from numtape.ir.graph import Graph
from numtape.ir.node import Builder, Node, Op

#: Takes a node and the copies of its operands. Emits what replaces the node and returns that, or None to keep it.
Rule: TypeAlias = Callable[[Node, tuple[Node, ...]], Node | None]


class Rewriter(Builder):
    """`run` makes the whole copy. A pass that reorders a graph, or adds to it, enters this and calls `copy`."""

    def __init__(
        self, graph: Graph, *, inputs: Sequence[Node] | None = None, regions: Callable[[Graph], Graph] | None = None
    ) -> None:
        """The copy has the graph's `inputs` by default. `regions` is the pass for the body of a loop that is kept."""
        super().__init__()
        self.graph, self._regions = graph, regions
        self._inputs = graph.inputs if inputs is None else inputs
        #: What stands for each node in the copy. One that is absent stands for itself.
        self.new = dict(zip(graph.inputs, self._inputs, strict=True))

    def run(self, rule: Rule | None = None) -> Graph:
        with self:
            self.copy(self.graph.nodes, rule)
        return self.result()

    def copy(self, nodes: Iterable[Node], rule: Rule | None = None) -> None:
        """What the rule emits gets the site of the node that it replaces."""
        new = self.new
        for node in nodes:
            self.site = node.site
            operands = tuple([new.get(operand, operand) for operand in node.inputs])
            new[node] = (rule and rule(node, operands)) or self.keep(node, operands)

    def keep(self, node: Node, operands: tuple[Node, ...], op: Op | None = None) -> Node:
        """Add a node like this one. Its type is not inferred again, so another `op` must give the same."""
        op = op or node.op
        if self._regions is not None and op.region is not None:
            op = op.with_region(self._regions(op.region))
        self.nodes.append(Node(op, operands, node.type, self.site))
        return self.nodes[-1]

    @property
    def outputs(self) -> list[Node]:
        return [self.new.get(node, node) for node in self.graph.outputs]

    def result(self, *more_outputs: Node) -> Graph:
        return Graph(self._inputs, self.nodes, [*self.outputs, *more_outputs])


def replace_ops(graph: Graph, is_wanted: Callable[[Node], bool], rule: Rule) -> Graph:
    """Apply a rule to the wanted nodes, at any depth. A graph or a loop without any stays the same object."""
    if not any(map(is_wanted, graph.walk())):
        return graph

    def rewrite(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if (old := node.op.region) is None:
            return rule(node, operands) if is_wanted(node) else None
        new = replace_ops(old, is_wanted, rule)
        return None if new is old else node.op.with_region(new)(*operands)

    return Rewriter(graph).run(rewrite)
