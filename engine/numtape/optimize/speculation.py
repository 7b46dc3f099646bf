"""A faster form of a graph, for the calls that meet no singular point.

Most guards of a derivative never act, and their masks can cost more than the derivative itself. A guard only ever
replaces what is not finite. So the graph is first run without them, and is right if its derivatives come out finite.
"""

import functools
import operator
from collections.abc import Container, Iterable

from numtape.analysis.flows import flood, users_in
from numtape.ir import Graph, Input, Node, Result, Rewriter, constant
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, where
from numtape.ops.guards import chain, speculative
from numtape.ops.linalg import Solve
from numtape.ops.linear import Linear, Sum, broadcast
from numtape.ops.logic import isfinite
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Pad, Trim
from numtape.ops.require import Require
from numtape_kernels.scalar import FLOAT64

_FINITE = Require(FloatingPointError, "a derivative is not finite")


def speculated(graph: Graph) -> Graph | None:
    """`graph` with the guess of each `speculative` node, and one more output, which is finite if the others are right.

    None if there is nothing to gain.
    """
    guesses = [node for node in graph.walk() if node.op is speculative]
    if not guesses:
        return None
    doubtful = flood(guesses, users_in(graph, _shows_error).__getitem__)
    if not all(node.type.is_float for node in graph.outputs if node in doubtful):
        return None
    with _without_guards(graph, doubtful) as likely:
        pairs = zip(graph.outputs, likely.outputs, strict=True)
        return likely.result(witness(new for old, new in pairs if old in doubtful))


def witness(values: Iterable[Node]) -> Node:
    """A scalar that is finite only if all the values are. It fuses with the kernels that make them."""
    clean = (Pad(x.op.axes)(*x.inputs) if isinstance(x.op, Trim) else x for x in dict.fromkeys(values))
    totals = [AsType(FLOAT64)(Sum(tuple(range(len(x.shape))))(x)) for x in clean]
    return functools.reduce(operator.add, totals) if totals else constant(0, FLOAT64)


def _without_guards(graph: Graph, doubtful: Container[Node]) -> Rewriter:
    """The copy has a check before each node that could hide a doubtful value which is not finite."""

    def guess(node: Node, given: tuple[Node, ...]) -> Node | None:
        if isinstance(node.op, Loop):
            return None
        operands = [
            _FINITE(isfinite(new), new) if old in doubtful and not _shows_error(old, node) else new
            for old, new in zip(node.inputs, given, strict=True)
        ]
        return broadcast(operands[1], node.shape) if node.op is speculative else node.op(*operands)

    with Rewriter(graph, regions=lambda region: _without_guards(region, doubtful).result()) as rewriter:
        rewriter.copy(graph.nodes, guess)
    return rewriter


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
