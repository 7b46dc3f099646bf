"""Functions that give views. NumPy works each one out on a phantom array, and its answer is our layout."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from numtape.array.convert import as_tensor, elementwise_order, holds_tensor, memory_order, view
from numtape.array.dispatch import implements
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message, unsupported
from numtape.ir import Input, Shape
from numtape.tape.layout import Layout
from numtape.tape.scopes import context


def as_shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def _hashable(value: Any) -> Any:
    """An argument that says which axes or how many, as plain Python values."""
    if value is None or type(value) in (int, bool) or isinstance(value, str):
        return value
    return as_shape(value) if np.iterable(value) else operator.index(value)


@functools.lru_cache(maxsize=4096)
def _rearranged(function: Callable[..., Any], shape: Shape, strides: Shape, /, *args: Any, **kwargs: Any) -> Layout:
    phantom = Layout(shape, strides).phantom()
    found = function(phantom, *args, **kwargs)
    offset = found.__array_interface__["data"][0] - phantom.__array_interface__["data"][0]
    return Layout(found.shape, found.strides, offset if found.size else 0)


def rearrange(function: Callable[..., Any], a: Any, *args: Any, read_only: str | None = None, **kwargs: Any) -> Tensor:
    """The view that `function`, which must not touch any element, would give."""
    tensor = as_tensor(a)
    shape, strides, offset = tensor._layout
    try:
        layout = _rearranged(
            function, shape, strides, *map(_hashable, args), **{k: _hashable(v) for k, v in kwargs.items()}
        )
    except np.exceptions.AxisError:
        raise
    except ValueError as error:
        raise ValueError(message(str(error))) from None
    if isinstance(tensor, Scalar) and layout.shape == ():
        return tensor
    return view(tensor, Layout(layout.shape, layout.strides, offset + layout.offset), read_only)


def _register(function: Callable[..., Any], read_only: str | None = None) -> None:
    def implementation(*args: Any, **kwargs: Any) -> Tensor:
        if not args:  # the array itself was passed by keyword
            args = (kwargs.pop(next(key for key, value in kwargs.items() if holds_tensor(value))),)
        if kwargs.get("writeable"):
            raise unsupported("writeable windows, whose elements overlap", "Write to the array itself.")
        return rearrange(function, *args, read_only=read_only, **kwargs)

    implements(function)(implementation)


_function: Callable[..., Any]
for _function in (np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.squeeze):
    _register(_function)
for _function in (np.expand_dims, np.fliplr, np.flipud, np.rot90):
    _register(_function)
_register(np.broadcast_to, "it is a broadcast")
_register(np.diagonal, "it is a diagonal")
_register(sliding_window_view, "it is a sliding window")


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_tensor(m)
    return m[()] if m.ndim == 0 else rearrange(np.flip, m, axis)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [as_tensor(x)[...] for x in args]
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


implements(np.linalg.matrix_transpose)(lambda x, /: np.matrix_transpose(as_tensor(x)))
implements(np.linalg.diagonal)(lambda x, /, *, offset=0: np.diagonal(as_tensor(x), offset, -2, -1))


def _reshaped_view(phantom: Any, shape: Shape, order: Any) -> Any:
    return phantom.reshape(shape, order=order, copy=False)


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tensor:
    a = as_tensor(a)
    if order.upper() == "A":
        order = "C" if memory_order(a, "A") == list(range(a.ndim)) else "F"
    if not copy:
        try:
            return rearrange(_reshaped_view, a, as_shape(shape), order)
        except ValueError:
            if copy is False:
                raise
    return rearrange(_reshaped_view, a.copy(order), as_shape(shape), order)


@implements("set_shape")
def set_shape(a: Tensor, shape: Any) -> None:
    if isinstance(a, Scalar):
        raise AttributeError(message("the shape of a scalar cannot be assigned"))
    if not _is_local(a):
        raise unsupported(
            "assigning .shape outside a transform, or to an array that may come from outside it",
            "Write x = x.reshape(shape).",
        )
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


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Tensor:
    a = as_tensor(a)
    axes = memory_order(a, order)
    if (order or "C").upper() == "K":  # unlike a copy's, this order leaves broadcast axes where they are
        axes = elementwise_order([a], a.shape) or sorted(axes)
    in_order = a if axes == sorted(axes) else a.transpose(axes)
    return reshape(in_order, -1, copy=None if a._layout.is_dense(axes) else True)
