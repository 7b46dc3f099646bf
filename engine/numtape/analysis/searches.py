"""Finds the loops that search, as a bisection does. Their results move, but have a slope of zero."""

from collections.abc import Iterable

from numtape.analysis.flows import dependents_in, flood, sources_of
from numtape.ir import Constant, Graph, Input, Node, Result
from numtape.ops.arithmetic import divide, multiply
from numtape.ops.elementwise import AsType, where
from numtape.ops.linear import Identity, StopGradient
from numtape.ops.loop import Loop

_HANDING_ON = (Input, Constant, Result, Identity, AsType)


def searches_in(graph: Graph) -> list[Node]:
    """The loops with a float result that the outputs use, and that follows from the inputs by comparisons alone.

    It must feed those comparisons in turn. A count or a choice from a table is constant in plain sight, and so is a
    number that is only rescaled, as the step of a line search is.
    """
    users = dependents_in(graph, lambda source, user: not isinstance(user.op, StopGradient))

    def floats(nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node.type.is_float]

    moved, sloped = flood(graph.inputs, users.__getitem__), flood(graph.inputs, lambda node: floats(users[node]))
    if all(node in sloped for node in floats(moved)):
        return []
    sources = sources_of(users)
    used = flood(graph.outputs, lambda node: floats(sources[node]))

    def is_searched(result: Node) -> bool:
        loop = result.inputs[0].op
        if not (isinstance(loop, Loop) and loop.name == "loop" and result in used and result not in sloped):
            return False
        inside = dict.fromkeys((*loop.carries, *loop.region.walk(), *_inner_inputs(loop)))
        origins = flood([result], lambda node: [x for x in floats(sources[node]) if x in inside])
        if all(isinstance(x.op, _HANDING_ON) or x.op in (multiply, divide, where) for x in origins):
            return False
        before = flood([result], lambda node: [x for x in sources[node] if x in inside])
        guesses = [x for x in floats(loop.carries) if x in before and x not in sloped]
        after = flood(guesses, lambda node: [x for x in users[node] if x in inside])
        return any(_compares(node, sloped) for node in before if node in after)

    return [node.inputs[0] for node in graph.walk() if isinstance(node.op, Result) and is_searched(node)]


def _inner_inputs(loop: Loop) -> list[Node]:
    return [x for node in loop.region.walk() if node.op.region for x in node.op.region.inputs]


def _compares(node: Node, sloped: dict[Node, None]) -> bool:
    return node.dtype.kind == "b" and any(x in sloped for x in node.inputs)
