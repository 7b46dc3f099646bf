"""`np.linalg`, by way of the real matrix that has the block `[[re, -im], [im, re]]` for each entry.

As in NumPy, the work is in double precision whatever the operands are.
"""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.complex.convert import as_complex, from_parts, handles
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import FUNCTIONS
from numtape.array.functions.common import MISSING
from numtape.array.functions.decomposing import EighResult, Factors, SlogdetResult, epsilon, is_lower, matrices
from numtape.array.tensor import Tensor
from numtape.errors import unsupported
from numtape.ops.linalg.embedded import ComplexEigh, ComplexSlogdet

#: A smaller element of an eigenvector is too near to rounding to give the vector its phase.
_LEAST_ANCHOR = 1e-6


def embedded(a: Any, *, square: bool = True) -> Any:
    z = as_complex(a).astype(complex, copy=False)
    re, im = matrices(z.real, square=square), z.imag
    blocks = np.stack([np.stack([re, -im], -1), np.stack([im, re], -1)], -3)
    return blocks.reshape(*z.shape[:-2], 2 * z.shape[-2], 2 * z.shape[-1])


def extracted(blocks: Any) -> Complex:
    return _from_columns(blocks[..., ::2])


def _as_columns(b: Any) -> Any:
    """The left half of each block, which is all that a right-hand side needs."""
    z = as_complex(b).astype(complex, copy=False)
    return np.stack([matrices(z.real, square=False), z.imag], -2).reshape(*z.shape[:-2], 2 * z.shape[-2], z.shape[-1])


def _from_columns(columns: Any) -> Complex:
    return from_parts(columns[..., ::2, :], columns[..., 1::2, :])


def _rounded(result: Tensor, *operands: Any) -> Any:
    is_single = all(as_tensor(x).dtype.char in "fF" for x in operands)
    return result.astype("complex64" if isinstance(result, Complex) else np.float32) if is_single else result


def _hermitian(a: Any, lower: bool) -> Any:
    """The Hermitian matrix that has this triangle of `a`, and the real part of its diagonal."""
    z = as_complex(a)
    n = matrices(z.real).shape[-1]
    is_read = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    return np.where(np.eye(n, dtype=bool), z.real, np.where(is_read, z, z.mT.conj()))


@handles(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    b = as_tensor(b)
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    return _rounded(_from_columns(np.linalg.solve(embedded(a), _as_columns(b))), a, b)


@handles(np.linalg.inv)
def _inv(a: Any) -> Any:
    return _solve(a, np.eye(matrices(a.real).shape[-1], dtype=a.dtype))


@handles(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    factor = _rounded(extracted(np.linalg.cholesky(embedded(_hermitian(a, not upper)))), a)
    return factor.mT.conj().copy() if upper else factor


def _sign_and_size(a: Any) -> tuple[Any, Any]:
    row = compute(ComplexSlogdet(), embedded(a))
    return from_parts(row[..., 0, 0], row[..., 0, 1]), row[..., 0, 2].copy()[()]


@handles(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    return SlogdetResult(*[_rounded(x, a) for x in _sign_and_size(a)])


@handles(np.linalg.det)
def _det(a: Any) -> Any:
    sign, size = _sign_and_size(a)
    return _rounded(sign * np.exp(size), a)


def _spectrum(a: Any, triangle: str) -> Factors:
    lower = is_lower(triangle)
    return Factors(ComplexEigh(epsilon(a.real), lower), embedded(_hermitian(a, lower)))


@handles(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _rounded(_spectrum(a, UPLO)[0][..., 0, ::2].copy(), a)


@handles(np.linalg.eigh)
def _eigh(a: Any, UPLO: str = "L") -> Any:
    factors = _spectrum(a, UPLO)
    vectors = extracted(factors[1])
    # LAPACK makes one row real. Turning it back by its angle, which is 0, keeps it so in every derivative.
    anchor = vectors[..., :1, :] if is_lower(UPLO) else vectors[..., -1:, :]
    anchor = np.where(abs(anchor.real) > _LEAST_ANCHOR, anchor, 1)
    vectors = vectors * np.exp(-1j * np.arctan(anchor.imag / anchor.real))
    return EighResult(_rounded(factors[0][..., 0, ::2].copy(), a), _rounded(vectors, a))


@handles(np.linalg.svdvals)
def _svdvals(x: Any, /) -> Any:
    """They are the largest eigenvalues of `[[0, x], [xᴴ, 0]]`."""
    *batch, rows, columns = matrices(x.real, square=False).shape
    lower = np.pad(x, [*[(0, 0)] * len(batch), (columns, 0), (0, rows)])
    return abs(_eigvalsh(lower)[..., ::-1][..., : min(rows, columns)])


@handles(np.linalg.svd)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if compute_uv:
        raise unsupported("singular vectors of a complex matrix", "Pass compute_uv=False, or use eigh.")
    return _svdvals(_hermitian(a, lower=True) if hermitian else a)


@handles(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = MISSING) -> Any:
    if rtol is None:  # the default goes by this matrix, not by the real one
        rtol = max(a.shape[-2:]) * epsilon(a.real)
    tolerance = {} if rtol is MISSING else {"rtol": rtol}
    blocks = embedded(_hermitian(a, lower=True) if hermitian else a, square=False)
    return _rounded(extracted(np.linalg.pinv(blocks, rcond, **tolerance)), a)


@handles(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    rcond = np.finfo(float).eps * max(a.shape) if rcond is None else rcond
    columns = _as_columns(b[:, None] if b.ndim == 1 else b)
    x, residuals, rank, _ = np.linalg.lstsq(embedded(a, square=False), columns, rcond)
    x, s = _from_columns(x), _svdvals(a.astype(complex))
    return _rounded(x[:, 0] if b.ndim == 1 else x, a, b), _rounded(residuals, a, b), rank // 2, _rounded(s, a, b)


@handles(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    return FUNCTIONS[np.linalg.matrix_power](*((_inv(a), -n) if n < 0 else (a, n)))


@handles(np.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord not in (None, 2):
        return np.linalg.vector_norm(abs(x), axis=axis, keepdims=keepdims, ord=ord)
    # The norm of the absolute values would lose the curvature in elements that are zero.
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    length = np.linalg.vector_norm(x._pairs, axis=(*axes, x.ndim), keepdims=keepdims)
    return length[..., 0][()] if keepdims else length


@handles(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_complex(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (ord is None and axis is None) or ord in {1: (None, 2), 2: (None, "f", "fro")}.get(len(axes), ()):
        return _vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) != 2 or ord not in (2, -2, "nuc"):
        return np.linalg.norm(abs(x), ord, axis, keepdims)
    values = _svdvals(np.moveaxis(x, axes, (-2, -1)))
    result = np.linalg.norm(values, 1 if ord == "nuc" else ord * np.inf, -1)
    return np.expand_dims(result, axes) if keepdims else result


handles(np.linalg.matrix_norm)(lambda x, /, *, keepdims=False, ord="fro": _norm(x, ord, (-2, -1), keepdims))
