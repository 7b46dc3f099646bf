"""NumPy's functions that make arrays. They do not dispatch, and would make a Tensor plain."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Scalar, as_tensor, lengths
from numtape.array.convert import lies_in_order, may_lie_in_order
from numtape.array.functions.common import as_shape, checked, is_tracked
from numtape.array.integers import as_integer, difference
from numtape.array.lengths import as_length, as_size
from numtape.array.registry import overrides, overrides_for_tensors
from numtape.array.types import ArrayLike, DTypeLike, Order
from numtape.capture.effects import made
from numtape.capture.escapes.values import current, holds, is_tensor, is_traced, plain_if_possible, use
from numtape.capture.operations import library
from numtape.capture.operations.calls import callee
from numtape.capture.operations.operators import elements, item
from numtape.capture.state import state
from numtape.errors import message
from numtape.ir.dimensions import has_dims, positive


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
    array: Any = as_tensor(object)
    is_scalar = array.ndim == 0 and isinstance(array, Scalar)
    order = order or "K"
    fits = order.upper() == "A" or lies_in_order(array, order)
    if not fits and copy is None and may_lie_in_order(array, order):
        array, fits = array.astype(dtype or array.dtype, order, copy=False), True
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
    value = as_tensor(fill_value)
    return np.full_like(value, value, dtype, order, shape=as_shape(plain_if_possible(shape)))


_DEFAULTS = ("device", None), ("like", None), ("order", "C")


def _of_traced_length(make: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy makes the array unless its shape has a run-time length."""
    parameters = inspect.signature(make).parameters

    def override(*args: object, **options: object) -> Any:
        given = plain_if_possible([*args])
        named = {name: plain_if_possible(x) for name, x in options.items() if (name, x) not in _DEFAULTS}
        is_ours = named.keys() <= parameters.keys() and holds([*given, *named.values()], is_traced)
        return result if is_ours and is_tensor(result := make(*given, **named)) else NotImplemented

    return override


def _filled(value: float, shape: Any, dtype: DTypeLike = float) -> Any:
    return _full(shape, value, dtype or float) if has_dims(shape := as_shape(shape)) else None


def _eye(N: Any, M: Any = None, k: Any = 0, dtype: DTypeLike = float) -> Any:
    return lengths.eye(as_length(N), dtype, columns=None if M is None else as_length(M), k=k)


def _tri(N: Any, M: Any = None, k: Any = 0, dtype: DTypeLike = float) -> Any:
    return lengths.tri(as_length(N), as_length(N if M is None else M), k).astype(dtype)


def _integer_range(start: Any, stop: Any = None, step: object = 1, dtype: DTypeLike = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    if type(step) is not int or step == 0 or any(as_tensor(x).dtype.kind not in "iu" for x in (start, stop)):
        return None
    start, stop = as_integer(start), as_integer(stop)
    distance = as_size(stop - start) if (known := difference(stop, start)) is None else known
    values = start + step * lengths.arange(positive(-(-distance // step)))
    return values.astype(dtype or np.int64)


overrides_for_tensors(np.zeros, np.empty)(_of_traced_length(functools.partial(_filled, 0.0)))
overrides_for_tensors(np.ones)(_of_traced_length(functools.partial(_filled, 1.0)))
overrides_for_tensors(np.eye)(_of_traced_length(_eye))
overrides_for_tensors(np.identity)(_of_traced_length(lambda n, dtype=float: _eye(n, dtype=dtype)))
overrides_for_tensors(np.tri)(_of_traced_length(_tri))
_arange_of_integers = _of_traced_length(_integer_range)


@overrides_for_tensors(np.arange)
def _arange(*args: Any, **options: Any) -> Any:
    """Floats have derivatives. Their count is piecewise constant, and under `jit` it decides a path."""
    tracked_floats = [x for x in args if is_tracked(x) and x.dtype.kind == "f"]
    if not tracked_floats or options or len(args) > 3 or any(x.dtype != np.float64 for x in tracked_floats):
        return _arange_of_integers(*args, **options)
    start, stop, step = (0.0, *args, 1.0) if len(args) == 1 else (*args, 1.0)[:3]
    steps = np.ceil(as_tensor((stop - start) / step))
    count = as_size(checked(steps, np.isfinite(steps), "arange: cannot compute length").astype(np.int64))
    spacing = as_tensor((start + step) - start)  # which rounds as NumPy does
    return as_tensor(start) + lengths.arange(positive(count)) * spacing


def _converted(dtype: DTypeLike, value: object) -> Any:
    tensor = as_tensor(value)
    return tensor.astype(dtype)[()] if tensor.ndim == 0 else tensor.astype(dtype)


for _kind in dict.fromkeys(np.dtype(code).type for code in "?bhilqBHILQfdFD"):
    overrides_for_tensors(_kind)(functools.partial(_converted, np.dtype(_kind)))


@overrides_for_tensors(np.iterable)
def _iterable(y: Any) -> bool:
    """An iterator over a Tensor would need its length."""
    return y.ndim > 0 if is_tensor(y) else np.iterable(y)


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
