"""`scipy.stats` for Tensors: densities, in float64, with derivatives by the point and by every parameter."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, compute, holds_tensor
from numtape.array.convert import AnyArray, scalar_if_0d
from numtape.array.functions.common import checked
from numtape.array.lengths import dims_of, eye, is_dynamic, with_length
from numtape.array.types import ArrayLike
from numtape.errors import NeedsPython, message, unsupported
from numtape.ir.dimensions import Dim
from numtape.ops.require import Require
from numtape.ops.special import ufuncs as special
from numtape.ops.special.gamma import betaln
from numtape.scipy._arguments import applied, floats, quiet
from numtape.scipy._distributions import Continuous, Discrete, Family, Frozen, nan_unless
from numtape.scipy.linalg import solve_triangular

__all__ = [
    "bernoulli", "beta", "binom", "cauchy", "expon", "gamma", "laplace", "lognorm", "multivariate_normal", "norm",
    "poisson", "t", "uniform",
]  # fmt: skip


# Continuous distributions


def _norm(z: AnyArray) -> AnyArray:
    return -0.5 * z * z - math.log(math.tau) / 2


def _tail(function: np.ufunc, direction: int) -> Callable[..., AnyArray]:
    @quiet
    def method(self: Continuous, x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> AnyArray:
        x, loc, scale = map(floats, (x, loc, scale))
        return nan_unless(scale > 0, function((x - loc if direction > 0 else loc - x) / scale))

    return method


def _quantile(direction: int) -> Callable[..., AnyArray]:
    @quiet
    def method(self: Continuous, q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> AnyArray:
        q, loc, scale = map(floats, (q, loc, scale))
        return nan_unless(scale > 0, loc + direction * scale * special.ndtri(q))

    return method


class _Normal(Continuous):
    methods = (*Continuous.methods, "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
    cdf, sf = _tail(special.ndtr, 1), _tail(special.ndtr, -1)
    logcdf, logsf = _tail(special.log_ndtr, 1), _tail(special.log_ndtr, -1)
    ppf, isf = _quantile(1), _quantile(-1)


def _t(z: AnyArray, df: AnyArray) -> AnyArray:
    # SciPy's own betaln would lose digits for a plain `df` that is large.
    constant = -applied(betaln, 0.5 * df, np.float64(0.5)) - 0.5 * np.log(df)
    return np.where(df == np.inf, _norm(z), constant - 0.5 * (df + 1) * np.log1p(z * z / df))


def _cauchy(z: AnyArray) -> AnyArray:
    is_near = np.abs(z) < 1  # beyond, the square may overflow
    large = np.where(is_near, 1, np.abs(z))
    small = np.where(is_near, z, 1 / large)
    return -math.log(math.pi) - np.log1p(small * small) - 2 * np.log(large)


def _is_negative(z: AnyArray, *shapes: AnyArray) -> AnyArray:
    return z < 0


def _is_outside_unit(z: AnyArray, *shapes: AnyArray) -> AnyArray:
    return (z < 0) | (z > 1)


norm = _Normal("norm", _norm)
t = Continuous("t", _t)
cauchy = Continuous("cauchy", _cauchy)
laplace = Continuous("laplace", lambda z: -np.abs(z) - math.log(2))
expon = Continuous("expon", lambda z: -z, _is_negative)
uniform = Continuous("uniform", lambda z: 0 * z, _is_outside_unit)
gamma = Continuous("gamma", lambda z, a: special.xlogy(a - 1, z) - z - special.gammaln(a), _is_negative)
beta = Continuous(
    "beta",
    lambda z, a, b: special.xlog1py(b - 1, -z) + special.xlogy(a - 1, z) - special.betaln(a, b),
    _is_outside_unit,
)
lognorm = Continuous("lognorm", lambda z, s: _norm(np.log(z) / s) - np.log(z) - np.log(s), lambda z, s: z <= 0)


# Discrete distributions


def _log_choose(n: AnyArray, k: AnyArray) -> AnyArray:
    return special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))


def _binom_at_edge(k: AnyArray, n: AnyArray, p: AnyArray) -> tuple[AnyArray, AnyArray]:
    ways = np.exp(np.minimum(_log_choose(n, k), 700))  # any more would only turn a product of 0 into NaN
    return (p == 0) | (p == 1), ways * p**k * (1 - p) ** (n - k)


def _is_no_count(k: AnyArray, most: AnyArray | float = np.inf) -> AnyArray:
    return (k < 0) | (k > most) | (k > np.floor(k))


def _is_probability(p: AnyArray) -> AnyArray:
    return (p >= 0) & (p <= 1)


poisson = Discrete(
    "poisson",
    lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
    lambda k, mu: _is_no_count(k),
    lambda mu: mu >= 0,
    at_edge=lambda k, mu: (mu == 0, mu**k * np.exp(-mu - special.gammaln(k + 1))),
)
binom = Discrete(
    "binom",
    lambda k, n, p: _log_choose(n, k) + special.xlogy(k, p) + special.xlog1py(n - k, -p),
    lambda k, n, p: _is_no_count(k, n),
    lambda n, p: (n >= 0) & (n == np.floor(n)) & _is_probability(p),
    at_edge=_binom_at_edge,
)
bernoulli = Discrete(
    "bernoulli",
    lambda k, p: special.xlogy(k, p) + special.xlog1py(1 - k, -p),
    lambda k, p: _is_no_count(k, 1),
    _is_probability,
    at_edge=lambda k, p: ((p == 0) | (p == 1), np.where(k == 1, p, 1 - p)),
)


# The multivariate normal distribution

_POSITIVE = Require(np.linalg.LinAlgError, "Matrix is not positive definite")
#: SciPy takes an eigenvalue for zero if it is no more than this part of the largest.
_NEGLIGIBLE = 1e6 * float(np.finfo(float).eps)


class _MultivariateNormal(Family):
    name = "multivariate_normal"
    methods = ("logpdf", "pdf")

    def __call__(
        self, mean: ArrayLike | None = None, cov: Any = 1, allow_singular: bool = False, seed: object = None
    ) -> Frozen:
        """`seed` matters only to `rvs`, which raises."""
        return Frozen(self, (mean, cov, allow_singular), {})

    @quiet
    def logpdf(
        self, x: ArrayLike, mean: ArrayLike | None = None, cov: Any = 1, allow_singular: bool = False
    ) -> AnyArray:
        has_tensor = holds_tensor([x, mean, cov])
        allow_singular = allow_singular and not _is_covariance_object(cov)
        mean, cov = _mean_and_covariance(mean, cov)
        x, size = floats(x), mean.size
        (components,) = dims_of(mean)
        if isinstance(components, Dim) and x.ndim:  # if it is 1, SciPy takes a vector for several points
            x = with_length(as_tensor(x), -1, components, "the points and the mean differ in length", NeedsPython)
        offsets = (x[:, None] if x.ndim == 1 and components == 1 else x) - mean
        if offsets.shape[-1] != size:
            raise ValueError(message(f"points of shape {x.shape} do not have {size} components"))
        rows = as_tensor(offsets).reshape(math.prod(dims_of(offsets)[:-1]), components)
        if allow_singular:
            value = _on_the_range(rows, as_tensor(cov if cov.ndim == 2 else cov * eye(components)))
        else:
            squares, log_determinant = _mahalanobis(rows, as_tensor(cov))
            value = -0.5 * (size * math.log(math.tau) + log_determinant + squares)
        value = np.squeeze(value.reshape(dims_of(offsets)[:-1]))
        return scalar_if_0d(value if has_tensor else value.numpy())

    @quiet
    def pdf(self, x: ArrayLike, mean: ArrayLike | None = None, cov: Any = 1, allow_singular: bool = False) -> AnyArray:
        return np.exp(self.logpdf(x, mean, cov, allow_singular))


def _mahalanobis(offsets: Tensor, cov: Tensor) -> tuple[Any, Any]:
    """Each row's squared Mahalanobis length, and the logarithm of the covariance's determinant."""
    if cov.ndim < 2:
        variances = np.broadcast_to(compute(_POSITIVE, cov > 0, cov), offsets.shape[1:])
        return np.sum(offsets * (offsets / variances), axis=1), np.sum(np.log(variances))
    factor = np.linalg.cholesky(cov)
    white = solve_triangular(factor, offsets.T, lower=True, check_finite=False)
    return np.sum(white * white, axis=0), 2 * np.sum(np.log(np.diagonal(factor)))


def _on_the_range(offsets: Tensor, cov: Tensor) -> Any:
    """The log density of each row, for a covariance that may be singular. The cutoffs are SciPy's."""
    values, vectors = np.linalg.eigvalsh(cov), np.linalg.eigh(cov.detach()).eigenvectors
    cutoff = _NEGLIGIBLE * np.max(np.abs(values.detach()))
    values = checked(values, values >= -cutoff, "The input matrix must be symmetric positive semidefinite.")
    is_kept = values > cutoff
    log_volume = np.sum(np.where(is_kept, np.log(math.tau * np.where(is_kept, values, 1)), 0))
    # Unlike the vectors, the pseudo-inverse has a derivative where values are tied.
    squares = np.sum(offsets @ np.linalg.pinv(cov, _NEGLIGIBLE, hermitian=True) * offsets, axis=1)
    distance = np.linalg.norm(np.where(is_kept, 0, offsets.detach() @ vectors), axis=1)
    return np.where(distance >= 1e3 * cutoff, -np.inf, -0.5 * (log_volume + squares))


