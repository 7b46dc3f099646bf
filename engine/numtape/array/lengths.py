"""What a function needs to take arrays whose lengths are known only at run time, with the code for any other.

`Tensor.shape` gives such a length as a traced integer, which serves in arithmetic and as a new shape. `Tensor._dims`
gives its form, a `Dim`, for the shapes that ops take and for a choice between ways that are all right.
"""

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from numtape.array.base import ComplexBase
from numtape.array.complex.tensor import Complex
from numtape.array.convert import AnyArray, as_tensor, cell_of, new_array
from numtape.array.escape import can_be_decided, is_traced
from numtape.array.integers import Integer, as_integer, require
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import NeedsPython
from numtape.ir import Shape, Type
from numtape.ir.dimensions import LONGEST, Dim, Size, bound, has_dims, limits, maximum, positive
from numtape.ops.indexing import Read
from numtape.ops.indices import Arange
from numtape.ops.linear import BroadcastTo
from numtape.ops.require import Require
from numtape.ops.window import Window
from numtape.tape import Cell, apply, context, duplicate
from numtape.tape.lengths import apply_at_lengths, paired, resized, stretched
from numtape.tape.symbols import size_in, symbol_for, value_of
from numtape_kernels.scalar import INT64

#: Each is told of two storages that NumPy might have made one, so that a write to either is not lost on the other.
ALIAS_WATCHERS: list[Callable[[Cell, Cell], None]] = []


def dims_of(value: ArrayLike) -> Shape:
    return value._dims if isinstance(value, Tensor) else np.shape(value)


def is_dynamic(value: object) -> bool:
    """Whether it is a Tensor with a length that is known only at run time."""
    return isinstance(value, Tensor) and has_dims(value._dims)


def fixes_lengths() -> bool:
    return context.staging is not None and context.staging.fixes_lengths


def as_traced(size: Size) -> Integer:
    """NumPy's lengths are Python ints, which take the dtype of the array beside them."""
    if not isinstance(size, Dim):
        return size
    length = Scalar(value_of(size))
    length._weak = True
    return length


def as_size(value: Any) -> Size:
    """A count or the length of a new axis, which may be negative. Only a traced one without limits is decided."""
    if type(value) is int or isinstance(value, Dim):
        return value
    if not is_traced(value) or value.shape != () or value.dtype.kind not in "iu" or fixes_lengths():
        return operator.index(value)
    value = as_integer(value)
    if (size := size_in(cell_of(value))) is not None:
        return size
    if can_be_decided(value):
        return operator.index(value)
    text = f"compiled loops make no array with more than {LONGEST} elements along an axis whose length has no limit."
    return symbol_for(cell_of(require(value <= LONGEST, np.maximum(value, -1), NeedsPython, text)), -1, LONGEST)


def as_length(value: Any) -> Size:
    """The length of a new axis."""
    size = as_size(value)
    if isinstance(size, Dim) and limits(size)[0] < 0:
        length = require(
            as_traced(size) >= 0, as_traced(positive(size)), ValueError, "negative dimensions are not allowed"
        )
        return symbol_for(cell_of(length), 0, bound(size))
    return size


def arange(count: Size, start: Size = 0, step: int = 1) -> AnyArray:
    """`start`, and then `count - 1` steps."""
    if not has_dims((count, start)):
        return np.arange(count) * step + start if (start, step) != (0, 1) else np.arange(count)
    return new_array(apply_at_lengths(Arange(start, step, count), (), None))


def zeros(type: Type) -> AnyArray:
    if not has_dims(type.shape):
        return np.zeros(*type)
    return new_array(duplicate(apply_at_lengths(BroadcastTo(type.shape), [cell_of(0, type.dtype)], None)))


def at_least(size: Size, least: int) -> Integer:
    return as_traced(maximum(size, least))


def grids(shape: Shape) -> list[AnyArray]:
    """As `np.indices` with `sparse=True`."""
    return [arange(n)[(..., *[None] * (len(shape) - 1 - axis))] for axis, n in enumerate(shape)]


