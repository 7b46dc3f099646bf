"""The batching rules of reads and writes, and of the other ops that take run-time lengths.

Lengths that all lanes share stay lengths. Those that differ become a mask if the whole of the padding may be touched.
Otherwise the op runs for one lane at a time.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

from numtape.analysis.bounds import stays_inside
from numtape.batching.lanes import Lanes, Value, batched, inserted, lane_axis
from numtape.ir import Graph, Node, Shape, Type
from numtape.ops.elementwise import where
from numtape.ops.erasure import Sized
from numtape.ops.indexing import Read, Update, Write, own_lengths, shifts_of
from numtape.ops.loop import input_like
from numtape.ops.padding import Cut, Pad, Trim, positions
from numtape.ops.window import Window


def can_be_masked(node: Node) -> bool:
    """Whether an op that takes lengths has a form in which the lanes' lengths differ, and yet they run in step."""
    return isinstance(node.op, Cut) or (
        isinstance(node.op, Read | Write) and stays_inside(node) and not _may_lose(node)
    )


def _may_lose(node: Node) -> bool:
    """Whether the old values that a masked update writes back could land on its new ones."""
    return isinstance(node.op, Update) and node.op.window.may_collide([shift.shape for shift in shifts_of(node)])


def is_padded_read(node: Node) -> bool:
    """Whether it is a `pad` of a read that has those zeros already."""
    if not (isinstance(node.op, Pad) and node.op.fill == 0):
        return False
    source = node.inputs[0].inputs[0] if isinstance(node.inputs[0].op, Trim) else node.inputs[0]
    return isinstance(source.op, Read) and own_lengths(source) == own_lengths(node)


def _is_element(shape: Shape, axes: Sequence[int], lengths: Sequence[Value]) -> Node:
    inside = (positions(shape, axis) < length.aligned(shape) for axis, length in zip(axes, lengths, strict=True))
    return functools.reduce(operator.and_, inside)


def _differ(lengths: Sequence[Value]) -> bool:
    return any(length.is_batched for length in lengths)


def _in_turn(lanes: Lanes, node: Node, operands: Sequence[Value]) -> Node:
    inputs = list(map(input_like, node.inputs))
    alone = Node(node.op, tuple(inputs), node.type, node.site)
    return lanes.in_turn(Graph(inputs, [alone], [alone]), operands)[0]


@batched.register
def _cut(op: Cut, lanes: Lanes, node: Node, x: Value, *lengths: Value) -> Node | Value:
    if not _differ(lengths):
        return replace(op, axes=tuple(axis + 1 for axis in op.axes))(x.node, *(length.node for length in lengths))
    if not isinstance(op, Pad) or is_padded_read(node):
        return x
    return where(_is_element(node.shape, op.axes, lengths), x.node, op.fill)


@batched.register
def _sized(op: Sized, lanes: Lanes, node: Node, *operands: Value) -> Node:
    arrays, lengths = operands[: len(op.types)], operands[len(op.types) :]
    if _differ(lengths):
        return _in_turn(lanes, node, operands)
    with op.erasing([x.node for x in operands]) as builder:
        given = [
            x._replace(node=builder.lifted(x.node, Type(lanes.shape(shape) if x.is_batched else shape, dtype)))
            for x, (shape, dtype) in zip(arrays, op.types, strict=True)
        ]
        found = batched(op.op, lanes, op.inner(builder, node, node.inputs), *given)
        assert isinstance(found, Node)
        return builder.padded(found)


@batched.register
def _read(op: Read, lanes: Lanes, node: Node, source: Value, *indices: Value) -> Node:
    window = op.window
    shifts, lengths = indices[: len(window.shifted)], indices[len(window.shifted) :]
    if _must_take_turns(lanes, node, lengths):
        return _in_turn(lanes, node, (source, *indices))
    if not _differ(lengths):
        return Read(_window(window, lanes, source))(source.node, *_indices(window, lanes, node, indices))
    plain = window._replace(limited=())
    if source.is_batched or _differ(shifts):
        whole = Read(_window(plain, lanes, source))(source.node, *_indices(plain, lanes, node, shifts))
    else:
        whole = Read(plain)(source.node, *(shift.node for shift in shifts))
    return where(_is_element(window.shape, window.limited, lengths), whole, 0)


@batched.register
def _write(op: Write, lanes: Lanes, node: Node, base: Value, value: Value, *indices: Value) -> Value:
    own, written = op.window, value.aligned(op.window.shape)
    shifts, lengths = indices[: len(own.shifted)], indices[len(own.shifted) :]
    if _must_take_turns(lanes, node, lengths):
        assert not base.is_common
        return Value(_in_turn(lanes, node, (base, value, *indices)), True)
    masks = [] if lanes.running is None else [lanes.mask(own.shape)]
    if _differ(lengths):
        masks.append(_is_element(own.shape, own.limited, lengths))
        own, indices = own._replace(limited=()), shifts
    base = base if base.is_common else Value(lanes.each(base), True)
    window, moves = _window(own, lanes, base), _indices(own, lanes, node, indices)
    if masks:
        unchanged = -0.0 if op.combine else Read(window)(base.node, *moves)
        written = where(functools.reduce(operator.and_, masks), written, unchanged)
    return base._replace(node=replace(op, window=window)(base.node, written, *moves))


def _must_take_turns(lanes: Lanes, node: Node, lengths: Sequence[Value]) -> bool:
    """No shift is safe for an idle lane if the window may leave its array."""
    if _differ(lengths):
        return not can_be_masked(node)
    return bool(lengths) and lanes.running is not None and not stays_inside(node)


def _window(window: Window, lanes: Lanes, source: Value) -> Window:
    """The window with a first axis for the lanes, which walks along those of the source if it has any."""
    shape, still = (lanes.size, *window.shape), (0,) * len(window.starts)
    limited = tuple(axis + 1 for axis in window.limited)
    if not source.is_batched:
        return window._replace(shape=shape, steps=(still, *window.steps), limited=limited)
    axis = lane_axis(source.shape)
    steps = (inserted(still, axis, 1), *(inserted(step, axis, 0) for step in window.steps))
    shifted = tuple(d + (d >= axis) for d in window.shifted)
    return Window(shape, inserted(window.starts, axis, 0), steps, shifted, limited)


def _indices(window: Window, lanes: Lanes, node: Node, indices: Sequence[Value]) -> list[Node]:
    """The shifts, and then the lengths, which all lanes share."""
    shifts, lengths = indices[: len(window.shifted)], indices[len(window.shifted) :]
    # A position in a log is never checked, so zeroing the indices that are would not be enough.
    if lanes.running is not None and not ((lanes.are_iterations or own_lengths(node)) and stays_inside(node)):
        shifts = [lanes.zeroed(Value(lanes.each(x), True) if lanes.are_iterations else x) for x in shifts]
    return [*(shift.aligned(window.shape) for shift in shifts), *(length.node for length in lengths)]
