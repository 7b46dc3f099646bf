"""NumPy's functions that make arrays. They do not dispatch, and would make a Tensor plain."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import RaggedBase, Scalar, Tensor, as_tensor, view_layout
from numtape.array.convert import memory_order
from numtape.array.functions.common import checked, is_tracked
from numtape.array.ragged import making
from numtape.array.registry import overrides, overrides_for_tensors
from numtape.array.types import ArrayLike, DTypeLike, Order
from numtape.capture.effects import made
from numtape.capture.escapes.values import current, holds, is_tensor, is_traced, plain_if_possible, use
from numtape.capture.operations import library
from numtape.capture.operations.calls import callee
from numtape.capture.operations.operators import elements, item
from numtape.capture.state import state
from numtape.errors import message


@overrides_for_tensors(np.array)
def _array(
    object: object,
    dtype: Any = None,
    *,
    copy: bool | np._CopyMode | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: object = None,
) -> Any:
    if isinstance(copy, np._CopyMode):
        copy = None if copy is np._CopyMode.IF_NEEDED else bool(copy)
    if isinstance(object, RaggedBase):
        return object.astype(dtype or object.dtype) if copy or dtype else object  # type: ignore[attr-defined]
    array: Any = as_tensor(object)
    is_scalar = array.ndim == 0 and isinstance(array, Scalar)
    order = order or "K"
    fits = order.upper() in "KA" or view_layout(array).is_dense(memory_order(array, order))
    needs_copy = is_scalar or not fits or (dtype is not None and np.dtype(dtype) != array.dtype)
    if needs_copy and copy is False:
        raise ValueError(message("Unable to avoid copy while creating an array as requested."))
    if needs_copy or (copy and array is object):
        array = np.copy(array.astype(dtype or array.dtype, copy=False), order)
    return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array


@overrides_for_tensors(np.asarray, np.asanyarray)
def asarray(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: Order = None,
    *,
    copy: bool | None = None,
    device: object = None,
    like: object = None,
) -> Any:
    return _array(a, dtype, copy=copy, order=order)


@overrides_for_tensors(np.asarray_chkfinite)
def _asarray_chkfinite(a: ArrayLike, dtype: DTypeLike = None, order: Order = None) -> Any:
    array = asarray(a, dtype, order)
    return checked(array, np.isfinite(array), "array must not contain infs or NaNs")


overrides_for_tensors(np.ascontiguousarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1))
overrides_for_tensors(np.asfortranarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1))


@overrides_for_tensors(np.full)
def _full(shape: object, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    if holds(shape := plain_if_possible(shape), is_traced):
        return making.full(shape, fill_value, dtype)
    if not isinstance(fill_value := as_tensor(fill_value), Tensor):
        return NotImplemented
    return np.full_like(fill_value, fill_value, dtype, order, shape=tuple(map(operator.index, np.atleast_1d(shape))))


def _of_traced_length(make: Callable[..., Any]) -> Callable[..., Any]:
    def override(*args: object, **options: object) -> Any:
        is_ours = options.keys() <= {"dtype", "k"} and holds(args := plain_if_possible(args), is_traced)
        return make(*args, **options) if is_ours else NotImplemented

    return override


overrides_for_tensors(np.zeros, np.empty)(_of_traced_length(lambda shape, dtype=float: making.full(shape, 0.0, dtype)))
overrides_for_tensors(np.ones)(_of_traced_length(lambda shape, dtype=float: making.full(shape, 1.0, dtype)))
overrides_for_tensors(np.eye)(_of_traced_length(making.eye))
overrides_for_tensors(np.identity)(_of_traced_length(lambda n, dtype=float: making.eye(n, dtype=dtype)))


@overrides_for_tensors(np.arange)
def _arange(*args: Any, **options: Any) -> Any:
    """Floats have derivatives. Their count is piecewise constant, and under `jit` it decides a path."""
    tracked_floats = [x for x in args if is_tracked(x) and x.dtype.kind == "f"]
    if not tracked_floats or options or len(args) > 3 or any(x.dtype != np.float64 for x in tracked_floats):
        return _of_traced_length(making.arange)(*args, **options)
    start, stop, step = (0.0, *args, 1.0) if len(args) == 1 else (*args, 1.0)[:3]
    steps = np.ceil(as_tensor((stop - start) / step))
    count = int(checked(steps, np.isfinite(steps), "arange: cannot compute length").astype(np.int64))
    return as_tensor(start) + np.arange(count) * as_tensor((start + step) - start)  # which rounds as NumPy does


def _converted(dtype: DTypeLike, value: object) -> Any:
    tensor: Any = value if isinstance(value, RaggedBase) else as_tensor(value)
    return tensor.astype(dtype)[()] if tensor.ndim == 0 else tensor.astype(dtype)


for _kind in dict.fromkeys(np.dtype(code).type for code in "?bhilqBHILQfdFD"):
    overrides_for_tensors(_kind)(functools.partial(_converted, np.dtype(_kind)))


@overrides(np.seterr)
def _seterr(*args: Any, **kwargs: Any) -> Any:
    """Older code sets and restores by hand, where `errstate` would do. A trace checks at its end that it has."""
    if state.guards is None:
        return np.seterr(*args, **kwargs)
    state.errstate = state.errstate or np.geterr()
    return made(np.seterr(*args, **kwargs))


@overrides(np.fromiter)
def _fromiter(iter: object, dtype: Any, count: int = -1) -> Any:
    values = list(itertools.islice(use(elements(iter)), None if count < 0 else count))
    if holds(current(values), is_tensor) and len(values) >= count:
        return callee(np.array)(values, np.dtype(dtype).base)
    return library.call(np.fromiter, values, dtype, count)


@overrides(np.ndenumerate)
def _ndenumerate(arr: ArrayLike) -> Any:
    array = callee(np.asarray)(arr)
    return made((index, item(array, index)) for index in np.ndindex(array.shape))
