"""Solves, determinants and the triangular factorizations."""

import operator
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import implements
from numtape.array.functions.common import known
from numtape.array.functions.decomposing import (
    Factors,
    QRResult,
    SlogdetResult,
    in_float64,
    matrices,
    rounded,
)
from numtape.array.tensor import Tensor
from numtape.errors import message, unsupported
from numtape.ops.linalg import Cholesky, Slogdet, Solve
from numtape.ops.linalg.determinant import Det
from numtape.ops.linalg.triangular import Qr


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    return rounded(compute(Solve(), in_float64(a), in_float64(b)), a, b)


@implements(np.linalg.inv)
def inv(a: Tensor) -> Any:
    square = matrices(a)
    return rounded(compute(Solve(), square, np.eye(square.shape[-1])), a)


@implements(np.linalg.cholesky)
def cholesky(a: Tensor, /, *, upper: bool = False) -> Any:
    if upper and a.ndim > 1:
        return cholesky(a.mT).mT.copy()
    return rounded(compute(Cholesky(), in_float64(a)), a)


@implements(np.linalg.det)
def det(a: Tensor) -> Any:
    return rounded(compute(Det(), in_float64(a)), a)


@implements(np.linalg.slogdet)
def slogdet(a: Tensor) -> Any:
    both = rounded(compute(Slogdet(), in_float64(a)), a)
    sign, size = both.detach()[0], both[1]
    return SlogdetResult(sign, size) if a.ndim == 2 else SlogdetResult(sign.copy(), size.copy())


@implements(np.linalg.qr)
def qr(a: Tensor, mode: str = "reduced") -> Any:
    if mode in ("raw", "f", "full", "e", "economic"):
        raise unsupported(f"numpy.linalg.qr in the mode {mode!r}", 'Use "reduced", "complete" or "r".')
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(message(f"Unrecognized mode {mode!r}"))
    factors = Factors(Qr(complete=mode == "complete"), matrices(a, square=False))
    r = rounded(factors[1], a)
    if mode == "r":
        return r
    *batch, rows, columns = a.shape
    if mode == "complete" and rows > columns:
        r = np.concatenate([r, np.zeros((*batch, rows - columns, columns), r.dtype)], -2)
    return QRResult(rounded(factors[0], a), r)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    a = as_tensor(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(message(f"matrix_power needs square matrices, not the shape {a.shape}"))
    n = operator.index(known(n, "the exponent of numpy.linalg.matrix_power"))
    if n == 0:
        power = np.empty_like(a)
        power[...] = np.eye(a.shape[-1], dtype=a.dtype)
        return power
    base = power = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if digit == "1" else power @ power
    return power
