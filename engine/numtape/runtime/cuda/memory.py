"""Making arrays on a device, and the views that move no data."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from numtape.ir import Array, DType, Op, Shape
from numtape.ops.indexing import Read
from numtape.ops.linear import BroadcastTo, Identity, Reshape, Transpose
from numtape.ops.window import Window
from numtape_kernels.cuda.device import Device, Strided
from numtape_kernels.nest import dense_strides


def empty(device: Device, dtype: DType, shape: Shape, strides: tuple[int, ...] | None = None) -> Strided:
    """Any `strides` must be dense."""
    memory = device.allocate(math.prod(shape) * dtype.itemsize)
    return Strided(memory, 0, dtype, shape, strides or dense_strides(shape))


def upload(device: Device, data: Array) -> Strided:
    """A copy whose axes lie in the same order. One along which the array is broadcast stays so."""
    data = np.asarray(data)
    distinct = data[(*(slice(None) if stride else slice(1) for stride in data.strides), ...)]
    order = sorted(range(data.ndim), key=lambda axis: -abs(data.strides[axis]))
    strides = zip(dense_strides(distinct.shape, order), distinct.shape, data.shape, strict=True)
    steps = tuple(stride * (kept == extent) for stride, kept, extent in strides)
    return Strided(device.upload(distinct.transpose(order)), 0, data.dtype, data.shape, steps)


def view(op: Op, source: Strided) -> Strided | None:
    """The result of an op on one operand, if that can lie in the operand's memory."""
    match op:
        case Identity():
            return source
        case Transpose(axes):
            shape, strides = (tuple(numbers[axis] for axis in axes) for numbers in (source.shape, source.strides))
            return source._replace(shape=shape, strides=strides)
        case BroadcastTo(shape):
            return _like(source, np.broadcast_to(_phantom(source), shape))
        case Reshape(shape):
            try:
                return _like(source, np.reshape(_phantom(source), shape, copy=False))
            except ValueError:
                return None
        case Read(window):
            return window_of(source, window)
    return None


def window_of(source: Strided, window: Window) -> Strided:
    """Before any shift."""

    def distance(steps: tuple[int, ...]) -> int:
        return sum(step * stride for step, stride in zip(steps, source.strides, strict=True))

    offset = 0 if 0 in window.shape else source.offset + distance(window.starts)
    return source._replace(offset=offset, shape=window.shape, strides=tuple(map(distance, window.steps)))


def _phantom(array: Strided) -> Array:
    """An array to ask NumPy about. It has no elements to touch."""
    return as_strided(np.empty(1, np.int8), array.shape, array.strides, writeable=False)


def _like(source: Strided, phantom: Array) -> Strided:
    return source._replace(shape=phantom.shape, strides=phantom.strides)
