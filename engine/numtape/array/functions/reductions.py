"""Reductions, and the statistics made from them."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_result, supported
from numtape.array.dispatch import implements
from numtape.array.tensor import Tensor
from numtape.ir import DType
from numtape.ops.extrema import Max, Min
from numtape.ops.linear import Reshape, Sum
from numtape.tape.record import apply, duplicate


def axes_of(a: Tensor, axis: Any) -> tuple[int, ...]:
    if axis is None or (a.ndim == 0 and axis in (0, -1)):
        return tuple(range(a.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, a.ndim)))


def reduce(kind: type[Sum | Max | Min], a: Tensor, axis: Any, keepdims: bool, dtype: DType | None = None) -> Tensor:
    axes = axes_of(a, axis)
    result = apply(kind(axes), cell_of(a, dtype))
    order = elementwise_order([a], a.shape) if len(axes) < a.ndim - 1 else None
    if not keepdims:
        kept = [k for k in range(a.ndim) if k not in axes]
        return new_result(result, order and [kept.index(k) for k in order if k in kept])
    # The copy parts the result from the value that a derivative may have saved.
    shape = tuple([1 if k in axes else n for k, n in enumerate(a.shape)])
    result = apply(Reshape(shape), result)
    return new_result(result if kind is Sum else duplicate(result), order)


@implements(np.sum)
def sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    a = as_tensor(a)
    if dtype is None and a.dtype.kind != "f":
        dtype = np.uint64 if a.dtype.kind == "u" else np.int64
    return reduce(Sum, a, axis, keepdims, None if dtype is None else supported(dtype))


@implements(np.max, np.amax)
def max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduce(Max, as_tensor(a), axis, keepdims)


@implements(np.min, np.amin)
def min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduce(Min, as_tensor(a), axis, keepdims)


def _count(a: Tensor, axis: Any) -> int:
    return math.prod([a.shape[k] for k in axes_of(a, axis)])


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = as_tensor(a)
    total = sum(a, axis, float if dtype is None and a.dtype.kind != "f" else dtype, keepdims=keepdims)
    return (total / _count(a, axis)).astype(total.dtype, copy=False)


@implements(np.var)
def var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    a = as_tensor(a)
    squares = np.square(a - mean(a, axis, dtype, keepdims=True))
    total = sum(squares, axis, dtype, keepdims=keepdims)
    return (total / float(np.maximum(_count(a, axis) - ddof, 0))).astype(total.dtype, copy=False)


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))
