"""Views of arrays with run-time lengths, which NumPy cannot work out on a phantom array of the same shape."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import new_array, view
from numtape.array.functions.common import as_shape, checked
from numtape.array.lengths import as_traced, in_place_of_view, stand_ins, stretched_to, through_window, with_length
from numtape.array.tensor import Tensor
from numtape.array.types import Axes, ShapeLike
from numtape.errors import message
from numtape.ir import Shape
from numtape.ir.dimensions import Dim, Size, minimum, positive
from numtape.ops.linear import Reshape
from numtape.ops.window import Window
from numtape.tape import Layout, apply, duplicate


def permuted(a: Tensor, layout_for: Callable[[Shape, Shape], Layout]) -> Tensor:
    """For a function that moves, flips, adds or drops whole axes. Each axis is known again by its stride."""
    extents = stand_ins(a._dims)
    found = layout_for(tuple(extents[n] for n in a._dims), tuple(2**axis for axis in range(a.ndim)))
    sources = [None if n == 1 else abs(stride).bit_length() - 1 for n, stride in zip(*found[:2], strict=True)]
    flipped = [axis for axis, stride in zip(sources, found.strides, strict=True) if stride < 0]
    a = a[tuple(slice(None, None, -1 if axis in flipped else None) for axis in range(a.ndim))]
    shape, strides, offset = a._layout
    axes = [(1, 0) if axis is None else (shape[axis], strides[axis]) for axis in sources]
    return view(a, Layout(tuple(n for n, _ in axes), tuple(stride for _, stride in axes), offset))


def with_units(a: Tensor, axis: Axes) -> Tensor:
    """The same array, in which the lengths that `squeeze` is to drop are plainly 1."""
    for k in range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim):
        if isinstance(a._dims[k], Dim) and (axis is not None or a.shape[k] == 1):
            a = in_place_of_view(with_length(a, k, 1, "cannot squeeze out an axis whose length is not 1"), a)
    return a


def broadcast_to(a: Tensor, shape: Shape) -> Tensor:
    if a.ndim > len(shape) or any(n < 0 for n in shape):
        raise ValueError(message(f"cannot broadcast the shape {a._dims} to {shape}"))
    if (stretched := stretched_to(a, shape)) is not a:
        a = in_place_of_view(stretched, a)
    own, strides, offset = a._layout
    moving = tuple(0 if n == 1 else stride for n, stride in zip(own, strides, strict=True))
    return view(a, Layout(shape, (0,) * (len(shape) - len(own)) + moving, offset), "it is a broadcast")


def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    *batch, rows, columns = a._dims
    down, across = max(-int(offset), 0), max(int(offset), 0)
    count = positive(minimum(rows - down, columns - across))
    steps = (*Window.slab(a._dims).steps[:-2], (*[0] * len(batch), 1, 1))
    return through_window(a, Window((*batch, count), (*[0] * len(batch), down, across), steps), "it is a diagonal")


def sliding_windows(a: Tensor, window_shape: ShapeLike, axis: Axes = None, *, subok: bool = False) -> Tensor:
    widths, counts = as_shape(window_shape), list(a._dims)
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if len(axes) != len(widths) or any(width < 0 for width in widths):
        raise ValueError(message(f"the window shape {widths} does not fit the axes {tuple(axes)}"))
    source = a
    for k, width in zip(axes, widths, strict=True):
        source = checked(source, as_traced(counts[k] - width) >= 0, "window shape cannot be larger than input array")
        counts[k] = positive(counts[k] - width + 1)
    whole = Window.slab(a._dims)
    window = Window((*counts, *widths), whole.starts, (*whole.steps, *(whole.steps[k] for k in axes)))
    return in_place_of_view(through_window(source, window, "it is a sliding window"), a)


def reshaped(a: Tensor, shape: Shape, copy: bool | None) -> Tensor:
    """In C order. It is a true view only if no more than axes of length 1 come or go."""
    shape = tuple(_missing_length(a._dims, shape) if isinstance(n, int) and n < 0 else n for n in shape)
    own, strides, offset = a._layout
    moving = [(n, stride) for n, stride in zip(own, strides, strict=True) if n != 1]
    if not copy and [n for n, _ in moving] == [n for n in shape if n != 1]:
        return view(a, Layout(shape, tuple(0 if n == 1 else moving.pop(0)[1] for n in shape), offset))
    source = a
    if math.prod(shape) != math.prod(own):
        flat = new_array(duplicate(apply(Reshape((math.prod(own),)), a._cell())))
        source = with_length(flat, 0, math.prod(shape), "cannot reshape an array into a shape of another size")
    result = new_array(duplicate(apply(Reshape(shape), source._cell())))
    return result if copy else in_place_of_view(result, a)


def _missing_length(own: Shape, shape: Shape) -> Size:
    """What -1 stands for."""
    total, known = list(own), [n for n in shape if n >= 0]
    if len(known) < len(shape) - 1 or 0 in known:
        raise ValueError(message(f"cannot reshape an array of shape {own} into {shape}"))
    for n in list(known):
        if n in total:
            total.remove(n)
            known.remove(n)
    return math.prod(total) // math.prod(known)
