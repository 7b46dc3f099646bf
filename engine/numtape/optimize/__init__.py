"""Passes from graph to graph. None reorders the user's ops, or changes a value beyond the sign of a zero."""

from collections.abc import Callable

from numtape.ir import Graph
from numtape.ir.collector import collector_paused
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.expand import expand
from numtape.optimize.merge_loops import merge_loops
from numtape.optimize.simplify import simplify

#: Dead code goes early too, which spares `simplify` from folding what nothing uses.
PASSES: list[Callable[[Graph], Graph]] = [merge_loops, remove_dead_code, simplify, remove_dead_code]


@collector_paused()
def optimize(graph: Graph) -> Graph:
    for run in PASSES:
        graph = run(graph)
    return graph


def expanded(graph: Graph) -> Graph:
    """`graph` with only ops that can be lowered. Simplifying lets expansions share a factorization."""
    result = expand(graph)
    # Pruning comes second here, since it makes equal loops distinct.
    return graph if result is graph else remove_dead_code(simplify(result))
