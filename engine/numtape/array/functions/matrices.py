"""Diagonals and triangles."""

import numpy as np

from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_tensor
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike, NDArray
from numtape.errors import message


@implements(np.diag, complex=by_parts())
def diag(v: ArrayLike, k: int = 0) -> Tensor:
    v = as_tensor(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(message("Input must be 1- or 2-d."))
    n = len(v) + abs(k)
    flat = np.zeros_like(v, shape=n * n)
    start = k if k >= 0 else -k * n
    flat[start :: n + 1][: len(v)] = v
    return flat.reshape(n, n)


@implements(np.diagflat, complex=by_parts())
def diagflat(v: ArrayLike, k: int = 0) -> Tensor:
    return diag(as_tensor(v).ravel(), k)


@implements(np.trace, complex=by_parts())
def trace(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Tensor:
    return np.sum(np.diagonal(as_tensor(a), offset, axis1, axis2), -1, dtype)


implements(np.linalg.trace, complex=by_parts())(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.tril, complex=by_parts())
def tril(m: ArrayLike, k: int = 0) -> Tensor:
    m = as_tensor(m)
    return np.where(_on_or_below(m, k), m, m.dtype.type(0))


@implements(np.triu, complex=by_parts())
def triu(m: ArrayLike, k: int = 0) -> Tensor:
    m = as_tensor(m)
    return np.where(_on_or_below(m, k - 1), m.dtype.type(0), m)


# These read only the shape, as in `K[np.diag_indices_from(K)] += jitter`.
implements(np.diag_indices_from, complex=SAME)(lambda arr: np.diag_indices_from(arr._layout.phantom()))
implements(np.tril_indices_from, complex=SAME)(lambda arr, k=0: np.tril_indices_from(arr._layout.phantom(), k))
implements(np.triu_indices_from, complex=SAME)(lambda arr, k=0: np.triu_indices_from(arr._layout.phantom(), k))


def _on_or_below(m: Tensor, k: int) -> NDArray:
    if m.ndim == 0:
        raise TypeError(message("a 0-d array has no triangles"))
    # A vector stands for the square matrix that has it in every row.
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)
