"""Where values lie, or would lie. Positions have no derivative."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, result_type
from numtape.array.functions.common import as_array
from numtape.array.functions.guards import checked, when_traced
from numtape.errors import message

#: Among this few values, comparing with every one beats a search.
_FEW = 8


@when_traced(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """A binary search without branches, so that it runs on all of `v` at once and fuses with its users."""
    if side not in ("left", "right"):
        raise ValueError(message(f"search side must be 'left' or 'right' (got {side!r})"))
    a, v = as_array(a), as_array(v)
    if a.ndim != 1 or (sorter is not None and np.shape(sorter) != a.shape):
        raise ValueError(message("searchsorted needs a one-dimensional array, and a sorter of the same shape"))
    dtype = result_type(a, v)
    a, v = (x.detach().astype(dtype, copy=False) for x in (a if sorter is None else a[as_tensor(sorter)], v))

    def precedes(x: Any) -> Any:
        """NaN sorts last."""
        return (x <= v) | np.isnan(v) if side == "right" else ~((x >= v) | np.isnan(x))

    found, left = np.zeros_like(v, np.int64)[()], len(a)
    while left > 1:
        half = left // 2
        found, left = found + half * precedes(a[found + (half - 1)]), left - half
    return found + precedes(a[found]) if left else found


@when_traced(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = as_array(bins), "left" if right else "right"
    if bins.ndim != 1:
        raise ValueError(message("bins must be one-dimensional"))
    rises, falls = ~np.any(bins[:-1] > bins[1:]), ~np.any(bins[:-1] < bins[1:])
    found = searchsorted(np.where(rises, bins, bins[::-1]), x, side)
    found = np.where(rises, found, len(bins) - found)[()]
    return checked(found, rises | falls, "bins must be monotonically increasing or decreasing")


@when_traced(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    element, candidates = as_array(element), as_array(test_elements).ravel()
    if candidates.size <= _FEW:
        found = np.any(element[..., None] == candidates, -1)
    else:
        candidates = np.sort(candidates)
        found = candidates[np.minimum(searchsorted(candidates, element), candidates.size - 1)] == element
    return ~found if invert else found


# These have a traced length, like any selection by a traced mask.


@when_traced(np.nonzero)
def nonzero(a: Any) -> tuple[Any, ...]:
    mask = as_tensor(a) != 0
    if mask.ndim == 0:
        raise ValueError(message("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero()."))
    return tuple(np.broadcast_to(as_tensor(k), mask.shape)[mask] for k in np.indices(mask.shape, sparse=True))


@when_traced(np.argwhere)
def argwhere(a: Any) -> Any:
    mask = as_tensor(a) != 0
    return as_tensor(np.moveaxis(np.indices(mask.shape), 0, -1))[mask]


when_traced(np.flatnonzero)(lambda a: nonzero(as_tensor(a).ravel())[0])
