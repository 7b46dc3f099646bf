"""Eigenvalues, singular values, and what rests on those: rank and least squares."""

from typing import Any

import numpy as np

from numtape.array.base import is_complex
from numtape.array.complex.convert import from_parts
from numtape.array.convert import as_tensor, compute, holds_tensor
from numtape.array.escape import is_traced
from numtape.array.functions.common import MISSING
from numtape.array.functions.decomposing import (
    EighResult,
    EigResult,
    Factors,
    SVDResult,
    as_columns,
    embedded,
    epsilon,
    extracted,
    from_columns,
    hermitian_from,
    in_float64,
    is_lower,
    matrices,
    mirrored,
    rounded,
)
from numtape.array.functions.reductions import largest_size
from numtape.array.integers import Integer
from numtape.array.lengths import as_traced, at_least, eye, is_dynamic, matched
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message, unsupported
from numtape.ir.dimensions import bound, maximum
from numtape.ops.linalg.embedded import ComplexEigh
from numtape.ops.linalg.general_spectrum import Eig
from numtape.ops.linalg.spectral import Eigh, LeastSquares, Svd

#: A smaller element of an eigenvector is too near to rounding to give the vector its phase.
_LEAST_ANCHOR = 1e-6


def _spectrum(a: Tensor, triangle: str, *, any_signs: bool = False) -> Factors:
    lower = is_lower(triangle)
    return Factors(Eigh(epsilon(a), lower, any_signs=any_signs), mirrored(matrices(a), lower))


def _complex_spectrum(a: Tensor, triangle: str) -> Factors:
    lower = is_lower(triangle)
    return Factors(ComplexEigh(epsilon(a.real), lower), embedded(hermitian_from(a, lower)))


def _complex_eigh(a: Tensor, UPLO: str = "L") -> object:
    factors = _complex_spectrum(a, UPLO)
    vectors = extracted(factors[1])
    # LAPACK makes one row real. Turning it back by its angle, which is 0, keeps it so in every derivative.
    anchor = vectors[..., :1, :] if is_lower(UPLO) else vectors[..., -1:, :]
    anchor = np.where(abs(anchor.real) > _LEAST_ANCHOR, anchor, 1)
    vectors = vectors * np.exp(-1j * np.arctan(anchor.imag / anchor.real))
    return EighResult(rounded(factors[0][..., 0, ::2].copy(), a), rounded(vectors, a))


@implements(np.linalg.eigh, complex=_complex_eigh)
def eigh(a: Tensor, UPLO: str = "L") -> object:
    factors = _spectrum(a, UPLO)
    return EighResult(rounded(factors[0][..., 0, :], a), rounded(factors[1], a))


def _complex_eigvalsh(a: Tensor, UPLO: str = "L") -> Tensor:
    return rounded(_complex_spectrum(a, UPLO)[0][..., 0, ::2].copy(), a)


@implements(np.linalg.eigvalsh, complex=_complex_eigvalsh)
def eigvalsh(a: Tensor, UPLO: str = "L") -> Tensor:
    return rounded(_spectrum(a, UPLO, any_signs=True)[0][..., 0, :], a)


def _general_spectrum(a: Tensor) -> tuple[Factors, Tensor]:
    """The factors, and the values as complex numbers."""
    parts = [matrices(part) for part in ((a.real, a.imag) if is_complex(a) else (a,))]
    factors = Factors(Eig(epsilon(a.real), is_complex(a)), np.concatenate(parts, -2))
    values = factors[0]
    return factors, from_parts(values[..., 0, :], values[..., 1, :])


def complex_eigvals(a: Tensor) -> Tensor:
    return rounded(_general_spectrum(a)[1], a)


def complex_eig(a: Tensor) -> tuple[Tensor, Tensor]:
    factors, values = _general_spectrum(a)
    vectors: Tensor = from_parts(*np.split(factors[1], 2, -2))
    if 0 not in a._dims:
        # LAPACK gives each vector length 1, and makes its largest element real. This keeps both in every derivative.
        largest = np.argmax(np.where(vectors.imag == 0, abs(vectors.real), 0), -2, keepdims=True)
        anchor = np.take_along_axis(vectors, largest, -2)
        turn = np.exp(-1j * np.arctan(anchor.imag / anchor.real))
        length = np.linalg.norm(vectors, axis=-2, keepdims=True)
        vectors = vectors * (turn * (length.detach() / length))
    return rounded(values, a), rounded(vectors, a)


