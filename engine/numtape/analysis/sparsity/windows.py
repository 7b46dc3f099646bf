"""The rules of reads and writes. An index that is unknown may reach anywhere along its axis."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from numtape.analysis.sparsity.choices import only
from numtape.analysis.sparsity.dependencies import Dependencies, Vertices
from numtape.analysis.sparsity.rules import Value, dependence, shape_of, vertices_of
from numtape.ir import UNBOUNDED, Array, Node, Shape
from numtape.ops.indexing import Read, Update, Write
from numtape.ops.padding import corner


class _Access:
    """Where the elements of a window may lie."""

    def __init__(self, op: Read | Write, node: Node, operands: Sequence[Value]) -> None:
        """The operands are its shifts and lengths."""
        window = self._window = op.window
        shifts, lengths = operands[: len(window.shifted)], operands[len(window.shifted) :]
        unknown = [axis for axis, shift in zip(window.shifted, shifts, strict=True) if shift.choices is None]
        self.unknown_axes = (*unknown, *(axis for axis, n in enumerate(node.inputs[0].shape) if n == UNBOUNDED))
        self._shifts = [shift.choices or [0] for shift in shifts]
        known = {k: n for k, x in zip(window.limited, lengths, strict=True) if (n := only(x.choices)) is not None}
        #: The part of the window that is not padding.
        self.elements = corner(known, len(window.shape)) if known else ()
        self.is_certain = not self.unknown_axes and all(only(x.choices) is not None for x in operands)

    def positions(self, shape: Shape) -> Iterator[tuple[Array, ...]]:
        """Each choice of coordinates. Those out of range are never used by a call that succeeds, so any will do."""
        for shifts in itertools.product(*self._shifts):
            yield tuple([self.taken(x % n) for x, n in zip(self._window.coordinates(shifts), shape, strict=True)])

    def taken(self, array: Array) -> Array:
        """The elements, in C order, of what broadcasts to the window."""
        shape = self._window.shape
        return np.broadcast_to(array, shape)[self.elements].ravel() if shape else array


@dependence.register
def _read(op: Read, graph: Dependencies, node: Node, source: Value, *operands: Value) -> Vertices:
    if UNBOUNDED in node.shape or 0 in node.shape or 0 in node.inputs[0].shape:
        return dependence.dispatch(object)(op, graph, node, source)
    access, result = _Access(op, node, operands), np.zeros(node.shape, int)
    vertices = graph.pooled(vertices_of(source, node.inputs[0]), access.unknown_axes)
    first, *others = (vertices[at] for at in access.positions(vertices.shape))
    picked = graph.joined(first.shape, first, *others)
    result[access.elements] = picked.reshape(result[access.elements].shape) if vertices.ndim else picked
    return result


@dependence.register
def _write(op: Write, graph: Dependencies, node: Node, base: Value, value: Value, *operands: Value) -> Vertices:
    """It changes the vertices of the base, unless those are read-only."""
    result, shape = vertices_of(base, node), shape_of(node)
    if 0 in op.window.shape or 0 in shape:
        return result
    if UNBOUNDED in op.window.shape or (op.window.shape and not shape):
        return dependence.dispatch(object)(op, graph, node, base, value)
    access = _Access(op, node, operands)
    written = access.taken(vertices_of(value, node.inputs[1]))
    if access.unknown_axes:
        reached = graph.new(tuple(1 if axis in access.unknown_axes else n for axis, n in enumerate(shape)))
        for at in access.positions(reached.shape):
            graph.add(reached[at], written)
        return graph.joined(shape, result, reached)
    result = result if result.flags.writeable else np.array(result)
    for at in access.positions(shape):
        if isinstance(op, Update) and access.is_certain:
            result[at] = written
        else:
            before = result[at].copy()
            result[at] = graph.new(before.shape)  # of a position that repeats, one vertex stays and takes all the edges
            graph.add(result[at], before)
            graph.add(result[at], written)
    return result
