"""`scipy.linalg` for Tensors, with SciPy's signatures. Given no Tensor, each function is SciPy's own.

An `overwrite_*` argument only permits a write, and these make none.
"""

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from numtape.array import Tensor, as_tensor, compute, holds_complex, holds_tensor, is_complex, stored_form
from numtape.array.complex.tensor import Complex
from numtape.array.convert import AnyArray, as_dtype
from numtape.array.functions.common import MISSING, checked
from numtape.array.functions.decomposing import (
    Factors,
    embedded,
    extracted,
    in_float64,
    matrices,
    mirrored,
    real,
    rounded,
)
from numtape.array.functions.spectra import complex_eig, complex_eigvals, has_real_spectrum
from numtape.array.lengths import arange, dims_of, eye
from numtape.array.registry import SAME, implements
from numtape.array.types import ArrayLike
from numtape.errors import message, unsupported
from numtape.ir import DType
from numtape.ops.linalg import Cholesky, Solve, SolveLower
from numtape.ops.linalg.banded import SolveBanded
from numtape.ops.linalg.lapack import scipy_linalg
from numtape.ops.linalg.matrix_functions import ExpmOfTranspose, PrincipalOfTranspose
from numtape.ops.linalg.spectral import Eigh
from numtape.ops.linalg.sylvester import Sylvester
from numtape.ops.linalg.triangular import PivotedLU, RowOrder
from numtape.ops.require import Require
from numtape.scipy._arguments import P, R, implements_scipy
from numtape_kernels.scalar import FLOAT32, FLOAT64, INT64

__all__ = [
    "block_diag", "cho_factor", "cho_solve", "cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "expm", "inv",
    "logm", "lstsq", "lu", "lu_factor", "lu_solve", "norm", "pinv", "qr", "solve", "solve_banded",
    "solve_continuous_lyapunov", "solve_sylvester", "solve_toeplitz", "solve_triangular", "sqrtm", "svd", "svdvals",
    "toeplitz",
]  # fmt: skip

#: Gives the solutions for a matrix of right-hand sides.
_Solver: TypeAlias = Callable[[AnyArray], Tensor]


# Arguments, and the dtype of the result


def _for_tensors(ours: Callable[P, R]) -> Callable[P, R]:
    """Register a function, and leave a call that has no Tensor to SciPy's of the same name."""

    @implements_scipy
    @functools.wraps(ours)
    def either(*args: P.args, **kwargs: P.kwargs) -> R:
        function = ours if holds_tensor([*args, *kwargs.values()]) else getattr(scipy_linalg(), ours.__name__)
        return function(*args, **kwargs)

    return either


def _as_finite(value: ArrayLike, check_finite: bool) -> Tensor:
    tensor = as_tensor(value)
    if check_finite and isinstance(tensor, Complex):
        return Complex(_as_finite(stored_form(tensor), check_finite))
    if not (check_finite and tensor.dtype.kind == "f"):
        return tensor
    return checked(tensor, np.isfinite(tensor), "array must not contain infs or NaNs")


def _square(value: ArrayLike, check_finite: bool) -> Tensor:
    """A stack of square matrices, in float64."""
    a = in_float64(_as_finite(value, check_finite))
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(message(f"expected a square matrix, not the shape {a.shape}"))
    return a


def _solved(solver: _Solver, a: Tensor, b: ArrayLike, check_finite: bool) -> Tensor:
    """Apply a solver for matrices to `b`, which may be a vector, and needs a row for each column of `a`."""
    b = in_float64(_as_finite(b, check_finite))
    if b.shape[-2:][:1] != a.shape[-1:]:
        raise ValueError(message(f"shapes of a {a.shape} and b {b.shape} are incompatible"))
    return solver(b[:, None])[..., 0] if b.ndim == 1 else solver(b)


def _lapack_dtype(*values: ArrayLike) -> DType:
    """Most of SciPy's functions answer in float32 if that holds every operand, as it does small integers."""
    return FLOAT32 if all(np.can_cast(real(value).dtype, FLOAT32) for value in values) else FLOAT64