def has_real_spectrum(a: Tensor, values: Tensor) -> bool:
    """Whether NumPy would give real results, which it decides for a whole stack at once."""
    return not is_complex(a) and bool(np.all(values.imag == 0))


#: From some release on, NumPy's eigenvalues are always complex.
_NARROWS = np.linalg.eigvals(np.eye(1)).dtype.kind == "f"


@implements(np.linalg.eigvals, complex=SAME)
def eigvals(a: Tensor) -> Tensor:
    values = complex_eigvals(a)
    return values.real if _NARROWS and has_real_spectrum(a, values) else values


@implements(np.linalg.eig, complex=SAME)
def eig(a: Tensor) -> object:
    values, vectors = complex_eig(a)
    is_real = _NARROWS and has_real_spectrum(a, values)
    return EigResult(values.real, vectors.real) if is_real else EigResult(values, vectors)


def _complex_svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Tensor:
    if compute_uv:
        raise unsupported("singular vectors of a complex matrix", "Pass compute_uv=False, or use eigh.")
    return complex_svdvals(hermitian_from(a, lower=True) if hermitian else a)


@implements(np.linalg.svd, complex=_complex_svd)
def svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    decomposition = Svd(epsilon(a), bool(full_matrices and compute_uv), bool(hermitian), any_signs=not compute_uv)
    factors = Factors(decomposition, _as_read(a, hermitian))
    s = rounded(factors[1][..., 0, :], a)
    return SVDResult(rounded(factors[0], a), s, rounded(factors[2], a)) if compute_uv else s


def complex_svdvals(x: Tensor, /) -> Tensor:
    """They are the largest eigenvalues of `[[0, x], [xᴴ, 0]]`."""
    *batch, rows, columns = matrices(x.real, square=False).shape
    lower = np.pad(x, [*[(0, 0)] * len(batch), (columns, 0), (0, rows)])
    return abs(_complex_eigvalsh(lower)[..., ::-1][..., : min(rows, columns)])


@implements(np.linalg.svdvals, complex=complex_svdvals)
def svdvals(x: Tensor, /) -> Tensor:
    values: Tensor = svd(x, compute_uv=False)
    return values


def _as_read(a: Tensor, hermitian: bool) -> Tensor:
    """The matrices that NumPy decomposes. Of one that is said to be `hermitian`, it reads the lower triangle."""
    return mirrored(matrices(a), lower=True) if hermitian else matrices(a, square=False)


def _largest(s: Tensor) -> Tensor:
    return largest_size(s, -1) if is_dynamic(s) else s[..., :1]


def _longer_side(a: Tensor) -> Integer:
    return as_traced(maximum(*a._dims[-2:]))


@implements(np.linalg.matrix_rank)
def matrix_rank(
    A: ArrayLike, tol: ArrayLike | None = None, hermitian: bool = False, *, rtol: ArrayLike | None = None
) -> Tensor:
    if tol is not None and rtol is not None:
        raise ValueError(message("`tol` and `rtol` can't be both set."))
    a = as_tensor(A).detach()
    if a.ndim < 2:
        return np.any(a != 0).astype(int)
    s: Tensor = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return (s > np.expand_dims(tol, -1)).sum(-1)
    if rtol is None:
        rtol = _longer_side(a) * epsilon(a)
    return (s > _largest(s) * np.expand_dims(rtol, -1)).sum(-1)


# Least squares

_EPSILON = float(np.finfo(float).eps)


def _complex_pinv(a: Tensor, rcond: Any = None, hermitian: bool = False, *, rtol: ArrayLike | None = MISSING) -> Tensor:
    if rtol is None:  # the default goes by this matrix, not by the real one
        rtol = _longer_side(a) * epsilon(a.real)
    tolerance: dict[str, Any] = {} if rtol is MISSING else {"rtol": rtol}
    blocks = embedded(hermitian_from(a, lower=True) if hermitian else a, square=False)
    return rounded(extracted(pinv(blocks, rcond, **tolerance)), a)


