"""Removes the nodes, and the carries of loops, that reach no output."""

from numtape.analysis.liveness import Liveness
from numtape.ir import Graph


def remove_dead_code(graph: Graph) -> Graph:
    return Liveness(graph, graph.outputs).pruned(graph.inputs)


def remove_dead_nodes(graph: Graph) -> Graph:
    """Like `remove_dead_code`, but a loop that is used at all stays whole."""
    live = dict.fromkeys(graph.outputs)
    for node in reversed(graph.nodes):
        if node in live:
            live.update(dict.fromkeys(node.inputs))
    return Graph(graph.inputs, (node for node in graph.nodes if node in live), graph.outputs)
