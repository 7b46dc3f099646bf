"""Runs each loop once.

The derivative of a loop starts with a copy of it that also carries tangents, or logs what the
reverse loop reads, or reverses each of its independent iterations at once. Here that copy takes
the place of the original.
"""

from numtape.analysis.flows import ancestors
from numtape.ir import Graph, Node, Rewriter
from numtape.ops.loop import Loop


def merge_loops(graph: Graph) -> Graph:
    loops = [node for node in graph.nodes if isinstance(node.op, Loop)]
    if not loops:
        return graph
    position = {node: number for number, node in enumerate(graph.nodes)}
    successors = {old: new for old, new in _successors(loops).items() if not _waits_for(old, new, position)}
    merged = Rewriter(graph, regions=merge_loops)
    for node in graph.nodes:
        last = node
        while last in successors:
            last = successors[last]
        # What the copy needs besides, such as its blank logs, moves up with it.
        merged.copy(sorted(ancestors([last], lambda x: x not in merged.new), key=position.__getitem__))
        while node is not last:
            merged.new[node], node = merged.new[last], successors[node]
    return merged.result()


def _waits_for(original: Node, copy: Node, position: dict[Node, int]) -> bool:
    """Whether the copy needs a result of the original, as one that also computes adjoints may."""
    return original in ancestors(copy.inputs, lambda node: position.get(node, -1) >= position[original])


def _successors(loops: list[Node]) -> dict[Node, Node]:
    """For each loop, the first later one that extends it on the same operands."""
    waiting: dict[tuple[object, tuple[Node, ...]], list[Node]] = {}
    found = {}
    for node in loops:
        op = node.op
        assert isinstance(op, Loop)
        if (original := op.extends) is not None:
            invariants, count = node.inputs[1 + op.carried :], len(original.invariants)
            trips = invariants[count] if op.chunks_of is original else node.inputs[0]
            if matches := waiting.get((original, (trips, *node.inputs[1 : 1 + original.carried], *invariants[:count]))):
                found[matches.pop()] = node
        waiting.setdefault((op, node.inputs), []).append(node)
    return found
