"""Reductions."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import as_tensor, cell_of, compute, elementwise_order, new_result, supported
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_dtype
from numtape.array.functions.guards import when_traced
from numtape.array.functions.lanes import as_lanes
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ir import DType, Shape
from numtape.ops.extrema import Max, Min
from numtape.ops.indices import Arange
from numtape.ops.linear import Reshape, Sum
from numtape.ops.prod import Prod
from numtape.tape.record import apply, duplicate
from numtape.tape.scopes import context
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


def as_mask(where: Any, a: Tensor) -> Any:
    """A reduction's `where`, in the shape of its operand."""
    mask = as_tensor(where)
    if mask.dtype != BOOL and isinstance(where, Tensor | np.ndarray):
        raise TypeError(message(f"where= must be boolean, not {mask.dtype}"))
    return np.broadcast_to(mask.astype(BOOL, copy=False), a.shape)


def masked(a: Tensor, where: Any, filler: Any) -> Any:
    """`a`, with `filler` for the elements that `where` leaves out."""
    return a if where is True else np.where(as_mask(where, a), a, a.dtype.type(filler))


def as_initial(initial: Any, dtype: DType) -> Tensor:
    if np.ndim(initial):
        raise ValueError(message("initial= must be a scalar"))
    return as_dtype(initial, dtype)


def with_initial(combine: np.ufunc, initial: Any, result: Any) -> Any:
    return result if initial is None else combine(as_initial(initial, result.dtype), result)


@implements(np.sum)
def sum(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    a = as_tensor(a)
    return with_initial(np.add, initial, reduce(Sum, masked(a, where, 0), axis, keepdims, accumulator(a, dtype)))


@implements(np.prod)
def prod(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    a = as_tensor(a)
    axes = axes_of(a, axis)
    factors = as_lanes(masked(a, where, 1).astype(accumulator(a, dtype), copy=False), axes)
    if factors.shape[-1] in (2, 3):
        # These fuse with their neighbours, and each slope is one product, which cannot overflow on its way.
        result = functools.reduce(operator.mul, np.moveaxis(factors, -1, 0))
    else:
        result = compute(Prod(), factors)
    return with_initial(np.multiply, initial, with_kept_axes(result, a, axes) if keepdims else result)


def with_kept_axes(result: Any, a: Tensor, axes: tuple[int, ...]) -> Any:
    """A reduction of `a`, with the `axes` put back as by `keepdims`."""
    return result.reshape(_kept_shape(a, axes)).copy() if axes else result


def extreme_values(dtype: DType) -> tuple[float, float]:
    """The least and the greatest."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-math.inf, math.inf) if dtype.kind == "f" else (False, True)


def _extremum(kind: type[Max | Min], combine: np.ufunc) -> Callable[..., Any]:
    def extremum(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
        a = as_tensor(a)
        if initial is None:
            if where is not True:
                raise ValueError(message(f"{combine.__name__} has no identity, so where= needs initial="))
            return reduce(kind, a, axis, keepdims)
        if a.size == 0:
            return with_initial(np.add, initial, reduce(Sum, a, axis, keepdims))
        loser = extreme_values(a.dtype)[kind is Min]
        return with_initial(combine, initial, reduce(kind, masked(a, where, loser), axis, keepdims))

    return extremum


max = implements(np.max, np.amax)(_extremum(Max, np.maximum))
min = implements(np.min, np.amin)(_extremum(Min, np.minimum))


@implements(np.any)
def any(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    return reduce(Sum, masked(as_tensor(a), where, 0), axis, keepdims, BOOL)


@implements(np.all)
def all(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return ~any(np.logical_not(a), axis, keepdims=keepdims, where=where)


@when_traced(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(as_tensor(a) != 0, axis, keepdims=keepdims)


def _position(function: Callable[..., Any], extremum: type[Max | Min]) -> None:
    @when_traced(function)
    def position(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        a = as_tensor(a)
        axes = axes_of(a, None if axis is None else operator.index(axis))
        searched = [n if k in axes else 1 for k, n in enumerate(a.shape)]
        if 0 in searched:
            raise ValueError(message(f"attempt to get {function.__name__} of an empty sequence"))
        # As in NumPy, a NaN wins, and so does the first of several winners.
        wins = (a == reduce(extremum, a, axes, keepdims=True)) | np.isnan(a)
        count = math.prod(searched)
        assert context.staging is not None
        positions = new_result(context.staging.nullary(Arange(0, 1, count)))  # NumPy's would take memory
        return min(np.where(wins, positions.reshape(searched), count), axes, keepdims=keepdims)


_position(np.argmax, Max)
_position(np.argmin, Min)
