"""The rules of reads and writes. An index that is not certain reaches every element that it may."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.analysis.sparsity.choices import only
from numtape.analysis.sparsity.dependencies import Dependencies, Vertices
from numtape.analysis.sparsity.rules import Value, dense, dependence, shape_of, vertices_of
from numtape.ir import UNBOUNDED, Array, Node
from numtape.ops.indexing import Read, Update, Write
from numtape.ops.padding import corner
from numtape.ops.window import Window

#: For one access. With more, an index counts as reaching along its whole axis, which takes a single vertex.
_MOST_POSITIONS = 2**24


class _Access:
    """Where the elements of a window may lie."""

    def __init__(self, window: Window, source: Node, operands: Sequence[Value]) -> None:
        """The operands are its shifts and lengths."""
        self._window, count = window, len(window.shifted)
        lengths = zip(window.limited, operands[count:], strict=True)
        known = {axis: length for axis, x in lengths if (length := only(x.choices)) is not None}
        #: The part of the window that is not padding.
        self.elements: Any = (..., *corner(known, len(window.shape)))
        #: Those of the source along which it may be anywhere.
        self.free_axes = [axis for axis, n in enumerate(source.shape) if n == UNBOUNDED]
        # Each combination of the shifts' choices is a row.
        self._rows, shifts = 1, []
        for axis, (_, choices) in zip(window.shifted, operands, strict=False):
            if choices is None or (len(choices) > 1 and not self._is_worth_listing(choices, source.shape[axis])):
                self.free_axes.append(axis)
                choices = np.zeros(1, int)
            shifts.append(choices.reshape(-1, *[1] * (len(window.shape) + 1 - choices.ndim), *choices.shape[1:]))
            self._rows *= len(choices)
        if self._rows > 1:
            combinations = np.unravel_index(np.arange(self._rows), [len(x) for x in shifts])
            shifts = [x[chosen] for x, chosen in zip(shifts, combinations, strict=True)]
        #: That of the source, with one element for all along a free axis.
        self.shape = tuple(1 if axis in self.free_axes else n for axis, n in enumerate(source.shape))
        #: A position out of range is never used by a call that succeeds, so any other will do.
        self.positions = tuple(self.spread(x % n) for x, n in zip(window.coordinates(shifts), self.shape, strict=True))
        self.is_certain = self._rows == 1 and not self.free_axes and len(known) == len(window.limited)

    def _is_worth_listing(self, choices: Array, extent: int) -> bool:
        return len(choices) < extent and self._rows * len(choices) * math.prod(self._window.shape) <= _MOST_POSITIONS

    def spread(self, array: Array) -> Array:
        """What broadcasts to the window, as a matrix with the elements in C order in each row."""
        spread = np.empty((self._rows, *self._window.shape), int)
        spread[...] = array
        return spread[self.elements].reshape(self._rows, -1)


@dependence.register
def _read(op: Read, graph: Dependencies, node: Node, source: Value, *operands: Value) -> Vertices:
    if _is_degenerate(op.window, node.inputs[0]):
        return dense(graph, node, source)
    access, result = _Access(op.window, node.inputs[0], operands), np.zeros(node.shape, int)
    picked = graph.pooled(source.vertices, access.free_axes)[access.positions]
    result[access.elements] = graph.pooled(picked, [0]).reshape(result[access.elements].shape)
    return result


@dependence.register
def _write(op: Write, graph: Dependencies, node: Node, base: Value, value: Value, *operands: Value) -> Vertices:
    """It changes the vertices of the base, unless those are read-only."""
    result = vertices_of(base, node)
    if 0 in op.window.shape:
        return result
    if _is_degenerate(op.window, node):
        return dense(graph, node, base, value)
    access = _Access(op.window, node, operands)
    positions, written = access.positions, access.spread(vertices_of(value, node.inputs[1]))
    if access.free_axes:
        reached = graph.new(access.shape)
        graph.add(reached[positions], written)
        return graph.joined(shape_of(node), result, reached)
    result = result if result.flags.writeable else np.array(result)
    if isinstance(op, Update) and access.is_certain:
        result[positions] = written
        return result
    before = result[positions]
    result[positions] = graph.new(before.shape)  # of a position that repeats, one vertex stays and takes all the edges
    graph.add(result[positions], before)
    graph.add(result[positions], written)
    return result


def _is_degenerate(window: Window, source: Node) -> bool:
    """Whether there are no positions to compute, or too many."""
    return not source.shape or 0 in source.shape or 0 in window.shape or UNBOUNDED in window.shape
