"""A faster form of a graph, for the calls that meet no singular point.

Most guards of a derivative never act, and their masks can cost more than the derivative itself. A guard only ever
replaces what is not finite. So the graph is first run without them, and is right if its derivatives come out finite.
Which form gives a call's result follows from its arguments alone.
"""

import functools
import operator
from collections.abc import Container, Iterable

from numtape.ir import Builder, Graph, Input, Node, Result, constant, emit
from numtape.ops import arithmetic
from numtape.ops.custom import Callback
from numtape.ops.elementwise import AsType, where
from numtape.ops.flows import flood, users_in
from numtape.ops.guards import chain, speculative
from numtape.ops.linalg import Solve
from numtape.ops.linear import Linear, Sum, broadcast
from numtape.ops.logic import isfinite
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul
from numtape.ops.require import Require
from numtape_kernels.scalar import FLOAT64

_FINITE = Require(FloatingPointError, "a derivative is not finite")


def speculated(graph: Graph) -> Graph | None:
    """`graph` with the guess of each `speculative` node, and one more output, which is finite if the others are right.

    None if there is nothing to gain, or the graph must not run twice.
    """
    guesses = [node for node in graph.walk() if node.op is speculative]
    if not guesses or any(isinstance(node.op, Callback) for node in graph.walk()):
        return None
    doubtful = flood(guesses, users_in(graph, _shows_error))
    if not all(node.type.is_float for node in graph.outputs if node in doubtful):
        return None
    with Builder() as builder:
        outputs = _emit(graph, doubtful)
        outputs.append(witness(new for old, new in zip(graph.outputs, outputs, strict=True) if old in doubtful))
    return Graph(graph.inputs, builder.nodes, outputs)


def witness(values: Iterable[Node]) -> Node:
    """A scalar that is finite only if all the values are. It fuses with the kernels that make them."""
    totals = [AsType(FLOAT64)(Sum(tuple(range(len(x.shape))))(x)) for x in dict.fromkeys(values)]
    return functools.reduce(operator.add, totals) if totals else constant(0, FLOAT64)


def _emit(graph: Graph, doubtful: Container[Node]) -> list[Node]:
    """Emit the graph's nodes, with a check before each that could hide a doubtful value which is not finite."""
    new = {node: node for node in graph.inputs}
    for node in graph.nodes:
        op, operands = node.op, [new[x] for x in node.inputs]
        if isinstance(op, Loop):
            with Builder() as body:
                outputs = _emit(op.region, doubtful)
            op = op.with_region(Graph(op.region.inputs, body.nodes, outputs))
        else:
            for slot, x in enumerate(node.inputs):
                if x in doubtful and not _shows_error(x, node):
                    operands[slot] = _FINITE(isfinite(new[x]), new[x])
        new[node] = broadcast(operands[1], node.shape) if op is speculative else emit(op, *operands, site=node.site)
    return [new[node] for node in graph.outputs]


def _shows_error(operand: Node, user: Node) -> bool:
    """Whether an operand that is not finite is sure to leave the result so, unless it is discarded."""
    op = user.op
    if not operand.type.is_float or isinstance(op, Input | Result):
        return True
    if op is arithmetic.divide:
        return operand is not user.inputs[1]
    if isinstance(op, Solve):
        return operand is not user.inputs[0]
    return op in _ARITHMETIC or (isinstance(op, Linear | Matmul | AsType) and user.type.is_float)


_ARITHMETIC = (arithmetic.add, arithmetic.subtract, arithmetic.negative, arithmetic.multiply, chain, where)
