"""The record of a linear op. Rearranging elements and summing them are each other's transposes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Constant, Node, Shape, Type, constant
from numtape.ir.dimensions import broadcast_shapes
from numtape.ops.primitive import Contraction, Contribution, Expandable, Point, Pointwise, Primitive, Source, Terms
from numtape_kernels import scalar
from numtape_kernels.nest import Combine, Index, dense_strides
from numtape_kernels.scalar import Expr


class Linear(Primitive):
    """Linear in its floating-point operands together. Its derivatives read only the other operands."""

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Contribution:
        raise NotImplementedError

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        pairs = zip(operands, tangents, strict=True)
        return self(*((t or zeros(x.type)) if x.type.is_float else x for x, t in pairs))

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Contribution]:
        return [self.transpose(cotangent, operands, i) if want else None for i, want in enumerate(wanted)]


class View(Pointwise):
    """Moves no data: its result, as NumPy computes it, may share memory with the first operand."""


@dataclass(frozen=True)
class Identity(Linear, View):
    """The same value under a new name. Its derivative may differ."""

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return operands[0]

    def element(self, point: Point, *operands: Source) -> Expr:
        return operands[0].at(point)


@dataclass(frozen=True)
class Copy(Identity):
    """It is how a differentiation tells its input from other uses of the value."""

    name = "copy"

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return cotangent


@dataclass(frozen=True)
class StopGradient(Identity):
    name = "stop_gradient"

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> None:
        return None

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> None:
        return None


@dataclass(frozen=True)
class Perturbation(Pointwise, Expandable):
    """Zeros with the derivatives of the operand: what `StopGradient` leaves out."""

    name = "perturbation"

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return np.zeros_like(operands[0])[()]

    def expand(self, *operands: Node) -> Node:
        return zeros(operands[0].type)  # so what only a derivative would have needed is not computed

    def element(self, point: Point, *operands: Source) -> Expr:
        return scalar.const(0, operands[0].at(point).dtype)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        return tangents[0]

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [cotangent]


@dataclass(frozen=True)
class Reshape(Linear, View):
    shape: Shape
    name = "reshape"

    def infer(self, *operands: Type) -> Type:
        if math.prod(self.shape) != operands[0].size:
            raise ValueError(f"cannot reshape array of size {operands[0].size} into shape {self.shape}")
        return Type(self.shape, operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].reshape(self.shape)

    def element(self, point: Point, *operands: Source) -> Expr:
        return operands[0].at(reshaped_point(point, self.shape, operands[0].shape))

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return Reshape(operands[0].shape)(cotangent)


def reshaped_groups(shape: Shape, source: Shape) -> list[tuple[list[int], list[int]]]:
    """Pairs the shortest runs of axes, unit ones aside, that hold equally many elements."""
    result_left, source_left = ([axis for axis, n in enumerate(s) if n != 1] for s in (shape, source))
    groups = []
    while result_left:
        result_axes, source_axes = [result_left.pop(0)], [source_left.pop(0)]
        while lead := math.prod(shape[i] for i in result_axes) - math.prod(source[i] for i in source_axes):
            if lead > 0:
                source_axes.append(source_left.pop(0))
            else:
                result_axes.append(result_left.pop(0))
        groups.append((result_axes, source_axes))
    return groups


def merges_axes(shape: Shape, source: Shape) -> bool:
    return any(len(source_axes) > 1 for _, source_axes in reshaped_groups(shape, source))


def reshaped_point(point: Point, shape: Shape, source: Shape) -> Point:
    """Where `point` of a reshaped array lies in the source.

    Where axes merge, the last of them counts on past its end, which is right only for memory in C order.
    """
    if shape == source:
        return point
    found = [Index()] * len(source)
    for ours, theirs in reshaped_groups(shape, source):
        strides = dense_strides([shape[axis] for axis in ours])
        found[theirs[-1]] = Index.total((stride, point[axis]) for stride, axis in zip(strides, ours, strict=True))
    return tuple(found)


@dataclass(frozen=True)
class Transpose(Linear, View):
    axes: tuple[int, ...]
    name = "transpose"

    @property
    def inverse(self) -> "Transpose":
        return Transpose(tuple(map(self.axes.index, range(len(self.axes)))))

    def infer(self, *operands: Type) -> Type:
        if sorted(self.axes) != list(range(len(operands[0].shape))):
            raise ValueError("axes don't match array")
        return Type(tuple(operands[0].shape[axis] for axis in self.axes), operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].transpose(self.axes)

    def element(self, point: Point, *operands: Source) -> Expr:
        return operands[0].at(tuple(point[axis] for axis in self.inverse.axes))

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return self.inverse(cotangent)


@dataclass(frozen=True)
class BroadcastTo(Linear, View):
    shape: Shape
    name = "broadcast_to"

    def infer(self, *operands: Type) -> Type:
        if broadcast_shapes(operands[0].shape, self.shape) != self.shape:
            raise ValueError(f"could not broadcast shape {operands[0].shape} into shape {self.shape}")
        return Type(self.shape, operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        source = np.asarray(operands[0])
        if not (source.flags.c_contiguous and source.size):
            return np.broadcast_to(source, self.shape)
        # The same view, without the iterator that makes `np.broadcast_to` slow.
        strides = [0 if n == 1 else stride for n, stride in zip(source.shape, source.strides, strict=True)]
        view = np.ndarray(self.shape, source.dtype, source, 0, [0] * (len(self.shape) - source.ndim) + strides)
        view.flags.writeable = False
        return view

    def element(self, point: Point, *operands: Source) -> Expr:
        return operands[0].broadcast(point)

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return cotangent  # autodiff undoes every broadcast


class Reduction(Contraction):
    """Combines the elements along `axes`, which the result lacks."""

    axes: tuple[int, ...]
    combine: Combine

    def infer(self, *operands: Type) -> Type:
        shape, dtype = operands[0]
        if list(self.axes) != [axis for axis in range(len(shape)) if axis in self.axes]:
            raise ValueError(f"{self.axes} are not axes of shape {shape} in order")
        return Type(tuple(n for axis, n in enumerate(shape) if axis not in self.axes), dtype)

    def terms(self, *operands: Source) -> Terms:
        return Terms(operands[0].shape, self.axes, self.combine, operands[0].at)

    def spread(self, result: Node, shape: Shape) -> Node:
        """`result` with its missing axes put back, to broadcast against an operand of this shape."""
        return Reshape(tuple(1 if axis in self.axes else n for axis, n in enumerate(shape)))(result)


@dataclass(frozen=True)
class Sum(Linear, Reduction):
    axes: tuple[int, ...]
    name = "sum"
    combine = "add"

    def evaluate(self, *operands: Array) -> Array:
        return np.add.reduce(operands[0], self.axes, operands[0].dtype)

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return BroadcastTo(operands[0].shape)(self.spread(cotangent, operands[0].shape))


@dataclass(frozen=True)
class Total(Sum):
    """The sum of what a loop has added to an accumulator. Unlike `np.sum`, it may become a matrix product."""


def full(type: Type, value: float) -> Node:
    return broadcast(constant(value, type.dtype), type.shape)


def zeros(type: Type) -> Node:
    return full(type, 0)


def fill_value(node: Node) -> Array | None:
    """The scalar that every element of `node` equals, if that is plain to see."""
    source = node.inputs[0] if isinstance(node.op, BroadcastTo) else node
    return source.op.data if isinstance(source.op, Constant) and source.shape == () else None


def broadcast(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else BroadcastTo(shape)(node)


def unbroadcast(node: Node, shape: Shape) -> Node:
    """The transpose of broadcasting from `shape`."""
    if node.shape == shape:
        return node
    padded = (1,) * (len(node.shape) - len(shape)) + shape
    axes = tuple(axis for axis, n in enumerate(node.shape) if n != padded[axis])
    total = Sum(axes)(node) if axes else node
    return total if total.shape == shape else Reshape(shape)(total)
