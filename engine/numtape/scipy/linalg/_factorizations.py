"""Factorizations, and functions of one matrix."""

from typing import Any

import numpy as np

from numtape.array.complex.linalg import embedded, extracted
from numtape.array.convert import as_tensor, compute
from numtape.array.functions.common import as_dtype
from numtape.array.functions.decomposing import Factors, matrices, mirrored, rounded
from numtape.errors import message, unsupported
from numtape.ops.linalg import Cholesky
from numtape.ops.linalg.exponential import ExpmOfTranspose
from numtape.ops.linalg.spectral import Eigh
from numtape.ops.linalg.triangular import PivotedLU
from numtape.scipy.linalg._arguments import as_finite, for_tensors, lapack_dtype, square
from numtape.scipy.linalg._solvers import substitute


@for_tensors
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    matrix = square(np.atleast_2d(as_tensor(a)), check_finite)
    factor = compute(Cholesky(), matrix) if lower else compute(Cholesky(), matrix.mT).mT
    return as_dtype(factor, lapack_dtype(a))


@for_tensors
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, bool]:
    """The other triangle, which SciPy leaves unspecified, is zero."""
    return cholesky(a, lower, check_finite=check_finite), lower


@for_tensors
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, Any]:
    a = as_tensor(a)
    if a.ndim >= 2 and a.shape[-1] != a.shape[-2]:
        raise unsupported("scipy.linalg.lu_factor of a matrix that is not square", "Use numpy.linalg.qr.")
    factors = Factors(PivotedLU(), square(a, check_finite))
    return as_dtype(factors[0].mT, lapack_dtype(a)), factors[1][..., 0, :].astype(np.int32)


@for_tensors
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    if subset_by_value is not None:
        raise unsupported("subset_by_value, whose result has a shape that the values decide", "Use subset_by_index.")
    dtype = lapack_dtype(a) if b is None else lapack_dtype(a, b)
    matrix = mirrored(square(a, check_finite), lower)
    first, last = (0, matrix.shape[-1] - 1) if subset_by_index is None else map(int, subset_by_index)
    if subset_by_index is not None and not 0 <= first <= last < matrix.shape[-1]:
        raise ValueError(message(f"subset_by_index={subset_by_index} does not fit a matrix of shape {matrix.shape}"))
    if b is not None:
        factor = cholesky(mirrored(square(b, check_finite), lower), lower=True, check_finite=False)
        matrix = _standard_form(matrix, factor, type)
    decomposition = Eigh(
        float(np.finfo(dtype).eps), bool(lower), _standard_driver(driver, is_generalized=b is not None)
    )
    factors = Factors(decomposition, matrix)
    values = as_dtype(factors[0][..., 0, first : last + 1], dtype)
    if eigvals_only:
        return values
    vectors = factors[1][..., first : last + 1]
    if b is not None:
        vectors = factor @ vectors if type == 3 else substitute(factor, vectors, lower=True, transposed=True)
    return values, as_dtype(vectors, dtype)


def _standard_form(a: Any, factor: Any, kind: int) -> Any:
    """The symmetric matrix with the eigenvalues of a generalized problem, given the Cholesky factor of its `b`."""
    if a.shape[-1] != factor.shape[-1]:
        raise ValueError(message(f"wrong b dimensions {factor.shape}, should be {a.shape}"))
    if kind not in (1, 2, 3):
        raise ValueError(message('"type" keyword only accepts 1, 2, and 3.'))
    if kind == 1:
        return substitute(factor, substitute(factor, a, lower=True).mT, lower=True)
    return factor.mT @ a @ factor


def _standard_driver(driver: str | None, is_generalized: bool) -> str:
    """LAPACK solves a generalized problem with the like-named routine for a standard one."""
    choices = ("gvd", "gv", "gvx") if is_generalized else ("evr", "ev", "evd", "evx")
    if driver is not None and driver not in choices:
        raise ValueError(message(f"the driver for this problem must be one of {choices}, not {driver!r}"))
    return "e" + (driver or choices[0])[1:]


@for_tensors
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    return eigh(
        a,
        b,
        lower=lower,
        eigvals_only=True,
        type=type,
        check_finite=check_finite,
        subset_by_index=subset_by_index,
        subset_by_value=subset_by_value,
        driver=driver,
    )


@for_tensors
def expm(A: Any) -> Any:
    a = as_tensor(A)
    if a.dtype.kind == "c":
        return extracted(expm(embedded(np.atleast_2d(a) if a.size == 1 else a))).astype(a.dtype, copy=False)
    return rounded(compute(ExpmOfTranspose(), matrices(np.atleast_2d(a) if a.size == 1 else a).mT), a)


@for_tensors
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(square(a, check_finite))


@for_tensors
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.norm(as_finite(a, check_finite), ord, axis, keepdims)
