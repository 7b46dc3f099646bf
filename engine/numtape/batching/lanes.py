"""The sweep that batches a graph, and the steps that its rules share.

Note: idle lanes. Lanes run in step, so in a loop that some have left, or a branch that they did not take,
those go on computing with whatever they hold. Three things make that harmless. An op that can fail, or
that spreads a NaN through a zero adjoint, gets safe operands in their place. A write leaves their
elements as they were. And a loop selects each carry that is not made by writes alone.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from numtape.analysis.bounds import stays_inside
from numtape.analysis.flows import Edges, dependents_in
from numtape.errors import UnsupportedError, message
from numtape.ir import UNBOUNDED, Graph, Located, Node, Op, Result, Shape, Type, constant, emit
from numtape.ir.dimensions import refuse
from numtape.ops.custom import Ruled
from numtape.ops.elementwise import AsType, where
from numtape.ops.extrema import Min
from numtape.ops.indexing import Read, Update, Write, limited_axes
from numtape.ops.indices import Arange
from numtape.ops.linear import Reshape, StopGradient, broadcast, zeros
from numtape.ops.loop import INDEX, Blank, Loop, repeat
from numtape.ops.matmul import Matmul
from numtape.ops.window import Window


def lane_axis(shape: Shape) -> int:
    """Where the lanes go: in front, except in a log of unbounded length, whose entries must stay there."""
    return int(shape[:1] == (UNBOUNDED,))


def inserted(items: tuple[int, ...], axis: int, item: int) -> tuple[int, ...]:
    return (*items[:axis], item, *items[axis:])


def lane_users(graph: Graph) -> Edges:
    """For each value, those that differ from lane to lane if it does."""
    return dependents_in(graph, lambda source, user: True)


class Value(NamedTuple):
    """A node that holds a value for each lane, or else one that all share."""

    node: Node
    is_batched: bool
    #: One array into which all the lanes write, as the iterations of a loop do.
    is_common: bool = False

    @property
    def shape(self) -> Shape:
        """What one lane sees."""
        shape, axis = self.node.shape, lane_axis(self.node.shape)
        return shape[:axis] + shape[axis + 1 :] if self.is_batched else shape

    def aligned(self, shape: Shape) -> Node:
        """If this value broadcasts to `shape` in each lane, a node that broadcasts to all of them."""
        axis = lane_axis(shape)
        if lane_axis(self.shape):
            wanted = self.node.shape if self.is_batched else inserted(self.shape, 1, 1)
        elif self.is_batched:
            wanted = (self.node.shape[0], *[1] * (len(shape) - axis - len(self.shape)), *self.shape)
        else:
            wanted = self.shape
        return self.node if wanted == self.node.shape else Reshape(wanted)(self.node)


class Lanes(NamedTuple):
    size: int
    #: Which lanes are running, if not all.
    running: Node | None = None
    #: The lanes are iterations of a loop. A branch then becomes straight code, in which no lane may be running.
    #: Otherwise at least one is.
    are_iterations: bool = False
    #: How many there are, if `size` is only a bound. They then run in turn.
    length: Node | None = None

    def sweep(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Emit the batched graph, and return its outputs."""
        values = dict(zip(graph.inputs, inputs, strict=True))
        several: dict[Node, list[Value]] = {}
        for node in graph.nodes:
            op = node.op
            if isinstance(op, Result) and node.inputs[0] in several:
                values[node] = several[node.inputs[0]][op.number]
                continue
            operands = [values[operand] for operand in node.inputs]
            with Located(node.site):
                found = self._apply(node, operands)
            if isinstance(found, Value):
                values[node] = found
            else:
                several[node] = found
        return [values[node] for node in graph.outputs]

    def _apply(self, node: Node, operands: list[Value]) -> Value | list[Value]:
        op = node.op
        is_changed = isinstance(op, Write | Loop) and any(operand.is_common for operand in operands)
        if not (is_changed or any(operand.is_batched for operand in operands)):
            if not (self.are_iterations and self.running is not None and _heeds_mask(node)):
                is_common = isinstance(op, Reshape) and operands[0].is_common
                return Value(emit(op, *[operand.node for operand in operands]), False, is_common)
            if not isinstance(op, Loop):
                position = -1 - len(limited_axes(op)) if isinstance(op, Read | Write) and op.window.shifted else 0
                operands[position] = Value(self.each(operands[position]), True)
        found = batched(op, self, node, *operands)
        return Value(found, True) if isinstance(found, Node) else found

    def in_turn(self, graph: Graph, inputs: Sequence[Value]) -> list[Node]:
        """Emit a loop that runs the graph for one lane at a time, and return its stacked outputs.

        An idle lane gives the first input if that has the type of the output, as a write's base has, and else zeros.
        """

        def step(lane: Node, *stacks: Node) -> list[Node]:
            given = [Read(Window.entry(x.shape))(x.node, lane) if x.is_batched else x.node for x in inputs]
            if self.running is None:
                outputs = graph.inline(given)
            else:
                runs = AsType(INDEX.dtype)(Read(Window.entry(()))(self.running, lane))
                idle = [given[0] if x.type == given[0].type else zeros(x.type) for x in graph.outputs]
                outputs = repeat(runs, 1, idle, lambda *_: graph.inline(given), name="cond")
            return [Update(Window.entry(x.shape))(stack, x, lane) for stack, x in zip(stacks, outputs, strict=True)]

        stacks = [Blank(self.type(x.type))() for x in graph.outputs]
        if any(UNBOUNDED in x.shape for x in (*graph.inputs, *graph.outputs)):
            refuse()
        trips = self.length or constant(self.size, INDEX.dtype)
        is_pure = not any(isinstance(x.op, Ruled) for x in graph.walk())
        return repeat(trips, self.size, stacks, step, is_independent=is_pure) if self.size else stacks

    def shape(self, shape: Shape) -> Shape:
        return inserted(shape, lane_axis(shape), self.size)

    def type(self, type: Type) -> Type:
        return Type(self.shape(type.shape), type.dtype)

    def each(self, value: Value) -> Node:
        """The value in each lane, even if all share it."""
        if value.is_batched:
            return value.node
        if isinstance(value.node.op, Blank):
            return Blank(self.type(value.node.type))()
        return broadcast(value.aligned(value.shape), self.shape(value.shape))

    def mask(self, shape: Shape) -> Node:
        """The running lanes, to broadcast against a value that has this shape in each."""
        assert self.running is not None
        return Value(self.running, True).aligned(shape)

    def zeroed(self, value: Value) -> Value:
        """The value with zeros in the idle lanes."""
        if self.running is None or not value.is_batched:
            return value
        return Value(where(self.mask(value.shape), value.node, 0), True)

    def mirrored(self, value: Value) -> Node:
        """The value in each lane, where the idle ones repeat one that runs. So they fail only if that one does."""
        node = self.each(value)
        if self.running is None or not (value.is_batched or node.type.is_float):
            return node
        first = Min((0,))(where(self.running, Arange(0, 1, self.size)(), self.size - 1))
        return where(self.mask(value.shape), node, StopGradient()(Read(Window.entry(value.shape))(node, first)))


def _heeds_mask(node: Node) -> bool:
    """Whether an op could do harm if it ran although no lane does."""
    is_shifted = isinstance(node.op, Read | Write) and not stays_inside(node)
    return is_shifted or node.op.may_raise or isinstance(node.op, Loop | Matmul)


@functools.singledispatch
def batched(op: Op, lanes: Lanes, node: Node, *operands: Value) -> Node | Value | list[Value]:
    """Emit `node` for all the lanes, at least one of its operands being batched. A loop gives all its results."""
    raise UnsupportedError(
        message(f"numtape does not support {op.name} under vmap.", "Use nt.scan over that axis.", node.site)
    )
