"""`np.fft`. As in NumPy, a transform along several axes is one along each in turn."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.complex.convert import as_complex, handles
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import implements
from numtape.array.functions.common import along
from numtape.array.registry import F
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.fourier import OPPOSITE, Fft, Fourier, Ifft, Irfft, Norm, Rfft


def _registered(function: Any) -> Callable[[F], F]:
    return lambda ours: handles(function)(implements(function)(ours))


def _norm(norm: Any) -> Norm:
    if norm not in (None, *OPPOSITE):
        raise ValueError(message(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".'))
    return norm or "backward"


def _fitted(a: Tensor, axis: int, extent: int) -> Any:
    """Cut, or padded with zeros."""
    if a.shape[axis] >= extent:
        return a if a.shape[axis] == extent else along(a, axis, slice(extent))
    missing = (*a.shape[:axis], extent - a.shape[axis], *a.shape[axis + 1 :])
    return np.concatenate([a, np.broadcast_to(a.dtype.type(0), missing)], axis)


def _transform(kind: type[Fourier], a: Any, n: Any, axis: int, norm: Any) -> Any:
    a = as_tensor(a)
    a = a if a.dtype.kind in "fc" else a.astype(float)
    axis = normalize_axis_index(axis, a.ndim)
    n = operator.index(n) if n is not None else 2 * (a.shape[axis] - 1) if kind is Irfft else a.shape[axis]
    if n < 1:
        raise ValueError(message(f"Invalid number of FFT data points ({n}) specified."))
    if kind is Rfft and isinstance(a, Complex):
        raise TypeError(message(f"rfft takes real values, not {a.dtype}.", "Use np.fft.fft, or take .real."))
    operand = _fitted(a if kind is Rfft else as_complex(a)._pairs, axis, n // 2 + 1 if kind is Irfft else n)
    result = compute(kind(n, axis - a.ndim, _norm(norm)), operand)
    return result if kind is Irfft else Complex(result)


def _along_each(
    last: type[Fourier], others: type[Fourier], a: Any, s: Any, axes: Any, norm: Any, *, backwards: bool = True
) -> Any:
    a = as_tensor(a)
    axes = list(range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes)
    lengths = [None] * len(axes) if s is None else list(s)
    if len(lengths) != len(axes):
        raise ValueError(message("Shape and axes have different lengths."))
    if not axes and last is not others:
        raise IndexError(message("a real transform needs an axis"))
    # The defaults are settled first, since an axis may be named twice.
    extents = [a.shape[axis] for axis in axes]
    lengths = [extent if n == -1 else n for n, extent in zip(lengths, extents, strict=True)]
    if s is None:
        lengths = [*extents[:-1], 2 * (extents[-1] - 1)] if last is Irfft else extents
    steps = list(zip([*[others] * (len(axes) - 1), last], lengths, axes, strict=False))
    for kind, n, axis in reversed(steps) if backwards else steps:
        a = _transform(kind, a, n, axis, norm)
    return a


def _register(name: str, kind: type[Fourier], others: type[Fourier]) -> None:
    @_registered(getattr(np.fft, name))
    def along_one(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
        return _transform(kind, a, n, axis, norm)

    @_registered(getattr(np.fft, name + "2"))
    def along_two(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
        return along_several(a, s, axes, norm)

    @_registered(getattr(np.fft, name + "n"))
    def along_several(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
        return _along_each(kind, others, a, s, axes, norm, backwards=kind is not Irfft)


_register("fft", Fft, Fft)
_register("ifft", Ifft, Ifft)
_register("rfft", Rfft, Fft)
_register("irfft", Irfft, Ifft)


@_registered(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _transform(Irfft, as_tensor(a).conj(), n, axis, OPPOSITE[_norm(norm)])


@_registered(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _transform(Rfft, a, n, axis, OPPOSITE[_norm(norm)]).conj()


def _shifted(x: Any, axes: Any, direction: int) -> Any:
    x = as_tensor(x)
    axes = range(x.ndim) if axes is None else axes if np.iterable(axes) else [axes]
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], tuple(axes))


implements(np.fft.fftshift)(lambda x, axes=None: _shifted(x, axes, 1))
implements(np.fft.ifftshift)(lambda x, axes=None: _shifted(x, axes, -1))
