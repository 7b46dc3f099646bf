"""The functions for matrices of any shape. They are NumPy's, with other options and defaults."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.functions.common import as_dtype
from numtape.errors import message, unsupported
from numtape.scipy.linalg._arguments import as_finite, for_tensors, lapack_dtype


@for_tensors
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    _only_driver("gesdd", lapack_driver)
    matrix = _matrices(a, check_finite)
    return tuple(np.linalg.svd(matrix, full_matrices)) if compute_uv else np.linalg.svdvals(matrix)


@for_tensors
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.svdvals(_matrices(a, check_finite))


@for_tensors
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Any:
    """`lwork` sizes a workspace, and has no effect here."""
    if mode not in ("full", "qr", "r", "economic", "raw"):
        raise ValueError(message("Mode argument should be one of ['full', 'qr', 'r', 'economic', 'raw']"))
    if pivoting or mode == "raw":
        raise unsupported('scipy.linalg.qr with pivoting, or in the mode "raw"', "To reveal a rank, use svd.")
    q, r = np.linalg.qr(_matrices(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@for_tensors
def pinv(a: Any, *, atol: Any = None, rtol: Any = None, return_rank: bool = False, check_finite: bool = True) -> Any:
    matrix = _matrices(a, check_finite)
    if any(isinstance(tolerance, int | float) and tolerance < 0 for tolerance in (atol, rtol)):
        raise ValueError(message("atol and rtol values must be positive."))
    rtol = max(matrix.shape[-2:]) * float(np.finfo(matrix.dtype).eps) if rtol is None else rtol
    if atol is not None:
        largest = np.linalg.matrix_norm(matrix.detach(), ord=2)
        rtol = rtol + atol / np.where(largest == 0, 1, largest)
    inverse = np.linalg.pinv(matrix, rtol)
    return (inverse, np.linalg.matrix_rank(matrix, rtol=rtol)) if return_rank else inverse


@for_tensors
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Any:
    _only_driver("gelsd", lapack_driver or "gelsd")
    dtype = lapack_dtype(a, b)
    matrix, target = as_dtype(_matrices(a, check_finite), dtype), as_dtype(as_finite(b, check_finite), dtype)
    if matrix.ndim > 2 or target.ndim > 2:
        raise unsupported("scipy.linalg.lstsq of a stack of matrices", "Use nt.vmap, or pinv.")
    x, residues, rank, s = np.linalg.lstsq(matrix, target, float(np.finfo(dtype).eps) if cond is None else cond)
    return x, residues[0] if target.ndim == 1 and residues.size else residues, rank, s


def _matrices(a: Any, check_finite: bool) -> Any:
    if as_tensor(a).ndim < 2:
        raise ValueError(message(f"expected a matrix, not the shape {as_tensor(a).shape}"))
    return as_dtype(as_finite(a, check_finite), lapack_dtype(a))


def _only_driver(ours: str, given: str) -> None:
    if given != ours:
        raise unsupported(f"the LAPACK driver {given!r}", f"Leave it at {ours!r}.")
