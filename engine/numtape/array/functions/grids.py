"""Evenly spaced points, grids of them, and their powers."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_array, as_tensor, result_type
from numtape.array.functions.common import with_ndim
from numtape.array.functions.guards import checked
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike, NDArray
from numtape.errors import message


@implements(np.linspace, complex=by_parts("start", "stop"))
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    num = operator.index(num)
    if num < 0:
        raise ValueError(message(f"Number of samples, {num}, must be non-negative."))
    inexact = result_type(as_tensor(start), as_tensor(stop), 1.0)
    start, stop = (as_tensor(end).astype(inexact) for end in (start, stop))
    span = stop - start
    gaps = num - 1 if endpoint else num
    step = span / gaps if gaps > 0 else span
    counts = _counts(num, span.ndim)
    points = counts.astype(inexact) * step + start
    if endpoint and num > 1:
        points = np.where(counts == gaps, stop, points)
    if dtype is not None:
        points = (np.floor(points) if np.issubdtype(dtype, np.integer) else points).astype(dtype, copy=False)
    points = np.moveaxis(points, 0, axis)
    return (points, step if gaps > 0 else np.nan) if retstep else points


def _counts(num: int, ndim: int) -> NDArray:
    """0, 1, 2 and so on, along a new axis before `ndim` others."""
    return np.arange(num).reshape(num, *[1] * ndim)


@implements(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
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
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    start, stop = as_array(start), as_array(stop)
    inexact = result_type(start, stop, 1.0, np.dtype(dtype))
    start, stop = (checked(x.astype(inexact), x != 0, "Geometric sequence cannot include zero") for x in (start, stop))
    sign = np.sign(start)
    points = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    counts = _counts(num, points.ndim - 1)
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
    count = len(x) if N is None else operator.index(N)
    if count < 0:
        raise ValueError(message("negative dimensions are not allowed"))
    factors = np.where(np.arange(count) == 0, 1, x.astype(np.promote_types(x.dtype, int))[:, None])
    powers = np.cumprod(factors, axis=1)
    return powers if increasing else powers[:, ::-1].copy()
