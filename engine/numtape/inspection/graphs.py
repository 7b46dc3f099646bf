"""Graphs as users get them, from `trace` and `Tensor.graph`."""

from numtape.inspection.fusion import Fusion
from numtape.inspection.pass_report import PassReport
from numtape.ir import Graph
from numtape.ir.dot import Marks, dot, svg

#: Beyond this many nodes a picture takes too long to lay out, and says too little.
_SHOWN_NODES = 1000


class DrawableGraph(Graph):
    """`str(graph)`, `to_dot`, `count` and `loops` are public. The rest may change between releases."""

    def __init__(self, graph: Graph, unoptimized: Graph | None = None) -> None:
        super().__init__(graph.inputs, graph.nodes, graph.outputs)
        self._unoptimized = unoptimized or graph

    def to_dot(self, *, kernels: bool = False, removed: bool = False) -> str:
        """The graph in Graphviz's DOT language.

        With `kernels`, the nodes that fuse into one kernel form a cluster. With `removed`, it is the
        graph before optimization, and what the optimizer removes is grey and bears the reason.
        """
        if not (kernels or removed):
            return dot(self, Marks())
        report = PassReport(self._unoptimized if removed else self)
        return dot(report.graph, Marks(Fusion(report).homes() if kernels else {}, report.reasons() if removed else {}))

    def _repr_svg_(self) -> str | None:
        """What a notebook shows. With None it shows the `repr`."""
        return svg(self.to_dot()) if sum(1 for _ in self.walk()) <= _SHOWN_NODES else None
