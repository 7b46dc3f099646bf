"""`pad`. One axis after another is widened by joining its margins on, so the corners come from the later axes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.complex.linear import call_by_parts
from numtape.array.complexness import is_complex
from numtape.array.convert import as_array, as_tensor, holds_tensor
from numtape.array.functions.common import known
from numtape.array.functions.picking import picked
from numtape.array.functions.rearranging import laid_out_like
from numtape.array.keys import along
from numtape.array.registry import implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message, unsupported

_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}

#: The one option that each mode takes, and its default.
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {} for mode in ("empty", "edge", "wrap")},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}


def _complex_pad(array: ArrayLike, pad_width: object, mode: str = "constant", **options: object) -> object:
    if mode in ("maximum", "minimum", "median") or callable(mode):
        raise unsupported(f"np.pad of complex values with the mode {mode!r}")
    if not is_complex(array):
        raise unsupported("padding a real array with complex values", "Convert it with .astype(complex).")
    return call_by_parts(np.pad, (array, pad_width, mode), options, (0, "constant_values", "end_values"))


@implements(np.pad, complex=_complex_pad)
def pad(array: ArrayLike, pad_width: object, mode: str = "constant", **kwargs: object) -> Tensor:
    original = a = as_array(array)
    if callable(mode):
        raise unsupported("a function as the mode of numpy.pad", "Pad with zeros, and then assign the margins.")
    if mode not in _OPTIONS:
        raise ValueError(message(f"mode {mode!r} is not supported"))
    if strays := [name for name in kwargs if name not in _OPTIONS[mode]]:
        raise ValueError(message(f"unsupported keyword arguments for mode {mode!r}: {strays}"))
    option = next(iter((kwargs or _OPTIONS[mode]).values()), 0)
    settings = [(option, option)] * a.ndim if option is None or isinstance(option, str) else _pairs(option, a.ndim)
    for axis, widths in enumerate(_widths(pad_width, a.ndim)):
        if any(widths):
            a = _widened(a, axis, widths, mode, settings[axis])
    return laid_out_like(original, np.copy(a) if a is original else a)


def _pairs(value: ArrayLike, ndim: int) -> list[tuple[Any, Any]]:
    """What goes before and after along each axis."""
    both: Any = np.broadcast_to(as_tensor(value) if holds_tensor(value) else value, (max(ndim, 1), 2))
    return [(both[axis, 0], both[axis, 1]) for axis in range(ndim)]


def _widths(pad_width: object, ndim: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(ndim)]
    widths = np.asarray(known(pad_width, "the widths of numpy.pad"))
    if widths.dtype.kind != "i":
        raise TypeError(message("`pad_width` must be of integral type."))
    if np.any(widths < 0):
        raise ValueError(message("`pad_width` can't contain negative values"))
    return [(int(before), int(after)) for before, after in _pairs(widths, ndim)]


def _widened(a: Tensor, axis: int, widths: tuple[int, int], mode: Any, settings: tuple[Any, Any]) -> Tensor:
    extent = a.shape[axis]
    if extent == 0 and mode not in ("constant", "empty"):
        raise ValueError(message(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"))
    if mode in ("reflect", "symmetric") and settings[0] == "odd" and extent > 1:
        return _reflected_oddly(a, axis, widths, skip=int(mode == "reflect"))
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return picked(a, np.pad(np.arange(extent), widths, mode), axis)
    before = _margin(a, axis, widths[0], mode, settings[0])
    after = np.flip(_margin(np.flip(a, axis), axis, widths[1], mode, settings[1]), axis)
    return np.concatenate([before, a, after], axis)


def _margin(a: Tensor, axis: int, width: int, mode: str, setting: Any) -> Tensor:
    """What goes before `a`."""
    if mode == "linear_ramp":
        return np.linspace(setting, along(a, axis, 0), width, endpoint=False, dtype=a.dtype, axis=axis)
    value = setting
    if mode in _STATISTICS:
        length = None if setting is None else round(float(setting))
        if length is not None and length < 0:
            raise ValueError(message("`stat_length` can't contain negative values"))
        value = _STATISTICS[mode](along(a, axis, slice(length)), axis=axis, keepdims=True)
        value = np.round(value) if a.dtype.kind in "iu" else value
    return np.broadcast_to(as_tensor(value).astype(a.dtype), (*a.shape[:axis], width, *a.shape[axis + 1 :]))


def _reflected_oddly(a: Tensor, axis: int, widths: tuple[int, int], skip: int) -> Tensor:
    """Each end is reflected through its edge, a period at a time. `skip` is 1 if the edge is not repeated."""
    period = a.shape[axis] - skip
    for width in widths:
        for done in range(0, width, period):
            mirrored = np.flip(along(a, axis, slice(skip, skip + min(period, width - done))), axis)
            a = np.concatenate([(2 * along(a, axis, slice(1)) - mirrored).astype(a.dtype), a], axis)
        a = np.flip(a, axis)
    return a
