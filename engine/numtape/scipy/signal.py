"""Convolutions and linear filters of `scipy.signal`, for Tensors."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from numtape.array import as_tensor, compute, holds_tensor
from numtape.array.convert import AnyArray
from numtape.array.escape import can_be_decided, is_traced
from numtape.array.functions.common import checked
from numtape.array.lengths import dims_of
from numtape.array.types import ArrayLike, Axes
from numtape.errors import message
from numtape.ir.dimensions import bounded
from numtape.ops.linalg.recursion import Recursion
from numtape.scipy._arguments import array_like, floats, implements_scipy

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "lfilter", "sosfilt"]

#: The mode of `np.pad` for each boundary.
_PADDINGS: dict[str, Any] = {
    "fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap", "symm": "symmetric",
    "symmetric": "symmetric",
}  # fmt: skip
#: With more weights than this, an FFT is cheaper than the sums.
_MOST_DIRECT = 128


def _operands(in1: ArrayLike, in2: ArrayLike, mode: str) -> tuple[Any, Any]:
    x, y = (as_tensor(z) if holds_tensor(z) else np.asarray(z) for z in (in1, in2))
    if x.ndim != y.ndim:
        raise ValueError(message("in1 and in2 should have the same dimensionality"))
    if mode not in ("full", "same", "valid"):
        raise ValueError(message("acceptable mode flags are 'valid', 'same', or 'full'"))
    return x, y


def _room(x: Any) -> int:
    """The most elements that it can have."""
    return math.prod(bounded(dims_of(x)))


def _is_long(x: Any) -> bool:
    """A loop cannot choose at each step. It takes the sums, which keep a NaN from spreading."""
    is_long = x.size > _MOST_DIRECT
    return (not is_traced(is_long) or can_be_decided(is_long)) and bool(is_long)


def _larger_first(x: Any, y: Any, axes: list[int]) -> tuple[Any, Any]:
    for first, second in (x, y), (y, x):
        if all(first.shape[k] >= second.shape[k] for k in axes):
            return first, second
    raise ValueError(message("For 'valid' mode, one must be at least as large as the other in every dimension"))


def _direct(x: Any, y: Any, mode: str, padding: Any = "constant", is_late: bool = False, **options: Any) -> AnyArray:
    """The convolution as sums. Of two middles that "same" could have, `is_late` takes the second."""
    if mode == "valid":
        x, y = _larger_first(x, y, list(range(x.ndim)))
    else:
        after = [n - 1 if mode == "full" else (n - 1 + is_late) // 2 for n in y.shape]
        widths = [(n - 1 if mode == "full" else n - 1 - k, k) for n, k in zip(y.shape, after, strict=True)]
        x = np.pad(x.astype(np.result_type(x, y)), widths, padding, **options)
    return np.tensordot(sliding_window_view(x, y.shape), np.flip(y), y.ndim)


@implements_scipy
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axes = None) -> AnyArray:
    x, y = _operands(in1, in2, mode)
    chosen = range(x.ndim) if axes is None else normalize_axis_tuple(axes, x.ndim)
    # Along an axis of length 1, a convolution is a product that broadcasts.
    along = [k for k in chosen if dims_of(x)[k] != 1 and dims_of(y)[k] != 1]
    if mode == "valid":
        x, y = _larger_first(x, y, along)
    if along:
        sizes = [x.shape[k] + y.shape[k] - 1 for k in along]
        periods = [_fast_length(n) for n in sizes]
        is_complex = "c" in (x.dtype.kind, y.dtype.kind)
        forward, back = (np.fft.fftn, np.fft.ifftn) if is_complex else (np.fft.rfftn, np.fft.irfftn)
        full = back(forward(x, periods, along) * forward(y, periods, along), periods, along)
    else:
        full = x * y
    kept = []
    for k, (n, m) in enumerate(zip(x.shape, y.shape, strict=True)):
        whole = n + m - 1 if k in along else full.shape[k]
        size = n if mode == "same" else n - m + 1 if mode == "valid" and k in along else whole
        kept.append(slice((whole - size) // 2, (whole - size) // 2 + size))
    return full[tuple(kept)].copy()


def _fast_length(n: int) -> int:
    import scipy.fft  # slow to import

    return n if is_traced(n) else scipy.fft.next_fast_len(n, real=True)


@implements_scipy
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> AnyArray:
    x, y = _operands(in1, in2, mode)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(message("Acceptable method flags are 'auto', 'direct', or 'fft'."))
    if mode == "valid":
        x, y = _larger_first(x, y, list(range(x.ndim)))
    is_inexact = np.result_type(x, y).kind in "fc"
    if is_inexact and method == "auto":
        method = "fft" if all(map(_is_long, sorted((x, y), key=_room))) else "direct"
    if not x.ndim or (is_inexact and method == "fft"):
        return fftconvolve(x, y, mode).astype(np.result_type(x, y))
    return _direct(y, x, mode) if mode == "full" and _room(y) > _room(x) else _direct(x, y, mode)


@implements_scipy
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> AnyArray:
    x, y = _operands(in1, in2, mode)
    return convolve(x, np.conj(np.flip(y)), mode, method)


def _in_a_plane(x: Any, y: Any, mode: str, boundary: str, fillvalue: ArrayLike, is_late: bool) -> AnyArray:
    if x.ndim != 2:
        raise ValueError(message("both inputs must be 2-D arrays"))
    if boundary not in _PADDINGS:
        raise ValueError(message(f"boundary must be one of {list(_PADDINGS)}, not {boundary!r}"))
    options: dict[str, Any] = {"constant_values": fillvalue} if _PADDINGS[boundary] == "constant" else {}
    return _direct(x, y, mode, _PADDINGS[boundary], is_late, **options)


@implements_scipy
def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: ArrayLike = 0
) -> AnyArray:
    return _in_a_plane(*_operands(in1, in2, mode), mode, boundary, fillvalue, is_late=False)


@implements_scipy
def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: ArrayLike = 0
) -> AnyArray:
    x, y = _operands(in1, in2, mode)
    result = _in_a_plane(x, np.conj(np.flip(y)), mode, boundary, fillvalue, is_late=True)
    is_swapped = mode == "valid" and y.size > x.size  # SciPy then conjugates the first
    return np.conj(result) if is_swapped else result


def _past_the_end(x: Any, taps: Any, extra: int) -> Any:
    """The convolution along the last axis, carried on for `extra` samples after `x` has ended."""
    padded = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (len(taps) - 1, extra)])
    return sliding_window_view(padded, len(taps), -1) @ taps[::-1]


@implements_scipy
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None) -> Any:
    given = [b, a, x] if zi is None else [b, a, x, zi]
    dtype = np.result_type(*[array_like(z).dtype for z in given])
    dtype = dtype if dtype.kind == "f" else np.dtype(float)
    forward, back = (np.atleast_1d(floats(z)) for z in (b, a))
    if forward.ndim != 1 or back.ndim != 1 or not (forward.size and back.size):
        raise ValueError(message("the coefficients b and a must be vectors, and not empty"))
    first = checked(back[0], back[0] != 0, "the first coefficient of a must not be zero")
    forward, back, samples = forward / first, back / first, np.moveaxis(floats(x), axis, -1)
    n, order = samples.shape[-1], max(len(forward), len(back)) - 1
    driven = _past_the_end(samples, forward, order)
    if zi is not None:
        state = np.moveaxis(floats(zi), axis, -1)
        if state.ndim != samples.ndim or state.shape[-1] != order:
            raise ValueError(message(f"zi needs the axes of x, with {order} delays along the filtered one"))
        driven = driven + np.pad(state, [*[(0, 0)] * (state.ndim - 1), (0, n)])
    y = driven[..., :n]
    if len(back) > 1:
        y = compute(Recursion(), np.broadcast_to(back, (*y.shape[:-1], len(back))), y)
        y = y if holds_tensor(given) else y.numpy()
    results = [y] if zi is None else [y, (driven - _past_the_end(y, back, order))[..., n:]]
    results = [np.moveaxis(z, -1, axis).astype(dtype) for z in results]
    return results[0] if zi is None else tuple(results)


@implements_scipy
def sosfilt(sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None) -> Any:
    sections: Any = np.atleast_2d(array_like(sos))
    if sections.ndim != 2 or sections.shape[1] != 6:
        raise ValueError(message("sos array must be shape (n_sections, 6)"))
    sections = checked(sections, sections[:, 3] == 1, "sos[:, 3] should be all ones")
    if zi is None:
        for section in sections:
            x = lfilter(section[:3], section[3:], x, axis)
        return x
    states = []
    for section, state in zip(sections, array_like(zi), strict=True):
        x, final = lfilter(section[:3], section[3:], x, axis, state)
        states.append(final)
    return x, np.stack(states)
