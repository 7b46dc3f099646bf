"""Differences, integrals, filters and interpolation of sampled values."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numtape.array.complex.linear import bilinear, by_parts
from numtape.array.convert import as_array, as_tensor, compute, result_type, scalar_if_0d
from numtape.array.functions.common import MISSING, checked
from numtape.array.keys import along
from numtape.array.lengths import arange, is_dynamic
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes
from numtape.errors import message
from numtape.ir.dimensions import maximum, minimum, positive
from numtape.ops.correlate import Correlate
from numtape_kernels.scalar import FLOAT64


@implements(np.diff, complex=by_parts("a", "prepend", "append"))
def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = MISSING, append: ArrayLike = MISSING
) -> ArrayLike:
    if n == 0:
        return a
    if n < 0:
        raise ValueError(message(f"order must be non-negative but got {n}"))
    a = as_tensor(a)
    if a.ndim == 0:
        raise ValueError(message("diff requires input that is at least one dimensional"))
    axis = normalize_axis_index(axis, a.ndim)
    pieces = [as_array(piece) for piece in (prepend, a, append) if piece is not MISSING]
    if len(pieces) > 1:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        a = np.concatenate([piece if piece.ndim else np.broadcast_to(piece, edge) for piece in pieces], axis)
    difference = np.not_equal if a.dtype.kind == "b" else np.subtract
    for _ in range(n):
        a = difference(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a


@implements(np.ediff1d, complex=by_parts("ary", "to_end", "to_begin"))
def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> Tensor:
    a = as_array(ary).ravel()
    pieces = [as_array(piece).ravel() for piece in (to_begin, a[1:] - a[:-1], to_end) if piece is not None]
    return np.concatenate(pieces, dtype=a.dtype)


@implements(np.trapezoid, complex=SAME)
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: float | Tensor = 1.0, axis: int = -1) -> Tensor:
    y = as_tensor(y)
    k = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = as_tensor(x)
        dx = np.diff(x).reshape(-1, *[1] * (y.ndim - 1 - k)) if x.ndim == 1 else np.diff(x, axis=axis)
    return np.sum(dx * (along(y, k, slice(1, None)) + along(y, k, slice(-1))) / 2.0, axis)


@implements(np.gradient, complex=by_parts())
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Tensor | tuple[Tensor, ...]:
    f = as_tensor(f)
    f = f.astype(FLOAT64) if f.dtype.kind in "iu" else f
    axes = tuple(range(f.ndim)) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [as_tensor(spacing) for spacing in varargs or [1.0]]
    if len(spacings) == 1 and spacings[0].ndim == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(message("gradient takes one scalar spacing, or one spacing for each axis"))
    if edge_order > 2:
        raise ValueError(message("'edge_order' greater than 2 not supported"))
    results = tuple(_slopes(f, k, spacing, edge_order) for k, spacing in zip(axes, spacings, strict=True))
    return results[0] if len(results) == 1 else results


def _slopes(f: Tensor, axis: int, spacing: Tensor, edge_order: int) -> Tensor:
    """Those of the parabola through each point and its neighbours. `spacing` is a step, or the coordinates."""
    if spacing.shape not in ((), (f.shape[axis],)):
        raise ValueError(message("distances must be scalars, or 1d and as long as the corresponding dimension"))
    if f.shape[axis] <= edge_order:
        raise ValueError(message("a numerical gradient needs at least edge_order + 1 elements along each axis"))

    def part(x: Tensor, start: int | None, stop: int | None) -> Tensor:
        return along(x, axis, slice(start, stop)) if np.ndim(x) else x

    steps = spacing
    lean: Any = 0.5
    if spacing.ndim:
        coordinates = spacing.astype(result_type(spacing, 1.0))
        steps = np.diff(coordinates).reshape([-1 if k == axis else 1 for k in range(f.ndim)])
        lean = part(steps, None, -1) / (part(steps, None, -1) + part(steps, 1, None))
    chords = (part(f, 1, None) - part(f, None, -1)) / steps
    first, last = part(chords, None, 1), part(chords, -1, None)
    if edge_order != 1:
        first = first - part(lean, None, 1) * (part(chords, 1, 2) - first)
        last = last + (1 - part(lean, -1, None)) * (last - part(chords, -2, -1))
    if spacing.ndim:
        inner = (1 - lean) * part(chords, None, -1) + lean * part(chords, 1, None)
    else:
        inner = (part(f, 2, None) - part(f, None, -2)) / (2.0 * spacing)
    return np.concatenate([first, inner, last], axis, dtype=f.dtype)


@implements(np.unwrap)
def unwrap(
    p: ArrayLike, discont: float | Tensor | None = None, axis: int = -1, *, period: float | Tensor = 2 * math.pi
) -> Tensor:
    p = as_array(p)
    jumps = np.diff(p, axis=axis)
    dtype = result_type(jumps, period)
    half = period / 2 if dtype.kind == "f" else period // 2
    wrapped = (jumps + half) % period - half
    wrapped = np.where((wrapped == -half) & (jumps > 0) & (2 * half == period), half, wrapped)
    turns = np.where(abs(jumps) < (period / 2 if discont is None else discont), 0, wrapped - jumps)
    return (p + np.cumulative_sum(turns, axis=axis, include_initial=True)).astype(dtype, copy=False)


def _signals(a: ArrayLike, v: ArrayLike) -> list[Tensor]:
    signals = [as_array(a), as_array(v)]
    if any(x.ndim > 1 or x.size == 0 for x in signals):
        raise ValueError(message("both arrays must be one-dimensional, and not empty"))
    return signals


def _correlated(a: Tensor, v: Tensor, mode: str) -> Tensor:
    """Unless the mode is "full", `v` is no longer than `a`."""
    (n,), (width,) = a._dims, v._dims
    ops = {
        "valid": Correlate(0, positive(n - width + 1)),
        "same": Correlate(width // 2, n),
        "full": Correlate(width - 1, positive(n + width - 1)),
    }
    if mode not in ops:
        raise ValueError(message(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})"))
    return compute(ops[mode], a, v, dtype=result_type(a, v))


def _part_of_full(a: Tensor, v: Tensor, mode: str, *, turns: bool) -> Tensor:
    """Either may be the longer. If that is `v`, `correlate` turns its result round, which moves the middle."""
    (n,), (width,) = a._dims, v._dims
    if mode not in ("same", "valid"):
        return _correlated(a, v, mode)
    short, long, full = minimum(n, width), maximum(n, width), _correlated(a, v, "full")
    if mode == "valid":
        return full[arange(long - short + 1, positive(short - 1))]
    shift = minimum(positive(width - n), 1) if turns else 0
    return full[arange(long, positive(short - 1 + shift) // 2)]


@implements(np.correlate, complex=bilinear(conjugated=1))
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    if 0 in (np.ndim(a), np.ndim(v)):
        raise ValueError(message("both arrays must be one-dimensional"))
    a, v = _signals(a, v)
    if is_dynamic(a) or is_dynamic(v):
        return _part_of_full(a, v.conj(), mode, turns=True)
    return _correlated(a, v.conj(), mode) if a.size >= v.size else _correlated(v.conj(), a, mode)[::-1].copy()


@implements(np.convolve, complex=bilinear())
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    a, v = (x.ravel() for x in _signals(a, v))
    if is_dynamic(a) or is_dynamic(v):
        return _part_of_full(a, v[::-1], mode, turns=False)
    return _correlated(a, v[::-1], mode) if a.size >= v.size else _correlated(v, a[::-1], mode)


@implements(np.interp, complex=by_parts("fp", "left", "right"))
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | Tensor | None = None,
) -> Tensor:
    x, xp, fp = (as_array(values).astype(FLOAT64, casting="safe", copy=False) for values in (x, xp, fp))
    if xp.ndim != 1 or fp.shape != xp.shape or xp.size == 0:
        raise ValueError(message("xp and fp must be one-dimensional, of the same length, and not empty"))
    if period is not None:
        period = abs(as_tensor(checked(period, period != 0, "period must be a non-zero value")))
        left = right = None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    with np.errstate(all="ignore"):  # what overflows outside the table is discarded
        inside = _on_segments(x, xp, fp) if xp._dims != (1,) else fp[0]
    result = np.where(x < xp[0], fp[0] if left is None else as_tensor(left), inside)
    result = np.where(x > xp[-1], fp[-1] if right is None else as_tensor(right), result)
    return scalar_if_0d(result)


def _on_segments(x: Tensor, xp: Tensor, fp: Tensor) -> Tensor:
    """A knot takes the slope on its right, and the last one that on its left."""
    start = np.searchsorted(xp[1:-1], x, "right")
    end = np.minimum(start + 1, xp.size - 1) if is_dynamic(xp) else start + 1  # it may be the only knot
    x0, x1, y0, y1 = xp[start], xp[end], fp[start], fp[end]
    slope = (y1 - y0) / (x1 - x0)
    from_start, from_end = slope * (x - x0) + y0, slope * (x - x1) + y1
    # The rest is NumPy's care for tables with infinities, NaNs or repeated knots.
    y = np.where((x == x1) | (np.isnan(from_start) & (x != x0)), from_end, from_start)
    level = np.where(x == x1, y1, y0)
    return np.where(np.isnan(y) & ((x == x0) | (x == x1) | ((y0 == y1) & ~np.isnan(x))), level, y)
