"""Counts and sums in bins. They vary with the weights, and are constant in the values that choose the bins."""

import operator
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, result_type
from numtape.array.functions.common import as_array
from numtape.array.functions.guards import checked, when_tracked
from numtape.array.keys import is_traced
from numtape.errors import message, unsupported
from numtape_kernels.scalar import FLOAT64, INT64


def _totals(bins: Any, weights: Any, count: int) -> Any:
    totals = np.zeros_like(weights, shape=count)
    np.add.at(totals, bins, weights)
    return totals


@when_tracked(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x = as_array(x)
    if x.ndim != 1 or (weights is not None and np.shape(weights) != x.shape):
        raise ValueError(message("bincount needs a one-dimensional array, and weights of the same shape"))
    if (count := operator.index(minlength)) < 0:
        raise ValueError(message("'minlength' must not be negative"))
    x = x.astype(INT64, casting="safe" if x.size else "unsafe", copy=False)
    if not is_traced(x):
        count = max(count, int(np.max(x, initial=-1)) + 1)
    elif count == 0 and x.size:
        raise unsupported("numpy.bincount of traced values without minlength", "Pass the number of bins as minlength.")
    x = checked(x, x >= 0, "the values of bincount must not be negative")
    x = checked(x, x < count, f"in compiled code, the values of bincount must be less than minlength, here {count}")
    return _totals(x, as_array(1) if weights is None else as_tensor(weights).astype(FLOAT64, copy=False), count)


def _edges(a: Any, bins: Any, range: Any) -> Any:
    if isinstance(bins, str):
        raise unsupported(f"bins={bins!r} with a value that is traced or differentiated", "Pass a number or the edges.")
    if np.ndim(bins) > 1:
        raise ValueError(message("`bins` must be 1d, when an array"))
    if np.ndim(bins) == 1:
        edges = as_tensor(bins).copy()
        return checked(edges, ~(edges[:-1] > edges[1:]), "`bins` must increase monotonically, when an array")
    if (count := operator.index(bins)) < 1:
        raise ValueError(message("`bins` must be positive, when an integer"))
    first, last = map(as_tensor, range if range is not None else (np.min(a), np.max(a)) if a.size else (0, 1))
    dtype = result_type(first, last, a, 1.0)
    margin = 0.5 * (first == last).astype(result_type(first, last, 1.0))
    edges = np.linspace(first - margin, last + margin, count + 1, dtype=dtype)
    return checked(
        edges, edges[:-1] < edges[1:], "the range of a histogram must be finite, and wide enough for its bins"
    )


@when_tracked(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None) -> Any:
    a = as_array(a)
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError(message("weights should have the same shape as a."))
    a, terms = a.ravel(), as_array(1) if weights is None else as_tensor(weights).ravel()
    edges = _edges(a.astype(np.uint8) if a.dtype.kind == "b" else a, bins, range)
    # Only the last bin holds its right edge.
    inside, bins = (edges[0] <= a) & (a <= edges[-1]), np.searchsorted(edges[1:-1], a, "right")
    totals = _totals(bins, np.where(inside, terms, terms.dtype.type(0)), len(edges) - 1)
    return totals / np.diff(edges).astype(FLOAT64) / np.sum(totals) if density else totals, edges
