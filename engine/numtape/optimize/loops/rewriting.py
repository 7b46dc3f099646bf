"""Applies a change to the loops of a graph."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from numtape.ir import Graph, Node, Result, Rewriter
from numtape.ops.loop import Loop

#: Takes a loop's node, its op with the inner loops changed, and its operands. Emits what stands for its results, or
#: returns None to keep it.
Change: TypeAlias = Callable[[Node, Loop, Sequence[Node]], list[Node] | None]
Pass: TypeAlias = Callable[[Graph], Graph]


def change_loops(graph: Graph, change: Change, clean: Pass, *, inner_first: bool = True) -> Graph:
    """Each graph or body that changes is cleaned, and any other stays the same object.

    From the outside in, the loops inside one are looked at only if it is kept.
    """
    if not any(isinstance(node.op, Loop) for node in graph.nodes):
        return graph
    replaced: dict[Node, list[Node]] = {}

    def with_inner_changed(loop: Loop) -> Loop:
        region = change_loops(loop.region, change, clean, inner_first=inner_first)
        return loop if region is loop.region else loop.with_region(region)

    def rule(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if isinstance(node.op, Result) and node.inputs[0] in replaced:
            return replaced[node.inputs[0]][node.op.number]
        if not isinstance(node.op, Loop):
            return None
        loop = with_inner_changed(node.op) if inner_first else node.op
        if (results := change(node, loop, operands)) is None:
            if (loop := loop if inner_first else with_inner_changed(loop)) is node.op:
                return None
            results = loop.results(*operands)
        replaced[node] = results
        return node  # only its results are used

    result = Rewriter(graph).run(rule)
    return clean(result) if replaced else graph
