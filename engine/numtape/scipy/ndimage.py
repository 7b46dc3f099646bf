"""The filters and interpolation of `scipy.ndimage`, for Tensors. A filter pads its input, and takes windows of that."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from numtape.array import Tensor, as_tensor, holds_tensor
from numtape.array.convert import AnyArray
from numtape.array.functions.common import checked, static_value
from numtape.array.lengths import arange, dims_of, grids
from numtape.array.types import ArrayLike, Axes
from numtape.errors import message, unsupported
from numtape.ops.special.ufuncs import cosdg, sindg
from numtape.scipy._arguments import array_like, floats, implements_scipy
from numtape.scipy._resampling import MARGINS, REACH, spline_values

__all__ = [
    "affine_transform", "convolve", "convolve1d", "correlate", "correlate1d", "gaussian_filter", "gaussian_filter1d",
    "gaussian_gradient_magnitude", "gaussian_laplace", "laplace", "map_coordinates", "maximum_filter", "median_filter",
    "minimum_filter", "prewitt", "rank_filter", "rotate", "shift", "sobel", "spline_filter", "spline_filter1d",
    "uniform_filter", "uniform_filter1d", "zoom",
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


def _output_dtype(input: ArrayLike, output: Any) -> np.dtype[Any]:
    if isinstance(output, np.ndarray | Tensor):
        raise unsupported("an array as the output of a filter", "Assign the result: output[...] = result.")
    return np.dtype(array_like(input).dtype if output is None else output)


def _in_output(result: AnyArray, input: ArrayLike, output: Any) -> AnyArray:
    return result.astype(_output_dtype(input, output))


def _check_mode(mode: str) -> None:
    if mode not in _PADDINGS:
        raise RuntimeError(message("boundary mode not supported"))


def _windows(
    x: AnyArray, shape: Sequence[int], axes: Sequence[int], mode: str, cval: ArrayLike, origin: _Ints,
    is_convolution: bool = False,
) -> AnyArray:  # fmt: skip
    """The neighbourhood of each element, in further axes."""
    if len(shape) != len(axes) or not all(shape):
        raise RuntimeError(message(f"weights of shape {shape} do not fit the axes {axes}"))
    _check_mode(mode)
    widths = [(0, 0)] * x.ndim
    for axis, size, offset in zip(axes, shape, _for_each(axes, origin), strict=True):
        if not 0 <= (before := size // 2 + offset) < size:
            raise ValueError(message(f"the origin {offset} lies outside a filter of {size} weights"))
        widths[axis] = (size - 1 - before, before) if is_convolution else (before, size - 1 - before)
    if x.size == 0:
        return x.reshape(*x.shape, *shape)
    options: dict[str, Any] = {"constant_values": cval} if _PADDINGS[mode] == "constant" else {}
    return sliding_window_view(np.pad(x, widths, _PADDINGS[mode], **options), tuple(shape), tuple(axes))


def _filtered(
    input: ArrayLike, weights: ArrayLike, axes: Axes, output: Any, mode: str, cval: ArrayLike, origin: _Ints,
    is_convolution: bool = False,
) -> AnyArray:  # fmt: skip
    kernel, axes = floats(weights), _axes(axes, input)
    windows = _windows(floats(input), kernel.shape, axes, mode, cval, origin, is_convolution)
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
    for axis, width, edge, offset in zip(axes, *(_for_each(axes, x) for x in (size, mode, origin)), strict=True):
        if width > 1:
            result = uniform_filter1d(result, int(width), axis, output, edge, cval, offset)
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


def _gaussian_slopes(input: ArrayLike, sigma: Any, order: int, axes: Axes, **options: Any) -> list[AnyArray]:
    axes = _axes(axes, input)
    orders = ([order * (other == axis) for other in axes] for axis in axes)
    return [gaussian_filter(input, sigma, each, axes=axes, **options) for each in orders]


@implements_scipy
def gaussian_laplace(
    input: ArrayLike, sigma: Any, output: Any = None, mode: _Modes = "reflect", cval: ArrayLike = 0.0, *,
    axes: Axes = None, **kwargs: Any,
) -> AnyArray:  # fmt: skip
    terms = _gaussian_slopes(input, sigma, 2, axes, output=output, mode=mode, cval=cval, **kwargs)
    return functools.reduce(operator.add, terms) if terms else _in_output(array_like(input), input, output)


@implements_scipy
def gaussian_gradient_magnitude(
    input: ArrayLike, sigma: Any, output: Any = None, mode: _Modes = "reflect", cval: ArrayLike = 0.0, *,
    axes: Axes = None, **kwargs: Any,
) -> AnyArray:  # fmt: skip
    terms = _gaussian_slopes(input, sigma, 1, axes, output=output, mode=mode, cval=cval, **kwargs)
    return _in_output(np.linalg.norm(np.stack(terms), axis=0) if terms else array_like(input), input, output)


# Filters that pick one of the neighbours


def _ranked(
    input: ArrayLike, rank_among: Callable[[int], int], size: _Ints | None = None, footprint: ArrayLike | None = None,
    output: Any = None, mode: str = "reflect", cval: ArrayLike = 0.0, origin: _Ints = 0, *, axes: Axes = None,
) -> AnyArray:  # fmt: skip
    axes = _ascending(axes, input)
    if size is None and footprint is None:
        raise RuntimeError(message("no footprint or filter size provided"))
    if not isinstance(mode, str):
        raise unsupported("this filter with a mode for each axis", "Filter one axis at a time.")
    chosen = np.ones(_for_each(axes, size)) if footprint is None else static_value(footprint, "a footprint")
    windows: Any = _windows(floats(input), np.shape(chosen), axes, mode, cval, origin)
    x = windows[(..., *np.nonzero(chosen))]
    if not -(count := x.shape[-1]) <= (rank := rank_among(count)) < count:
        raise RuntimeError(message("rank not within filter footprint size"))
    picked = np.min(x, -1) if rank == 0 else np.max(x, -1) if rank == -1 else np.sort(x)[..., rank]
    return _in_output(picked, input, output)


@implements_scipy
def minimum_filter(input: ArrayLike, *args: Any, **options: Any) -> AnyArray:
    return _ranked(input, lambda count: 0, *args, **options)


@implements_scipy
def maximum_filter(input: ArrayLike, *args: Any, **options: Any) -> AnyArray:
    return _ranked(input, lambda count: -1, *args, **options)


@implements_scipy
def median_filter(input: ArrayLike, *args: Any, **options: Any) -> AnyArray:
    return _ranked(input, lambda count: count // 2, *args, **options)


@implements_scipy
def rank_filter(input: ArrayLike, rank: int, *args: Any, **options: Any) -> AnyArray:
    return _ranked(input, lambda count: operator.index(rank), *args, **options)


# Interpolation


def _check_spline(order: int, mode: str, least: int = 0) -> None:
    _check_mode(mode)
    if not least <= order <= 5:
        raise RuntimeError(message("spline order not supported"))


def _rounded(result: AnyArray, input: ArrayLike, output: Any) -> AnyArray:
    """Interpolation rounds to an integer dtype, where a filter truncates."""
    if (dtype := _output_dtype(input, output)).kind in "iu":
        result = np.clip(np.trunc(result + np.copysign(0.5, result)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return result.astype(dtype)


@implements_scipy
def spline_filter1d(
    input: ArrayLike, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> AnyArray:
    """It is linear, so SciPy's own gives its matrix, or for a long axis its response to an impulse."""
    from scipy.ndimage import spline_filter1d as theirs  # slow to import

    _check_spline(order, mode)
    x = floats(input)
    if order < 2:
        return _in_output(x, input, output)
    if not holds_tensor(x):
        return _in_output(theirs(x, order, axis, float, mode), input, output)
    if x.shape[axis] <= 2 * REACH:
        matrix = theirs(np.eye(x.shape[axis]), order, -1, float, mode)
        return _in_output(np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis), input, output)
    response = theirs(np.arange(-REACH, REACH + 1) == 0, order)
    edge = {"reflect": mode, "grid-mirror": mode, "nearest": "reflect", "grid-wrap": mode}.get(mode, "mirror")
    return correlate1d(input, response, axis, output, edge)


