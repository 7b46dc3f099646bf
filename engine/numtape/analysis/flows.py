"""Which values are computed from which, through loops too."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from numtape.ir import Graph, Node, Result
from numtape.ops.loop import Loop

Edges: TypeAlias = dict[Node, list[Node]]


def users_in(graph: Graph, follows: Callable[[Node, Node], bool]) -> Edges:
    """For each value, the users that it `follows` into. A loop's carry stands for all the values that it has."""
    users: Edges = defaultdict(list)
    for source, user in _flows(graph):
        if follows(source, user):
            users[source].append(user)
    return users


def _flows(graph: Graph) -> Iterator[tuple[Node, Node]]:
    for node in graph.nodes:
        op = node.op
        if isinstance(op, Loop):
            yield from _flows(op.region)
            yield from zip(node.inputs, op.region.inputs, strict=True)
            yield from zip(op.region.outputs, op.carries, strict=False)
        elif isinstance(op, Result):
            loop = node.inputs[0].op
            assert isinstance(loop, Loop)
            yield loop.carries[op.number], node
        else:
            for operand in node.inputs:
                yield operand, node


def flood(starts: Iterable[Node], edges: Edges, goes_on: Callable[[Node], bool] = bool) -> dict[Node, None]:
    """The starts and all that the edges lead to, leaving only the nodes at which it `goes_on`."""
    found: dict[Node, None] = {}
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending += edges[node] if goes_on(node) else ()
    return found
