"""Polynomials as vectors of coefficients, the highest power first."""

import functools
import operator

import numpy as np

from numtape.array.convert import as_array, compute
from numtape.array.escape import can_be_decided, is_traced
from numtape.array.functions.common import is_tracked, when_tracked
from numtape.array.lengths import arange, is_dynamic
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import NeedsPython, message, unsupported
from numtape.ir.dimensions import maximum, positive
from numtape.ops.require import Require


@implements(np.polyval, complex=SAME)
def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    x = as_array(x)
    y, p = np.zeros_like(x), as_array(p)
    if p.ndim == 1 and is_dynamic(p):
        return (np.vander(x.ravel(), p.size) @ p).reshape(x._dims, copy=True)[()]
    for coefficient in p:
        y = y * x + coefficient
    return y


def _coefficients(p: ArrayLike) -> Tensor:
    if isinstance(p, np.poly1d):  # the result would have to be one too
        raise unsupported("np.poly1d beside a Tensor", "Pass its .coeffs.")
    return np.atleast_1d(as_array(p))


def _order(m: int) -> int:
    if (order := int(m)) < 0:
        raise ValueError(message(f"the order must not be negative, but is {order}"))
    return order


def _equally_long(*polynomials: ArrayLike) -> list[Tensor]:
    vectors = list(map(_coefficients, polynomials))
    length = functools.reduce(maximum, [p._dims[0] for p in vectors])
    return [
        p if p._dims[0] == length else np.concatenate([np.zeros_like(p, shape=(length - p._dims[0],)), p])
        for p in vectors
    ]


implements(np.polyadd)(lambda a1, a2: operator.add(*_equally_long(a1, a2)))
implements(np.polysub)(lambda a1, a2: operator.sub(*_equally_long(a1, a2)))


def _trimmed(p: ArrayLike) -> Tensor:
    """Without its leading zeros, as `np.poly1d` keeps it."""
    p = _coefficients(p)
    if p.ndim > 1:
        raise ValueError(message("Polynomial must be 1d only."))
    if p.size < 2:
        return p if p.size > 0 else np.zeros_like(p, shape=1)
    starts_nonzero = p[0] != 0
    if is_traced(starts_nonzero) and (p.dtype.kind in "fc" or not can_be_decided(starts_nonzero)):
        text = "compiled code does not support np.polymul with a leading coefficient of 0, which shortens the result."
        return np.where(compute(Require(NeedsPython, text), starts_nonzero, starts_nonzero), p, False)
    if not starts_nonzero and p.dtype.kind in "fc" and is_tracked(p):
        raise unsupported(
            "np.polymul of a differentiated polynomial whose leading coefficient is 0, which would lose its derivative",
            "Use np.convolve, which keeps leading zeros.",
        )
    nonzero = np.flatnonzero(p != 0)
    return p[int(nonzero[0]) if len(nonzero) else -1 :]


@when_tracked(np.polymul, complex=SAME)
def polymul(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    return np.convolve(_trimmed(a1), _trimmed(a2))


@implements(np.polyder)
def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    p = _coefficients(p)
    for _ in range(_order(m)):
        p = p[:-1] * arange(positive(p._dims[0] - 1), p._dims[0] - 1, -1)
    return p


@implements(np.polyint)
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Tensor:
    p, order = _coefficients(p), _order(m)
    constants = _coefficients(0.0 if k is None else k)
    if constants.size == 1 and order > 1:
        constants = constants * np.ones(order)
    if constants.size < order:
        raise ValueError(message(f"k must be one constant, or one for each of the {order} integrals"))
    for step in range(order):
        p = np.concatenate([p / arange(p._dims[0], p._dims[0], -1), constants[step : step + 1]])
    return p


@implements(np.polyfit)
def polyfit(x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None) -> Tensor:
    x, y, degree = as_array(x) + 0.0, as_array(y) + 0.0, _order(deg)
    if x.ndim != 1 or x.size == 0 or y.ndim > 2 or y.shape[:1] != x.shape:
        raise TypeError(message(f"polyfit needs a vector x, and a y with a row for each, not {x.shape} and {y.shape}"))
    powers = np.vander(x, degree + 1)
    if w is not None:
        if (w := as_array(w)).shape != x.shape:
            raise TypeError(message(f"polyfit needs a weight for each of {x._dims[0]} points, not the shape {w.shape}"))
        powers, y = (powers.T * w).T.astype(powers.dtype, copy=False), (y.T * w).T.astype(y.dtype, copy=False)
    # The cutoff applies to columns of length 1.
    lengths = np.linalg.norm(powers, axis=0)
    scaled, *_ = np.linalg.lstsq(powers / lengths, y, x.size * np.finfo(x.dtype).eps if rcond is None else rcond)
    return (scaled.T / lengths).T
