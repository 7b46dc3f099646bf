"""Sorting, and the order that sorts."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array, known
from numtape.array.functions.guards import when_traced, when_tracked
from numtape.array.functions.lanes import along_lanes
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.sorting import Argpartition, Argsort, Kind, Partition, Sort


def _kind(kind: Any, order: Any, stable: bool | None) -> Kind:
    np.sort(np.empty(0), kind=kind, order=order, stable=stable)  # for NumPy to say what is wrong with them
    return kind or ("stable" if stable else "quicksort")


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: bool | None = None) -> Any:
    return along_lanes(Sort(_kind(kind, order, stable)), as_tensor(a), axis)


@when_traced(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: bool | None = None) -> Any:
    return along_lanes(Argsort(_kind(kind, order, stable)), np.atleast_1d(a), axis).copy()


def _kth(a: Tensor, kth: Any, axis: int | None, kind: Any, order: Any) -> tuple[int, ...]:
    kth, n = (
        known(kth, "the kth of a partition"),
        a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)],
    )
    np.partition(np.empty(0), kth, kind=kind, order=order)  # for NumPy to say what is wrong with them
    positions = np.ravel(kth).tolist()
    for k in positions:
        if a.size and not -n <= k < n:
            raise ValueError(message(f"kth(={k}) out of bounds ({n})"))
    return tuple(positions)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> Any:
    a = as_tensor(a)
    return along_lanes(Partition(_kth(a, kth, axis, kind, order)), a, axis)


@when_traced(np.argpartition)
def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> Any:
    a = np.atleast_1d(as_tensor(a))
    return along_lanes(Argpartition(_kth(a, kth, axis, kind, order)), a, axis).copy()


@when_traced(np.lexsort, joins_arrays=True)
def lexsort(keys: Any, axis: int = -1) -> Any:
    arrays: list[Any] = list(map(as_array, keys))
    first, *others = arrays
    if any(key.shape != first.shape for key in others):
        raise ValueError(message("all keys need to be the same shape"))
    order = along_lanes(Argsort("stable"), first, axis)
    for key in others:
        ties_kept = along_lanes(Argsort("stable"), np.take_along_axis(key, order, axis), axis)
        order = np.take_along_axis(order, ties_kept, axis)
    return order


@when_tracked(np.unique)
def unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    """Under `jit` the number of distinct values is traced, as after a mask."""
    ar = as_array(ar)
    ordered = sort(ar, None)
    is_first = np.ones_like(ordered, bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    results = [ordered[is_first]]
    if return_index:
        results.append(as_tensor(argsort(ar, None, stable=True))[is_first])
    if return_inverse:
        results.append((np.cumsum(is_first) - 1)[np.searchsorted(ordered, ar)])
    if return_counts:
        results.append(as_tensor(np.searchsorted(ordered, ordered, "right") - np.arange(ar.size))[is_first])
    return tuple(results) if len(results) > 1 else results[0]
