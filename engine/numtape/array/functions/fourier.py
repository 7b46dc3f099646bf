"""`np.fft`. As in NumPy, a transform along several axes is one along each in turn."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.complex.convert import as_complex
from numtape.array.complex.linear import by_parts
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, compute
from numtape.array.functions.common import as_ints
from numtape.array.keys import along
from numtape.array.lengths import as_size, as_traced, with_length
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, ShapeLike
from numtape.errors import message
from numtape.ir.dimensions import Size, positive
from numtape.ops.fourier import OPPOSITE, Fft, Fourier, Ifft, Irfft, Norm, Rfft

_Ints: TypeAlias = Sequence[int] | None


def _norm(norm: Norm | None) -> Norm:
    if norm not in (None, *OPPOSITE):
        raise ValueError(message(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".'))
    return norm or "backward"


def _fitted(a: Tensor, axis: int, extent: Size) -> Tensor:
    """Cut, or padded with zeros."""
    if a._dims[axis] == extent:
        return a
    pieces = [along(a, axis, slice(extent))]
    if (count := positive(extent - a._dims[axis])) != 0:
        pieces.append(np.broadcast_to(as_tensor(a.dtype.type(0)), (*a._dims[:axis], count, *a._dims[axis + 1 :])))
    return with_length(np.concatenate(pieces, axis) if pieces[1:] else pieces[0], axis, extent, "it was not fitted")


def _transform(kind: type[Fourier], a: ArrayLike, n: int | None, axis: int, norm: Norm | None) -> Tensor:
    a = as_tensor(a)
    a = a if a.dtype.kind in "fc" else a.astype(float)
    axis = normalize_axis_index(axis, a.ndim)
    if n is None:
        n = 2 * (a._dims[axis] - 1) if kind is Irfft else a._dims[axis]
    n = as_size(n)
    if as_traced(n) < 1:
        raise ValueError(message(f"Invalid number of FFT data points ({n}) specified."))
    n = positive(n)
    if kind is Rfft and isinstance(a, Complex):
        raise TypeError(message(f"rfft takes real values, not {a.dtype}.", "Use np.fft.fft, or take .real."))
    operand = _fitted(a if kind is Rfft else as_complex(a)._pairs, axis, n // 2 + 1 if kind is Irfft else n)
    result = compute(kind(n, axis - a.ndim, _norm(norm)), operand)
    return result if kind is Irfft else Complex(result)


def _along_each(
    last: type[Fourier], others: type[Fourier], a: ArrayLike, s: _Ints, axes: _Ints, norm: Norm | None
) -> Tensor:
    a = as_tensor(a)
    if axes is None:
        axes = range(-a.ndim if s is None else -len(s), 0)
    axes = list(axes)
    lengths: Sequence[int | None] = [None] * len(axes) if s is None else list(s)
    if len(lengths) != len(axes):
        raise ValueError(message("Shape and axes have different lengths."))
    if not axes and last is not others:
        raise IndexError(message("a real transform needs an axis"))
    # The defaults are filled in first, since an axis may be named twice.
    extents = [a._dims[axis] for axis in axes]
    lengths = [extent if n == -1 else n for n, extent in zip(lengths, extents, strict=True)]
    if s is None:
        lengths = [*extents[:-1], 2 * (extents[-1] - 1)] if last is Irfft else extents
    steps = list(zip([*[others] * (len(axes) - 1), last], lengths, axes, strict=False))
    if last is not Irfft:  # that one must come last, since it gives real values
        steps.reverse()
    for kind, n, axis in steps:
        a = _transform(kind, a, n, axis, norm)
    return a


def _transforms(name: str, kind: type[Fourier], others: type[Fourier]) -> None:
    """Define the entries for one axis, for two and for any number. `kind` is the op for the last of them."""

    @implements(getattr(np.fft, name), complex=SAME)
    def along_one(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm | None = None) -> Tensor:
        return _transform(kind, a, n, axis, norm)

    @implements(getattr(np.fft, name + "2"), complex=SAME)
    def along_two(a: ArrayLike, s: _Ints = None, axes: _Ints = (-2, -1), norm: Norm | None = None) -> Tensor:
        return along_several(a, s, axes, norm)

    @implements(getattr(np.fft, name + "n"), complex=SAME)
    def along_several(a: ArrayLike, s: _Ints = None, axes: _Ints = None, norm: Norm | None = None) -> Tensor:
        return _along_each(kind, others, a, s, axes, norm)


_transforms("fft", Fft, Fft)
_transforms("ifft", Ifft, Ifft)
_transforms("rfft", Rfft, Fft)
_transforms("irfft", Irfft, Ifft)


@implements(np.fft.hfft, complex=SAME)
def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm | None = None) -> Tensor:
    return _transform(Irfft, as_tensor(a).conj(), n, axis, OPPOSITE[_norm(norm)])


@implements(np.fft.ihfft, complex=SAME)
def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm | None = None) -> Tensor:
    return _transform(Rfft, a, n, axis, OPPOSITE[_norm(norm)]).conj()


def _shifted(x: ArrayLike, axes: ShapeLike | None, direction: int) -> Tensor:
    x = as_tensor(x)
    axes = as_ints(range(x.ndim) if axes is None else axes)
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)


implements(np.fft.fftshift, complex=by_parts())(lambda x, axes=None: _shifted(x, axes, 1))
implements(np.fft.ifftshift, complex=by_parts())(lambda x, axes=None: _shifted(x, axes, -1))
