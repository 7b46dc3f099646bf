"""Where a view's elements lie in its storage, in the terms that NumPy would use.

These strides are in elements, and are the ones NumPy would have given the array, whatever its
real layout. They decide what is a view and what is a copy, also while tracing, when there is no data.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from numtape.ir import Array, Op, Shape
from numtape.ir.dimensions import bound, bounded, has_dims, limits
from numtape.ops.indexing import Read
from numtape.ops.linear import BroadcastTo, Reshape, Transpose
from numtape.ops.window import Window
from numtape.runtime.devices import DeviceArray
from numtape_kernels.nest import dense_strides, is_dense

_OVERLAP_EFFORT: Any = 10_000


class Layout(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def order(self) -> list[int]:
        """The axes, from the outermost in memory to the innermost."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    def is_dense(self, order: Sequence[int]) -> bool:
        if has_dims(self.shape):  # a run-time length leaves gaps, unless its axis is the outermost
            inner = [self.shape[axis] for axis in order if self.shape[axis] != 1][1:]
            return not has_dims(inner) and is_dense(bounded(self.shape), self.strides, order)
        return 0 in self.shape or is_dense(self.shape, self.strides, order)

    def may_be_dense(self, order: Sequence[int]) -> bool:
        """Whether it is for some of its run-time lengths."""
        if not has_dims(self.shape):
            return self.is_dense(order)
        if any(limits(n)[0] < 1 for n in self.shape):
            return True
        strides = [self.strides[axis] for axis in order if limits(self.shape[axis])[0] > 1]
        is_innermost = limits(self.shape[order[-1]])[0] > 1
        return all(a > b for a, b in itertools.pairwise([*strides, 0])) and not (is_innermost and strides[-1] != 1)

    def is_row_major(self) -> bool:
        """Whether no axis has longer strides than one before it, with gaps or without."""
        strides = [stride for n, stride in zip(self.shape, self.strides, strict=True) if n != 1]
        return strides == sorted(strides, reverse=True)

    def phantom(self) -> Array:
        """An array with this shape and these strides, to ask NumPy about. It has no elements to touch."""
        return as_strided(np.empty(1, np.int8), self.shape, self.strides, writeable=False)

    def over(self, memory: Array) -> Array:
        """The view that this layout describes, of a flat array."""
        if isinstance(memory, DeviceArray):
            return memory.over(*self)
        return as_strided(memory[self.offset :], self.shape, [stride * memory.itemsize for stride in self.strides])

    def addresses(self) -> Array:
        steps = zip(self.strides, np.indices(self.shape, sparse=True), strict=True)
        return sum((stride * index for stride, index in steps), np.int64(self.offset))

    @property
    def span(self) -> int:
        """How many elements of memory a storage with this layout takes."""
        reaches = ((n - 1) * abs(stride) for n, stride in zip(self.shape, self.strides, strict=True))
        return 0 if 0 in self.shape else 1 + sum(reaches)

    def overlaps(self, other: Layout) -> bool:
        """Whether two views of one storage share an element."""
        if has_dims((*self.shape, *other.shape)):
            return True
        origin = np.empty(max(self.offset, other.offset) + 1, np.int8)
        return share_memory(self.over(origin), other.over(origin))


