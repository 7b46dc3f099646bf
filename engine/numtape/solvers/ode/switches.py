"""The places where a function jumps or has a kink, which an integral's derivative must not pass over.

A *switch* is an op that is on one *side* or another, as a comparison is. Its *level* is a smooth value, such as the
difference of the operands, that has a fixed value wherever the side changes.
"""

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from numtape.autodiff import depending_on
from numtape.invocation.closures import ClosedFunction
from numtape.ir import Graph, Node, Rewriter, Type, replace_ops
from numtape.ops.arithmetic import absolute, sign
from numtape.ops.elementwise import UFUNCS, AsType
from numtape.ops.extrema import Extremum
from numtape.ops.indexing import Concatenate, Update
from numtape.ops.length import Length
from numtape.ops.linear import Reshape, broadcast, zeros
from numtape.ops.loop import Loop, repeat
from numtape.ops.require import Require
from numtape.ops.rounding import floor_divide
from numtape.ops.window import Window
from numtape.optimize.dead_code import remove_dead_code
from numtape_kernels.scalar import FLOAT64

#: From an op's result and its operands, the side and the level.
_Reading = Callable[..., tuple[Node, Node]]


def _table(*rows: tuple[Sequence[np.ufunc], _Reading]) -> dict[object, _Reading]:
    return {UFUNCS[ufunc]: reading for ufuncs, reading in rows for ufunc in ufuncs}


_JUMPS = _table(
    ((np.less, np.less_equal, np.greater, np.greater_equal), lambda out, a, b: (out, a - b)),
    ((np.sign, np.signbit, np.heaviside, np.floor, np.ceil, np.trunc, np.rint), lambda out, x, *_: (out, x)),
    ((np.arctan2,), lambda out, y, x: (out > 0, y)),
    ((np.copysign,), lambda out, x, y: (sign(y), y)),
    ((np.remainder, np.floor_divide), lambda out, a, b: (floor_divide(a, b), a / b)),
    ((np.fmod,), lambda out, a, b: (floor_divide(absolute(a), absolute(b)), a / b)),
)
_KINKS = _table(
    ((np.maximum, np.minimum, np.fmax, np.fmin), lambda out, a, b: (sign(a - b), a - b)),
    ((np.absolute,), lambda out, x: (sign(x), x)),
) | {Length(): lambda out, total, x: (sign(x), x)}


class Switches:
    """Those of a function that its floating-point operands can flip. Loops without a bound are not looked into."""

    def __init__(self, function: ClosedFunction, *, has_kinks: bool) -> None:
        unchecked = replace_ops(function.graph, lambda x: isinstance(x.op, Require), lambda _, operands: operands[1])
        #: Without its checks, whose comparisons change no value. So it can be evaluated at the edge of its domain.
        self.function = ClosedFunction(remove_dead_code(unchecked))
        graph = _with_switches(self.function.graph, _JUMPS | _KINKS if has_kinks else _JUMPS)
        self._graph = graph and remove_dead_code(Graph(graph.inputs, graph.nodes, graph.outputs[-1:]))

    def depend_on(self, operands: Sequence[bool]) -> bool:
        if self._graph is None:
            return False
        return self._graph.outputs[0] in depending_on(self._graph.nodes, compress(self._graph.inputs, operands))

    def sides(self, *operands: Any) -> Any:
        return self._rows(*operands)[0][:, 0]

    def levels(self, *operands: Any) -> Any:
        return self._rows(*operands)[0][:, 1]

    @functools.cached_property
    def _rows(self) -> ClosedFunction:
        assert self._graph is not None
        return ClosedFunction(self._graph)


def _with_switches(graph: Graph, readings: dict[object, _Reading]) -> Graph | None:
    """With one more output, which has the side and the level of each switch as a row. None if there is none."""
    active = depending_on(graph.nodes, (x for x in graph.inputs if x.type.is_float))
    found: list[Node] = []

    def rule(node: Node, operands: tuple[Node, ...]) -> Node:
        op, out = node.op, rewriter.keep(node, operands)
        if not any(x in active for x in node.inputs):
            return out
        if op in readings:
            found.append(_rows(*readings[op](out, *operands)))
        elif isinstance(op, Extremum):  # a kink, but `argmax` makes a jump of it
            gaps = operands[0] - op.spread(out, operands[0].shape)
            found.append(_rows(sign(gaps), gaps))
        elif isinstance(op, AsType) and node.dtype.kind in "iu":
            found.append(_rows(out, operands[0]))
        elif isinstance(op, Loop) and op.most_trips is not None and (body := _with_switches(op.region, readings)):
            found.append(_of_each_trip(op, body, operands))
        return out

    with Rewriter(graph) as rewriter:
        rewriter.copy(graph.nodes, rule)
        return rewriter.result(Concatenate(0)(*found)) if found else None


def _rows(side: Node, level: Node) -> Node:
    columns = (AsType(FLOAT64)(broadcast(x, side.shape)) for x in (side, level))
    return Concatenate(1)(*map(Reshape((side.size, 1)), columns))


def _of_each_trip(loop: Loop, body: Graph, operands: Sequence[Node]) -> Node:
    """A copy of the loop that stacks the rows of its body. Those of a trip that is not made are zero."""
    split, shape = 1 + loop.carried, body.outputs[-1].shape
    assert loop.most_trips is not None

    def step(counter: Node, *carries: Node) -> list[Node]:
        *outputs, rows = body.inline([counter, *carries[:-1], *operands[split:]])
        stack = Update(Window.entry(shape))(carries[-1], rows, counter)
        return [*outputs[: loop.carried], stack, *outputs[loop.carried :]]

    start = zeros(Type((loop.most_trips, *shape), FLOAT64))
    stack = repeat(operands[0], loop.most_trips, [*operands[1:split], start], step, **loop.options)[-1]
    return Reshape((stack.size // 2, 2))(stack)
