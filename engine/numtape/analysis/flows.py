"""Which values are computed from which, through loops too, and where a gradient can flow."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeAlias, TypeVar

from numtape.ir import Graph, Node, Result
from numtape.ops.linear import StopGradient
from numtape.ops.loop import Loop

T = TypeVar("T")
Edges: TypeAlias = dict[Node, list[Node]]


def users_in(graph: Graph, follows: Callable[[Node, Node], bool]) -> Edges:
    """For each value, the users that it `follows` into. A loop's carry stands for all the values that it has."""
    users: Edges = defaultdict(list)
    for source, user in _flows(graph):
        if follows(source, user):
            users[source].append(user)
    return users


def dependents_in(graph: Graph, follows: Callable[[Node, Node], bool]) -> Edges:
    """The users, and control dependence too: what a loop carries depends on whatever decides its trips."""
    users = users_in(graph, follows)
    for node in graph.walk():
        if isinstance(loop := node.op, Loop):
            for cause in (node.inputs[0], *loop.region.outputs[loop.carried :]):
                users[cause] += loop.carries
    return users


def sources_of(users: Edges) -> Edges:
    """The same edges, turned round."""
    sources: Edges = defaultdict(list)
    for source, its_users in users.items():
        for user in its_users:
            sources[user].append(source)
    return sources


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


def flood(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> dict[T, None]:
    """The starts, and all that their neighbours lead to."""
    found: dict[T, None] = {}
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending += neighbours(node)
    return found


def ancestors(starts: Iterable[Node], is_wanted: Callable[[Node], object]) -> dict[Node, None]:
    """The starts and what they are computed from, for as far as the nodes are wanted."""
    return flood(filter(is_wanted, starts), lambda node: filter(is_wanted, node.inputs))


def reached(graph: Graph, outputs: Iterable[Node], unrecorded: Container[Node] = ()) -> dict[Node, None]:
    """The nodes that a gradient of `outputs` may reach."""
    found = dict.fromkeys(outputs)
    wanted: dict[Node, list[int]] = {}
    for node in reversed(graph.nodes):
        if node not in found or node in unrecorded or isinstance(node.op, StopGradient) or node.dtype.kind not in "fV":
            continue
        if isinstance(node.op, Result):
            wanted.setdefault(node.inputs[0], []).append(node.op.number)
        flows = _through_loop(node.op, wanted[node]) if isinstance(node.op, Loop) else [True] * len(node.inputs)
        found |= {operand: None for operand, does in zip(node.inputs, flows, strict=True) if does}
    return found


def _through_loop(loop: Loop, results: list[int]) -> list[bool]:
    """For each operand, whether a gradient of these results reaches it."""
    while True:
        found = reached(loop.region, [loop.region.outputs[number] for number in results])
        found |= {loop.carries[number]: None for number in results}  # there may be no trip
        carried = [number for number, carry in enumerate(loop.carries) if carry in found]
        if carried == results or loop.most_trips == 1:
            return [node in found for node in loop.region.inputs]
        results = carried