def share_memory(first: Array, second: Array) -> bool:
    """Deciding this is NP-hard in general. Where it gets hard, the answer is yes."""
    try:
        return np.shares_memory(first, second, _OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True


@functools.lru_cache(maxsize=4096)
def c_layout(shape: Shape) -> Layout:
    return Layout(shape, dense_strides(bounded(shape)))


@functools.lru_cache(maxsize=1024)
def layout_like(shape: Shape, byte_strides: tuple[int, ...], itemsize: int) -> Layout:
    """A storage on which NumPy would make the same views and copies as on a user's array.

    It keeps the array's order, directions and gaps. A gap too wide for any slice to step across
    evenly is narrowed, so that one column of a huge matrix needs no huge storage.
    """
    strides, offset = [0] * len(shape), 0
    # The strides that would carry on from the inner axes without a gap, here and in the user's array.
    ours, theirs = 1, itemsize
    reach = 1
    for axis in reversed(_moving_order(Layout(shape, byte_strides))):
        extent, given = bound(shape[axis]), abs(byte_strides[axis])
        strides[axis] = ours
        if extent > 1:
            stride, rest = divmod(given * ours, theirs)
            if rest or not reach <= stride <= 2 * ours:
                stride = 2 * ours + 1
            strides[axis] = stride if byte_strides[axis] >= 0 else -stride
            offset += (extent - 1) * stride * (byte_strides[axis] < 0)
            reach += (extent - 1) * stride
            ours, theirs = stride * extent, given * extent or theirs
    return Layout(shape, tuple(strides), offset)


class Access(NamedTuple):
    """A view as a window on its storage's value, which `into` rearranges first and `back` restores."""

    into: tuple[Op, ...]
    read: Read
    back: tuple[Op, ...]


@functools.lru_cache(maxsize=4096)
def access(storage: Layout, view: Layout) -> Access | None:
    """None if the view steps evenly across a gap in the storage, which no window can do."""
    window = _window(storage, view)
    if window is not None:
        return Access((), Read(window), ())
    # The view runs across axes of the storage. With those merged, it fits.
    order = tuple(storage.order)
    merged = merged_axes(storage)
    window = _window(merged, view)
    if window is None:
        return None
    sorted_shape = tuple(storage.shape[axis] for axis in order)
    transposes = () if list(order) == sorted(order) else (Transpose(order),)
    return Access(
        (*transposes, Reshape(merged.shape)), Read(window), (Reshape(sorted_shape), *(t.inverse for t in transposes))
    )


@functools.lru_cache(maxsize=4096)
def reading(storage: Layout, view: Layout) -> tuple[Op, ...] | None:
    """The ops that turn a storage's value into a view's, if the view has an `access`."""
    shape = tuple(1 if stride == 0 and n > 1 else n for n, stride in zip(view.shape, view.strides, strict=True))
    if shape != view.shape:
        narrow = reading(storage, view._replace(shape=shape))
        return None if narrow is None else (*narrow, BroadcastTo(view.shape))
    covers = math.prod(shape) == math.prod(storage.shape) > 0 and view.offset == 0
    if not (covers and view.is_dense(view.order) and storage.is_dense(storage.order)):
        found = access(storage, view)
        return None if found is None else (*found.into, found.read)
    source, target = _moving_order(storage), _moving_order(view)
    ops: list[Op] = []
    if source != sorted(source):
        ops.append(Transpose(tuple(source)))
    in_memory_order = tuple(shape[axis] for axis in target)
    if in_memory_order != tuple(storage.shape[axis] for axis in source):
        ops.append(Reshape(in_memory_order))
    if target != sorted(target):
        ops.append(Transpose(tuple(target)).inverse)
    return tuple(ops)


def _moving_order(layout: Layout) -> list[int]:
    """`layout.order`, with the axes along which the address never changes left where they are."""
    moves = [extent != 1 and stride != 0 for extent, stride in zip(layout.shape, layout.strides, strict=True)]
    moving = (axis for axis in layout.order if moves[axis])
    return [next(moving) if moves[axis] else axis for axis in range(len(moves))]


def merged_axes(storage: Layout) -> Layout:
    shape: list[int] = []
    strides: list[int] = []
    for axis in storage.order:
        extent, stride = storage.shape[axis], storage.strides[axis]
        if extent > 1:
            if strides and strides[-1] == extent * stride:
                extent *= shape.pop()
                strides.pop()
            shape.append(extent)
            strides.append(stride)
    return Layout(tuple(shape), tuple(strides), storage.offset)


def _window(storage: Layout, view: Layout) -> Window | None:
    rank = len(storage.shape)
    still = (0,) * rank
    if 0 in view.shape:
        return Window(view.shape, still, (still,) * len(view.shape))
    order = [axis for axis in storage.order if storage.shape[axis] > 1]

    def position(address: int) -> list[int]:
        found = [0] * rank
        for axis in order:
            count, address = divmod(address, abs(storage.strides[axis]))
            found[axis] = count if storage.strides[axis] > 0 else storage.shape[axis] - 1 - count
        return found

    start = position(view.offset)
    steps = tuple(
        tuple(b - a for a, b in zip(start, position(view.offset + stride), strict=True)) if extent > 1 else still
        for extent, stride in zip(view.shape, view.strides, strict=True)
    )
    window = Window(view.shape, tuple(start), steps)
    return window if window.fits(storage.shape) else None
