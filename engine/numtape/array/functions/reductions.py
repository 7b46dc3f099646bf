"""Reductions."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_result, supported
from numtape.array.dispatch import implements, with_numpy
from numtape.array.keys import is_traced
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ir import DType, Shape
from numtape.ops.extrema import Max, Min
from numtape.ops.linear import Reshape, Sum
from numtape.tape.record import apply, duplicate
from numtape_kernels.scalar import BOOL


def axes_of(a: Tensor, axis: Any) -> tuple[int, ...]:
    if axis is None or (a.ndim == 0 and axis in (0, -1)):
        return tuple(range(a.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, a.ndim)))


def _kept_shape(a: Tensor, axes: tuple[int, ...]) -> Shape:
    return tuple([1 if k in axes else n for k, n in enumerate(a.shape)])


def reduce(kind: type[Sum | Max | Min], a: Tensor, axis: Any, keepdims: bool, dtype: DType | None = None) -> Tensor:
    axes = axes_of(a, axis)
    result = apply(kind(axes), cell_of(a, dtype))
    order = elementwise_order([a], a.shape) if len(axes) < a.ndim - 1 else None
    if not keepdims:
        kept = [k for k in range(a.ndim) if k not in axes]
        return new_result(result, order and [kept.index(k) for k in order if k in kept])
    # The copy parts the result from the value that a derivative may have saved.
    result = apply(Reshape(_kept_shape(a, axes)), result)
    return new_result(result if kind is Sum else duplicate(result), order)


def accumulator(a: Tensor, dtype: Any) -> DType:
    """Sums and products of narrow integers are wide, unless the caller says otherwise."""
    if dtype is None:
        dtype = a.dtype if a.dtype.kind == "f" else np.uint64 if a.dtype.kind == "u" else np.int64
    return supported(dtype)


@implements(np.sum)
def sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    a = as_tensor(a)
    return reduce(Sum, a, axis, keepdims, accumulator(a, dtype))


@implements(np.prod)
def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """A tree of products of neighbours. Its derivative divides by nothing, so zeros and underflow do no harm."""
    a = as_tensor(a)
    axes, dtype = axes_of(a, axis), accumulator(a, dtype)
    others = [k for k in range(a.ndim) if k not in axes]
    shape = _kept_shape(a, axes) if keepdims else tuple([a.shape[k] for k in others])
    count = math.prod([a.shape[k] for k in axes])
    factors = a.astype(dtype, copy=False).transpose([*axes, *others]).reshape(count, *shape)
    if count < 2:
        result = factors[0, ...].copy() if count else np.ones_like(factors, shape=shape)
        return result if shape else result[()]
    left_over = []
    while len(factors) > 1:
        if len(factors) % 2:
            left_over.append(factors[-1])
        factors = factors[:-1:2] * factors[1::2]
    return math.prod(reversed(left_over), start=factors[0])


@implements(np.max, np.amax)
def max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduce(Max, as_tensor(a), axis, keepdims)


@implements(np.min, np.amin)
def min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduce(Min, as_tensor(a), axis, keepdims)


@implements(np.any)
def any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduce(Sum, as_tensor(a), axis, keepdims, BOOL)


@implements(np.all)
def all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ~any(np.logical_not(a), axis, keepdims=keepdims)


def _position(function: Callable[..., Any], extremum: type[Max | Min]) -> Callable[..., Any]:
    def position(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Any:
        if not is_traced(a):
            return with_numpy(function, function.__name__, (a, axis), {"keepdims": keepdims})
        axes = axes_of(a, None if axis is None else operator.index(axis))
        searched = [n if k in axes else 1 for k, n in enumerate(a.shape)]
        if 0 in searched:
            raise ValueError(message(f"attempt to get {function.__name__} of an empty sequence"))
        # As in NumPy, a NaN wins, and so does the first of several winners.
        wins = (a == reduce(extremum, a, axes, keepdims=True)) | np.isnan(a)
        count = math.prod(searched)
        return min(np.where(wins, np.arange(count).reshape(searched), count), axes, keepdims=keepdims)

    return position


implements(np.argmax)(_position(np.argmax, Max))
implements(np.argmin)(_position(np.argmin, Min))
