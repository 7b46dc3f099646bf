"""Linear systems. Each reads only the part of its matrix that SciPy reads, so only that part has a derivative."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numtape.array.complexness import holds_complex, is_complex
from numtape.array.convert import as_tensor, compute
from numtape.array.functions.common import as_dtype
from numtape.array.functions.decomposing import in_float64, mirrored, rounded
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.linalg import Cholesky, Solve, SolveLower
from numtape.ops.linalg.banded import SolveBanded
from numtape.ops.linalg.triangular import RowOrder
from numtape.ops.require import Require
from numtape.scipy.linalg._arguments import as_finite, for_tensors, lapack_dtype, solved, square
from numtape_kernels.scalar import FLOAT32, FLOAT64, INT64


@for_tensors
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    a, b = np.atleast_2d(as_tensor(a)), np.atleast_1d(as_tensor(b))
    if holds_complex((a, b)) and assume_a is None and not transposed:
        return np.linalg.solve(as_finite(a, check_finite), as_finite(b, check_finite))
    matrix = square(a, check_finite)
    x = solved(_solver(matrix, assume_a, lower, bool(transposed)), matrix, b, check_finite)
    return as_dtype(x, FLOAT32 if np.result_type(a.dtype, b.dtype) == FLOAT32 else FLOAT64)


@for_tensors
def inv(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: str | None = None, lower: bool = False
) -> Any:
    if is_complex(a) and assume_a is None:
        return np.linalg.inv(as_finite(a, check_finite))
    matrix = square(a, check_finite)
    return as_dtype(_solver(matrix, assume_a, lower, False)(np.eye(matrix.shape[-1])), lapack_dtype(a))


def _solver(a: Tensor, structure: str | None, lower: bool, transposed: bool) -> Callable[[Any], Any]:
    match structure:
        case None | "gen" | "general" | "banded":
            return functools.partial(compute, Solve(transposed), a)
        case "sym" | "symmetric" | "her" | "hermitian":
            return functools.partial(compute, Solve(), mirrored(a, lower))
        case "pos" | "positive definite":
            return functools.partial(_with_cholesky, compute(Cholesky(), a if lower else a.mT))
        case "lower triangular" | "upper triangular":
            return functools.partial(substitute, _regular(a), lower="lower" in structure, transposed=transposed)
        case "diagonal":
            return lambda b: b / np.diagonal(_regular(a), 0, -2, -1)[..., None]
        case "tridiagonal":
            return functools.partial(_with_band, SolveBanded(1, 1), _three_diagonals(a.mT if transposed else a))
    raise ValueError(message(f"{structure} is not a recognized matrix structure"))


@for_tensors
def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    matrix = square(a, check_finite)
    matrix = _with_unit_diagonal(matrix) if unit_diagonal else _regular(matrix)
    solver = functools.partial(substitute, matrix, lower=lower, transposed=_is_transposed(trans))
    return as_dtype(solved(solver, matrix, b, check_finite), lapack_dtype(a, b))


@for_tensors
def cho_solve(c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    c, lower = c_and_lower
    factor = square(c, check_finite)
    solver = functools.partial(_with_cholesky, np.tril(factor if lower else factor.mT))
    return as_dtype(solved(solver, factor, b, check_finite), lapack_dtype(c, b))


@for_tensors
def lu_solve(
    lu_and_piv: tuple[Any, Any], b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    factors, swaps = square(lu_and_piv[0], check_finite=False), as_tensor(lu_and_piv[1])
    if swaps.shape != factors.shape[:-1]:
        raise ValueError(message(f"shapes of lu {factors.shape} and piv {swaps.shape} are incompatible"))
    order = compute(RowOrder(), swaps, dtype=INT64)
    permutation = (order[..., None] == np.arange(factors.shape[-1])).astype(FLOAT64)
    unit = _with_unit_diagonal(factors)

    def solver(b: Tensor) -> Any:
        if not _is_transposed(trans):
            return substitute(factors, substitute(unit, permutation @ b, lower=True), lower=False)
        half = substitute(factors, b, lower=False, transposed=True)
        return permutation.mT @ substitute(unit, half, lower=True, transposed=True)

    return as_dtype(solved(solver, factors, b, check_finite), lapack_dtype(lu_and_piv[0], b))


@for_tensors
def solve_banded(
    l_and_u: tuple[int, int],
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    below, above = map(operator.index, l_and_u)
    band = in_float64(as_finite(ab, check_finite))
    if min(below, above) < 0 or band.shape[-2:-1] != (below + 1 + above,):
        raise ValueError(message(f"{below} lower and {above} upper diagonals do not fit ab of shape {band.shape}"))
    x = solved(functools.partial(_with_band, SolveBanded(below, above), band), band, b, check_finite)
    return rounded(x, as_tensor(ab), as_tensor(b))


def substitute(a: Tensor, b: Any, *, lower: bool, transposed: bool = False) -> Any:
    """Solve with one triangle of `a`, or with the transpose of that triangle."""
    return compute(SolveLower(transposed == bool(lower)), np.tril(a if lower else a.mT), b)


def _with_cholesky(factor: Tensor, b: Any) -> Any:
    return compute(SolveLower(transposed=True), factor, compute(SolveLower(), factor, b))


def _with_band(op: SolveBanded, band: Tensor, b: Any) -> Any:
    batch = np.broadcast_shapes(band.shape[:-2], b.shape[:-2])
    return compute(op, *(np.broadcast_to(x, batch + x.shape[-2:]) for x in (band, b)))


def _three_diagonals(a: Tensor) -> Any:
    band = np.zeros_like(a, shape=(*a.shape[:-2], 3, a.shape[-1]))
    band[..., 0, 1:], band[..., 1, :], band[..., 2, :-1] = (np.diagonal(a, k, -2, -1) for k in (1, 0, -1))
    return band


def _regular(triangle: Tensor) -> Tensor:
    return compute(Require(LinAlgError, "singular matrix"), np.all(np.diagonal(triangle, 0, -2, -1) != 0), triangle)


def _with_unit_diagonal(a: Tensor) -> Any:
    return np.where(np.eye(a.shape[-1], dtype=bool), 1.0, a)


def _is_transposed(trans: int | str) -> bool:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(message(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}"))
    return trans not in (0, "N")
