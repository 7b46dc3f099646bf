"""Which first axes `jit(f, dynamic=True)` leaves free, and the arrays that stand for those arguments in a trace.

All of this follows from the shapes of one call. So the code that serves it, and its bits, depend on no other call.
"""

from typing import Any, NamedTuple

import numpy as np

from numtape.array import Tensor, as_tensor, new_array, view_layout
from numtape.ir import Shape, Type
from numtape.ops.indexing import Read
from numtape.ops.indices import Within
from numtape.ops.window import Window
from numtape.tape import Cell, Layout, apply
from numtape.tape.layout import layout_like
from numtape.tape.lengths import with_type
from numtape.tape.symbols import symbol_for, value_of
from numtape_kernels.nest import dense_strides

#: One program serves all lengths up to this. Each doubling has its own, since the bound fixes how threads share work.
_FIRST_BOUND = 2048
#: Beside a longer axis, one of so few elements is taken for parameters, which code may unpack.
_FEW = 8


class FreeAxis(NamedTuple):
    """The first axis of an argument."""

    #: Arguments of equal length have the same number, and so need no check to pair up.
    number: int
    bound: int
    is_fortran: bool

    def padded(self, shape: Shape) -> Shape:
        return self.bound, *shape[1:]


def free_axes(leaves: list[Any]) -> tuple[dict[int, FreeAxis], list[int]]:
    """By the position of each leaf that has one. And the length for each of their numbers."""
    layouts = {k: view_layout(as_tensor(x)) for k, x in enumerate(leaves) if _is_array(x)}
    longest = max((layout.shape[0] for layout in layouts.values()), default=0)
    # Such as the weights of a matrix's columns.
    widths = {n for layout in layouts.values() for n in layout.shape[1:] if layout.shape[0] == longest != n}
    axes, numbers = {}, dict[int, int]()
    for position, layout in layouts.items():
        length, axes_back = layout.shape[0], range(len(layout.shape))[::-1]
        is_outermost = layout.strides[0] > 0 and layout.order[0] == 0
        is_long = length > 1 and length not in widths and (length > _FEW or length == longest)
        if is_long and (is_outermost or layout.is_dense(axes_back)) and 0 not in layout.shape:
            bound = max(_FIRST_BOUND, 1 << (length - 1).bit_length())
            axes[position] = FreeAxis(numbers.setdefault(length, len(numbers)), bound, not is_outermost)
    return axes, list(numbers)


def _is_array(leaf: Any) -> bool:
    return type(leaf) in (np.ndarray, Tensor) and np.ndim(leaf) > 0 and leaf.dtype.kind in "biuf"


def padded_layout(original: Tensor, axis: FreeAxis) -> Layout:
    """It is the same for all lengths within the bound."""
    shape, strides, _ = view_layout(original)
    if axis.is_fortran:
        return Layout(axis.padded(shape), dense_strides(axis.padded(shape), range(len(shape))[::-1]))
    return layout_like(axis.padded(shape), strides, 1)


def with_free_axis(original: Tensor, axis: FreeAxis, given: Cell, length: Cell) -> Tensor:
    """The input `given` has the shape of the bound. This read alone uses it, so no padding need exist."""
    padded, dtype = given.type
    limits = 2 if axis.bound == _FIRST_BOUND else axis.bound // 2 + 1, axis.bound
    shape = symbol_for(apply(Within(*limits), length), *limits), *padded[1:]
    cell = with_type(
        apply(Read(Window.slab(padded)._replace(limited=(0,))), given, value_of(shape[0])), Type(shape, dtype)
    )
    cell.layout = padded_layout(original, axis)._replace(shape=shape)
    return new_array(cell)
