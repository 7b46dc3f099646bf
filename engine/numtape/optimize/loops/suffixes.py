"""Turns the slices of a triangle, such as `x[i + 1:]`, so that they start at their common end and run backwards.

The iterations then take the same elements at the same positions, and differ only in where they stop. So they can run
as lanes under a mask, and share one matrix product.
"""

import numpy as np

from numtape.analysis.demand import Demand, lengths_of
from numtape.analysis.flows import ancestors
from numtape.ir import Array, Graph, Node, Rewriter
from numtape.ops.elementwise import AsType, Elementwise
from numtape.ops.indexing import Read, Write, own_lengths, shifts_of
from numtape.ops.indices import Within
from numtape.ops.linear import BroadcastTo, Identity, Reshape, Sum, Transpose
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Cut
from numtape.ops.window import Window

#: These do not mind in which order the elements lie along an axis.
_UNORDERED = (Elementwise, AsType, BroadcastTo, Identity, Reshape, Transpose, Cut, Sum, Matmul)
_MOST_TRIPS = 2**20


def with_suffixes_turned(loop: Loop) -> Loop:
    for length in dict.fromkeys(x for node in loop.region.nodes for x in own_lengths(node).values()):
        if windows := _turned_windows(loop, length):
            return with_suffixes_turned(loop.with_region(_with_windows(loop.region, windows)))
    return loop


def _with_windows(region: Graph, windows: dict[Node, Window]) -> Graph:
    def turned(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if not isinstance(op := node.op, Read | Write) or node not in windows:
            return None
        first = 2 if isinstance(op, Write) else 1
        dropped = [first + k for k, axis in enumerate(op.window.shifted) if axis not in windows[node].shifted]
        return type(op)(windows[node])(*(x for k, x in enumerate(operands) if k not in dropped))

    return Rewriter(region).run(turned)


def _turned_windows(loop: Loop, length: Node) -> dict[Node, Window]:
    """Those of all the reads and writes with this length, or nothing if any use would notice."""
    nodes, windows = loop.region.nodes, {}
    for node in nodes:
        if isinstance(node.op, Read | Write) and length in lengths_of(node):
            if (window := _turned(node, node.op.window, loop, length)) is None:
                return {}
            windows[node] = window
    demand = Demand(loop.region)
    if length in demand.exceeded:
        return {}
    along = {x: None for x in (*loop.region.inputs, *nodes) if length in demand.read(x).values()}
    for node in (*loop.region.inputs, *nodes):
        if node in along or length in lengths_of(node):
            is_turned = node in windows and isinstance(node.op, Read)
            if node in along and not (is_turned or isinstance(node.op, _UNORDERED)):
                return {}
            if not isinstance(node.op, Write) and not (node in along and demand.hides_padding(node)):
                return {}
    return windows


def _turned(node: Node, window: Window, loop: Loop, length: Node) -> Window | None:
    axes = [axis for axis, x in own_lengths(node).items() if x is length]
    starts, steps, shift_of = (
        list(window.starts),
        list(window.steps),
        dict(zip(window.shifted, shifts_of(node), strict=True)),
    )
    if any(shift.shape for shift in shift_of.values()):
        return None
    for axis in axes:
        moved = [d for d, step in enumerate(steps[axis]) if step]
        if len(moved) != 1 or moved[0] not in shift_of or sum(bool(step[moved[0]]) for step in steps) > 1:
            return None
        (d,) = moved
        lengths, shifts = _for_each_trip(length, loop), _for_each_trip(shift_of.pop(d), loop)
        if lengths is None or shifts is None:
            return None
        ends = np.unique((shifts + (lengths - 1) * steps[axis][d])[lengths > 0])
        if len(ends) != 1:
            return None
        starts[d], steps[axis] = starts[d] + int(ends[0]), tuple(-step for step in steps[axis])
    return window._replace(starts=tuple(starts), steps=tuple(steps), shifted=tuple(shift_of))


def _for_each_trip(value: Node, loop: Loop) -> Array | None:
    """If it follows from the counter alone."""
    if loop.most_trips is None or loop.most_trips > _MOST_TRIPS:
        return None
    known, needed = {loop.counter: np.arange(loop.most_trips)}, ancestors([value], bool)
    for node in loop.region.nodes:
        is_arithmetic = not node.inputs or isinstance(node.op, Elementwise | Within)
        if node in needed and is_arithmetic and not node.shape and all(x in known for x in node.inputs):
            known[node] = node.op.evaluate(*map(known.__getitem__, node.inputs))
    return np.broadcast_to(known[value], loop.most_trips) if value in known else None
