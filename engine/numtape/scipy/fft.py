"""`scipy.fft` for Tensors. These are `np.fft`'s transforms with SciPy's parameters, and those made from them.

`overwrite_x` and `workers` change no result: the operand is never written, and one thread does the work.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import AnyArray
from numtape.array.lengths import arange, as_length
from numtape.array.registry import SAME, implements
from numtape.array.types import ArrayLike, Axes
from numtape.errors import message, unsupported
from numtape.scipy._arguments import implements_scipy

__all__ = [
    *("fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "rfft", "rfft2", "rfftn", "irfft", "irfft2", "irfftn"),
    *("hfft", "ihfft", "fftshift", "ifftshift"),
    *("dct", "idct", "dctn", "idctn", "dst", "idst", "dstn", "idstn"),
]


def _refuse(plan: object) -> None:
    if plan is not None:
        raise unsupported("a precomputed plan for an FFT", "Leave it out.")


def _along_one(transform: Any) -> Callable[..., AnyArray]:
    def function(
        x: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, overwrite_x: bool = False,
        workers: int | None = None, *, plan: None = None,
    ) -> AnyArray:  # fmt: skip
        _refuse(plan)
        return transform(x, n, axis, norm)

    function.__name__ = function.__qualname__ = transform.__name__
    return implements_scipy(function)


def _along_several(name: str, transform: Callable[..., AnyArray], default_axes: Axes = None) -> Callable[..., AnyArray]:
    def function(
        x: ArrayLike, s: int | Sequence[int] | None = None, axes: Axes = default_axes, norm: str | None = None,
        overwrite_x: bool = False, workers: int | None = None, *, plan: None = None,
    ) -> AnyArray:  # fmt: skip
        _refuse(plan)
        s = s if s is None or np.iterable(s) else [s]
        if axes is None:
            axes = tuple(range(-(np.ndim(x) if s is None else len(s)), 0))
        return transform(x, s, normalize_axis_tuple(axes, np.ndim(x)), norm)

    function.__name__ = function.__qualname__ = name
    return implements_scipy(function)


fft, ifft, rfft, irfft = map(_along_one, (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft))
hfft, ihfft = map(_along_one, (np.fft.hfft, np.fft.ihfft))
fft2, fftn = _along_several("fft2", np.fft.fftn, (-2, -1)), _along_several("fftn", np.fft.fftn)
ifft2, ifftn = _along_several("ifft2", np.fft.ifftn, (-2, -1)), _along_several("ifftn", np.fft.ifftn)
rfft2, rfftn = _along_several("rfft2", np.fft.rfftn, (-2, -1)), _along_several("rfftn", np.fft.rfftn)
irfft2, irfftn = _along_several("irfft2", np.fft.irfftn, (-2, -1)), _along_several("irfftn", np.fft.irfftn)
fftshift = implements("scipy.fft.fftshift", complex=SAME)(np.fft.fftshift)
ifftshift = implements("scipy.fft.ifftshift", complex=SAME)(np.fft.ifftshift)


# Cosine and sine transforms


class _Wave(NamedTuple):
    """Result `k` is the sum over `j` of `2 * x[j] * cos(pi * (k + row) * (j + column) / (n + excess))`, or of sines."""

    row: float
    column: float
    excess: int = 0
    #: The positions `j` whose terms count half.
    ends: tuple[int, ...] = ()


_COSINES = {1: _Wave(0, 0, -1, (0, -1)), 2: _Wave(0, 0.5), 3: _Wave(0.5, 0, 0, (0,)), 4: _Wave(0.5, 0.5)}
_SINES = {1: _Wave(1, 1, 1), 2: _Wave(1, 0.5), 3: _Wave(0.5, 1, 0, (-1,)), 4: _Wave(0.5, 0.5)}
_TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
#: The power of the period that divides a forward transform.
_NORMS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _wave_transform(
    x: Any, is_sine: bool, is_inverse: bool, type: int, n: int | None, axis: int, norm: str | None,
    orthogonalize: bool | None,
) -> AnyArray:  # fmt: skip
    if type not in _TRANSPOSED_TYPE or norm not in _NORMS:
        raise ValueError(message(f"there is no transform of type {type!r} with the norm {norm!r}"))
    waves = _SINES if is_sine else _COSINES
    wave, transposed = waves[type], waves[_TRANSPOSED_TYPE[type]]
    wave, transposed, power = (transposed, wave, 1 - _NORMS[norm]) if is_inverse else (wave, transposed, _NORMS[norm])
    x = np.moveaxis(x, axis, -1)
    n = x.shape[-1] if n is None else n
    if n < 1 or (half := n + wave.excess) < 1:
        raise ValueError(message(f"invalid number of data points ({n}) specified"))
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    if x.dtype.kind == "c" and is_orthogonal != (norm == "ortho"):
        raise unsupported("orthogonalize for complex values, where SciPy ignores it", "Transform each part.")
    # An FFT of the whole period, between two turns that move its frequencies and its points.
    j = arange(as_length(n))
    before = np.exp(-1j * math.pi / half * wave.row * j)
    after = np.exp(-1j * math.pi / half * (j + wave.row) * wave.column) * (2j if is_sine else 2) / (2 * half) ** power
    before[list(wave.ends)] *= math.sqrt(0.5) if is_orthogonal else 0.5
    after[list(transposed.ends)] *= math.sqrt(0.5) if is_orthogonal else 1

    def of_real(part: Any) -> Any:
        spectrum = np.fft.fft(part[..., :n] * before[: x.shape[-1]], 2 * half)
        return (spectrum[..., :n] * after).real

    result = of_real(x.real) + 1j * of_real(x.imag) if x.dtype.kind == "c" else of_real(x)
    return np.moveaxis(result.astype(x.dtype if x.dtype.kind in "fc" else float), -1, axis)


def _wave_functions(name: str) -> tuple[Callable[..., AnyArray], Callable[..., AnyArray]]:
    """The transform along one axis, and that along several."""
    kind = name.endswith("dst"), name.startswith("i")

    def one(
        x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None,
        overwrite_x: bool = False, workers: int | None = None, orthogonalize: bool | None = None,
    ) -> AnyArray:  # fmt: skip
        return _wave_transform(x, *kind, type, n, axis, norm, orthogonalize)

    def several(
        x: Any, type: int = 2, s: int | Sequence[int] | None = None, axes: Axes = None, norm: str | None = None,
        overwrite_x: bool = False, workers: int | None = None, orthogonalize: bool | None = None,
    ) -> AnyArray:  # fmt: skip
        sizes = None if s is None else np.atleast_1d(s).tolist()
        if axes is None:
            axes = tuple(range(-(np.ndim(x) if sizes is None else len(sizes)), 0))
        axes = normalize_axis_tuple(axes, np.ndim(x))
        for axis, n in zip(axes, sizes or [-1] * len(axes), strict=True):
            x = _wave_transform(x, *kind, type, None if n == -1 else n, axis, norm, orthogonalize)
        return x

    one.__name__ = one.__qualname__ = name
    several.__name__ = several.__qualname__ = f"{name}n"
    return implements_scipy(one), implements_scipy(several)


(dct, dctn), (idct, idctn), (dst, dstn), (idst, idstn) = map(_wave_functions, ("dct", "idct", "dst", "idst"))


# `scipy.fftpack` is the older interface. Its inverse cosine and sine transforms are not divided by the period.


def _undivided_inverse(transform: Callable[..., AnyArray]) -> Callable[..., AnyArray]:
    def inverse(x: ArrayLike, type: int = 2, *args: object, **kwargs: object) -> AnyArray:
        return transform(x, _TRANSPOSED_TYPE[type], *args, **kwargs)

    return inverse


_OLDER = {"fft": fft, "ifft": ifft, "fft2": fft2, "ifft2": ifft2, "fftn": fftn, "ifftn": ifftn, "dct": dct, "dst": dst}
for _name, _ours in {**_OLDER, "idct": _undivided_inverse(dct), "idst": _undivided_inverse(dst)}.items():
    implements(f"scipy.fftpack.{_name}", complex=SAME)(_ours)
