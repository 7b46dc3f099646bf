"""Checks that a graph is well formed. The tests run it after every pass."""

from numtape.ir.graph import Graph
from numtape.ir.node import Input, Node, Result


class MalformedGraphError(AssertionError):
    """A bug in numtape, never in the user's program."""


def verify(graph: Graph) -> None:
    """Each value is defined once, before its uses, and has the type that its op gives."""
    defined: dict[Node, None] = {}

    def define(node: Node) -> None:
        if node in defined:
            raise MalformedGraphError(f"{node!r} is defined twice")
        defined[node] = None

    def use(node: Node, user: Node | str) -> None:
        if node not in defined:
            raise MalformedGraphError(f"{user} uses {node!r}, which is not defined before it")

    for node in graph.inputs:
        if not isinstance(node.op, Input):
            raise MalformedGraphError(f"{node!r} is listed as an input")
        define(node)
    for node in graph.nodes:
        if isinstance(node.op, Input):
            raise MalformedGraphError(f"{node!r} is not listed as an input")
        for operand in node.inputs:
            use(operand, node)
        try:
            inferred = node.op.infer(*(operand.type for operand in node.inputs))
        except (TypeError, ValueError) as error:
            raise MalformedGraphError(f"{node!r} has operands that do not fit: {error}") from error
        if inferred != node.type:
            raise MalformedGraphError(f"{node!r} should have the type {inferred}")
        if node.op.region is not None:
            verify(node.op.region)
        if isinstance(node.op, Result):
            region, number = node.inputs[0].op.region, node.op.number
            if region is None or [x.type for x in region.outputs[number : number + 1]] != [node.type]:
                raise MalformedGraphError(f"{node!r} is not a result of {node.inputs[0]!r}")
        define(node)
    for node in graph.outputs:
        use(node, "the result")