# Linear systems. Each reads only the part of its matrix that SciPy reads, so only that part has a derivative.


@_for_tensors
def solve(
    a: ArrayLike, b: ArrayLike, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, assume_a: str | None = None, transposed: bool = False,
) -> AnyArray:  # fmt: skip
    a, b = np.atleast_2d(as_tensor(a)), np.atleast_1d(as_tensor(b))
    if holds_complex((a, b)) and assume_a is None and not transposed:
        return np.linalg.solve(_as_finite(a, check_finite), _as_finite(b, check_finite))
    matrix = _square(a, check_finite)
    x = _solved(_solver(matrix, assume_a, lower, bool(transposed)), matrix, b, check_finite)
    return as_dtype(x, FLOAT32 if np.result_type(a.dtype, b.dtype) == FLOAT32 else FLOAT64)


@_for_tensors
def inv(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: str | None = None,
    lower: bool = False,
) -> AnyArray:  # fmt: skip
    if is_complex(a) and assume_a is None:
        return np.linalg.inv(_as_finite(a, check_finite))
    matrix = _square(a, check_finite)
    return as_dtype(_solver(matrix, assume_a, lower, False)(eye(dims_of(matrix)[-1])), _lapack_dtype(a))


# SciPy's own Python solves through this, which calls NumPy's private ufuncs.
implements("scipy._lib.array_api_compat.numpy.linalg.solve", complex=SAME)(np.linalg.solve)


def _solver(a: Tensor, structure: str | None, lower: bool, transposed: bool) -> _Solver:
    match structure:
        case None | "gen" | "general" | "banded":
            return functools.partial(compute, Solve(transposed), a)
        case "sym" | "symmetric" | "her" | "hermitian":
            return functools.partial(compute, Solve(), mirrored(a, lower))
        case "pos" | "positive definite":
            return functools.partial(_with_cholesky, compute(Cholesky(), a if lower else a.mT))
        case "lower triangular" | "upper triangular":
            return functools.partial(_substitute, _nonsingular(a), lower="lower" in structure, transposed=transposed)
        case "diagonal":
            return lambda b: b / np.diagonal(_nonsingular(a), 0, -2, -1)[..., None]
        case "tridiagonal":
            return functools.partial(_with_band, SolveBanded(1, 1), _three_diagonals(a.mT if transposed else a))
    raise ValueError(message(f"{structure} is not a recognized matrix structure"))


@_for_tensors
def solve_triangular(
    a: ArrayLike, b: ArrayLike, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> AnyArray:  # fmt: skip
    triangle = _square(a, check_finite)
    matrix = _with_unit_diagonal(triangle) if unit_diagonal else _nonsingular(triangle)
    solver = functools.partial(_substitute, matrix, lower=lower, transposed=_is_transposed(trans))
    return as_dtype(_solved(solver, matrix, b, check_finite), _lapack_dtype(a, b))


@_for_tensors
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> AnyArray:
    c, lower = c_and_lower
    factor = _square(c, check_finite)
    solver = functools.partial(_with_cholesky, np.tril(factor if lower else factor.mT))
    return as_dtype(_solved(solver, factor, b, check_finite), _lapack_dtype(c, b))


@_for_tensors
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike], b: ArrayLike, trans: int = 0, overwrite_b: bool = False,
    check_finite: bool = True,
) -> AnyArray:  # fmt: skip
    factors, swaps = _square(lu_and_piv[0], check_finite=False), as_tensor(lu_and_piv[1])
    if swaps.shape != factors.shape[:-1]:
        raise ValueError(message(f"shapes of lu {factors.shape} and piv {swaps.shape} are incompatible"))
    order = compute(RowOrder(), swaps, dtype=INT64)
    permutation = (order[..., None] == arange(dims_of(factors)[-1])).astype(FLOAT64)
    unit = _with_unit_diagonal(factors)

    def solver(b: AnyArray) -> Tensor:
        if not _is_transposed(trans):
            return _substitute(factors, _substitute(unit, permutation @ b, lower=True), lower=False)
        half = _substitute(factors, b, lower=False, transposed=True)
        return permutation.mT @ _substitute(unit, half, lower=True, transposed=True)

    return as_dtype(_solved(solver, factors, b, check_finite), _lapack_dtype(lu_and_piv[0], b))