def eye(rows: Size, dtype: DTypeLike = float, *, columns: Size | None = None, k: Integer = 0) -> AnyArray:
    return (arange(rows)[:, None] + k == arange(rows if columns is None else columns)).astype(dtype)


def tri(rows: Size, columns: Size, k: Integer = 0) -> AnyArray:
    """True on and below a diagonal."""
    return arange(rows)[:, None] + k >= arange(columns)


def broadcast_shapes(*shapes: Shape) -> Shape:
    return paired(shapes) if any(map(has_dims, shapes)) else np.broadcast_shapes(*shapes)


def stretched_to(a: Tensor, shape: Shape) -> Tensor:
    """`a`, to read from, with the lengths of a shape that it must broadcast to. Axes that are plainly 1 stay so."""
    if all(own in (1, wanted) for own, wanted in zip(a._dims[::-1], shape[::-1], strict=False)):
        return a
    if isinstance(a, ComplexBase):
        return Complex(stretched_to(a._pairs, (*shape, 2)))
    return new_array(stretched(a._cell(), shape))


def stand_ins(shape: Shape) -> dict[Size, int]:
    """A fixed extent for each length, to ask NumPy with. Only equal lengths share one, and no `Dim` gets 0 or 1."""
    spare = itertools.count(max([1, *(n for n in shape if isinstance(n, int))]) + 1)
    return {n: next(spare) if isinstance(n, Dim) else n for n in dict.fromkeys(shape)}


def with_length(a: Tensor, axis: int, size: Size, text: str, error: type[Exception] = ValueError) -> Tensor:
    """`a`, to read from, with this form of its length along an axis. If that is another length, it raises."""
    if a._dims[axis] == size:
        return a
    if isinstance(a, ComplexBase):
        return Complex(with_length(a._pairs, axis % a.ndim, size, text, error))
    return new_array(resized(a._cell(), axis % a.ndim, size, Require(error, text)))


def with_lengths(value: Any, shape: Shape, text: str) -> Any:
    """As `with_length`, along every axis. Fixed shapes that differ, and ranks, are left for the caller to report."""
    if np.ndim(value) == len(shape) and (has_dims(shape) or is_dynamic(value)):
        for axis, size in enumerate(shape):
            value = with_length(as_tensor(value), axis, size, text)
    return value


def matched(text: str, *operands: tuple[Tensor, int]) -> list[Tensor]:
    """The arrays, with one form for their lengths along these axes, which must be equal.

    Fixed lengths that differ are left for the caller to report.
    """
    sizes = [a._dims[axis] for a, axis in operands]
    if not has_dims(sizes):
        return [a for a, _ in operands]
    size = min(sizes, key=lambda n: (isinstance(n, Dim), bound(n)))
    return [with_length(a, axis, size, text) if isinstance(a._dims[axis], Dim) else a for a, axis in operands]


def alike(text: str, arrays: Iterable[Tensor], *, apart_from: int | None = None) -> list[Tensor]:
    """As `matched`, along every axis but one."""
    arrays = list(arrays)
    if any(map(is_dynamic, arrays)) and len({a.ndim for a in arrays}) == 1:
        for axis in range(arrays[0].ndim):
            arrays = arrays if axis == apart_from else matched(text, *((a, axis) for a in arrays))
    return arrays


def in_place_of_view(copy: Tensor, source: Tensor) -> Tensor:
    """For a new array where NumPy may give a view of `source`. If a write would show that, Python makes the call."""
    for watch in ALIAS_WATCHERS:
        watch(*(x._pairs._storage if isinstance(x, ComplexBase) else x._storage for x in (copy, source)))
    copy._read_only = source._read_only
    return copy


def through_window(a: Tensor, window: Window, read_only: str) -> Tensor:
    """A view that runs across the axes of an array with a run-time length."""
    copy = in_place_of_view(new_array(apply(Read(window), a._cell())), a)
    copy._read_only = read_only
    return copy


def index_cell_for(size: Size) -> Cell:
    return value_of(size) if isinstance(size, Dim) else cell_of(size, INT64)
