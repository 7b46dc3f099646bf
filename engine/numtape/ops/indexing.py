"""Reading, overwriting and adding to the elements of a window. Their adjoints are each other."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from numtape.ir import Array, Node, Op, Shape, Type, constant
from numtape.ir.dimensions import has_dims
from numtape.ops.elementwise import where
from numtape.ops.indices import Arange
from numtape.ops.linear import Linear, Reshape, View, zeros
from numtape.ops.loop import INDEX, Blank
from numtape.ops.padding import Cut, Pad
from numtape.ops.primitive import Contribution, Point, Source
from numtape.ops.window import Window
from numtape_kernels import scalar
from numtape_kernels.nest import Combine, Index
from numtape_kernels.scalar import INT64, Expr


def checking(indices: Sequence[Expr], value: Expr, *others: Expr) -> Expr:
    """`value`, made to depend on each index that neither it nor the `others` use, which is then still checked.

    An index goes unused along a unit axis, or where every element is the same.
    """
    for index in indices:
        if Index.of(index).shift is not None and index not in scalar.walk([value, *others]):
            value = scalar.require(index > -(2**62), value)  # always so; a reversed view makes it negative
    return value


@functools.lru_cache(maxsize=4096)
def _check(window: Window, source: Type, *operands: Type) -> None:
    shifts, lengths = operands[: len(window.shifted)], operands[len(window.shifted) :]
    is_static = not (window.limited or has_dims((*window.shape, *window.starts, *source.shape)))
    if is_static and not window.fits(source.shape):
        raise ValueError(f"the window [{window}] of shape {window.shape} leaves shape {source.shape}")
    if len(shifts) != len(window.shifted) or lengths != (INDEX,) * len(window.limited):
        raise TypeError(f"the window [{window}] takes {len(window.shifted)} shifts and {len(window.limited)} lengths")
    for shift in shifts:
        if shift.dtype != INT64 or not broadcasts(shift.shape, window.shape):
            raise TypeError(f"{shift} cannot shift a window of shape {window.shape}")


@functools.lru_cache(maxsize=1024)
def broadcasts(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(n in (1, m) for n, m in zip(shape[::-1], target[::-1], strict=False))


@dataclass(frozen=True)
class _Windowed(Linear):
    window: Window

    @functools.cached_property
    def _coordinates(self) -> Callable[[Sequence[Array]], tuple[Array, ...]]:
        return tuple if self.window.is_only_shifts else self.window.coordinates

    def _without_padding(self, operands: Sequence[Array]) -> tuple[Self, list[Array]]:
        """The plain op for the lengths at the end of these operands, and the parts of the others that it takes."""
        split = len(operands) - len(self.window.limited)
        window = self.window.cut_to(operands[split:])
        parts = [np.broadcast_to(x, self.window.shape)[tuple(map(slice, window.shape))] for x in operands[:split]]
        return type(self)(window), parts


@dataclass(frozen=True)
class Read(_Windowed, View):
    """`read(source, *shifts, *lengths)`. With shifts, NumPy's result is a copy."""

    name = "read"

    def infer(self, *operands: Type) -> Type:
        source, *shifts = operands
        _check(self.window, source, *shifts)
        return Type(self.window.shape, source.dtype)

    def evaluate(self, *operands: Array) -> Array:
        source, *shifts = operands
        if self.window.limited:
            (plain, shifts), result = self._without_padding(shifts), np.zeros(self.window.shape, source.dtype)
            result[tuple(map(slice, plain.window.shape))] = plain.evaluate(source, *shifts)
            return result
        if not shifts or 0 in self.window.shape:
            return self.window.view(source)
        picked = source[self._coordinates(shifts)]
        return picked if picked.shape == self.window.shape else np.broadcast_to(picked, self.window.shape).copy()

    def element(self, point: Point, *operands: Source) -> Expr:
        source, *shifts = operands[: 1 + len(self.window.shifted)]
        indices = [shift.broadcast(point) for shift in shifts]
        return checking(indices, source.at(self.window.point_in_source(point, indices)))

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Contribution:
        source, *shifts = operands
        return lambda total: AddAt(self.window)(zeros(source.type) if total is None else total, cotangent, *shifts)


@dataclass(frozen=True)
class Write(_Windowed):
    """`write(base, value, *shifts, *lengths)`: a new array that differs from `base` in the window alone.

    Whoever runs the graph reuses the memory of `base` if nothing needs it afterwards.
    """

    @property
    def combine(self) -> Combine | None:
        return None

    def infer(self, *operands: Type) -> Type:
        base, value, *shifts = operands
        _check(self.window, base, *shifts)
        if value.dtype != base.dtype or not broadcasts(value.shape, self.window.shape):
            raise ValueError(f"cannot write {value} into a window of shape {self.window.shape} in {base}")
        return base

    def evaluate(self, *operands: Array) -> Array:
        return self.evaluate_in_place(np.array(operands[0]), *operands[1:])

    def evaluate_in_place(self, base: Array, *operands: Array) -> Array:
        if not self.window.limited:
            return self._write(base, *operands)
        plain, parts = self._without_padding(operands)
        return base if 0 in plain.window.shape else plain._write(base, *parts)

    def _write(self, base: Array, value: Array, *shifts: Array) -> Array:
        raise NotImplementedError

    def _in_c_order(self, value: Array, shifts: Sequence[Array]) -> tuple[tuple[Array, ...], Array]:
        """Flat coordinates and values, since NumPy would visit others in the order of their memory."""
        coordinates, shape = self._coordinates(shifts), self.window.shape
        if not shape:
            return coordinates, value
        return tuple([_spread(c, shape).ravel() for c in coordinates]), _spread(value, shape).flatten()


