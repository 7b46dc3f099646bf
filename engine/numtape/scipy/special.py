"""`scipy.special` for Tensors. Its ufuncs dispatch by themselves, so those are SciPy's own objects."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, compute, dims_of, holds_tensor, is_weak
from numtape.array.complex.convert import Parts, from_parts
from numtape.array.convert import AnyArray, scalar_if_0d
from numtape.array.functions.common import static_value
from numtape.array.functions.reductions import axes_of, may_be_empty
from numtape.array.lengths import is_dynamic
from numtape.array.registry import Entry, define, implements
from numtape.array.types import ArrayLike, Axes
from numtape.errors import unsupported
from numtape.ops.guards import weighted
from numtape.ops.linear import StopGradient
from numtape.ops.special import evaluated
from numtape.ops.special.polygamma import polygamma as polygamma_op
from numtape.ops.special.ufuncs import (
    airy,
    beta,
    betainc,
    betaincc,
    betaincinv,
    betaln,
    binom,
    boxcox,
    boxcox1p,
    cbrt,
    chdtr,
    chdtrc,
    cosdg,
    dawsn,
    digamma,
    ellipe,
    ellipk,
    entr,
    erf,
    erfc,
    erfcinv,
    erfcx,
    erfi,
    erfinv,
    eval_chebyt,
    eval_chebyu,
    eval_gegenbauer,
    eval_genlaguerre,
    eval_hermite,
    eval_hermitenorm,
    eval_jacobi,
    eval_laguerre,
    eval_legendre,
    exp1,
    exp2,
    exp10,
    expi,
    expit,
    expm1,
    exprel,
    fresnel,
    gamma,
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    gammaln,
    gammasgn,
    huber,
    hyp1f1,
    hyp2f1,
    i0,
    i0e,
    i1,
    i1e,
    iv,
    ive,
    j0,
    j1,
    jv,
    k0,
    k1,
    kv,
    kve,
    log1p,
    log_expit,
    log_ndtr,
    loggamma,
    logit,
    ndtr,
    ndtri,
    pdtr,
    pdtrc,
    psi,
    rel_entr,
    sici,
    sindg,
    stdtr,
    stdtrit,
    voigt_profile,
    wofz,
    wrightomega,
    xlog1py,
    xlogy,
    y0,
    y1,
    yv,
)
from numtape.scipy._arguments import applied, array_like, floats, implements_scipy, quiet

__all__ = [
    "airy",
    "beta",
    "betainc",
    "betaincc",
    "betaincinv",
    "betaln",
    "binom",
    "boxcox",
    "boxcox1p",
    "cbrt",
    "chdtr",
    "chdtrc",
    "cosdg",
    "dawsn",
    "digamma",
    "ellipe",
    "ellipk",
    "entr",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfi",
    "erfinv",
    "eval_chebyt",
    "eval_chebyu",
    "eval_gegenbauer",
    "eval_genlaguerre",
    "eval_hermite",
    "eval_hermitenorm",
    "eval_jacobi",
    "eval_laguerre",
    "eval_legendre",
    "exp1",
    "exp2",
    "exp10",
    "expi",
    "expit",
    "expm1",
    "exprel",
    "fresnel",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammainccinv",
    "gammaincinv",
    "gammaln",
    "gammasgn",
    "huber",
    "hyp1f1",
    "hyp2f1",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "iv",
    "ive",
    "j0",
    "j1",
    "jv",
    "k0",
    "k1",
    "kv",
    "kve",
    "lambertw",
    "log1p",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "loggamma",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "pdtr",
    "pdtrc",
    "polygamma",
    "psi",
    "rel_entr",
    "sici",
    "sindg",
    "softmax",
    "spherical_jn",
    "spherical_yn",
    "stdtr",
    "stdtrit",
    "voigt_profile",
    "wofz",
    "wrightomega",
    "xlog1py",
    "xlogy",
    "y0",
    "y1",
    "yv",
]  # fmt: skip


def _evaluated(op: evaluated.Evaluated, *operands: Tensor) -> Tensor:
    # For a whole order SciPy has a loop of its own, which takes an integer beside floats.
    return compute(op, *np.broadcast_arrays(*operands), dtype=operands[-1].dtype)


def _analytic(function: evaluated.Analytic, *operands: Tensor) -> Parts:
    return Parts(_evaluated(function.real, *operands), _evaluated(function.imag, *operands))


def _several(ops: list[evaluated.Evaluated], x: Tensor) -> tuple[Tensor, ...]:
    return tuple(_evaluated(op, x) for op in ops)


for _function, _ops in evaluated.SEVERAL.items():
    implements(_function)(functools.partial(_several, _ops))
for _function, _op in evaluated.EVALUATED.items():
    implements(_function)(functools.partial(_evaluated, _op))
define(Entry(complex=lambda z: _analytic(evaluated.wofz, z.re, z.im)), wofz)


@implements(huber)
def _huber(delta: Tensor, r: Tensor) -> Tensor:
    loss = np.where(np.abs(r) <= delta, 0.5 * r * r, delta * (np.abs(r) - 0.5 * delta))
    return np.where(delta < 0, np.inf, loss)[()]


def _as_floats(value: ArrayLike) -> Tensor:
    return as_tensor(floats(value))


@implements_scipy
def lambertw(z: ArrayLike, k: ArrayLike = 0, tol: float = 1e-8) -> AnyArray:
    """The solution of `w * exp(w) == z` on the branch `k`. It is complex, even where `z` is real."""
    w = from_parts(*_analytic(evaluated.lambertw, *map(_as_floats, (np.real(z), np.imag(z), k, tol))))
    return w if holds_tensor([z, k]) else scalar_if_0d(w.numpy())


def _spherical(op: evaluated.Evaluated) -> Callable[..., AnyArray]:
    def function(n: ArrayLike, z: ArrayLike, derivative: bool = False) -> AnyArray:
        order, x = map(_as_floats, (n, z))
        if derivative:
            value = (order * function(abs(order - 1), x) - (order + 1) * function(order + 1, x)) / (2 * order + 1)
        else:
            value = _evaluated(op, order, x)
        return value if holds_tensor([n, z]) else scalar_if_0d(as_tensor(value).numpy())

    function.__name__ = function.__qualname__ = op.name
    return implements_scipy(function)


spherical_jn, spherical_yn = map(_spherical, (evaluated.spherical_jn, evaluated.spherical_yn))


@implements_scipy
def polygamma(n: ArrayLike, x: ArrayLike) -> AnyArray:
    """The `n`th derivative of digamma. The orders `n` are whole numbers, and cannot be traced."""
    orders, x = np.asarray(static_value(n, "the order of polygamma")), floats(x)
    if not np.all(np.isfinite(orders) & (orders >= 0) & (orders == np.floor(orders))):
        raise unsupported("polygamma of an order that is not one of 0, 1, 2 and so on")
    if orders.ndim == 0:
        return applied(polygamma_op(int(orders)), x)
    result: AnyArray = np.zeros(np.broadcast_shapes(orders.shape, x.shape))
    for order in np.unique(orders):
        result = np.where(orders == order, applied(polygamma_op(int(order)), x), result)
    return result


@implements_scipy
@quiet
def softmax(x: ArrayLike, axis: Axes = None) -> AnyArray:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    x = _inexact(x)
    weights = np.exp(x - _constant(np.max(x, axis=axis, keepdims=True)))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@implements_scipy
@quiet
def log_softmax(x: ArrayLike, axis: Axes = None) -> AnyArray:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    x = _inexact(x)
    shifted = x - _shift(np.max(x, axis=axis, keepdims=True))
    return shifted - _log_of_sum(shifted, axis)


@implements_scipy
@quiet
def logsumexp(
    a: ArrayLike, axis: Axes = None, b: ArrayLike | None = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` without overflow. With `return_sign`, the logarithm of its magnitude, and its sign."""
    if b is None:
        a = _at_least_1d(_inexact(a))
    else:
        dtype = _inexact(_zero_of(a) + _zero_of(b)).dtype
        a, b = np.broadcast_arrays(_at_least_1d(floats(a, dtype)), floats(b, dtype))
    if 0 in dims_of(a):
        nothing = np.sum(a, axis=axis, keepdims=True)
        results: list[AnyArray] = [nothing - np.inf, nothing - 1]  # the sign is SciPy's
    else:
        results = _unweighted(a, axis, return_sign) if b is None else _weighted(a, b, axis, return_sign)
        if return_sign and is_dynamic(a):
            results[1] = np.where(a.size == 0, -1, results[1])
    results = [x if keepdims else scalar_if_0d(np.squeeze(x, axis)) for x in results]
    return tuple(results) if return_sign else results[0]


