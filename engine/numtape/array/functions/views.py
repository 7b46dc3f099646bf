"""Functions that give views. NumPy works each one out on a phantom array, and its answer is our layout."""

import functools
import math
import operator
from typing import Any, Unpack

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from numtape.array.complex.linear import by_parts, join
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, elementwise_order, memory_order, view
from numtape.array.functions import dynamic_views
from numtape.array.functions.common import as_ints, as_shape, is_tracked
from numtape.array.lengths import broadcast_shapes, in_place_of_view, is_dynamic
from numtape.array.registry import SAME, Implementation, Slots, implements, overrides_for_tensors
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, Axes, NDArray, ShapeLike
from numtape.errors import message, unsupported
from numtape.ir import DType, Input, Shape
from numtape.ir.dimensions import bound, has_dims, refuse
from numtape.tape import Layout, context
from numtape.tape.storage import layout_of
from numtape_kernels.nest import dense_strides

_ALL = slice(None)


def _hashable(value: Any) -> object:
    """An argument that says which axes or how many, as plain Python values."""
    if value is None or type(value) in (int, bool) or isinstance(value, str):
        return value
    return as_ints(value) if np.iterable(value) else operator.index(value)


@functools.lru_cache(maxsize=4096)
def _rearranged(function: Implementation, shape: Shape, strides: Shape, /, *args: object, **kwargs: object) -> Layout:
    phantom = Layout(shape, strides).phantom()
    found = function(phantom, *args, **kwargs)
    offset = found.__array_interface__["data"][0] - phantom.__array_interface__["data"][0]
    return Layout(found.shape, found.strides, offset if found.size else 0)


def rearrange(
    function: Implementation, a: ArrayLike, *args: object, read_only: str | None = None, **kwargs: object
) -> Tensor:
    """The view that `function`, which must not touch any element, would give."""
    tensor = as_tensor(a)
    shape, strides, offset = tensor._layout
    args, kwargs = tuple(map(_hashable, args)), {name: _hashable(value) for name, value in kwargs.items()}
    try:
        if has_dims(shape):
            return dynamic_views.permuted(tensor, lambda *layout: _rearranged(function, *layout, *args, **kwargs))
        layout = _rearranged(function, shape, strides, *args, **kwargs)
    except np.exceptions.AxisError:
        raise
    except ValueError as error:
        raise ValueError(message(str(error))) from None
    if isinstance(tensor, Scalar) and layout.shape == ():
        return tensor
    return view(tensor, Layout(layout.shape, layout.strides, offset + layout.offset), read_only)


def _view(
    function: Implementation,
    read_only: str | None = None,
    dynamic: Implementation | None = None,
    **slots: Unpack[Slots],
) -> None:
    """Define the entry of a function that only gives a view of its first argument.

    Unless it leaves every axis whole, it needs a `dynamic` version, for run-time lengths.
    """

    def real(*args: Any, **kwargs: Any) -> Tensor:
        if kwargs.pop("writeable", False):
            raise unsupported("writeable windows, whose elements overlap", "Write to the array itself.")
        if dynamic is not None and is_dynamic(args[0]):
            return as_tensor(dynamic(*args, **kwargs))
        return rearrange(function, *args, read_only=read_only, **kwargs)

    slots["complex"] = by_parts()
    implements(function, **slots)(real)


_view(np.transpose, calls_method=True)
_view(np.matrix_transpose)
_view(np.swapaxes)
_view(np.moveaxis)
_view(np.rollaxis)
_view(np.rot90)
_view(np.expand_dims)
_view(np.flipud)
_view(np.fliplr)
_view(np.diagonal, "it is a diagonal", dynamic_views.diagonal)
_view(sliding_window_view, "it is a sliding window", dynamic_views.sliding_windows)


@implements(np.squeeze, complex=by_parts(), calls_method=True)
def squeeze(a: ArrayLike, axis: Axes = None) -> Tensor:
    return rearrange(np.squeeze, dynamic_views.with_units(as_tensor(a), axis) if is_dynamic(a) else a, axis)


