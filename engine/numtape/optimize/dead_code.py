"""Removes the nodes that reach no output."""

from numtape.ir import Graph


def remove_dead_code(graph: Graph) -> Graph:
    live = dict.fromkeys(graph.outputs)
    for node in reversed(graph.nodes):
        if node in live:
            live.update(dict.fromkeys(node.inputs))
    return Graph(graph.inputs, (node for node in graph.nodes if node in live), graph.outputs)
