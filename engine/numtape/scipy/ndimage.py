"""The linear filters of `scipy.ndimage`, for Tensors. Each pads its input, and weighs the windows of that."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from numtape.array import Tensor
from numtape.array.convert import AnyArray
from numtape.array.types import ArrayLike, Axes
from numtape.errors import message, unsupported
from numtape.scipy._arguments import array_like, floats, implements_scipy

__all__ = [
    "convolve", "convolve1d", "correlate", "correlate1d", "gaussian_filter", "gaussian_filter1d", "laplace", "prewitt",
    "sobel", "uniform_filter", "uniform_filter1d",
]  # fmt: skip

#: One for all the axes, or one for each.
_Ints: TypeAlias = int | Sequence[int]
_Modes: TypeAlias = str | Sequence[str]

#: The mode of `np.pad` for each of SciPy's.
_PADDINGS: dict[str, Any] = {
    "reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap",
    "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant",
}  # fmt: skip


def _axes(axes: Axes, input: ArrayLike) -> tuple[int, ...]:
    return tuple(range(np.ndim(input))) if axes is None else normalize_axis_tuple(axes, np.ndim(input))


def _for_each(axes: Sequence[int], value: Any) -> list[Any]:
    values = [value] * len(axes) if isinstance(value, str) or not np.iterable(value) else list(value)
    if len(values) != len(axes):
        raise RuntimeError(message("sequence argument must have length equal to input rank"))
    return values


def _in_output(result: AnyArray, input: ArrayLike, output: Any) -> AnyArray:
    if isinstance(output, np.ndarray | Tensor):
        raise unsupported("an array as the output of a filter", "Assign the result: output[...] = result.")
    return result.astype(array_like(input).dtype if output is None else output)


def _filtered(
    input: ArrayLike, weights: ArrayLike, axes: Axes, output: Any, mode: str, cval: ArrayLike, origin: _Ints,
    is_convolution: bool = False,
) -> AnyArray:  # fmt: skip
    x, kernel, axes = floats(input), floats(weights), _axes(axes, input)
    if kernel.ndim != len(axes) or not kernel.size:
        raise RuntimeError(message(f"weights of shape {kernel.shape} do not fit the axes {axes}"))
    if mode not in _PADDINGS:
        raise RuntimeError(message("boundary mode not supported"))
    widths = [(0, 0)] * x.ndim
    for axis, size, shift in zip(axes, kernel.shape, _for_each(axes, origin), strict=True):
        if not 0 <= (before := size // 2 + shift) < size:
            raise ValueError(message(f"the origin {shift} lies outside a filter of {size} weights"))
        widths[axis] = (size - 1 - before, before) if is_convolution else (before, size - 1 - before)
    if not x.size:
        return _in_output(x, input, output)
    options: dict[str, Any] = {"constant_values": cval} if _PADDINGS[mode] == "constant" else {}
    windows = sliding_window_view(np.pad(x, widths, _PADDINGS[mode], **options), kernel.shape, axes)
    return _in_output(np.tensordot(windows, np.flip(kernel) if is_convolution else kernel, len(axes)), input, output)


@implements_scipy
def correlate1d(
    input: ArrayLike, weights: ArrayLike, axis: int = -1, output: Any = None, mode: str = "reflect",
    cval: ArrayLike = 0.0, origin: int = 0,
) -> AnyArray:  # fmt: skip
    return _filtered(input, weights, axis, output, mode, cval, origin)


@implements_scipy
def convolve1d(
    input: ArrayLike, weights: ArrayLike, axis: int = -1, output: Any = None, mode: str = "reflect",
    cval: ArrayLike = 0.0, origin: int = 0,
) -> AnyArray:  # fmt: skip
    return _filtered(input, weights, axis, output, mode, cval, origin, is_convolution=True)


@implements_scipy
def correlate(
    input: ArrayLike, weights: ArrayLike, output: Any = None, mode: str = "reflect", cval: ArrayLike = 0.0,
    origin: _Ints = 0, *, axes: Axes = None,
) -> AnyArray:  # fmt: skip
    return _filtered(input, weights, _ascending(axes, input), output, mode, cval, origin)


@implements_scipy
def convolve(
    input: ArrayLike, weights: ArrayLike, output: Any = None, mode: str = "reflect", cval: ArrayLike = 0.0,
    origin: _Ints = 0, *, axes: Axes = None,
) -> AnyArray:  # fmt: skip
    return _filtered(input, weights, _ascending(axes, input), output, mode, cval, origin, is_convolution=True)


def _ascending(axes: Axes, input: ArrayLike) -> tuple[int, ...]:
    """In any other order, SciPy pairs the axes with the origins in one way and with the weights in another."""
    if list(axes := _axes(axes, input)) != sorted(axes):
        raise unsupported("a filter whose axes are not in ascending order", "Transpose the weights instead.")
    return axes


@implements_scipy
def uniform_filter1d(
    input: ArrayLike, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: ArrayLike = 0.0,
    origin: int = 0,
) -> AnyArray:  # fmt: skip
    sums = correlate1d(input, np.ones(max(operator.index(size), 0)), axis, float, mode, cval, origin)
    return _in_output(sums / size, input, output)


@implements_scipy
def uniform_filter(
    input: ArrayLike, size: _Ints = 3, output: Any = None, mode: _Modes = "reflect", cval: ArrayLike = 0.0,
    origin: _Ints = 0, *, axes: Axes = None,
) -> AnyArray:  # fmt: skip
    result, axes = array_like(input), _axes(axes, input)
    for axis, width, edge, shift in zip(axes, *(_for_each(axes, x) for x in (size, mode, origin)), strict=True):
        if width > 1:
            result = uniform_filter1d(result, int(width), axis, output, edge, cval, shift)
    return _in_output(result, input, output)


@implements_scipy
def gaussian_filter1d(
    input: ArrayLike, sigma: Any, axis: int = -1, order: int = 0, output: Any = None, mode: str = "reflect",
    cval: ArrayLike = 0.0, truncate: float = 4.0, *, radius: int | None = None,
) -> AnyArray:  # fmt: skip
    """`sigma` has a derivative. It may be traced if `radius` is given."""
    if radius is None:
        radius = int(np.trunc(truncate * sigma + 0.5).astype(int))
    if radius < 0 or order < 0:
        raise ValueError(message(f"the radius and the order must not be negative, but are {radius} and {order}"))
    z = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(-0.5 * z * z)
    # Each derivative of the bell follows from the two before it, as Hermite's polynomials do.
    earlier, weights = 0.0, bell / np.sum(bell)
    for k in range(order):
        earlier, weights = weights, -(z * weights + k * earlier / sigma) / sigma
    return convolve1d(input, weights, axis, output, mode, cval)


@implements_scipy
def gaussian_filter(
    input: ArrayLike, sigma: Any, order: _Ints = 0, output: Any = None, mode: _Modes = "reflect",
    cval: ArrayLike = 0.0, truncate: float = 4.0, *, radius: _Ints | None = None, axes: Axes = None,
) -> AnyArray:  # fmt: skip
    result, axes = array_like(input), _axes(axes, input)
    options = (_for_each(axes, x) for x in (sigma, order, mode, radius))
    for axis, width, derivative, edge, reach in zip(axes, *options, strict=True):
        if isinstance(is_wide := width > 1e-15, Tensor):  # it may be traced
            blur = gaussian_filter1d(result, np.where(is_wide, width, 1), axis, derivative, output, edge, cval,
                                     truncate, radius=reach)  # fmt: skip
            result = np.where(is_wide, blur, result)
        elif is_wide:
            result = gaussian_filter1d(result, width, axis, derivative, output, edge, cval, truncate, radius=reach)
    return _in_output(result, input, output)


def _edges(input: ArrayLike, axis: int, output: Any, mode: _Modes, cval: ArrayLike, middle: int) -> AnyArray:
    """The central difference along one axis, smoothed along the others."""
    (axis,), axes = _axes(axis, input), _axes(None, input)
    modes = _for_each(axes, mode)
    result = correlate1d(input, [-1, 0, 1], axis, output, modes[axis], cval)
    for other in axes:
        if other != axis:
            result = correlate1d(result, [1, middle, 1], other, output, modes[other], cval)
    return result


@implements_scipy
def prewitt(
    input: ArrayLike, axis: int = -1, output: Any = None, mode: _Modes = "reflect", cval: ArrayLike = 0.0
) -> AnyArray:
    return _edges(input, axis, output, mode, cval, middle=1)


@implements_scipy
def sobel(
    input: ArrayLike, axis: int = -1, output: Any = None, mode: _Modes = "reflect", cval: ArrayLike = 0.0
) -> AnyArray:
    return _edges(input, axis, output, mode, cval, middle=2)


@implements_scipy
def laplace(
    input: ArrayLike, output: Any = None, mode: _Modes = "reflect", cval: ArrayLike = 0.0, *, axes: Axes = None
) -> AnyArray:
    axes = _axes(axes, input)
    pairs = zip(axes, _for_each(axes, mode), strict=True)
    terms = [correlate1d(input, [1, -2, 1], axis, output, edge, cval) for axis, edge in pairs]
    return functools.reduce(operator.add, terms) if terms else _in_output(array_like(input), input, output)