@_for_tensors
def solve_banded(
    l_and_u: tuple[int, int], ab: ArrayLike, b: ArrayLike, overwrite_ab: bool = False, overwrite_b: bool = False,
    check_finite: bool = True,
) -> AnyArray:  # fmt: skip
    below, above = map(operator.index, l_and_u)
    band = in_float64(_as_finite(ab, check_finite))
    if min(below, above) < 0 or band.shape[-2:-1] != (below + 1 + above,):
        raise ValueError(message(f"{below} lower and {above} upper diagonals do not fit ab of shape {band.shape}"))
    x = _solved(functools.partial(_with_band, SolveBanded(below, above), band), band, b, check_finite)
    return rounded(x, as_tensor(ab), as_tensor(b))


def _substitute(a: Tensor, b: AnyArray, *, lower: bool, transposed: bool = False) -> Tensor:
    """Solve with one triangle of `a`, or with the transpose of that triangle."""
    return compute(SolveLower(transposed == bool(lower)), np.tril(a if lower else a.mT), b)


def _with_cholesky(factor: Tensor, b: AnyArray) -> Tensor:
    return compute(SolveLower(transposed=True), factor, compute(SolveLower(), factor, b))


def _with_band(op: SolveBanded, band: Tensor, b: AnyArray) -> Tensor:
    batch = np.broadcast_shapes(band.shape[:-2], b.shape[:-2])
    return compute(op, *(np.broadcast_to(x, batch + x.shape[-2:]) for x in (band, b)))


def _three_diagonals(a: Tensor) -> Tensor:
    band = np.zeros_like(a, shape=(*a.shape[:-2], 3, a.shape[-1]))
    band[..., 0, 1:], band[..., 1, :], band[..., 2, :-1] = (np.diagonal(a, k, -2, -1) for k in (1, 0, -1))
    return band


def _nonsingular(triangle: Tensor) -> Tensor:
    return compute(Require(LinAlgError, "singular matrix"), np.all(np.diagonal(triangle, 0, -2, -1) != 0), triangle)


def _with_unit_diagonal(a: Tensor) -> Tensor:
    return np.where(eye(dims_of(a)[-1], bool), 1.0, a)


