"""`scipy.stats` for Tensors: densities, in float64, with derivatives by the point and by every parameter."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from numtape.ops.special.beta import betaln
from numtape.scipy._arguments import applied, floats, quiet
from numtape.scipy._distributions import Continuous, Discrete, nan_unless
from numtape.scipy._multivariate import MultivariateNormal

__all__ = [
    "bernoulli", "beta", "binom", "cauchy", "expon", "gamma", "laplace", "lognorm", "multivariate_normal", "norm",
    "poisson", "t", "uniform",
]  # fmt: skip


def _norm(z: Any) -> Any:
    return -0.5 * z * z - math.log(math.tau) / 2


def _tail(function: Callable[[Any], Any], direction: int) -> Callable[..., Any]:
    @quiet
    def method(self: Any, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        x, loc, scale = map(floats, (x, loc, scale))
        return nan_unless(scale > 0, function((x - loc if direction > 0 else loc - x) / scale))

    return method


def _quantile(direction: int) -> Callable[..., Any]:
    @quiet
    def method(self: Any, q: Any, loc: Any = 0, scale: Any = 1) -> Any:
        q, loc, scale = map(floats, (q, loc, scale))
        return nan_unless(scale > 0, loc + direction * scale * special.ndtri(q))

    return method


class _Normal(Continuous):
    methods = (*Continuous.methods, "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
    cdf, sf = _tail(special.ndtr, 1), _tail(special.ndtr, -1)
    logcdf, logsf = _tail(special.log_ndtr, 1), _tail(special.log_ndtr, -1)
    ppf, isf = _quantile(1), _quantile(-1)


def _t(z: Any, df: Any) -> Any:
    # SciPy's own betaln would lose digits for a plain `df` that is large.
    constant = -applied(betaln, 0.5 * df, np.float64(0.5)) - 0.5 * np.log(df)
    return np.where(df == np.inf, _norm(z), constant - 0.5 * (df + 1) * np.log1p(z * z / df))


def _cauchy(z: Any) -> Any:
    is_near = np.abs(z) < 1  # beyond, the square may overflow
    large = np.where(is_near, 1, np.abs(z))
    small = np.where(is_near, z, 1 / large)
    return -math.log(math.pi) - np.log1p(small * small) - 2 * np.log(large)


def _log_choose(n: Any, k: Any) -> Any:
    return special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))


def _binom_at_edge(k: Any, n: Any, p: Any) -> tuple[Any, Any]:
    ways = np.exp(np.minimum(_log_choose(n, k), 700))  # any more would only turn a product of 0 into NaN
    return (p == 0) | (p == 1), ways * p**k * (1 - p) ** (n - k)


def _is_negative(z: Any, *shapes: Any) -> Any:
    return z < 0


def _is_outside_unit(z: Any, *shapes: Any) -> Any:
    return (z < 0) | (z > 1)


def _is_no_count(k: Any, most: Any = np.inf) -> Any:
    return (k < 0) | (k > most) | (k > np.floor(k))


def _is_probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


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

multivariate_normal = MultivariateNormal()
