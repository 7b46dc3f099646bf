"""`scipy.fft` for Tensors. These are `np.fft`'s transforms with SciPy's parameters.

`overwrite_x` and `workers` change no result: the operand is never written, and one thread does the work.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import AnyArray
from numtape.array.registry import SAME, implements
from numtape.array.types import ArrayLike, Axes
from numtape.errors import unsupported
from numtape.scipy._arguments import implements_scipy

__all__ = [
    *("fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "rfft", "rfft2", "rfftn", "irfft", "irfft2", "irfftn"),
    *("hfft", "ihfft", "fftshift", "ifftshift"),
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
fftshift = implements("scipy.fft.fftshift", complex=SAME, ragged=SAME)(np.fft.fftshift)
ifftshift = implements("scipy.fft.ifftshift", complex=SAME, ragged=SAME)(np.fft.ifftshift)
