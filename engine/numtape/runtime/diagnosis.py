"""Finds out what failed in compiled code. A kernel says only that something did.

NumPy runs the graph again and raises, and the node knows the user's line. Loops would take it far too
long, so they stay native: a search over the number of trips finds the one iteration to look into.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from numtape.errors import message
from numtape.ir import Array, Builder, Graph, Node
from numtape.ops.erasure import SizedCall
from numtape.ops.loop import Loop, input_like
from numtape.ops.primitive import Library
from numtape.ops.require import Require

#: Compiles a graph for arrays like these. What it returns gives the outputs, or None after a failure.
Compiler: TypeAlias = Callable[[Graph, Sequence[Array]], Callable[..., list[Array] | None]]


def raise_failure(graph: Graph, arguments: Sequence[Array], compiler: Compiler) -> None:
    """Raise the error of the first node that fails, if NumPy finds one."""
    values: dict[Node, Array] = dict(zip(graph.inputs, arguments, strict=True))
    for node in graph.nodes:
        operands = [values[operand] for operand in node.inputs]
        if isinstance(node.op, Loop):
            values[node] = _run_loop(node.op, operands, compiler)
        else:
            (values[node],) = Graph(node.inputs, [node], [node]).evaluate(operands)


def likeliest_error(graph: Graph) -> BaseException:
    """For a failure that NumPy does not repeat because it rounds otherwise, as on a nearly singular matrix."""
    checks = []
    for node in graph.walk():
        op = node.op.op if isinstance(node.op, SizedCall) else node.op
        if isinstance(op, Require):
            checks.append((op.error, op.text, node.site))
        elif isinstance(op, Library) and op.failure:
            checks.append((np.linalg.LinAlgError, op.failure, node.site))
    for error, text, site in sorted(checks, key=lambda check: check[0] is not np.linalg.LinAlgError):
        return error(message(text, site=site))
    return IndexError(message("an index computed in compiled code is out of bounds"))


def _run_loop(loop: Loop, operands: list[Array], compiler: Compiler) -> list[Array]:
    arrays = [np.array(operand) for operand in operands]
    inputs = list(map(input_like, loop.region.inputs))
    with Builder() as builder:
        results = loop.results(*inputs)
    run = compiler(Graph(inputs, builder.nodes, results), arrays)
    if (final := run(*arrays)) is not None:
        return final

    state, good, bad = arrays[1 : 1 + loop.carried], 0, int(arrays[0])
    while bad - good > 1:
        trips = min(2 * good + 1, (good + bad) // 2)
        if (reached := run(np.array(trips), *arrays[1:])) is None:
            bad = trips
        else:
            state, good = reached, trips
    raise_failure(loop.region, [np.int64(good), *state, *arrays[1 + loop.carried :]], compiler)
    return state
