"""The builder in which the rules of ops, written for fixed shapes, run on shapes with a `Dim`."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from numtape.ir import INPUT, Builder, Input, Node, Op, Result, Shape, Type, constant
from numtape.ir.dimensions import Dim, Size, dims_in, refuse
from numtape.ops.indexing import Write
from numtape.ops.linear import Identity
from numtape.ops.loop import INDEX
from numtape.ops.padding import Pad, Trim
from numtape_kernels.scalar import INT64


@dataclass(frozen=True)
class SizeOf(Op):
    """The value of a `Dim`."""

    dim: Dim
    name = "size_of"

    def infer(self, *operands: Type) -> Type:
        return INDEX


def size_of(size: Size) -> Node:
    return SizeOf(size)() if isinstance(size, Dim) else constant(size, INT64)


class Erasing(Builder):
    """It keeps no node. The padded ones go to the builder around it, and one with a `Dim` only stands for one."""

    def __init__(self, value_of: Callable[[Dim], Node]) -> None:
        super().__init__()
        self._value_of = functools.cache(value_of)
        self._padded: dict[Node, Node] = {}
        self._is_plain = False

    def __enter__(self) -> Self:
        super().__enter__()
        assert self._outer is not None
        self.site = self._outer.site
        return self

    def lifted(self, node: Node, type: Type) -> Node:
        """What stands for a padded node that has this type."""
        return node if type == node.type else self.standing_for(node, Node(INPUT, (), type))

    def standing_for(self, node: Node, stand_in: Node) -> Node:
        self._padded[stand_in] = node
        return stand_in

    def padded(self, node: Node) -> Node:
        return self._padded.get(node, node)

    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        assert self._outer is not None
        types = tuple(x.type for x in inputs)
        if self._is_plain or not any(dims_in((op, types))):
            self._outer.site = self.site
            return self._outer.add(op, tuple(map(self.padded, inputs)))
        node = Node(op, inputs, op.infer(*types), self.site)
        found = self.padded(erased(op, self, node, *inputs))
        if found.type == node.type:
            return found
        self._padded[node] = found
        return node

    @contextlib.contextmanager
    def plain(self) -> Iterator[None]:
        """While entered, ops apply to the padded nodes as they are."""
        before, self._is_plain = self._is_plain, True
        try:
            yield
        finally:
            self._is_plain = before

    def value(self, size: Size) -> Node:
        with self.plain():
            return self._value_of(size) if isinstance(size, Dim) else constant(size, INT64)

    def lengths(self, shape: Shape, axes: Iterable[int] | None = None) -> dict[int, Node]:
        """Those of these axes, by default of all, that have a `Dim`."""
        chosen = range(len(shape)) if axes is None else sorted(axes)
        return {axis: self.value(shape[axis]) for axis in chosen if isinstance(shape[axis], Dim)}

    def pad(self, x: Node, shape: Shape, axes: Iterable[int] | None = None, fill: float = 0) -> Node:
        """For the padded node of a value with this shape."""
        assert len(x.shape) == len(shape)
        lengths = self.lengths(shape, axes)
        with self.plain():
            return Pad(tuple(lengths), fill)(x, *lengths.values()) if lengths else x

    def trim(self, x: Node, shape: Shape) -> Node:
        lengths = self.lengths(shape)
        with self.plain():
            return Trim(tuple(lengths))(x, *lengths.values()) if lengths and not isinstance(x.op, Trim) else x

    # A `trim` stands wherever the lengths of a value, or of its adjoint, would not show otherwise: between the ops that
    # compute whole arrays, and the writes and loops that keep them in memory.

    def computed(self, x: Node) -> Node:
        """The padded node, for an op that takes all the elements."""
        node = source = self.padded(x)
        while isinstance(source.op, Identity):
            source = source.inputs[0]
        return self.trim(node, x.shape) if isinstance(source.op, Input | Write | Result) else node

    def stored(self, x: Node) -> Node:
        """The padded node, for a window or a loop. One from outside the graph is left to be used in place."""
        node = source = self.padded(x)
        while isinstance(op := source.op, Identity | Write | Result):
            source = source.inputs[0].inputs[1 + op.number] if isinstance(op, Result) else source.inputs[0]
        return node if isinstance(source.op, Input) else self.trim(node, x.shape)


@functools.singledispatch
def erased(op: Op, builder: Erasing, node: Node, *operands: Node) -> Node:
    """Emit the padded form of `node`, which applies `op` to the operands. It may also give a node with a `Dim`."""
    refuse()
