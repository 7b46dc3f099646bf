"""The compiled kernels under `stats.gaussian_kde` and `interpolate.RBFInterpolator`, by SciPy 1.17's private names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import as_tensor
from numtape.array.functions.common import static_value
from numtape.array.registry import implements
from numtape.array.types import ArrayLike, DTypeLike
from numtape.scipy.linalg import solve_triangular
from numtape.scipy.special import logsumexp


def _squared_distances(x: Any, y: Any) -> Any:
    return np.sum((x[:, None] - y) ** 2, -1)


def _log_bells(centres: ArrayLike, points: ArrayLike, cholesky: ArrayLike) -> Any:
    """The logarithm of a normal density, with a row for each point and a column for each centre."""
    factor = as_tensor(cholesky)
    x, y = (solve_triangular(factor, as_tensor(z).T, lower=True).T for z in (points, centres))
    return -0.5 * (_squared_distances(x, y) + len(factor) * np.log(2 * np.pi)) - np.sum(np.log(np.diagonal(factor)))


@implements("scipy.stats._stats.gaussian_kernel_estimate")
def _density(centres: ArrayLike, weights: ArrayLike, points: ArrayLike, cholesky: ArrayLike, dtype: DTypeLike) -> Any:
    return (np.exp(_log_bells(centres, points, cholesky)) @ weights).astype(dtype)


@implements("scipy.stats._stats.gaussian_kernel_estimate_log")
def _log_density(
    centres: ArrayLike, weights: ArrayLike, points: ArrayLike, cholesky: ArrayLike, dtype: DTypeLike
) -> Any:
    return logsumexp(_log_bells(centres, points, cholesky)[..., None], 1, weights).astype(dtype)


def _zero_at_centre(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda square: np.where(square == 0, 0, function(np.where(square == 0, 1, square)))


#: Of the square of the distance, so that the smooth ones are smooth at a site too.
_RADIAL: dict[str, Callable[[Any], Any]] = {
    "linear": _zero_at_centre(lambda square: -np.sqrt(square)),
    "thin_plate_spline": _zero_at_centre(lambda square: 0.5 * square * np.log(square)),
    "cubic": _zero_at_centre(lambda square: square * np.sqrt(square)),
    "quintic": _zero_at_centre(lambda square: -square * square * np.sqrt(square)),
    "multiquadric": lambda square: -np.sqrt(square + 1),
    "inverse_multiquadric": lambda square: 1 / np.sqrt(square + 1),
    "inverse_quadratic": lambda square: 1 / (square + 1),
    "gaussian": lambda square: np.exp(-square),
}


def _basis(x: Any, sites: Any, kernel: str, epsilon: Any, powers: Any, shift: Any, scale: Any) -> Any:
    """The radial functions and then the monomials, with a row for each point."""
    x, columns = as_tensor(x), []
    for exponents in static_value(powers, "the degree of RBFInterpolator").tolist():
        factors = np.repeat((x - shift) / scale, exponents, axis=1)
        columns.append(np.prod(factors, 1, keepdims=True))
    return np.concatenate([_RADIAL[kernel](epsilon**2 * _squared_distances(x, sites)), *columns], 1)


@implements("scipy.interpolate._rbfinterp_np._build_and_solve_system")
def _fit(sites: Any, values: Any, smoothing: Any, kernel: str, epsilon: Any, powers: Any, xp: object) -> Any:
    sites, values, extra = as_tensor(sites), as_tensor(values), len(powers)
    low, high = np.min(sites, 0), np.max(sites, 0)
    shift, scale = (high + low) / 2, np.where(high == low, 1, (high - low) / 2)
    rows = _basis(sites, sites, kernel, epsilon, powers, shift, scale)
    constraints = np.pad(rows[:, len(sites) :].T, [(0, 0), (0, extra)])
    system = np.concatenate([rows, constraints]) + np.diag(np.pad(as_tensor(smoothing), (0, extra)))
    return shift, scale, np.linalg.solve(system, np.pad(values, [(0, extra), (0, 0)]))


@implements("scipy.interpolate._rbfinterp_np.compute_interpolation")
def _interpolated(
    x: Any, sites: Any, kernel: str, epsilon: Any, powers: Any, shift: Any, scale: Any, coeffs: Any, xp: object
) -> Any:
    return _basis(x, sites, kernel, epsilon, powers, shift, scale) @ coeffs
