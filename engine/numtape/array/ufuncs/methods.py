"""`.reduce`, `.accumulate`, `.reduceat` and `.at`. Where no faster function does the job, they are running totals."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.assign import check_cast
from numtape.array.convert import as_array, as_dtype, as_tensor, compute, supported
from numtape.array.dispatch import qualified_name
from numtape.array.escape import is_traced
from numtape.array.functions.common import along_lanes, as_lanes, checked
from numtape.array.functions.reductions import as_initial, axes_of, masked, with_kept_axes
from numtape.array.indexing import add_at
from numtape.array.keys import items_of, read_item
from numtape.array.lengths import dims_of, grids
from numtape.array.registry import Implementation
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes, DTypeLike
from numtape.errors import unsupported
from numtape.ir.dimensions import bounded
from numtape.ops.cumulative import Accumulate, Cumsum
from numtape.ops.elementwise import UFUNCS, Elementwise
from numtape_kernels.scalar import INT64

_REDUCTIONS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
}

#: On operands of their result's dtype, these are the same as a primitive.
_SAME: dict[np.ufunc, np.ufunc] = {
    np.logical_and: np.minimum,
    np.logical_or: np.maximum,
    np.logical_xor: np.bitwise_xor,
    np.float_power: np.power,
    np.fabs: np.absolute,
}


def _op(ufunc: np.ufunc, method: str) -> Elementwise:
    op = UFUNCS.get(_SAME.get(ufunc, ufunc))
    if op is None:
        raise unsupported(f"{qualified_name(ufunc)}.{method}", "Apply the ufunc in a loop.")
    return op


def _in_loop_dtype(method: Implementation, a: ArrayLike, *args: object, **options: object) -> Tensor:
    """`a` in the dtype that NumPy computes in. Trying the call on one element also raises what NumPy would."""
    a = as_array(a)
    with np.errstate(all="ignore"):
        trial = method(np.ones([min(n, 1) for n in bounded(a._dims)], a.dtype), *args, **options)
    return a.astype(supported(trial.dtype), copy=False)


def reduce(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = 0,
    dtype: DTypeLike = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    seeded = {} if initial is None else {"initial": 1}
    # To NumPy only Python's own True is no mask.
    a = _in_loop_dtype(ufunc.reduce, a, axis, dtype, where=True if where is True else np.True_, **seeded)
    if initial is None and ufunc.identity is not None and ufunc not in _REDUCTIONS:
        initial = ufunc.reduce(np.empty(0, a.dtype))
    if (function := _REDUCTIONS.get(_SAME.get(ufunc, ufunc))) is not None:
        typed = {"dtype": a.dtype} if ufunc in (np.add, np.multiply) else {}
        return function(a, axis, keepdims=keepdims, initial=initial, where=where, **typed)
    if where is not True:
        if ufunc.identity is None:
            raise unsupported(f"{qualified_name(ufunc)}.reduce with where=", "Select the elements first.")
        a = masked(a, where, ufunc.reduce(np.empty(0, a.dtype)))
    axes = axes_of(a, axis)
    lanes = as_lanes(a, axes)
    if initial is not None:
        lanes = np.concatenate([np.broadcast_to(as_initial(initial, a.dtype), (*lanes.shape[:-1], 1)), lanes], -1)
    result = np.take(compute(Accumulate(_op(ufunc, "reduce")), lanes), -1, -1)
    return with_kept_axes(result, a, axes) if keepdims else result


def accumulate(ufunc: np.ufunc, a: ArrayLike, axis: Axes = 0, dtype: DTypeLike = None) -> Tensor:
    a = _in_loop_dtype(ufunc.accumulate, a, axis, dtype)
    (axis,) = axes_of(a, axis)
    return along_lanes(Cumsum() if ufunc is np.add else Accumulate(_op(ufunc, "accumulate")), a, axis)


def reduceat(ufunc: np.ufunc, a: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DTypeLike = None) -> Tensor:
    a = _in_loop_dtype(ufunc.reduceat, a, np.zeros([0] * np.ndim(indices), int), axis, dtype)
    axis = normalize_axis_index(axis, a.ndim)
    lanes, n = np.moveaxis(a, axis, -1), a.shape[axis]
    starts = as_tensor(indices).astype(INT64, casting="unsafe" if 0 in dims_of(indices) else "safe")
    starts = np.where(starts < 0, n, starts)  # so that indexing refuses it too
    stops = np.maximum(np.append(starts[1:], n), starts + 1)
    if not is_traced(starts) and np.any(starts[1:] < starts[:-1]):
        lanes = np.concatenate(
            [lanes[..., np.arange(i, j)] for i, j in zip(starts.tolist(), stops.tolist(), strict=True)], -1
        )
        starts, stops = np.cumsum(stops - starts) - (stops - starts), np.cumsum(stops - starts)
    starts = checked(starts, starts[1:] >= starts[:-1], "in compiled code, the indices of reduceat must not decrease")
    is_start = np.zeros_like(starts, bool, shape=lanes.shape[-1])
    is_start[starts] = True
    running = compute(Accumulate(_op(ufunc, "reduceat")), lanes, np.broadcast_to(is_start, lanes.shape))
    return np.take(np.moveaxis(running, -1, axis), stops - 1, axis)


def at(ufunc: np.ufunc, target: Tensor, key: object, *values: ArrayLike) -> None:
    if ufunc not in (np.add, np.subtract) and not _may_repeat(key):
        target[key] = ufunc(target[key].copy(), *values)  # the gradient may need what is overwritten
        return
    for value in values:
        check_cast(value, target.dtype, "same_kind")
    operands = [as_dtype(value, target.dtype) for value in values]
    if ufunc in (np.add, np.subtract):
        add_at(target, key, operands[0] if ufunc is np.add else -operands[0])
    else:
        _at_in_order(ufunc, target, key, operands)


def _at_in_order(ufunc: np.ufunc, target: Tensor, key: object, operands: list[Tensor]) -> None:
    old, op = target[key], _op(ufunc, "at")
    if ufunc(np.ones(0, target.dtype), *[np.ones(0, target.dtype)] * len(operands)).dtype != target.dtype:
        raise unsupported(
            f"{qualified_name(ufunc)}.at on {target.dtype}, which is not its result's dtype", "Cast the array."
        )
    # Sorting puts the copies of an element's old value first, and then its operands in their turn.
    places = _flat_positions(target, key).ravel()
    order = as_tensor(np.argsort(np.concatenate([places, places]), stable=True))
    sequence = np.concatenate([old, np.broadcast_to(operands[0], old.shape) if operands else old], None)
    results = np.empty_like(sequence)
    results[order] = compute(Accumulate(op if operands else _as_binary(op)), sequence[order], order < old.size)
    target[key] = results[old.size :].reshape(old.shape)  # of repeated writes, the last counts


def _may_repeat(key: object) -> bool:
    items = map(read_item, items_of(key))
    return any(
        isinstance(item, Tensor) and item.dtype.kind != "b" and math.prod(bounded(item._dims)) > 1 for item in items
    )


def _flat_positions(target: Tensor, key: object) -> Tensor:
    positions = as_tensor(0)
    for n, coordinate in zip(target.shape, grids(target._dims), strict=True):
        positions = positions * n + np.broadcast_to(as_tensor(coordinate), target.shape)[key]
    return positions


@functools.cache
def _as_binary(op: Elementwise) -> Elementwise:
    """An op of one operand, as one that ignores a second."""
    partials: list[Any] = [lambda out, x, _: lambda t: op.jvp(out, [x], [t]), None]
    return Elementwise(op.name, lambda x, _: op.evaluate(x), lambda x, _: op.body(x), partials)
