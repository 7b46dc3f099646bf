"""Hands each nest of loops to the optimizer as soon as it is whole, so that derivatives see what it has become."""

from collections.abc import Sequence

from numtape.analysis.bounds import bounds
from numtape.autodiff.checkpoints import in_open_chunks
from numtape.errors import user_site
from numtape.ir import UNBOUNDED, Graph, Input, Node, Rewriter, emit
from numtape.ops.loop import Loop
from numtape.optimize.loops import are_enabled
from numtape.optimize.loops.restructuring import checks_in, restructure
from numtape.optimize.loops.rewriting import change_loops
from numtape.tape import Cell, Differentiation, context, open_scopes
from numtape.tape.effects import root_of


def restructured(graph: Graph, cells: list[Cell]) -> tuple[Graph, list[Cell]]:
    """A graph that is one loop, and its operands. Inside another loop it waits for that, unless a derivative cannot."""
    staging = context.staging
    if staging is None:
        return graph, cells
    current = list(map(staging.current, cells))
    is_tracked = any(isinstance(scope, Differentiation) for cell in current for scope in open_scopes(cell))
    if staging.is_in_loop and not is_tracked:
        return graph, cells
    staged = list(map(staging.stage, current))
    sources = list(map(staging.node_of, staged))
    inputs = [Node(Input(bounds(source)), (), source.type) for source in sources]
    with Rewriter(graph, inputs=inputs) as known:
        known.site = site = user_site()
        for node, source in zip(graph.inputs, sources, strict=True):
            known.new |= {} if source.inputs or isinstance(source.op, Input) else {node: emit(source.op)}
        for node in graph.nodes:
            node.site = node.site or site
        known.copy(graph.nodes)
    root, original = root_of(staging), known.result()
    result = restructure(original, root.loop_outcomes) if are_enabled() and not context.keeps_loops else original
    root.has_changed_loops |= result is not original
    root.has_moved_checks |= result is not original and checks_in(result) > 0
    if context.checkpoints_open_loops:
        result = change_loops(result, _with_checkpoints, lambda body: body, inner_first=False)
    return (graph, cells) if result is original else (result, staged)


def _with_checkpoints(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    is_open = loop.most_trips is None and not (loop.recomputes or any(UNBOUNDED in x.shape for x in operands))
    return in_open_chunks(loop, operands) if is_open else None
