"""Turns a run of additions into overlapping slices, as the adjoint of a stencil is, into one pass.

Where all the slices overlap, one expression adds every term, in the same order. Only the rims that
are left are added one by one.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Iterator

from numtape.ir import Graph, Node, Rewriter
from numtape.ops.indexing import AddAt, Read, Update
from numtape.ops.linear import broadcast
from numtape.ops.window import Window

#: Below this many elements the rims cost more than the saved passes, as they do above this share.
_MIN_ELEMENTS = 4096
_MIN_SHARE = 0.8

Box = tuple[range, ...]


def merge_stencils(graph: Graph) -> Graph:
    if not any(_box(node) for node in graph.walk()):
        return graph
    uses = Counter([*(operand for node in graph.nodes for operand in node.inputs), *graph.outputs])
    runs: dict[Node, list[Node]] = {}
    for node in filter(_box, graph.nodes):
        base = node.inputs[0]
        continues = base in runs and uses[base] == 1 and _core([*runs[base], node])
        runs[node] = [*runs.pop(base), node] if continues else [node]
    merged = {node for run in runs.values() for node in run if len(run) > 1}
    rewriter = Rewriter(graph, regions=merge_stencils)

    def merge(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node not in merged:
            return None
        return _one_pass(runs[node], rewriter.new) if node in runs else operands[0]  # the last of a run adds all

    return rewriter.run(merge)


def _box(node: Node) -> Box:
    """The block that a node adds to, if it is a large one, and otherwise nothing."""
    window = node.op.window if isinstance(node.op, AddAt) else None
    if window is None or window != Window.slab(window.shape, window.starts) or math.prod(window.shape) < _MIN_ELEMENTS:
        return ()
    return tuple(range(start, start + extent) for start, extent in zip(window.starts, window.shape, strict=True))


def _core(run: list[Node]) -> Box:
    """Where all the blocks overlap, if that is most of each."""
    boxes = list(map(_box, run))
    core = tuple(range(max(r.start for r in side), min(r.stop for r in side)) for side in zip(*boxes, strict=True))
    return core if all(_size(core) >= _MIN_SHARE * _size(box) for box in boxes) else ()


def _size(box: Box) -> int:
    return math.prod(map(len, box))


def _one_pass(run: list[Node], new: dict[Node, Node]) -> Node:
    def window(part: Box, origin: Box | None = None) -> Window:
        starts = [side.start - (origin[axis].start if origin else 0) for axis, side in enumerate(part)]
        return Window.slab(tuple(map(len, part)), starts)

    def term(node: Node, part: Box) -> Node:
        box = _box(node)
        return Read(window(part, box))(broadcast(new[node.inputs[1]], tuple(map(len, box))))

    core, total = _core(run), new[run[0].inputs[0]]
    inside = functools.reduce(operator.add, (term(node, core) for node in run), Read(window(core))(total))
    total = Update(window(core))(total, inside)
    for node in run:
        for rim in _rims(_box(node), core):
            total = AddAt(window(rim))(total, term(node, rim))
    return total


def _rims(box: Box, core: Box) -> Iterator[Box]:
    """Blocks that together are `box` without `core`."""
    for axis, (outer, inner) in enumerate(zip(box, core, strict=True)):
        for side in (range(outer.start, inner.start), range(inner.stop, outer.stop)):
            if side:
                yield (*core[:axis], side, *box[axis + 1 :])
