"""Differences, integrals and filters of sampled values."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numtape.array.convert import as_tensor, compute, result_type
from numtape.array.dispatch import implements
from numtape.array.functions.common import MISSING, along, as_array
from numtape.errors import message
from numtape.ops.correlate import Correlate
from numtape_kernels.scalar import FLOAT64


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = MISSING, append: Any = MISSING) -> Any:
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


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    a = as_array(ary).ravel()
    pieces = [as_array(piece).ravel() for piece in (to_begin, a[1:] - a[:-1], to_end) if piece is not None]
    return np.concatenate(pieces, dtype=a.dtype)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_tensor(y)
    k = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = as_tensor(x)
        dx = np.diff(x).reshape(-1, *[1] * (y.ndim - 1 - k)) if x.ndim == 1 else np.diff(x, axis=axis)
    return np.sum(dx * (along(y, k, slice(1, None)) + along(y, k, slice(-1))) / 2.0, axis)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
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


def _slopes(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    """Those of the parabola through each point and its neighbours. `spacing` is a step, or the coordinates."""
    if spacing.shape not in ((), (f.shape[axis],)):
        raise ValueError(message("distances must be scalars, or 1d and as long as the corresponding dimension"))
    if f.shape[axis] <= edge_order:
        raise ValueError(message("a numerical gradient needs at least edge_order + 1 elements along each axis"))

    def part(x: Any, start: int | None, stop: int | None) -> Any:
        return along(x, axis, slice(start, stop)) if np.ndim(x) else x

    steps, lean = spacing, 0.5
    if spacing.ndim:
        steps = np.diff(spacing.astype(result_type(spacing, 1.0))).reshape(
            [-1 if k == axis else 1 for k in range(f.ndim)]
        )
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
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    p = as_array(p)
    jumps = np.diff(p, axis=axis)
    dtype = result_type(jumps, period)
    half = period / 2 if dtype.kind == "f" else period // 2
    wrapped = (jumps + half) % period - half
    wrapped = np.where((wrapped == -half) & (jumps > 0) & (2 * half == period), half, wrapped)
    turns = np.where(abs(jumps) < (period / 2 if discont is None else discont), 0, wrapped - jumps)
    return (p + np.cumulative_sum(turns, axis=axis, include_initial=True)).astype(dtype, copy=False)


def _signals(a: Any, v: Any) -> list[Any]:
    signals = [as_array(a), as_array(v)]
    if any(x.ndim > 1 or not x.size for x in signals):
        raise ValueError(message("both arrays must be one-dimensional, and not empty"))
    return signals


def _correlated(a: Any, v: Any, mode: str) -> Any:
    """`v` is no longer than `a`."""
    n, width = len(a), len(v)
    ops = {
        "valid": Correlate(0, n - width + 1),
        "same": Correlate(width // 2, n),
        "full": Correlate(width - 1, n + width - 1),
    }
    if mode not in ops:
        raise ValueError(message(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})"))
    return compute(ops[mode], a, v, dtype=result_type(a, v))


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    if 0 in (np.ndim(a), np.ndim(v)):
        raise ValueError(message("both arrays must be one-dimensional"))
    a, v = _signals(a, v)
    return _correlated(a, v.conj(), mode) if len(a) >= len(v) else _correlated(v.conj(), a, mode)[::-1].copy()


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = (x.ravel() for x in _signals(a, v))
    return _correlated(a, v[::-1], mode) if len(a) >= len(v) else _correlated(v, a[::-1], mode)
