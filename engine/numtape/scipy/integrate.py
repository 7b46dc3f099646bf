"""`scipy.integrate`'s rules for samples, for Tensors."""

from typing import Any

import numpy as np

from numtape.array import as_tensor, holds_tensor
from numtape.array.convert import AnyArray
from numtape.array.types import ArrayLike
from numtape.errors import message
from numtape.scipy._arguments import implements_scipy

__all__ = ["cumulative_trapezoid", "simpson", "trapezoid"]


@implements_scipy
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> AnyArray:
    y, widths = _samples(y, x, dx, axis)
    return np.sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@implements_scipy
def cumulative_trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1, initial: float | None = None
) -> AnyArray:
    y, widths = _samples(y, x, dx, axis)
    if y.shape[-1] == 0:
        raise ValueError(message("At least one point is required along `axis`."))
    if initial not in (None, 0):
        raise ValueError(message("`initial` must be `None` or `0`."))
    totals = np.cumsum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        totals = np.pad(totals, [*[(0, 0)] * (totals.ndim - 1), (1, 0)])
    return np.moveaxis(totals, -1, axis)


@implements_scipy
def simpson(y: ArrayLike, x: ArrayLike | None = None, *, dx: ArrayLike = 1.0, axis: int = -1) -> AnyArray:
    """Each two intervals take the parabola through their points. One that is left over takes that of the last three."""
    if (count := np.shape(_array(y))[axis]) < 3:
        return trapezoid(y, x, dx, axis)
    y, widths = _samples(y, x, dx, axis)
    widths = widths * np.ones_like(y, np.result_type(y.dtype, 1.0), shape=count - 1) if x is None else widths * 1.0
    end = (count - 1) // 2 * 2
    left, right = widths[..., 0:end:2], widths[..., 1:end:2]
    whole = left + right
    weights = 2 - _ratio(right, left), whole * _ratio(whole, left * right), 2 - _ratio(left, right)
    total = np.sum(whole / 6 * sum(weight * y[..., k : end + k : 2] for k, weight in enumerate(weights)), -1)
    left, right = widths[..., -2], widths[..., -1]
    last = _ratio(2 * right + 3 * left, left + right) * y[..., -1] + _ratio(right + 3 * left, left) * y[..., -2]
    left_over = right / 6 * (last - _ratio(right**2, left * (left + right)) * y[..., -3])
    return total + np.where(count % 2, 0, left_over)


def _array(value: ArrayLike) -> Any:
    return as_tensor(value) if holds_tensor(value) else np.asarray(value)


def _samples(y: ArrayLike, x: ArrayLike | None, dx: ArrayLike, axis: int) -> tuple[Any, Any]:
    """The samples and the widths of their intervals, each with the axis last."""
    y = np.moveaxis(_array(y), axis, -1)
    if x is None:
        return y, dx
    if (x := _array(x)).ndim > 1:
        x = np.moveaxis(x, axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(message("If given, length of x along axis must be the same as y."))
    return y, np.diff(x)


def _ratio(numerator: AnyArray, denominator: AnyArray) -> AnyArray:
    """As in SciPy, it is 0 where two points coincide."""
    return np.where(denominator == 0, 0, numerator / np.where(denominator == 0, 1, denominator))