@implements(np.linalg.pinv, complex=_complex_pinv)
def pinv(
    a: ArrayLike, rcond: ArrayLike | None = None, hermitian: bool = False, *, rtol: ArrayLike | None = MISSING
) -> Tensor:
    a = as_tensor(a)
    matrix = _as_read(a, hermitian)
    *batch, rows, columns = matrix._dims
    if rtol is not MISSING:
        if rcond is not None:
            raise ValueError(message("`rtol` and `rcond` can't be both set."))
        rcond = _longer_side(a) * np.finfo(a.dtype).eps if rtol is None else rtol
    elif rcond is None:
        rcond = 1e-15
    # Of a matrix and its transpose, the wide one needs the smaller identity.
    is_tall = bound(rows) > bound(columns)
    k = columns if is_tall else rows
    identity = np.broadcast_to(as_tensor(eye(k)), (*batch, k, k))
    inverse = _Truncated(matrix.mT if is_tall else matrix, rcond, epsilon(a)).solve(identity)
    return rounded(inverse.mT.copy() if is_tall else inverse, a)


def _complex_lstsq(a: ArrayLike, b: ArrayLike, rcond: Any = None) -> tuple[Tensor, ...]:
    a, b = as_tensor(a), as_tensor(b)
    rcond = _EPSILON * _longer_side(a) if rcond is None else rcond
    columns = as_columns(b[:, None] if b.ndim == 1 else b)
    x, residuals, rank, _ = lstsq(embedded(a, square=False), columns, rcond)
    x, s = from_columns(x), complex_svdvals(a.astype(complex))
    return rounded(x[:, 0] if b.ndim == 1 else x, a, b), rounded(residuals, a, b), rank // 2, rounded(s, a, b)


@implements(np.linalg.lstsq, complex=_complex_lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: Any = None) -> tuple[Tensor, ...]:
    a, b = as_tensor(a), as_tensor(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[0] != b.shape[0]:
        raise np.linalg.LinAlgError(message(f"Incompatible dimensions for lstsq: {a.shape} and {b.shape}"))
    a, b = matched("Incompatible dimensions for lstsq", (a, 0), (b, 0))
    rows, columns = a.shape
    # LAPACK takes a cutoff outside (0, 1) to mean the unit roundoff.
    rcond = _EPSILON * _longer_side(a) if rcond is None else np.where((rcond > 0) & (rcond < 1), rcond, _EPSILON / 2)
    matrix, target = in_float64(a), in_float64(b if b.ndim == 2 else b[:, None])
    truncated = _Truncated(matrix, rcond, epsilon(a, b))
    x, rank = truncated.solve(target), np.sum(truncated.is_kept, dtype=np.int32)
    residuals = np.sum(np.square(target - matrix @ x), 0)
    # A traced rank cannot decide a shape. The sums are right at any rank, so they stay.
    is_kept = (rows > columns) & (is_traced(rank) or bool(rank == columns))
    residuals = residuals[: residuals.size * is_kept]
    s = truncated.factors[1][0]
    return rounded(x if b.ndim == 2 else x[:, 0], a, b), rounded(residuals, a, b), rank, rounded(s, a, b)


class _Truncated:
    """A matrix without the singular values that are at most `rcond` times the largest."""

    def __init__(self, a: Tensor, rcond: ArrayLike, precision: float) -> None:
        self.factors = Factors(Svd(precision, any_signs=True), a)
        u, s, vh = (self.factors.through(a.detach(), number) for number in range(3))
        self.is_kept = s > _largest(s) * np.broadcast_to(as_tensor(rcond), a._dims[:-2])[..., None, None]
        self._left, self._right = u, vh.mT / np.where(self.is_kept, s, np.inf)
        noise = precision * at_least(maximum(*a._dims[-2:]), 128)
        drops_only_noise = not holds_tensor((rcond, noise)) and np.all(np.less_equal(rcond, noise))
        self._a = a if drops_only_noise else a - self._part(a, ~self.is_kept & (s > _largest(s) * noise))

    def _part(self, a: Tensor, is_chosen: Tensor) -> Tensor:
        """The part of `a` along some singular vectors. If none is chosen, no derivative goes through any."""
        matters = np.any(is_chosen, -1, keepdims=True)
        gated = np.where(matters, a, a.detach())
        u, s, vh = (self.factors.through(gated, number) for number in range(3))
        return np.where(matters, np.where(is_chosen, u * s, 0) @ np.where(is_chosen.mT, vh, 0), 0)

    def solve(self, b: ArrayLike) -> Tensor:
        return compute(LeastSquares(), self._a, b, self._left, self._right)
