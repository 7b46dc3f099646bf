"""Passes from graph to graph. None reorders the user's ops, or changes a value beyond the sign of a zero."""

from collections.abc import Callable

from numtape.ir import Graph
from numtape.ir.collector import collector_paused
from numtape.ops.primitive import expand_all
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.loops import are_enabled
from numtape.optimize.loops.hoisting import hoisted
from numtape.optimize.loops.merging import merge_loops
from numtape.optimize.loops.outer_products import gather_outer_products
from numtape.optimize.loops.rewriting import change_loops
from numtape.optimize.loops.threading import threaded
from numtape.optimize.powers import by_squaring
from numtape.optimize.products import as_products
from numtape.optimize.selections import without_compaction
from numtape.optimize.simplify import simplify
from numtape.optimize.stencils import merge_stencils
from numtape.optimize.symmetry import with_symmetry
from numtape.optimize.triangles import without_masked_parts
from numtape.optimize.winners import sparse_adjoints

#: Dead code goes early too, which spares `simplify` from folding what nothing uses.
PASSES: list[Callable[[Graph], Graph]] = [merge_loops, remove_dead_code, simplify, remove_dead_code]


@collector_paused()
def optimize(graph: Graph) -> Graph:
    for run in PASSES:
        graph = run(graph)
    return graph


def expanded(graph: Graph) -> Graph:
    """`graph` with only ops that can be lowered, once nothing will differentiate it again."""
    result = expand_all(graph)
    # A factorization leaves its loop, and simplifying lets expansions share it. Pruning comes last, since it makes
    # equal loops distinct.
    result = change_loops(result, hoisted, lambda body: body)
    return graph if result is graph else _cleaned(result)


def lowerable(graph: Graph, *, has_threads: bool = True) -> Graph:
    """The passes between the last derivative and lowering."""
    graph = expanded(graph)
    products = as_products, gather_outer_products, with_symmetry, without_masked_parts
    for run in (without_compaction, by_squaring, sparse_adjoints, *products):
        if (changed := run(graph)) is not graph:
            graph = _cleaned(changed)
    return merge_stencils(threaded(graph, _cleaned) if has_threads and are_enabled() else graph)


def _cleaned(graph: Graph) -> Graph:
    return remove_dead_code(simplify(graph))
