"""The compiled kernels under `scipy.interpolate`. Capture follows the Python around them, and so the classes work.

These names are SciPy's private ones. In a release that lacks one, its class takes no traced values.
"""

import math
from typing import Any

import numpy as np

from numtape.array import as_tensor
from numtape.array.functions.common import checked, static_value
from numtape.array.lengths import dims_of
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message, unsupported
from numtape.ir.dimensions import bound


def _pieces(edges: Tensor, x: Tensor) -> Any:
    """The interval of each point, in edges that ascend. The outer two go on for ever."""
    return np.searchsorted(edges[1:-1], x, "right") if bound(dims_of(edges)[0]) > 2 else np.zeros_like(x, int)


def _is_outside(x: Tensor, first: Tensor, last: Tensor) -> Any:
    return (x < first) | (x > last)


def _check_order(nu: int) -> None:
    if nu < 0:
        raise ValueError(message("Order of derivative cannot be negative"))


# Like any version, this and `_bilinear` return the result that SciPy writes into its argument `out`.
@implements("scipy.interpolate._ppoly.evaluate", complex=SAME)
def _piecewise_polynomial(c: Any, edges: Any, x: Any, nu: int, extrapolate: bool) -> Any:
    _check_order(nu)
    direction = np.where(edges[-1] >= edges[0], 1.0, -1.0)
    c, edges, x = map(as_tensor, (c, edges, x))
    piece = _pieces(direction * edges, direction * x)
    offset, total = (x - edges[piece])[:, None], np.zeros_like(x, float, shape=(x.shape[0], c.shape[2]))
    for power in reversed(range(nu, len(c))):
        total = total * offset + math.perm(power, nu) * c[-1 - power][piece]
    is_outside = _is_outside(direction * x, direction * edges[0], direction * edges[-1])
    return np.where((np.isnan(x) | (is_outside & (not extrapolate)))[:, None], np.nan, total)


@implements("scipy.interpolate._dierckx.evaluate_spline")
def _b_spline(t: Any, c: Any, k: int, x: Any, nu: int, extrapolate: bool) -> Any:
    """By de Boor's recurrence, whose first `nu` rounds take differences."""
    _check_order(nu)
    t, c, x = map(as_tensor, (t, c, x))
    edges = t[k : t.shape[0] - k]
    start = _pieces(edges, x)
    knots = [t[start + j][:, None] for j in range(2 * k + 1)]
    terms: list[Any] = [c[start + j] for j in range(k + 1)]
    for level in range(1, k + 1):
        for j in reversed(range(level, k + 1)):
            width = knots[j + k + 1 - level] - knots[j]
            slope = (terms[j] - terms[j - 1]) / np.where(width == 0, np.inf, width)
            along = (k + 1 - level) * slope if level <= nu else terms[j - 1] + (x[:, None] - knots[j]) * slope
            terms[j] = np.where(width == 0, 0, along)
    is_outside = _is_outside(x, edges[0], edges[-1]) & (not extrapolate)
    return np.where((np.isnan(x) | is_outside)[:, None], np.nan, terms[k] * (nu <= k))


@implements("scipy.interpolate._fitpack_impl.splev")
def _splev(x: ArrayLike, tck: Any, der: int = 0, ext: int = 0) -> Any:
    t, c, k = tck
    if np.ndim(c[0]):
        return [_splev(x, (t, part, k), der, ext) for part in c]
    if not 0 <= der <= k or ext not in (0, 1, 2, 3):
        raise ValueError(message(f"der={der} must lie between 0 and {k}, and ext={ext} between 0 and 3"))
    if der and ext == 3:
        raise unsupported("the derivative of a spline with ext=3", "Clip the points first.")
    points = as_tensor(x).astype(float).ravel()
    is_outside = _is_outside(points, t[k], t[-k - 1])
    if ext == 2:
        points = checked(points, ~is_outside, "Found x value not in the domain")
    elif ext == 3:
        points = np.where(is_outside, np.clip(points, t[k], t[-k - 1]), points)
    values = _b_spline(t, as_tensor(c)[:, None], k, points, der, extrapolate=True)[:, 0]
    return (np.where(is_outside, 0, values) if ext == 1 else values).reshape(np.shape(x))


@implements("scipy.interpolate.make_interp_spline")
def _interpolating_spline(
    x: ArrayLike, y: ArrayLike, k: int = 3, t: ArrayLike | None = None, bc_type: Any = None, axis: int = 0,
    check_finite: bool = True,
) -> Any:  # fmt: skip
    """Its coefficients are linear in `y`, so SciPy finds those for each unit vector."""
    from scipy.interpolate import make_interp_spline  # slow to import

    if bc_type not in (None, "not-a-knot", "natural", "clamped"):
        raise unsupported(f"make_interp_spline with bc_type={bc_type!r}", "Use CubicSpline.")
    sites, knots = (static_value(z, "the points or knots of make_interp_spline") for z in (x, t))
    values = np.moveaxis(as_tensor(y), axis, 0)
    if check_finite:
        values = checked(values, np.isfinite(values), "Array must not contain infs or nans.")
    spline = make_interp_spline(sites, np.eye(len(values)), k, knots, bc_type, check_finite=check_finite)
    # The public attribute may be a property that converts its value.
    vars(spline)["_c" if "_c" in vars(spline) else "c"] = np.tensordot(spline.c, values, 1)
    spline.axis = axis % values.ndim
    return spline


# Regular grids


@implements("scipy.interpolate._rgi._ndim_coords_from_arrays", joins_arrays=True)
def _coordinates(points: Any, ndim: int | None = None) -> Any:
    if isinstance(points, tuple) and len(points) > 1:
        return np.stack(np.broadcast_arrays(*map(as_tensor, points)), -1).astype(float)
    array = as_tensor(points[0] if isinstance(points, tuple) else points)
    return array.reshape(-1, ndim or 1) if array.ndim == 1 else array


@implements("scipy.interpolate._rgi.find_indices", joins_arrays=True)
def _cells(grid: Any, xi: ArrayLike) -> tuple[Tensor, Tensor]:
    cells, fractions = [], []
    for edges, x in zip(map(as_tensor, grid), as_tensor(xi), strict=True):
        cells.append(cell := as_tensor(_pieces(edges, x) - (len(edges) == 1)))
        fractions.append((x - edges[cell]) / (edges[cell + 1] - edges[cell]) if len(edges) > 1 else 0 * x)
    return np.stack(cells), np.stack(fractions)


@implements("scipy.interpolate._rgi.evaluate_linear_2d", complex=SAME, joins_arrays=True)
def _bilinear(values: ArrayLike, cells: Any, fractions: Any, grid: object) -> Any:
    table, (i, j), (u, v) = as_tensor(values), cells, fractions
    near, far = ((1 - v) * table[row, j] + v * table[row, j + 1] for row in (i, i + 1))
    return (1 - u) * near + u * far
