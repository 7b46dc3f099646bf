"""Removes the nodes, and the carries of loops, that reach no output."""

from numtape.analysis.flows import ancestors
from numtape.analysis.liveness import Liveness
from numtape.ir import Graph


def remove_dead_code(graph: Graph) -> Graph:
    return Liveness(graph, graph.outputs).pruned(graph.inputs)


def remove_dead_nodes(graph: Graph) -> Graph:
    """Like `remove_dead_code`, but a loop that is used at all stays whole."""
    live = ancestors(graph.outputs, bool)
    return Graph(graph.inputs, (node for node in graph.nodes if node in live), graph.outputs)
