"""Eigenvalues of symmetric matrices, singular values, and rank."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.decomposing import (
    EighResult,
    Factors,
    SVDResult,
    epsilon,
    is_lower,
    matrices,
    mirrored,
    rounded,
)
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.linalg.spectral import Eigh, Svd


@implements(np.linalg.eigh)
def eigh(a: Tensor, UPLO: str = "L") -> Any:
    factors = _eigh(a, UPLO)
    return EighResult(rounded(factors[0][..., 0, :], a), rounded(factors[1], a))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Tensor, UPLO: str = "L") -> Any:
    return rounded(_eigh(a, UPLO)[0][..., 0, :], a)


def _eigh(a: Tensor, triangle: str) -> Factors:
    lower = is_lower(triangle)
    return Factors(Eigh(epsilon(a), lower), mirrored(matrices(a), lower))


@implements(np.linalg.svd)
def svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    decomposition = Svd(epsilon(a), bool(full_matrices and compute_uv), bool(hermitian))
    factors = Factors(decomposition, as_read(a, hermitian))
    s = rounded(factors[1][..., 0, :], a)
    return SVDResult(rounded(factors[0], a), s, rounded(factors[2], a)) if compute_uv else s


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def as_read(a: Tensor, hermitian: bool) -> Any:
    """The matrices that NumPy decomposes. Of one that is said to be `hermitian`, it reads the lower triangle."""
    return mirrored(matrices(a), lower=True) if hermitian else matrices(a, square=False)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError(message("`tol` and `rtol` can't be both set."))
    a = as_tensor(A).detach()
    if a.ndim < 2:
        return np.any(a != 0).astype(int)
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        return np.sum(s > s[..., :1] * np.expand_dims(max(a.shape[-2:]) * epsilon(a) if rtol is None else rtol, -1), -1)
    return np.sum(s > np.expand_dims(tol, -1), -1)