@implements(np.broadcast_to, complex=by_parts())
def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Tensor:
    if has_dims(shape := as_shape(shape)) or is_dynamic(array):
        return dynamic_views.broadcast_to(as_tensor(array), shape)
    return rearrange(np.broadcast_to, array, shape, read_only="it is a broadcast")


def _bounds(layout: Layout) -> tuple[int, int]:
    """The lowest address of an element, and the highest."""
    reaches = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides, strict=True)]
    return layout.offset + sum(min(x, 0) for x in reaches), layout.offset + sum(max(x, 0) for x in reaches)


@overrides_for_tensors(as_strided)
def _as_strided(
    x: ArrayLike,
    shape: ShapeLike | None = None,
    strides: ShapeLike | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Tensor:
    """Always read-only, since its elements may overlap."""
    if is_dynamic(x):
        refuse()
    x = as_tensor(x)[...]
    shape = x.shape if shape is None else as_ints(shape)
    if strides is None:
        strides = [x.itemsize * stride for stride in dense_strides(shape)] if x.flags.c_contiguous else x.strides
    strides = as_ints(strides)
    if len(strides) != len(shape) or min(shape, default=0) < 0:
        raise ValueError(message(f"the shape {shape} and the strides {strides} do not describe an array"))
    if isinstance(x, Complex):
        return join(_as_strided(x.real, shape, strides), _as_strided(x.imag, shape, strides))
    storage = layout_of(x._storage)
    layout = Layout(shape, tuple(stride // x.itemsize for stride in strides), x._layout.offset)
    # A storage does not keep the width of an argument's gaps, and a traced index hides where the view starts.
    (first, last), (low, high) = _bounds(layout), _bounds(x._layout if x._picks else storage)
    is_inside = 0 in shape or (low <= first and last <= high)
    if not is_inside or storage.span != math.prod(storage.shape) or any(stride % x.itemsize for stride in strides):
        raise unsupported(
            "as_strided of an argument with gaps, or reaching memory that is no element of its array",
            "Start from a contiguous copy, or use sliding_window_view.",
        )
    return view(x, layout, "as_strided made it")


def _overlap(a: ArrayLike, b: ArrayLike, exactly: bool) -> bool:
    x, y = (value._pairs if isinstance(value, Complex) else value for value in (a, b))
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)) or isinstance(x, Scalar) or x._storage is not y._storage:
        if is_tracked(a) or is_tracked(b):
            return False
        return np.shares_memory(np.asarray(a), np.asarray(b), -1 if exactly else 0)  # one may be a plain view
    if is_dynamic(x) or is_dynamic(y):
        refuse()
    if x._picks or y._picks:
        if exactly:
            raise unsupported("np.shares_memory of a view at a traced index", "Use np.may_share_memory.")
        return True
    if exactly:
        return x._layout.overlaps(y._layout)
    (first, last), (low, high) = _bounds(x._layout), _bounds(y._layout)
    return x.size > 0 and y.size > 0 and first <= high and low <= last


implements(np.shares_memory, complex=SAME)(lambda a, b, /, max_work=-1: _overlap(a, b, exactly=max_work != 0))
implements(np.may_share_memory, complex=SAME)(lambda a, b, /, max_work=0: _overlap(a, b, exactly=max_work != 0))


@implements(np.flip, complex=by_parts(), calls_method=True)
def flip(m: ArrayLike, axis: Axes = None) -> Tensor:
    m = as_tensor(m)
    return m[()] if m.ndim == 0 else rearrange(np.flip, m, axis)


@implements(np.broadcast_arrays, complex=SAME)
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Tensor, ...]:
    arrays = [as_tensor(x)[...] for x in args]
    shape = broadcast_shapes(*[x._dims for x in arrays])
    return tuple(x if x._dims == shape else np.broadcast_to(x, shape) for x in arrays)


implements(np.linalg.matrix_transpose, complex=by_parts())(lambda x, /: np.matrix_transpose(as_tensor(x)))
implements(np.linalg.diagonal, complex=by_parts())(lambda x, /, *, offset=0: np.diagonal(as_tensor(x), offset, -2, -1))


