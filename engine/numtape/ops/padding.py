"""The ops that tell an array's elements from its padding. Each takes the array, and a length for each of its `axes`.

Note: run-time lengths. A value whose length is known only at run time has the shape of its bound. Its elements come
first, and the rest is padding, which may hold anything. Most ops need not know: padding goes in, and padding comes out.
It is kept from the elements wherever the two could meet, by `pad` before a sum and after a broadcast, and by the
lengths of a `Window`. These are each other's transposes, so the same holds of every derivative. `analysis/demand.py`
then finds the lengths beyond which nothing reads a value, and kernels stop there.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from numtape.ir import Array, Node, Shape, Type
from numtape.ops.elementwise import Elementwise
from numtape.ops.indices import Arange
from numtape.ops.linear import Linear, Reshape, View
from numtape.ops.loop import INDEX
from numtape.ops.primitive import Contribution
from numtape_kernels import scalar


def corner(lengths: Mapping[int, Array], rank: int) -> tuple[slice, ...]:
    """The subscript for the elements of a padded array."""
    return tuple(slice(max(int(lengths[axis]), 0)) if axis in lengths else slice(None) for axis in range(rank))


@dataclass(frozen=True)
class Cut(Linear, View):
    axes: tuple[int, ...]

    def infer(self, *operands: Type) -> Type:
        x, *lengths = operands
        if lengths != [INDEX] * len(self.axes) or any(x.shape[axis] == 1 for axis in self.axes):
            raise TypeError(f"{self} cannot cut {x} to the lengths {lengths}")
        return x

    def _filled(self, x: Array, lengths: Sequence[Array], fill: float) -> Array:
        result, elements = np.full(x.shape, fill, x.dtype), corner(dict(zip(self.axes, lengths, strict=True)), x.ndim)
        result[elements] = x[elements]
        return result


@dataclass(frozen=True)
class Pad(Cut):
    """The padding becomes `fill`."""

    fill: float = 0
    name = "pad"

    def evaluate(self, *operands: Array) -> Array:
        return self._filled(operands[0], operands[1:], self.fill)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        return tangents[0] and self.transpose(tangents[0], operands, 0)

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return replace(self, fill=0)(cotangent, *operands[1:])


@dataclass(frozen=True)
class Trim(Cut):
    """The same value, with the promise that no use of it minds its padding. That then holds of its whole adjoint."""

    name = "trim"

    def evaluate(self, *operands: Array) -> Array:
        return self._filled(operands[0], operands[1:], 0)

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Contribution:
        return lambda total: self(cotangent if total is None else total + cotangent, *operands[1:])


#: `shortened(length, limit)` is the smaller. A write of so many elements asks for all of the length, as other uses do.
shortened = Elementwise("shortened", np.minimum, scalar.minimum, [None, None])


def positions(shape: Shape, axis: int) -> Node:
    """0, 1, 2 and so on along this axis, to broadcast against the shape."""
    count, trailing = shape[axis], len(shape) - axis - 1
    return Reshape((count, *[1] * trailing))(Arange(0, 1, count)()) if trailing else Arange(0, 1, count)()


def is_element(shape: Shape, lengths: Mapping[int, Node]) -> Node:
    """Bools that are false in the padding."""
    return functools.reduce(operator.and_, (positions(shape, axis) < length for axis, length in lengths.items()))
