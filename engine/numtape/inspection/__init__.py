"""Looking inside a graph: what the optimizer and fusion do to it, dumps, and where a NaN arose."""

from numtape.inspection.fates import Fates
from numtape.inspection.fusion import Fusion
from numtape.ir import Graph
from numtape.ir.dot import Marks


def _marked(graph: Graph, kernels: bool, removed: bool) -> tuple[Graph, Marks]:
    fates = Fates(graph.source or graph if removed else graph)
    return fates.graph, Marks(Fusion(fates).homes() if kernels else {}, fates.reasons() if removed else {})


Graph.marked = _marked