def _largest(a: AnyArray, axis: Axes) -> AnyArray:
    is_unsure = isinstance(a, Tensor) and may_be_empty(a, axes_of(a, axis))
    return np.max(a, axis=axis, keepdims=True, initial=-np.inf) if is_unsure else np.max(a, axis=axis, keepdims=True)


def _unweighted(a: AnyArray, axis: Axes, is_signed: bool) -> list[AnyArray]:
    largest = _largest(a, axis)
    shift = _constant(largest)
    # An infinite maximum is the result, and has its derivative too, as in `np.logaddexp`.
    value = np.where(np.isfinite(shift), shift + _log_of_sum(a - shift, axis), largest)
    return [value, np.where(shift == -np.inf, 0, np.sign(np.abs(shift) + 1))] if is_signed else [value]


def _log_of_sum(shifted: AnyArray, axis: Axes) -> AnyArray:
    """Terms of exactly 1 are counted apart from the rest, which would round away beside them."""
    ones = (shifted == 0).astype(shifted.dtype)
    rest = np.sum(np.exp(shifted) - ones, axis=axis, keepdims=True)
    return np.log1p(rest + (np.sum(ones, axis=axis, keepdims=True) - 1))


def _weighted(a: AnyArray, b: AnyArray, axis: Axes, is_signed: bool) -> list[AnyArray]:
    shift = _shift(_largest(np.where(b == 0, -np.inf, a), axis))
    # A weight of zero cancels even an infinity, and yet has a derivative.
    terms = applied(weighted, b, np.exp(a - shift))
    # As in `_log_of_sum`, the largest terms are also added up apart from the rest.
    leading = np.where(a == shift, _constant(b), 0)
    lead, rest = (np.sum(x, axis=axis, keepdims=True) for x in (leading, terms - leading))
    total = np.sum(terms, axis=axis, keepdims=True)
    sign = np.sign(total)
    flip = sign if is_signed else 1
    near_one = np.log1p((flip * lead - 1) + flip * rest)
    return [shift + np.where(np.abs(flip * total - 1) < 0.5, near_one, np.log(flip * total)), sign]


def _at_least_1d(a: AnyArray) -> AnyArray:
    return a if a.ndim else a.reshape(1)


def _zero_of(value: ArrayLike) -> Any:
    """A zero that promotes as the value does."""
    return 0.0 if type(value) in (int, float) or is_weak(value) else array_like(value).dtype.type(0)


def _inexact(value: ArrayLike) -> AnyArray:
    array = array_like(value)
    return floats(array, array.dtype if array.dtype.kind == "f" else np.float64)


def _shift(largest: AnyArray) -> AnyArray:
    """What to subtract before `exp`. The result does not depend on it, so neither does a derivative."""
    largest = _constant(largest)
    return np.where(np.isfinite(largest), largest, 0)


def _constant(x: AnyArray) -> AnyArray:
    return applied(StopGradient(), x)
