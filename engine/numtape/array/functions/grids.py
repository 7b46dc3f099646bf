"""Arrays with a pattern: evenly spaced points, grids of them, powers, diagonals and triangles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.complex.linear import by_parts
from numtape.array.convert import AnyArray, as_array, as_tensor, result_type
from numtape.array.functions.common import checked, with_ndim
from numtape.array.lengths import arange, as_length, as_traced, at_least, is_dynamic, tri
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import message
from numtape.ir.dimensions import Size


@implements(np.linspace, complex=by_parts("start", "stop"))
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Any:
    num = as_length(num)
    if num < 0:
        raise ValueError(message(f"Number of samples, {num}, must be non-negative."))
    inexact = result_type(as_tensor(start), as_tensor(stop), 1.0)
    start, stop = (as_tensor(end).astype(inexact) for end in (start, stop))
    span = stop - start
    gaps = at_least(num - 1 if endpoint else num, 1)
    step = span / gaps
    counts = _counts(num, span.ndim)
    points = counts.astype(inexact) * step + start
    if endpoint:
        points = np.where(counts == gaps, stop, points)
    if dtype is not None:
        points = (np.floor(points) if np.issubdtype(dtype, np.integer) else points).astype(dtype, copy=False)
    points = np.moveaxis(points, 0, axis)
    if retstep:
        return points, (step if as_traced(num) > endpoint else np.nan)
    return points


def _counts(num: Size, ndim: int) -> AnyArray:
    """0, 1, 2 and so on, along a new axis before `ndim` others."""
    return arange(num)[(..., *[None] * ndim)]


@implements(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Tensor:
    if as_tensor(base).ndim:
        arrays = list(map(as_array, (start, stop, base)))
        start, stop, base = (with_ndim(x, max(x.ndim for x in arrays)) for x in arrays)
        base = np.expand_dims(base, axis)
    points: Tensor = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return points if dtype is None else points.astype(dtype, copy=False)


@implements(np.geomspace)
def geomspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, dtype: DTypeLike = None, axis: int = 0
) -> Tensor:
    start, stop = as_array(start), as_array(stop)
    inexact = result_type(start, stop, 1.0, np.dtype(dtype))
    start, stop = (checked(x.astype(inexact), x != 0, "Geometric sequence cannot include zero") for x in (start, stop))
    sign = np.sign(start)
    points = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    counts = _counts(points._dims[0], points.ndim - 1)
    if endpoint:
        points = np.where(counts == num - 1, stop, points)
    points = np.where(counts == 0, start, points)
    return np.moveaxis(points, 0, axis).astype(inexact if dtype is None else dtype, copy=False)


@implements(np.meshgrid, complex=SAME)
def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Sequence[Tensor]:
    if indexing not in ("xy", "ij"):
        raise ValueError(message("Valid values for `indexing` are 'xy' and 'ij'."))
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        as_array(x).reshape([-1 if k == axis else 1 for k in range(len(xi))]) for x, axis in zip(xi, axes, strict=True)
    ]
    grids = lines if sparse else np.broadcast_arrays(*lines)
    return tuple(grid.copy() for grid in grids) if copy else grids


@implements(np.vander, complex=SAME)
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    x = as_array(x)
    if x.ndim != 1:
        raise ValueError(message("x must be a one-dimensional array or sequence."))
    count = x._dims[0] if N is None else as_length(N)
    if count < 0:
        raise ValueError(message("negative dimensions are not allowed"))
    factors = np.where(arange(count) == 0, 1, x.astype(np.promote_types(x.dtype, int))[:, None])
    powers = np.cumprod(factors, axis=1)
    return powers if increasing else powers[:, ::-1].copy()


# Diagonals and triangles


@implements(np.diag, complex=by_parts())
def diag(v: ArrayLike, k: int = 0) -> Tensor:
    v = as_tensor(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(message("Input must be 1- or 2-d."))
    n = v._dims[0] + abs(k)
    if is_dynamic(v):
        matrix, places = np.zeros_like(v, shape=(n, n)), arange(v._dims[0])
        matrix[places + max(-k, 0), places + max(k, 0)] = v
        return matrix
    flat = np.zeros_like(v, shape=n * n)
    start = k if k >= 0 else -k * n
    flat[start :: n + 1][: len(v)] = v
    return flat.reshape(n, n)


@implements(np.diagflat, complex=by_parts())
def diagflat(v: ArrayLike, k: int = 0) -> Tensor:
    return diag(as_tensor(v).ravel(), k)


@implements(np.trace, complex=by_parts())
def trace(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None) -> Tensor:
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
implements(np.diag_indices_from, complex=SAME)(lambda arr: _diagonal_indices(arr))
implements(np.tril_indices_from, complex=SAME)(lambda arr, k=0: np.nonzero(_on_or_below(_matrix(arr), k)))
implements(np.triu_indices_from, complex=SAME)(lambda arr, k=0: np.nonzero(~_on_or_below(_matrix(arr), k - 1)))


def _diagonal_indices(a: Tensor) -> tuple[AnyArray, ...]:
    if a.ndim < 2 or any(n != a.shape[0] for n in a.shape):
        raise ValueError(message("the input must have at least two dimensions, all of equal length"))
    return (arange(a._dims[0]),) * a.ndim


def _matrix(a: Tensor) -> Tensor:
    if a.ndim != 2:
        raise ValueError(message("input array must be 2-d"))
    return a


def _on_or_below(m: Tensor, k: int) -> AnyArray:
    if m.ndim == 0:
        raise TypeError(message("a 0-d array has no triangles"))
    # A vector stands for the square matrix that has it in every row.
    return tri(m._dims[-min(m.ndim, 2)], m._dims[-1], k)
