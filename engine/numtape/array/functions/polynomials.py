"""Polynomials as vectors of coefficients, the highest power first."""

import operator

import numpy as np

from numtape.array.convert import as_array, compute
from numtape.array.escape import can_be_decided
from numtape.array.functions.common import is_tracked, when_tracked
from numtape.array.keys import is_traced
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import NeedsPython, message, unsupported
from numtape.ops.require import Require


@implements(np.polyval, complex=SAME)
def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    x = as_array(x)
    y = np.zeros_like(x)
    for coefficient in as_array(p):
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
    length = max(map(len, vectors))
    return [np.concatenate([np.zeros(length - len(p), p.dtype), p]) if len(p) < length else p for p in vectors]


implements(np.polyadd)(lambda a1, a2: operator.add(*_equally_long(a1, a2)))
implements(np.polysub)(lambda a1, a2: operator.sub(*_equally_long(a1, a2)))


def _trimmed(p: ArrayLike) -> Tensor:
    """Without its leading zeros, as `np.poly1d` keeps it."""
    p = _coefficients(p)
    if p.ndim > 1:
        raise ValueError(message("Polynomial must be 1d only."))
    if len(p) < 2:
        return p if len(p) else np.zeros_like(p, shape=1)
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
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Tensor:
    p, order = _coefficients(p), _order(m)
    constants = _coefficients(0.0 if k is None else k)
    if len(constants) == 1 and order > 1:
        constants = constants * np.ones(order)
    if len(constants) < order:
        raise ValueError(message(f"k must be one constant, or one for each of the {order} integrals"))
    for step in range(order):
        p = np.concatenate([p / np.arange(len(p), 0, -1), constants[step : step + 1]])
    return p


@implements(np.polyfit)
def polyfit(x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None) -> Tensor:
    x, y, degree = as_array(x) + 0.0, as_array(y) + 0.0, _order(deg)
    if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape:
        raise TypeError(message(f"polyfit needs a vector x, and a y with a row for each, not {x.shape} and {y.shape}"))
    powers = np.vander(x, degree + 1)
    if w is not None:
        if (w := as_array(w)).shape != x.shape:
            raise TypeError(message(f"polyfit needs a weight for each of {len(x)} points, not the shape {w.shape}"))
        powers, y = (powers.T * w).T.astype(powers.dtype, copy=False), (y.T * w).T.astype(y.dtype, copy=False)
    # The cutoff applies to columns of length 1.
    lengths = np.linalg.norm(powers, axis=0)
    scaled, *_ = np.linalg.lstsq(powers / lengths, y, len(x) * np.finfo(x.dtype).eps if rcond is None else rcond)
    return (scaled.T / lengths).T
