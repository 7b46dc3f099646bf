"""Sorting and searching. Positions have no derivative."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import as_array, as_tensor, new_array, result_type
from numtape.array.escape import is_traced, plain
from numtape.array.functions.common import (
    along_lanes,
    as_lanes,
    checked,
    piecewise_constant,
    static_value,
    when_tracked,
)
from numtape.array.keys import coordinates
from numtape.array.lengths import arange, as_size, as_traced, fixes_lengths, is_dynamic
from numtape.array.registry import implements
from numtape.array.slices import true_positions
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, ShapeLike
from numtape.errors import message
from numtape.ir.dimensions import bound, bounded
from numtape.ops.sorting import Argpartition, Argsort, Kind, Partition, Sort
from numtape.tape.lengths import padded


def _kind(kind: Any, order: Any, stable: bool | None) -> Kind:
    np.sort(np.empty(0), kind=kind, order=order, stable=stable)  # for NumPy to say what is wrong with them
    return kind or ("stable" if stable else "quicksort")


def _complex_argsort(
    a: Tensor, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: bool | None = None
) -> Tensor:
    """By the real part and then the imaginary one, with whatever holds a NaN last."""
    _kind(kind, order, stable)
    z = a.ravel() if axis is None else np.atleast_1d(a)
    return as_tensor(lexsort([z.imag, z.real, np.isnan(z.imag), np.isnan(z.real)], -1 if axis is None else axis))


def _complex_sort(
    a: Tensor, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: bool | None = None
) -> Tensor:
    return np.take_along_axis(a, _complex_argsort(a, axis, kind, order, stable=stable), axis)


@implements(np.sort, complex=_complex_sort)
def sort(
    a: ArrayLike, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: bool | None = None
) -> Tensor:
    return along_lanes(Sort(_kind(kind, order, stable)), as_tensor(a), axis)


@piecewise_constant(np.argsort, complex=_complex_argsort, calls_method=True)
def argsort(
    a: Tensor, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: bool | None = None
) -> Tensor:
    return along_lanes(Argsort(_kind(kind, order, stable)), np.atleast_1d(a), axis).copy()


def _kth(a: Tensor, kth: ShapeLike, axis: int | None, kind: Any, order: Any) -> tuple[int, ...]:
    n = a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)]
    is_length = is_dynamic(a) and is_traced(kth) and not as_tensor(kth).ndim  # as `len(a) // 2` is
    known = 0 if is_length else static_value(kth, "the kth of a partition")
    np.partition(np.empty(0), known, kind=kind, order=order)  # for NumPy to say what is wrong with them
    positions = [as_size(kth)] if is_length else np.ravel(known).tolist()
    for k in map(as_traced, positions):
        if 0 not in a._dims and not -n <= k < n:
            raise ValueError(message(f"kth(={k}) out of bounds ({n})"))
    return tuple(positions)


@implements(np.partition)
def partition(
    a: ArrayLike, kth: ShapeLike, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    a = as_tensor(a)
    return along_lanes(Partition(_kth(a, kth, axis, kind, order)), a, axis)


@piecewise_constant(np.argpartition)
def argpartition(
    a: ArrayLike, kth: ShapeLike, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    a = np.atleast_1d(as_tensor(a))
    return along_lanes(Argpartition(_kth(a, kth, axis, kind, order)), a, axis).copy()


@piecewise_constant(np.lexsort, joins_arrays=True)
def lexsort(keys: Sequence[ArrayLike], axis: int = -1) -> Tensor:
    first, *others = map(as_array, keys)
    if any(key.shape != first.shape for key in others):
        raise ValueError(message("all keys need to be the same shape"))
    order = along_lanes(Argsort("stable"), first, axis)
    for key in others:
        ties_kept = along_lanes(Argsort("stable"), np.take_along_axis(key, order, axis), axis)
        order = np.take_along_axis(order, ties_kept, axis)
    return order


def _unique_slices(a: Tensor, axis: int) -> tuple[Any, ...]:
    """All four results of `unique`. Of equal slices, the first has the derivative."""
    n = a._dims[axis]
    rows = as_lanes(a, [k for k in range(a.ndim) if k != axis]).detach()
    order = as_tensor(arange(n) if 0 in a._dims else lexsort(list(rows.T[::-1])))
    is_first = np.ones_like(rows, bool, shape=n)
    is_first[1:] = np.any(rows[order[1:]] != rows[order[:-1]], 1)
    groups = np.cumsum(is_first) - 1
    counts = as_tensor(np.searchsorted(groups, groups, "right") - arange(n))
    values = np.take(a, order, axis)[(*[slice(None)] * axis, is_first)]
    return values, order[is_first], groups[np.argsort(order)], counts[is_first]


@when_tracked(np.unique)
def unique(
    ar: ArrayLike, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: int | None = None,
) -> Any:  # fmt: skip
    """Under `jit` the number of distinct values is traced, as after a mask."""
    ar = as_array(ar)
    if axis is not None and (axis := normalize_axis_index(axis, ar.ndim), ar.ndim) != (0, 1):
        values, *others = _unique_slices(ar, axis)
        wanted = list(itertools.compress(others, (return_index, return_inverse, return_counts)))
        return (values, *wanted) if wanted else values
    ordered = sort(ar, None)
    is_first = np.ones_like(ordered, bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    results = [ordered[is_first]]
    if return_index:
        results.append(as_tensor(argsort(ar, None, stable=True))[is_first])
    if return_inverse:
        results.append((np.cumsum(is_first) - 1)[np.searchsorted(ordered, ar)])
    if return_counts:
        results.append(as_tensor(np.searchsorted(ordered, ordered, "right") - arange(ordered._dims[0]))[is_first])
    return tuple(results) if len(results) > 1 else results[0]


# Searching

#: Among this few values, comparing with every one beats a search.
_FEW = 8


@piecewise_constant(np.searchsorted)
def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Tensor:
    """A binary search without branches, so that it runs on all of `v` at once and fuses with its users."""
    if side not in ("left", "right"):
        raise ValueError(message(f"search side must be 'left' or 'right' (got {side!r})"))
    a, v = as_array(a), as_array(v)
    if a.ndim != 1 or (sorter is not None and np.shape(sorter) != a.shape):
        raise ValueError(message("searchsorted needs a one-dimensional array, and a sorter of the same shape"))
    dtype = result_type(a, v)
    # They are not detached, so that an integral over the result can see where that jumps.
    a, v = (x.astype(dtype, copy=False) for x in (a if sorter is None else a[as_tensor(sorter)], v))

    def precedes(x: Tensor) -> Tensor:
        """NaN sorts last."""
        return (x <= v) | np.isnan(v) if side == "right" else ~((x >= v) | np.isnan(x))

    found = np.zeros_like(v, np.int64)[()]
    if is_dynamic(a):  # as many steps as the longest would take, none of which looks beyond the elements
        table, count = new_array(padded(a._cell())), a.size
        for step in (2**k for k in reversed(range(len(table).bit_length()))):
            is_passed = precedes(table[np.maximum(np.minimum(found + step, count) - 1, 0)])
            found = found + step * (is_passed & (found + step <= count))
        return found
    left = len(a)
    while left > 1:
        half = left // 2
        found, left = found + half * precedes(a[found + (half - 1)]), left - half
    return found + precedes(a[found]) if left else found


@piecewise_constant(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    bins = as_array(bins)
    if bins.ndim != 1:
        raise ValueError(message("bins must be one-dimensional"))
    rises, falls = ~np.any(bins[:-1] > bins[1:]), ~np.any(bins[:-1] < bins[1:])
    found = searchsorted(np.where(rises, bins, bins[::-1]), x, "left" if right else "right")
    found = np.where(rises, found, bins.size - found)[()]
    return checked(found, rises | falls, "bins must be monotonically increasing or decreasing")


@piecewise_constant(np.isin)
def isin(element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False) -> Tensor:
    element, candidates = as_array(element), as_array(test_elements).ravel()
    if bound(candidates._dims[0]) <= _FEW:
        found = np.any(element[..., None] == candidates, -1)
    elif is_dynamic(candidates):  # there may be none to look at
        candidates = np.sort(candidates)
        found = (searchsorted(candidates, element) < searchsorted(candidates, element, "right")) & ~np.isnan(element)
    else:
        candidates = np.sort(candidates)
        found = candidates[np.minimum(searchsorted(candidates, element), candidates.size - 1)] == element
    return ~found if invert else found


# These have a run-time length, like any selection by a traced mask.


@piecewise_constant(np.nonzero)
def nonzero(a: ArrayLike) -> tuple[Any, ...]:
    mask = as_tensor(a).astype(bool, copy=False)
    if mask.ndim == 0:
        raise ValueError(message("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero()."))
    if 0 in mask._dims:
        return np.nonzero(np.empty(bounded(mask._dims)))
    if fixes_lengths():
        return np.nonzero(plain(mask, "numpy.nonzero", "constant"))
    return coordinates(true_positions(mask.ravel()), mask._dims)


@piecewise_constant(np.argwhere)
def argwhere(a: ArrayLike) -> Tensor:
    mask = as_tensor(a) != 0
    return as_tensor(np.stack(nonzero(mask))).T if mask.ndim else as_tensor(argwhere(mask[None]))[:, :0]


piecewise_constant(np.flatnonzero)(lambda a: nonzero(as_tensor(a).ravel())[0])