def shifts_of(access: Node) -> tuple[Node, ...]:
    """Those of a read or a write."""
    assert isinstance(access.op, _Windowed)
    return access.inputs[2 if isinstance(access.op, Write) else 1 :][: len(access.op.window.shifted)]


def own_lengths(node: Node) -> dict[int, Node]:
    """By axis, the lengths that a window, a `pad` or a `trim` takes. Nothing for any other op."""
    axes = limited_axes(node.op)
    return dict(zip(axes, node.inputs[len(node.inputs) - len(axes) :], strict=True))


def limited_axes(op: Op) -> tuple[int, ...]:
    return op.window.limited if isinstance(op, _Windowed) else op.axes if isinstance(op, Cut) else ()


def _spread(values: Array, shape: Shape) -> Array:
    return values if getattr(values, "shape", ()) == shape else np.broadcast_to(values, shape)


@dataclass(frozen=True)
class Update(Write):
    """Where shifts repeat an element, the last write in C order wins."""

    name = "update"

    def _write(self, base: Array, value: Array, *shifts: Array) -> Array:
        if shifts:
            coordinates, value = self._in_c_order(value, shifts)
            base[coordinates] = value
        else:
            view = self.window.view(base)
            view[...] = value.copy() if np.may_share_memory(view, value) else value
        return base

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Contribution]:
        # Reading the cotangent first leaves its update as the last use, which can then be in place.
        value, base = (self.transpose(cotangent, operands, i) if wanted[i] else None for i in (1, 0))
        return [base, value, *[None] * len(operands[2:])]

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node | None:
        base, _, *shifts = operands
        if position == 0:
            overwrites_all = not shifts and math.prod(self.window.shape) == base.size
            return None if overwrites_all else self(cotangent, constant(0, base.dtype), *shifts)
        written = Read(self.window)(cotangent, *shifts)
        if not self.window.may_collide([shift.shape for shift in shifts]):
            return written
        turn = Reshape(self.window.shape)(Arange(0, 1, math.prod(self.window.shape))())
        last_turn = Read(self.window)(self(Blank(Type(base.shape, INT64))(), turn, *shifts), *shifts)
        kept = where(turn.eq(last_turn), written, 0)
        return Pad(limited)(kept, *shifts[-len(limited) :]) if (limited := self.window.limited) else kept


@dataclass(frozen=True)
class AddAt(Write):
    """Where the window repeats an element, all its terms add up."""

    name = "add_at"

    @property
    def combine(self) -> Combine:
        return "add"

    def _write(self, base: Array, value: Array, *shifts: Array) -> Array:
        if not self.window.shape:
            base[self._coordinates(shifts)] += value
        elif not base.shape:  # there are no coordinates to tell NumPy how many terms there are
            base[()] += np.broadcast_to(value, self.window.shape).sum(dtype=base.dtype)
        elif shifts or self.window.may_repeat:
            np.add.at(base, *self._in_c_order(value, shifts))
        else:
            view = self.window.view(base)
            view += value
        return base

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return cotangent if position == 0 else Read(self.window)(cotangent, *operands[2:])


@dataclass(frozen=True)
class Concatenate(Linear):
    axis: int
    name = "concatenate"

    def infer(self, *operands: Type) -> Type:
        (first, dtype), axis = operands[0], self.axis
        for shape, other in operands:
            if len(shape) != len(first) or shape[:axis] + shape[axis + 1 :] != first[:axis] + first[axis + 1 :]:
                raise ValueError(f"cannot concatenate shapes {first} and {shape} along axis {axis}")
            if other != dtype:
                raise TypeError(f"concatenate needs operands of one dtype, not {dtype} and {other}")
        return Type((*first[:axis], sum(shape[axis] for shape, _ in operands), *first[axis + 1 :]), dtype)

    def evaluate(self, *operands: Array) -> Array:
        return np.concatenate(operands, self.axis)

    def windows(self, operands: Sequence[Node]) -> list[Window]:
        """Where each operand lies in the result."""
        found, start = [], 0
        for operand in operands:
            found.append(Window.slab(operand.shape, [start * (d == self.axis) for d in range(len(operand.shape))]))
            start += operand.shape[self.axis]
        return found

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Contribution]:
        return [Read(w)(cotangent) if want else None for w, want in zip(self.windows(operands), wanted, strict=True)]