def _is_transposed(trans: int | str) -> bool:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(message(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}"))
    return trans not in (0, "N")


# Factorizations, and functions of one square matrix


@_for_tensors
def cholesky(a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> AnyArray:
    matrix = _square(np.atleast_2d(as_tensor(a)), check_finite)
    factor = compute(Cholesky(), matrix) if lower else compute(Cholesky(), matrix.mT).mT
    return as_dtype(factor, _lapack_dtype(a))


@_for_tensors
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[AnyArray, bool]:
    """The other triangle, which SciPy leaves unspecified, is zero."""
    return cholesky(a, lower, check_finite=check_finite), lower


@_for_tensors
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[AnyArray, AnyArray]:
    a = as_tensor(a)
    if a.ndim >= 2 and a.shape[-1] != a.shape[-2]:
        raise unsupported("the LU factors of a matrix that is not square", "Use numpy.linalg.qr.")
    factors = Factors(PivotedLU(), _square(a, check_finite))
    return as_dtype(factors[0].mT, _lapack_dtype(a)), factors[1][..., 0, :].astype(np.int32)


@_for_tensors
def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[AnyArray, ...]:
    factors, swaps = lu_factor(a, check_finite=check_finite)
    n, order = dims_of(factors)[-1], compute(RowOrder(), swaps, dtype=INT64)
    lower, upper = np.tril(factors, -1) + eye(n, factors.dtype), np.triu(factors)
    is_chosen = order[..., None, :] == arange(n)[:, None]
    rows = np.sum(is_chosen * arange(n), -1)
    if permute_l:
        return np.take_along_axis(lower, rows[..., None], -2), upper
    return rows.astype(np.int32) if p_indices else is_chosen.astype(factors.dtype), lower, upper


@_for_tensors
def eigh(
    a: ArrayLike, b: ArrayLike | None = None, *, lower: bool = True, eigvals_only: bool = False,
    overwrite_a: bool = False, overwrite_b: bool = False, type: int = 1, check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None, subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
) -> Any:  # fmt: skip
    if subset_by_value is not None:
        raise unsupported("subset_by_value, whose result has a shape that the values decide", "Use subset_by_index.")
    dtype = _lapack_dtype(a) if b is None else _lapack_dtype(a, b)
    matrix = mirrored(_square(a, check_finite), lower)
    first, last = (0, matrix.shape[-1] - 1) if subset_by_index is None else map(int, subset_by_index)
    if subset_by_index is not None and not 0 <= first <= last < matrix.shape[-1]:
        raise ValueError(message(f"subset_by_index={subset_by_index} does not fit a matrix of shape {matrix.shape}"))
    if b is not None:
        factor = compute(Cholesky(), mirrored(_square(b, check_finite), lower))
        matrix = _standard_form(matrix, factor, type)
    driver = _standard_driver(driver, is_generalized=b is not None)
    factors = Factors(Eigh(float(np.finfo(dtype).eps), bool(lower), driver, bool(eigvals_only)), matrix)
    values = as_dtype(factors[0][..., 0, first : last + 1], dtype)
    if eigvals_only:
        return values
    vectors = factors[1][..., first : last + 1]
    if b is not None:
        vectors = factor @ vectors if type == 3 else _substitute(factor, vectors, lower=True, transposed=True)
    return values, as_dtype(vectors, dtype)


def _standard_form(a: Tensor, factor: Tensor, kind: int) -> Tensor:
    """The symmetric matrix with the eigenvalues of a generalized problem, given the Cholesky factor of its `b`."""
    if a.shape[-1] != factor.shape[-1]:
        raise ValueError(message(f"wrong b dimensions {factor.shape}, should be {a.shape}"))
    if kind not in (1, 2, 3):
        raise ValueError(message('"type" keyword only accepts 1, 2, and 3.'))
    if kind == 1:
        return _substitute(factor, _substitute(factor, a, lower=True).mT, lower=True)
    return factor.mT @ a @ factor


def _standard_driver(driver: str | None, is_generalized: bool) -> str:
    """LAPACK solves a generalized problem with the like-named routine for a standard one."""
    choices = ("gvd", "gv", "gvx") if is_generalized else ("evr", "ev", "evd", "evx")
    if driver is not None and driver not in choices:
        raise ValueError(message(f"the driver for this problem must be one of {choices}, not {driver!r}"))
    return "e" + (driver or choices[0])[1:]


@_for_tensors
def eigvalsh(
    a: ArrayLike, b: ArrayLike | None = None, *, lower: bool = True, overwrite_a: bool = False,
    overwrite_b: bool = False, type: int = 1, check_finite: bool = True, subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None, driver: str | None = None,
) -> AnyArray:  # fmt: skip
    return eigh(**locals(), eigvals_only=True)


def _standard_problem(a: ArrayLike, b: ArrayLike | None, check_finite: bool, *options: bool) -> Tensor:
    if b is not None or any(options):
        raise unsupported(
            "scipy.linalg.eig or eigvals with b, left or homogeneous_eigvals", "Decompose solve(b, a), or a.conj().T."
        )
    return _as_finite(a, check_finite)


@_for_tensors
def eigvals(
    a: ArrayLike, b: ArrayLike | None = None, overwrite_a: bool = False, check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> AnyArray:  # fmt: skip
    return complex_eigvals(_standard_problem(a, b, check_finite, homogeneous_eigvals))


@_for_tensors
def eig(
    a: ArrayLike, b: ArrayLike | None = None, left: bool = False, right: bool = True, overwrite_a: bool = False,
    overwrite_b: bool = False, check_finite: bool = True, homogeneous_eigvals: bool = False,
) -> Any:  # fmt: skip
    matrix = _standard_problem(a, b, check_finite, left, homogeneous_eigvals)
    if not right:
        return complex_eigvals(matrix)
    values, vectors = complex_eig(matrix)
    return values, vectors.real if has_real_spectrum(matrix, values) else vectors


@_for_tensors
def expm(A: ArrayLike) -> AnyArray:
    a = as_tensor(A)
    matrix = np.atleast_2d(a) if a.size == 1 else a
    if a.dtype.kind == "c":
        return extracted(expm(embedded(matrix))).astype(a.dtype, copy=False)
    return rounded(compute(ExpmOfTranspose(), matrices(matrix).mT), a)


def _principal(function: str, a: Tensor, disp: bool) -> Tensor:
    if not disp:
        raise unsupported(f"the estimate of the error of {function}", "Leave out disp, which SciPy has deprecated.")
    if a.dtype.kind == "c":
        return extracted(_principal(function, embedded(a), disp))
    return compute(PrincipalOfTranspose(function), _square(a, check_finite=False).mT)


@_for_tensors
def sqrtm(A: ArrayLike, disp: bool = MISSING, blocksize: int = MISSING) -> AnyArray:
    return rounded(_principal("sqrtm", a := as_tensor(A), disp), a)


@_for_tensors
def logm(A: ArrayLike, disp: bool = MISSING) -> AnyArray:
    return _principal("logm", as_tensor(A), disp)


@_for_tensors
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> AnyArray:
    x = compute(Sylvester(), _square(a, check_finite=True), _square(b, check_finite=True), in_float64(q))
    return as_dtype(x, _lapack_dtype(a, b, q))


@_for_tensors
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> AnyArray:
    a, q = np.atleast_2d(as_tensor(a), _as_finite(q, check_finite=True))
    return solve_sylvester(a, a.mT, q)


@_for_tensors
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> AnyArray:
    return np.linalg.det(_square(a, check_finite))


@_for_tensors
def norm(
    a: ArrayLike, ord: float | Literal["fro", "nuc"] | None = None, axis: int | tuple[int, int] | None = None,
    keepdims: bool = False, check_finite: bool = True,
) -> AnyArray:  # fmt: skip
    return np.linalg.norm(_as_finite(a, check_finite), ord, axis, keepdims)


# Matrices of any shape. These are NumPy's functions, with other options and defaults.


@_for_tensors
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, overwrite_a: bool = False,
    check_finite: bool = True, lapack_driver: str = "gesdd",
) -> Any:  # fmt: skip
    _only_driver("gesdd", lapack_driver)
    matrix = _rectangular(a, check_finite)
    return tuple(np.linalg.svd(matrix, full_matrices)) if compute_uv else np.linalg.svdvals(matrix)


@_for_tensors
def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> AnyArray:
    return np.linalg.svdvals(_rectangular(a, check_finite))


@_for_tensors
def qr(
    a: ArrayLike, overwrite_a: bool = False, lwork: int | None = None, mode: str = "full", pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[AnyArray, ...]:  # fmt: skip
    """`lwork` sizes a workspace, and has no effect here."""
    if mode not in ("full", "qr", "r", "economic", "raw"):
        raise ValueError(message("Mode argument should be one of ['full', 'qr', 'r', 'economic', 'raw']"))
    if pivoting or mode == "raw":
        raise unsupported('scipy.linalg.qr with pivoting, or in the mode "raw"', "To reveal a rank, use svd.")
    q, r = np.linalg.qr(_rectangular(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@_for_tensors
def pinv(
    a: ArrayLike, *, atol: Any = None, rtol: Any = None, return_rank: bool = False, check_finite: bool = True,
) -> Any:  # fmt: skip
    matrix = _rectangular(a, check_finite)
    if any(isinstance(tolerance, int | float) and tolerance < 0 for tolerance in (atol, rtol)):
        raise ValueError(message("atol and rtol values must be positive."))
    rtol = max(matrix.shape[-2:]) * float(np.finfo(matrix.dtype).eps) if rtol is None else rtol
    if atol is not None:
        largest = np.linalg.matrix_norm(matrix.detach(), ord=2)
        rtol = rtol + atol / np.where(largest == 0, 1, largest)
    inverse = np.linalg.pinv(matrix, rtol)
    return (inverse, np.linalg.matrix_rank(matrix, rtol=rtol)) if return_rank else inverse


@_for_tensors
def lstsq(
    a: ArrayLike, b: ArrayLike, cond: float | None = None, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, lapack_driver: str | None = None,
) -> tuple[Any, ...]:  # fmt: skip
    _only_driver("gelsd", lapack_driver or "gelsd")
    dtype = _lapack_dtype(a, b)
    matrix, target = as_dtype(_rectangular(a, check_finite), dtype), as_dtype(_as_finite(b, check_finite), dtype)
    if matrix.ndim > 2 or target.ndim > 2:
        raise unsupported("scipy.linalg.lstsq of a stack of matrices", "Use nt.vmap, or pinv.")
    x, residues, rank, s = np.linalg.lstsq(matrix, target, float(np.finfo(dtype).eps) if cond is None else cond)
    return x, residues[0] if target.ndim == 1 and residues.size > 0 else residues, rank, s


def _rectangular(a: ArrayLike, check_finite: bool) -> Tensor:
    if as_tensor(a).ndim < 2:
        raise ValueError(message(f"expected a matrix, not the shape {as_tensor(a).shape}"))
    return as_dtype(_as_finite(a, check_finite), _lapack_dtype(a))


def _only_driver(ours: str, given: str) -> None:
    if given != ours:
        raise unsupported(f"the LAPACK driver {given!r}", f"Leave it at {ours!r}.")


# Matrices with a pattern


@_for_tensors
def block_diag(*arrs: ArrayLike) -> AnyArray:
    blocks = [np.atleast_2d(as_tensor(block)) for block in arrs]
    batch = np.broadcast_shapes(*(block.shape[:-2] for block in blocks))
    rows, columns = ([0, *itertools.accumulate(block.shape[axis] for block in blocks)] for axis in (-2, -1))
    dtype = np.result_type(*(block.dtype for block in blocks))
    whole = np.zeros_like(blocks[0], dtype, "C", shape=(*batch, rows[-1], columns[-1]))
    for i, block in enumerate(blocks):
        whole[..., rows[i] : rows[i + 1], columns[i] : columns[i + 1]] = block
    return whole


@_for_tensors
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> AnyArray:
    column = np.atleast_1d(as_tensor(c))
    row = column.conj() if r is None else np.atleast_1d(as_tensor(r))
    batch = np.broadcast_shapes(column.shape[:-1], row.shape[:-1])
    # From the bottom left corner to the top right one.
    edge = np.concatenate([np.broadcast_to(x, batch + x.shape[-1:]) for x in (column[..., ::-1], row[..., 1:])], -1)
    return edge[..., arange(dims_of(column)[-1])[::-1, None] + arange(dims_of(row)[-1])]


@_for_tensors
def solve_toeplitz(c_or_cr: Any, b: ArrayLike, check_finite: bool = True) -> AnyArray:
    """It solves the dense system, in cubic time."""
    matrix = toeplitz(*map(as_tensor, c_or_cr if isinstance(c_or_cr, tuple) else [c_or_cr]))
    return solve(in_float64(as_tensor(matrix)), b, check_finite=check_finite)


# A pickle from version 0.1 names these functions by the modules that they had then.
for _name in ("_factorizations", "_oblong", "_solvers", "_special_matrices"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
