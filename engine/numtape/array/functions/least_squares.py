"""Least squares and the pseudo-inverse."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import implements
from numtape.array.functions.common import MISSING
from numtape.array.functions.decomposing import Factors, epsilon, in_float64, rounded
from numtape.array.functions.spectra import as_read
from numtape.array.keys import is_traced
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.linalg.least_squares import LeastSquares
from numtape.ops.linalg.spectral import Svd

_EPSILON = float(np.finfo(float).eps)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = MISSING) -> Any:
    a = as_tensor(a)
    matrix = as_read(a, hermitian)
    *batch, rows, columns = a.shape
    if rcond is None:
        rcond = 1e-15 if rtol is MISSING else max(rows, columns) * np.finfo(a.dtype).eps if rtol is None else rtol
    elif rtol is not MISSING:
        raise ValueError(message("`rtol` and `rcond` can't be both set."))
    # Of a matrix and its transpose, the wide one needs the smaller identity.
    is_tall, k = rows > columns, min(rows, columns)
    identity = np.broadcast_to(np.eye(k), (*batch, k, k))
    inverse = _Truncated(matrix.mT if is_tall else matrix, rcond, epsilon(a)).solve(identity)
    return rounded(inverse.mT.copy() if is_tall else inverse, a)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(message(f"Incompatible dimensions for lstsq: {a.shape} and {b.shape}"))
    rows, columns = a.shape
    # LAPACK takes a cutoff outside (0, 1) to mean the unit roundoff.
    rcond = _EPSILON * max(a.shape) if rcond is None else np.where((rcond > 0) & (rcond < 1), rcond, _EPSILON / 2)
    matrix, target = in_float64(a), in_float64(b if b.ndim == 2 else b[:, None])
    truncated = _Truncated(matrix, rcond, epsilon(a, b))
    x, rank = truncated.solve(target), np.sum(truncated.is_kept, dtype=np.int32)
    residuals = np.sum(np.square(target - matrix @ x), 0)
    # A traced rank cannot decide a shape. The sums are right at any rank, so they stay.
    if rows <= columns or (not is_traced(rank) and rank < columns):
        residuals = residuals[:0]
    s = truncated.factors[1][0]
    return rounded(x if b.ndim == 2 else x[:, 0], a, b), rounded(residuals, a, b), rank, rounded(s, a, b)


class _Truncated:
    """A matrix without the singular values that are at most `rcond` times the largest."""

    def __init__(self, a: Tensor, rcond: Any, precision: float) -> None:
        self.factors = Factors(Svd(precision), a)
        u, s, vh = (self.factors.through(a.detach(), number) for number in range(3))
        self.is_kept = s > s[..., :1] * np.broadcast_to(rcond, a.shape[:-2])[..., None, None]
        self._left, self._right = u, vh.mT / np.where(self.is_kept, s, np.inf)
        noise = precision * max(128, *a.shape[-2:])
        drops_only_noise = not isinstance(rcond, Tensor) and np.all(np.less_equal(rcond, noise))
        self._a = a if drops_only_noise else a - self._part(a, ~self.is_kept & (s > s[..., :1] * noise))

    def _part(self, a: Tensor, is_chosen: Any) -> Any:
        """The part of `a` along some singular vectors. If none is chosen, no derivative goes through any."""
        matters = np.any(is_chosen, -1, keepdims=True)
        gated: Any = np.where(matters, a, a.detach())
        u, s, vh = (self.factors.through(gated, number) for number in range(3))
        return np.where(matters, np.where(is_chosen, u * s, 0) @ np.where(is_chosen.mT, vh, 0), 0)

    def solve(self, b: Any) -> Any:
        return compute(LeastSquares(), self._a, b, self._left, self._right)
