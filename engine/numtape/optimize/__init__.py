"""Passes from graph to graph. None reorders nodes, and none changes a value beyond the sign of a zero."""

from collections.abc import Callable

from numtape.ir import Graph
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.simplify import simplify

#: The first pass spares the second from folding what nothing uses.
PASSES: list[Callable[[Graph], Graph]] = [remove_dead_code, simplify, remove_dead_code]


def optimize(graph: Graph) -> Graph:
    for run in PASSES:
        graph = run(graph)
    return graph