def _mean_and_covariance(mean: ArrayLike | None, cov: Any) -> tuple[AnyArray, AnyArray]:
    """A vector, and a covariance that is a number, a diagonal or a matrix. The rules are SciPy's."""
    if _is_covariance_object(cov):
        if cov.rank < cov.shape[-1]:
            raise unsupported(
                "a singular covariance that SciPy has factorized", "Pass the matrix itself, with allow_singular=True."
            )
        return np.broadcast_to(floats(0 if mean is None else mean), cov.shape[-1:]), floats(cov.covariance)
    cov = floats(1 if cov is None else cov)
    mean = np.zeros_like(cov, shape=dims_of(cov)[:1] if cov.ndim > 1 else 1) if mean is None else floats(mean)
    if mean.ndim == 1 and cov.ndim < 3 and (is_dynamic(mean) or is_dynamic(cov)):
        for axis in range(cov.ndim):
            cov = with_length(as_tensor(cov), axis, dims_of(mean)[0], "'cov' does not have the length of 'mean'")
        return mean, cov
    if mean.size == 1:
        return mean.reshape(1), cov.reshape(1)
    if mean.ndim != 1:
        raise ValueError(message(f"Array 'mean' must be a vector of length {mean.size}."))
    if cov.ndim > 2 or cov.shape != mean.shape * cov.ndim:
        raise ValueError(message(f"'cov' has shape {cov.shape}, but 'mean' is a vector of length {mean.size}."))
    return mean, cov


def _is_covariance_object(cov: object) -> bool:
    stats = sys.modules.get("scipy.stats")
    return stats is not None and isinstance(cov, stats.Covariance)


multivariate_normal = _MultivariateNormal()


# For capture


def equivalent(theirs: Any, method: str | None) -> Callable[..., Any] | None:
    """Ours for one of SciPy's distributions, or for a public method of one, which may be frozen."""
    if method is None:
        return _family_like(theirs)
    if method.startswith("_") and method != "__call__":
        return None
    return getattr(_family_like(theirs) or _frozen_like(theirs), method, None)


def _family_like(theirs: object) -> Any:
    """Matched by class, since SciPy gives each frozen distribution an instance of its own."""
    stats = sys.modules["scipy.stats"]
    return next((globals()[name] for name in __all__ if type(theirs) is type(getattr(stats, name))), None)


def _frozen_like(theirs: Any) -> Frozen | None:
    if type(theirs).__name__ == "multivariate_normal_frozen":
        return multivariate_normal(theirs.mean, theirs.cov_object)
    family = _family_like(getattr(theirs, "dist", None))
    return None if family is None else family(*theirs.args, **theirs.kwds)
