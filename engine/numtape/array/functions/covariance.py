"""Covariance and correlation matrices."""

import math
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, result_type
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array
from numtape.array.functions.guards import checked
from numtape.array.functions.statistics import average, divided, mean
from numtape.array.keys import is_traced
from numtape.errors import message
from numtape_kernels.scalar import FLOAT64


def _variables(m: Any, name: str, rowvar: bool, dtype: Any) -> Any:
    """One variable to a row."""
    if m.ndim > 2:
        raise ValueError(message(f"{name} has more than 2 dimensions"))
    return np.atleast_2d(m if rowvar or (name == "y" and m.shape[:1] == (1,)) else m.T).astype(dtype, copy=False)


def _observation_weights(weights: Any, name: str, observations: int) -> Any:
    weights = as_tensor(weights).astype(FLOAT64, copy=False)
    if weights.shape != (observations,):
        raise RuntimeError(message(f"{name} must have one element for each of the {observations} observations"))
    if name == "fweights":
        is_whole = np.all(weights == np.rint(weights))
        if not (is_traced(is_whole) or is_whole):
            raise TypeError(message("fweights must be integer"))
        weights = checked(weights, is_whole, "fweights must be integer")
    return checked(weights, ~(weights < 0), f"{name} cannot be negative")


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError(message("ddof must be integer"))
    ddof = int(not bias) if ddof is None else ddof
    given = {name: as_array(x) for name, x in (("m", m), ("y", y)) if x is not None}
    dtype = result_type(*given.values(), FLOAT64) if dtype is None else dtype
    x = np.concatenate([_variables(x, name, rowvar, dtype) for name, x in given.items()])
    weights = {
        name: _observation_weights(w, name, x.shape[1])
        for name, w in (("fweights", fweights), ("aweights", aweights))
        if w is not None
    }
    if not weights:
        x = x - mean(x, 1, keepdims=True)
        return np.squeeze(divided(x @ x.T.conj(), float(max(x.shape[1] - ddof, 0))))
    w = math.prod(weights.values())
    total = np.sum(w)
    freedom = total - ddof * (np.sum(w * weights["aweights"]) / total if "aweights" in weights else 1)
    x = (x - average(x, 1, w, keepdims=True)).astype(dtype, copy=False)
    return np.squeeze(divided(x @ (x * w).T.conj(), np.maximum(freedom, 0)))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviations = np.sqrt(np.diagonal(c))
    r = c / deviations[:, None] / deviations
    # Only rounding takes a correlation past 1, so taking that back must leave its derivatives alone.
    return r - (r - np.clip(r, -1, 1)).detach()
