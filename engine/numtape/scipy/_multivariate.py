"""The multivariate normal distribution."""

import math
import sys
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, compute, holds_tensor
from numtape.array.functions.common import scalar_if_0d
from numtape.errors import message, unsupported
from numtape.ops.require import Require
from numtape.scipy._arguments import floats, quiet
from numtape.scipy._distributions import Family, Frozen
from numtape.scipy.linalg import solve_triangular

_POSITIVE = Require(np.linalg.LinAlgError, "Matrix is not positive definite")


class MultivariateNormal(Family):
    name = "multivariate_normal"
    methods = ("logpdf", "pdf")

    def __call__(self, mean: Any = None, cov: Any = 1, allow_singular: bool = False, seed: Any = None) -> Frozen:
        """`seed` matters only to `rvs`, which raises."""
        return Frozen(self, (mean, cov, allow_singular), {})

    @quiet
    def logpdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
        has_tensor = holds_tensor([x, mean, cov])
        mean, cov = _parameters(mean, cov, allow_singular)
        x, size = floats(x), mean.size
        offsets = (x[:, None] if x.ndim == 1 and size == 1 else x) - mean
        if offsets.shape[-1] != size:
            raise ValueError(message(f"points of shape {x.shape} do not have {size} components"))
        squares, log_determinant = _measure(as_tensor(offsets.reshape(-1, size)), as_tensor(cov))
        value = -0.5 * (size * math.log(math.tau) + log_determinant + squares)
        value = np.squeeze(value.reshape(offsets.shape[:-1]))
        return scalar_if_0d(value if has_tensor else value.numpy())

    @quiet
    def pdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
        return np.exp(self.logpdf(x, mean, cov, allow_singular))


def _measure(offsets: Any, cov: Any) -> tuple[Any, Any]:
    """Each row's squared Mahalanobis length, and the logarithm of the covariance's determinant."""
    if cov.ndim < 2:
        variances = np.broadcast_to(compute(_POSITIVE, cov > 0, cov), offsets.shape[1:])
        return np.sum(offsets * (offsets / variances), axis=1), np.sum(np.log(variances))
    factor = np.linalg.cholesky(cov)
    white = solve_triangular(factor, offsets.T, lower=True, check_finite=False)
    return np.sum(white * white, axis=0), 2 * np.sum(np.log(np.diagonal(factor)))


def _parameters(mean: Any, cov: Any, allow_singular: bool) -> tuple[Any, Any]:
    """A vector, and a covariance that is a number, a diagonal or a matrix. The rules are SciPy's."""
    if allow_singular and not _is_covariance_object(cov):
        if holds_tensor(cov):
            raise unsupported("allow_singular=True for a covariance that is a Tensor", "Add a small diagonal instead.")
        import scipy.stats  # slow to import, and only this option needs it

        cov = scipy.stats.multivariate_normal(None if mean is None else np.zeros(np.shape(mean)), cov, True).cov_object
    if _is_covariance_object(cov):
        if cov.rank < cov.shape[-1]:
            raise unsupported("a singular covariance", "Add a small diagonal, or project onto its range.")
        return np.broadcast_to(floats(0 if mean is None else mean), cov.shape[-1:]), floats(cov.covariance)
    cov = floats(1 if cov is None else cov)
    mean = np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else floats(mean)
    if mean.size == 1:
        return mean.reshape(1), cov.reshape(1)
    if mean.ndim != 1:
        raise ValueError(message(f"Array 'mean' must be a vector of length {mean.size}."))
    if cov.ndim > 2 or cov.shape != mean.shape * cov.ndim:
        raise ValueError(message(f"'cov' has shape {cov.shape}, but 'mean' is a vector of length {mean.size}."))
    return mean, cov


def _is_covariance_object(cov: Any) -> bool:
    stats = sys.modules.get("scipy.stats")
    return stats is not None and isinstance(cov, stats.Covariance)