@implements_scipy
def spline_filter(input: ArrayLike, order: int = 3, output: Any = np.float64, mode: str = "mirror") -> AnyArray:
    _check_spline(order, mode, least=2)
    result = array_like(input)
    for axis in range(result.ndim):
        result = spline_filter1d(result, order, axis, output, mode)
    return _in_output(result, input, output)


def _sampled(
    input: ArrayLike, coordinates: Sequence[Any], output: Any, order: int, mode: str, cval: ArrayLike, prefilter: bool,
    is_grid: bool = False,
) -> AnyArray:  # fmt: skip
    _check_spline(order, mode)
    x = floats(input)
    if not x.ndim or len(coordinates) != x.ndim:
        raise RuntimeError(message(f"{len(coordinates)} coordinates do not fit an input of shape {x.shape}"))
    if holds_tensor([*coordinates, cval]):
        x = as_tensor(x)
    if prefilter and order > 1:
        if margin := MARGINS.get(mode):
            x = np.pad(x, margin, "edge") if mode == "nearest" else np.pad(x, margin, constant_values=cval)
            coordinates = [along + margin for along in coordinates]
        x = spline_filter(x, order, float, mode)
    return _rounded(spline_values(x, coordinates, order, mode, cval, is_grid), input, output)


@implements_scipy
def map_coordinates(
    input: ArrayLike, coordinates: ArrayLike, output: Any = None, order: int = 3, mode: str = "constant",
    cval: ArrayLike = 0.0, prefilter: bool = True,
) -> AnyArray:  # fmt: skip
    if (points := floats(coordinates)).ndim < 2:
        raise RuntimeError(message("input and output rank must be > 0"))
    return _sampled(input, list(points), output, order, mode, cval, prefilter)


