"""Where a view's elements lie in its storage, in the terms that NumPy would use.

These strides are in elements, and are the ones NumPy would have given the array, whatever its
real layout. They decide what is a view and what is a copy, also while tracing, when there is no data.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from numtape.ir import Array, Op, Shape
from numtape.ops.indexing import Read
from numtape.ops.linear import BroadcastTo, Reshape, Transpose
from numtape.ops.window import Window
from numtape_kernels.nest import dense_strides


class Layout(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def order(self) -> list[int]:
        """The axes, from the outermost in memory to the innermost."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    def is_dense(self, order: Sequence[int]) -> bool:
        dense = dense_strides(self.shape, order)
        return 0 in self.shape or all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True))

    def phantom(self) -> Array:
        """An array with this shape and these strides, to ask NumPy about. It has no elements to touch."""
        return as_strided(np.empty(1, np.int8), self.shape, self.strides, writeable=False)

    def over(self, memory: Array) -> Array:
        """The view that this layout describes, of a flat array."""
        return as_strided(memory[self.offset :], self.shape, [stride * memory.itemsize for stride in self.strides])

    @property
    def span(self) -> int:
        """How many elements of memory a storage with this layout takes."""
        return 0 if 0 in self.shape else 1 + sum((n - 1) * s for n, s in zip(self.shape, self.strides, strict=True))


@functools.lru_cache(maxsize=4096)
def c_layout(shape: Shape) -> Layout:
    return Layout(shape, dense_strides(shape))


@functools.lru_cache(maxsize=1024)
def layout_like(shape: Shape, byte_strides: tuple[int, ...], itemsize: int) -> Layout:
    """A storage for a user's array: its axes in the same order, with a gap wherever the array has one."""
    strides, step, expected = [0] * len(shape), 1, itemsize
    for axis in reversed(Layout(shape, byte_strides).order):
        if shape[axis] > 1:
            step += byte_strides[axis] != expected
            expected = byte_strides[axis] * shape[axis]
        strides[axis] = step
        step *= max(shape[axis], 1)
    return Layout(shape, tuple(strides))


class Access(NamedTuple):
    """A view as a window on its storage's value, which `into` rearranges first and `back` restores."""

    into: tuple[Op, ...]
    window: Window
    back: tuple[Op, ...]


@functools.lru_cache(maxsize=4096)
def access(storage: Layout, view: Layout) -> Access:
    window = _window(storage, view)
    if window is not None:
        return Access((), window, ())
    # The view runs across axes of the storage. With those merged, it fits.
    order = tuple(storage.order)
    merged = _merged(storage)
    window = _window(merged, view)
    assert window is not None
    sorted_shape = tuple(storage.shape[axis] for axis in order)
    transposes = () if list(order) == sorted(order) else (Transpose(order),)
    return Access(
        (*transposes, Reshape(merged.shape)),
        window,
        (Reshape(sorted_shape), *(t.inverse for t in transposes)),
    )


@functools.lru_cache(maxsize=4096)
def reading(storage: Layout, view: Layout) -> tuple[Op, ...]:
    """The ops that turn a storage's value into a view's."""
    shape = tuple(1 if stride == 0 and n > 1 else n for n, stride in zip(view.shape, view.strides, strict=True))
    if shape != view.shape:
        return (*reading(storage, view._replace(shape=shape)), BroadcastTo(view.shape))
    covers = math.prod(shape) == math.prod(storage.shape) > 0 and view.offset == 0
    if not (covers and view.is_dense(view.order) and storage.is_dense(storage.order)):
        into, window, _ = access(storage, view)
        return (*into, Read(window))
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
    """`layout.order`, with the axes of extent 1 left where they are."""
    moving = (axis for axis in layout.order if layout.shape[axis] != 1)
    return [axis if extent == 1 else next(moving) for axis, extent in enumerate(layout.shape)]


def _merged(storage: Layout) -> Layout:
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
    return Layout(tuple(shape), tuple(strides))


def _window(storage: Layout, view: Layout) -> Window | None:
    rank = len(storage.shape)
    still = (0,) * rank
    if 0 in view.shape:
        return Window(view.shape, still, (still,) * len(view.shape))
    order = [axis for axis in storage.order if storage.shape[axis] > 1]

    def position(address: int) -> list[int]:
        found = [0] * rank
        for axis in order:
            found[axis], address = divmod(address, storage.strides[axis])
        return found

    start = position(view.offset)
    steps = tuple(
        tuple(b - a for a, b in zip(start, position(view.offset + stride), strict=True)) if extent > 1 else still
        for extent, stride in zip(view.shape, view.strides, strict=True)
    )
    window = Window(view.shape, tuple(start), steps)
    return window if window.fits(storage.shape) else None
