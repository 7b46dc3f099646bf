"""B-splines on a grid of unit spacing, with the boundaries of `scipy.ndimage`."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.types import ArrayLike
from numtape.scipy._arguments import quiet

#: How far SciPy extends an array for the modes that its spline filter cannot meet exactly.
MARGINS = {"nearest": 12, "grid-constant": 12}
#: Beyond this distance, a sample's share in a coefficient is below rounding, at every order.
REACH = 48

#: How the coefficients go on beyond an edge, where that is not "mirror".
_CONTINUATIONS = {"reflect": "reflect", "grid-mirror": "reflect", "grid-wrap": "grid-wrap", "nearest": "nearest"}


def _folded(x: Any, length: int, mode: str) -> Any:
    """The position that `x` stands for."""
    last = length - 1
    if mode == "nearest" or last == 0:
        inner = np.clip(x, 0, last)
    elif mode == "mirror":
        phase = x % (2 * last)
        # SciPy leaves the first cell past the end as it is, which decides how a half rounds at order 0.
        inner = np.where(phase >= last + (x > 0), 2 * last - phase, phase)
    elif mode == "wrap":
        inner = np.where(x < 0, last - -x % last, x % last)
    elif mode == "grid-wrap":
        inner = x % length
    else:
        phase = x % (2 * length)
        inner = np.where(phase >= length, 2 * length - 1 - phase, phase)
    return np.where((x < 0) | (x > last), inner, x)


def _weights(fraction: Any, order: int) -> list[Any]:
    """Cox and de Boor's recurrence, for the `order + 1` splines that are not zero in a cell."""
    weights = [np.ones_like(fraction)]
    for degree in range(1, order + 1):
        pairs = enumerate(itertools.pairwise([0, *weights, 0]))
        weights = [((degree - k + fraction) * a + (k + 1 - fraction) * b) / degree for k, (a, b) in pairs]
    return weights


def _taps(x: Any, length: int, order: int, mode: str) -> tuple[Any, Any]:
    """The positions and weights for each coordinate, along a new first axis."""
    if mode == "grid-constant":  # the array has a border of the fill value
        x, mode = x + 1, "nearest"
    if mode not in ("constant", "nearest"):
        x = _folded(x, length, mode)
    x = x if order % 2 else x + 0.5
    cell = np.floor(x)
    # Also for a coordinate that is huge or NaN, the positions must lie in the array.
    first = np.fmin(np.fmax(cell, -order - 1), length + order).astype(np.int64) - order // 2
    positions = np.stack([first + k for k in range(order + 1)])
    return _folded(positions, length, _CONTINUATIONS.get(mode, "mirror")), np.stack(_weights(x - cell, order))


@quiet
def spline_values(
    coefficients: Any, coordinates: Sequence[Any], order: int, mode: str, cval: ArrayLike, is_grid: bool
) -> Any:
    """At points, or with `is_grid` at all combinations of the coordinates, which takes one axis at a time."""
    shape, ndim = coefficients.shape, coefficients.ndim
    result = np.pad(coefficients, 1, constant_values=cval) if mode == "grid-constant" else coefficients
    taps = [_taps(x, length, order, mode) for x, length in zip(coordinates, result.shape, strict=True)]
    if is_grid:
        for positions, weights in taps:
            terms = np.expand_dims(weights, tuple(range(2, ndim + 1))) * result[positions]
            result = np.moveaxis(np.sum(terms, 0), 0, -1)
        coordinates = [x.reshape(-1, *[1] * (ndim - 1 - axis)) for axis, x in enumerate(coordinates)]
    else:
        spread = [[np.expand_dims(x, tuple(range(1, ndim - axis))) for x in pair] for axis, pair in enumerate(taps)]
        result = result[tuple(positions for positions, _ in spread)]
        for _, weights in spread:
            result = np.sum(weights * result, 0)
    if mode != "constant":
        return result
    is_inside = ((x >= 0) & (x <= length - 1) for x, length in zip(coordinates, shape, strict=True))
    return np.where(functools.reduce(operator.and_, is_inside), result, cval)