@implements_scipy
def shift(
    input: ArrayLike, shift: Any, output: Any = None, order: int = 3, mode: str = "constant", cval: ArrayLike = 0.0,
    prefilter: bool = True,
) -> AnyArray:  # fmt: skip
    shape = dims_of(input)
    lines = [arange(n) - floats(by) for n, by in zip(shape, _for_each(shape, shift), strict=True)]
    return _sampled(input, lines, output, order, mode, cval, prefilter, is_grid=True)


@implements_scipy
def zoom(
    input: ArrayLike, zoom: Any, output: Any = None, order: int = 3, mode: str = "constant", cval: ArrayLike = 0.0,
    prefilter: bool = True, *, grid_mode: bool = False,
) -> AnyArray:  # fmt: skip
    shape, lines = np.shape(input), []
    for n, factor in zip(shape, _for_each(shape, static_value(zoom, "the factor of a zoom")), strict=True):
        steps = np.arange(count := int(round(n * factor)))  # noqa: RUF046
        lines.append((steps + 0.5) * (n / max(count, 1)) - 0.5 if grid_mode else steps * ((n - 1) / max(count - 1, 1)))
    return _sampled(input, lines, output, order, mode, cval, prefilter, is_grid=True)


@implements_scipy
def affine_transform(
    input: ArrayLike, matrix: ArrayLike, offset: Any = 0.0, output_shape: Sequence[int] | None = None,
    output: Any = None, order: int = 3, mode: str = "constant", cval: ArrayLike = 0.0, prefilter: bool = True,
) -> AnyArray:  # fmt: skip
    linear, n = floats(matrix), np.ndim(input)
    shape = dims_of(input) if output_shape is None else tuple(map(operator.index, output_shape))
    if linear.shape == (n + 1, n + 1):
        is_affine = linear[n] == np.eye(n + 1)[n]
        linear = checked(linear[:n], is_affine, "the last row of a homogeneous matrix must be 0, ..., 0, 1")
    if linear.shape == (n, n + 1):
        linear, offset = linear[:, :n], linear[:, n]
    if linear.shape not in ((n,), (n, len(shape))):
        raise RuntimeError(message(f"an affine matrix of shape {linear.shape} does not fit the input and the output"))
    rows: list[Any] = list(zip(linear, map(floats, _for_each(range(n), offset)), strict=True))
    if linear.ndim == 1:
        coordinates = [arange(length) * scale + start for length, (scale, start) in zip(shape, rows, strict=True)]
    else:
        grid = grids(shape)
        coordinates = [sum(map(operator.mul, row, grid), start) for row, start in rows]
    return _sampled(input, coordinates, output, order, mode, cval, prefilter, is_grid=linear.ndim == 1)


@implements_scipy
def rotate(
    input: ArrayLike, angle: ArrayLike, axes: Sequence[int] = (1, 0), reshape: bool = True, output: Any = None,
    order: int = 3, mode: str = "constant", cval: ArrayLike = 0.0, prefilter: bool = True,
) -> AnyArray:  # fmt: skip
    """With `reshape` the angle decides the shape, and so cannot be traced."""
    x, plane = array_like(input), sorted(_axes(tuple(axes), input))
    if len(plane) != 2:
        raise ValueError(message("axes should contain exactly two values"))
    degrees = floats(static_value(angle, "the angle of a rotation with reshape=True") if reshape else angle)
    cosine, sine = cosdg(degrees), sindg(degrees)
    turn = np.stack([cosine, sine, -sine, cosine]).reshape(2, 2)
    before = np.array([x.shape[axis] for axis in plane])
    after = (np.abs(turn) @ before + 0.5).astype(int) if reshape else before
    offset = (before - 1) / 2 - turn @ ((after - 1) / 2)
    planes = np.moveaxis(x, plane, (-2, -1))
    options = output, order, mode, cval, prefilter
    turned = [affine_transform(each, turn, offset, after.tolist(), *options) for each in planes.reshape(-1, *before)]
    return np.moveaxis(np.stack(turned).reshape(*planes.shape[:-2], *after), (-2, -1), plane)