def _c_or_fortran(a: Tensor) -> str:
    """What the order "A" stands for."""
    return "F" if a.flags.fnc else "C"


def _reshaped_view(phantom: NDArray, shape: Shape, order: Any) -> NDArray:
    return phantom.reshape(shape, order=order, copy=False)


@implements(np.reshape, complex=SAME)
def reshape(a: ArrayLike, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Tensor:
    a = as_tensor(a)
    if order.upper() == "A":
        order = _c_or_fortran(a)
    if isinstance(a, Complex):  # its parts are never contiguous, so they cannot say what "A" means
        return join(*[reshape(part, shape, order, copy=copy) for part in (a.real, a.imag)])
    if has_dims(shape := as_shape(shape)) or is_dynamic(a):
        is_fortran = order.upper() == "F"
        return (
            dynamic_views.reshaped(a.T, shape[::-1], copy).T if is_fortran else dynamic_views.reshaped(a, shape, copy)
        )
    if not copy:
        try:
            return rearrange(_reshaped_view, a, shape, order)
        except ValueError:
            if copy is False:
                raise
    return rearrange(_reshaped_view, a.copy(order), shape, order)


def set_shape(a: Tensor, shape: ShapeLike) -> None:
    """`a.shape = shape`."""
    if isinstance(a, Scalar):
        raise AttributeError(message("the shape of a scalar cannot be assigned"))
    if not _is_local(a):
        raise unsupported(
            "assigning .shape outside a transform, or to an array that may come from outside it",
            "Write x = x.reshape(shape).",
        )
    if is_dynamic(a) or has_dims(as_shape(shape)):
        refuse()
    rearrange(np.reshape, np.broadcast_to(False, a.shape), shape)  # a wrong size is another error
    try:
        a._selection = reshape(a, shape, copy=False)._selection
    except ValueError:
        raise AttributeError(message("Incompatible shape for in-place modification.", "Use .reshape().")) from None


def _is_local(a: Tensor) -> bool:
    """Whether nothing relies on the shape of `a`, as a `.grad`, compiled code or the caller of `jit` would."""
    storage, staging = a._storage, context.staging
    if not context.transforms or (storage.node is not None and storage.node.leaf is not None):
        return False
    if staging is None:
        return True
    # After a write, an argument no longer shows that it is one.
    may_be_argument = a._selection is None and (a.version > 0 or (storage.node and isinstance(storage.node.op, Input)))
    return storage.born > staging.born and not may_be_argument


@implements(np.ravel, complex=SAME)
def ravel(a: ArrayLike, order: str = "C") -> Tensor:
    a = as_tensor(a)
    axes = memory_order(a, _c_or_fortran(a) if (order or "C").upper() == "A" else order)
    if (order or "C").upper() == "K":  # unlike a copy's, this order leaves broadcast axes where they are
        axes = elementwise_order([a], a._dims) or sorted(axes)
    in_order = a if axes == sorted(axes) else a.transpose(axes)
    if a._layout.is_dense(axes):
        return reshape(in_order, -1)
    copy = reshape(in_order, -1, copy=True)
    return in_place_of_view(copy, a) if a._layout.may_be_dense(axes) else copy


def reinterpreted(a: Tensor, dtype: DType) -> Tensor:
    """`a.view(dtype)`: complex numbers as twice as many real ones, or the other way round."""
    if a.dtype.char + dtype.char not in ("fF", "Ff", "dD", "Dd") or not dtype.isnative:
        raise unsupported("a view with another dtype or class", "To convert the values, use .astype.")
    if not a.ndim or (bound(a._dims[-1]) > 1 and a._layout.strides[-1] != 1):
        raise ValueError(message("To change to a dtype of a different size, the last axis must be contiguous"))
    if isinstance(a, Complex):
        return a._pairs.reshape((*a.shape[:-1], 2 * a.shape[-1]), copy=False)
    if a.shape[-1] % 2 != 0:
        raise ValueError(message(f"the last axis has {a.shape[-1]} elements, which do not make whole complex numbers"))
    return Complex(a.reshape((*a.shape[:-1], a.shape[-1] // 2, 2), copy=False))
