"""Solves, determinants and the triangular factorizations."""

import math
import operator
from collections.abc import Iterable

import numpy as np

from numtape.array.base import holds_complex
from numtape.array.complex.convert import from_parts
from numtape.array.convert import as_array, as_tensor, compute
from numtape.array.functions.common import static_value
from numtape.array.functions.decomposing import (
    Factors,
    QRResult,
    SlogdetResult,
    as_columns,
    embedded,
    extracted,
    from_columns,
    hermitian_from,
    in_float64,
    matrices,
    rounded,
    squared,
    system,
)
from numtape.array.lengths import eye
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message, unsupported
from numtape.ops.linalg import Cholesky, Slogdet, Solve
from numtape.ops.linalg.determinant import Det
from numtape.ops.linalg.embedded import ComplexSlogdet
from numtape.ops.linalg.triangular import Qr


@implements(np.linalg.solve, complex=SAME)
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if holds_complex((a, b)):
        return rounded(from_columns(solve(embedded(a), as_columns(b))), a, b)
    return rounded(compute(Solve(), *system(in_float64(a), in_float64(b))), a, b)


@implements(np.linalg.tensorsolve, complex=SAME)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Iterable[int] | None = None) -> Tensor:
    a, b = as_array(a), as_array(b)
    if axes is not None:
        order = list(range(a.ndim))
        for axis in axes:
            if axis not in order:
                raise ValueError(message(f"tensorsolve: {axis} is not among the axes {sorted(order)} of a"))
            order.remove(axis)
            order.append(axis)
        a = a.transpose(order)
    shape = a.shape[b.ndim - a.ndim :]
    unknowns = math.prod(shape)
    if a.size != unknowns * unknowns:
        raise np.linalg.LinAlgError(
            message("Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
        )
    return np.linalg.solve(a.reshape(unknowns, unknowns), b.ravel()).reshape(shape)


def _complex_inv(a: Tensor) -> Tensor:
    return solve(a, eye(matrices(a.real)._dims[-1], a.dtype))


@implements(np.linalg.inv, complex=_complex_inv)
def inv(a: Tensor) -> Tensor:
    square = matrices(a)
    return rounded(compute(Solve(), square, eye(square._dims[-1])), a)


def _complex_cholesky(a: Tensor, /, *, upper: bool = False) -> Tensor:
    factor = rounded(extracted(np.linalg.cholesky(embedded(hermitian_from(a, not upper)))), a)
    return factor.mT.conj().copy() if upper else factor


@implements(np.linalg.cholesky, complex=_complex_cholesky)
def cholesky(a: Tensor, /, *, upper: bool = False) -> Tensor:
    if upper and a.ndim > 1:
        return cholesky(a.mT).mT.copy()
    return rounded(compute(Cholesky(), squared(in_float64(a))), a)


def _sign_and_size(a: Tensor) -> tuple[Tensor, Tensor]:
    row = compute(ComplexSlogdet(), embedded(a))
    return from_parts(row[..., 0, 0], row[..., 0, 1]), row[..., 0, 2].copy()[()]


def _complex_det(a: Tensor) -> Tensor:
    sign, size = _sign_and_size(a)
    return rounded(sign * np.exp(size), a)


@implements(np.linalg.det, complex=_complex_det)
def det(a: Tensor) -> Tensor:
    return rounded(compute(Det(), squared(in_float64(a))), a)


def _complex_slogdet(a: Tensor) -> object:
    return SlogdetResult(*[rounded(x, a) for x in _sign_and_size(a)])


@implements(np.linalg.slogdet, complex=_complex_slogdet)
def slogdet(a: Tensor) -> object:
    both = rounded(compute(Slogdet(), squared(in_float64(a))), a)
    sign, size = both.detach()[0], both[1]
    return SlogdetResult(sign, size) if a.ndim == 2 else SlogdetResult(sign.copy(), size.copy())


@implements(np.linalg.qr)
def qr(a: Tensor, mode: str = "reduced") -> object:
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
        r = np.concatenate([r, np.zeros_like(r, shape=(*batch, rows - columns, columns))], -2)
    return QRResult(rounded(factors[0], a), r)


@implements(np.linalg.matrix_power, complex=SAME)
def matrix_power(a: ArrayLike, n: int) -> Tensor:
    a = as_tensor(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(message(f"matrix_power needs square matrices, not the shape {a.shape}"))
    n = operator.index(static_value(n, "the exponent of numpy.linalg.matrix_power"))
    if n == 0:
        power = np.empty_like(a)
        power[...] = eye(a._dims[-1], a.dtype)
        return power
    base = power = np.linalg.inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if digit == "1" else power @ power
    return power
