"""Copies and casts, new arrays that are modelled on old ones, and what NumPy tells of shapes and dtypes."""

import math
import warnings

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.assign import check_cast
from numtape.array.complex.convert import as_complex, from_parts, pairs_of, parts
from numtape.array.complex.tensor import Complex
from numtape.array.convert import (
    as_tensor,
    cell_of,
    lies_in_order,
    may_lie_in_order,
    memory_order,
    new_array,
    part_dtype,
    promoted,
    result_type,
    supported,
)
from numtape.array.functions.common import as_shape
from numtape.array.integers import Integer
from numtape.array.lengths import as_traced, in_place_of_view, is_dynamic
from numtape.array.registry import SAME, Entry, define, implements
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, DTypeLike, ShapeLike
from numtape.ir import DType
from numtape.ops.linear import BroadcastTo
from numtape.runtime.devices import CPU
from numtape.tape import apply, context, duplicate
from numtape.tape.placement import is_pinned
from numtape.tape.record import placed


def _complex_astype(a: Tensor, dtype: DType, axes: list[int], order: str) -> Tensor:
    """From a complex dtype, or to one."""
    if dtype.kind == "b":
        return (a != 0).astype(dtype, order)
    if dtype.kind != "c":
        warnings.warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning, 4)
        return a.real.astype(dtype, order)
    real = part_dtype(dtype)
    z = a if isinstance(a, Complex) else from_parts(*parts(a, real))
    pairs = new_array(duplicate(cell_of(z._pairs, real)), [*axes, a.ndim])
    return type(z)(pairs) if isinstance(a, Scalar) else Complex(pairs)


def astype(a: Tensor, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", copy: bool = True) -> Tensor:
    """`Tensor.astype`."""
    dtype = np.dtype(dtype)
    is_complex = isinstance(a, Complex) or dtype.kind == "c"
    dtype = dtype if is_complex else supported(dtype)
    axes = memory_order(a, order)
    if dtype == a.dtype and not copy and lies_in_order(a, order):
        return a
    if dtype == a.dtype and not copy and may_lie_in_order(a, order):
        return in_place_of_view(astype(a, dtype, order), a)
    if casting != "unsafe":
        check_cast(a, dtype, casting)
    if is_complex:
        return _complex_astype(a, dtype, axes, order)
    cell = duplicate(a._cell()) if dtype == a.dtype else cell_of(a, dtype)
    return Scalar(cell) if isinstance(a, Scalar) else new_array(cell, axes)


@implements(np.astype, complex=SAME)
def _astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True) -> Tensor:
    return astype(as_tensor(x), dtype, copy=copy)


def _complex_copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Tensor:
    return Complex(pairs_of(as_complex(a).copy(order)))


@implements(np.copy, complex=_complex_copy)
def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Tensor:
    a = as_tensor(a)
    return new_array(duplicate(a._cell()), memory_order(a, order))


@implements(np.full_like, complex=SAME)
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
) -> Tensor:
    a = as_tensor(a)
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    if dtype.kind == "c":
        real = part_dtype(dtype)
        re, im = (full_like(a, part, real, order, subok, shape) for part in parts(fill_value, real))
        return Complex(from_parts(re, im)._pairs)
    if isinstance(a, Complex):
        a = a.real if is_dynamic(a) else as_tensor(a._layout.phantom())
    shape = a._dims if shape is None else as_shape(shape)
    axes = memory_order(a, order)
    if len(shape) != a.ndim:
        is_fortran = order.upper() == "F" or (order.upper() == "A" and axes != sorted(axes))
        axes = sorted(range(len(shape)), reverse=is_fortran)
    fill = cell_of(fill_value, supported(dtype))
    if a.device != CPU and not context.staging:
        fill = placed(fill, a.device)
    result = duplicate(apply(BroadcastTo(shape), fill))
    result.is_pinned = is_pinned(a._storage)
    return new_array(result, axes)


@implements(
    np.zeros_like,
    np.empty_like,
    complex=SAME,
)
def zeros_like(
    a: ArrayLike, dtype: DTypeLike = None, order: str = "K", subok: bool = True, shape: ShapeLike | None = None
) -> Tensor:
    return full_like(a, 0, dtype, order, subok, shape)


@implements(np.ones_like, complex=SAME)
def ones_like(
    a: ArrayLike, dtype: DTypeLike = None, order: str = "K", subok: bool = True, shape: ShapeLike | None = None
) -> Tensor:
    return full_like(a, 1, dtype, order, subok, shape)


@implements(np.size, complex=SAME)
def size(a: ArrayLike, axis: int | None = None) -> Integer:
    a = as_tensor(a)
    return a.size if axis is None else as_traced(math.prod(a._dims[k] for k in normalize_axis_tuple(axis, a.ndim)))


implements(np.shape, complex=SAME)(lambda a: as_tensor(a).shape)
implements(np.ndim, complex=SAME)(lambda a: as_tensor(a).ndim)
implements(np.result_type, complex=promoted)(result_type)
implements(np.can_cast, complex=SAME)(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))
implements(np.common_type, complex=SAME)(lambda *arrays: np.common_type(*[np.empty(0, x.dtype) for x in arrays]))

# Text has no derivative, so NumPy may make it.
define(Entry(is_piecewise_constant=True), np.array2string, np.array_repr, np.array_str)
