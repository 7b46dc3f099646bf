"""`spsolve` and the factorizations."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import linalg

from numtape.array import Tensor
from numtape.capture.escapes.callbacks import severed
from numtape.errors import TraceEscapeError, message
from numtape.scipy.sparse.arguments import constant, dense
from numtape.scipy.sparse.entries import Entries
from numtape.scipy.sparse.lu import LU, reals
from numtape.scipy.sparse.traced import TracedSparse, is_any_sparse
from numtape.transforms.differentiate import stop_gradient


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """SciPy takes `use_umfpack` as a permission, and this always uses SuperLU."""
    matrix, sides = TracedSparse.of(A), TracedSparse.of(b).toarray() if is_any_sparse(b) else dense(b)
    entries = _square(matrix, sides)
    dtype = np.result_type(np.promote_types(matrix.dtype, np.float32), sides.dtype)
    x = LU.of(entries, dtype, linalg.MatrixRankWarning, is_shared=True, permc_spec=permc_spec).solve(sides)
    if x.ndim == 1 or x.shape[1] == 1:
        return x.ravel()
    return matrix.filled(x) if is_any_sparse(b) else x


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Tensor:
    """In their own order and without pivots, the factors of a triangle have no more entries than it has."""
    entries = _square(TracedSparse.of(A), b := dense(b))
    depth = (entries.rows - entries.columns) * (1 if lower else -1)
    entries = entries.only(depth >= bool(unit_diagonal))
    if unit_diagonal:
        diagonal = np.arange(len(b))
        entries = entries.plus(Entries(np.ones(len(b), np.float32), diagonal, diagonal, entries.shape))
    dtype = np.result_type(np.promote_types(entries.values.dtype, np.float32), b.dtype)
    lu = LU.of(entries, dtype, np.linalg.LinAlgError, is_shared=True, permc_spec="NATURAL", diag_pivot_thresh=0)
    return lu.solve(b)


def splu(*args: Any, **kwargs: Any) -> LU:
    entries, options = _arguments(linalg.splu, args, kwargs)
    return LU.of(entries, entries.values.dtype, RuntimeError, **options)


def factorized(A: Any) -> Callable[[Any], Tensor]:
    return splu(A).solve


def spilu(*args: Any, **kwargs: Any) -> LU:
    entries, options = _arguments(linalg.spilu, args, kwargs)
    held = entries._replace(values=stop_gradient(entries.values))
    lu = _Incomplete.of(held, entries.values.dtype, RuntimeError, method="spilu", **options)
    lu.source = reals(entries.values.copy())
    return lu


class _Incomplete(LU):
    """It solves no equation in the entries, and so has derivatives by the right-hand side alone."""

    source: Tensor

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        what = "an incomplete factorization has no derivative by the entries of its matrix."
        text = message(what, "Use it as the preconditioner M of an iterative solver, or use splu.")
        return severed(super().solve(rhs, trans), [self.source], TraceEscapeError, text)


def _arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Entries, dict[str, Any]]:
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    entries = _square(TracedSparse.of(given.pop("A")))
    return entries, {name: dict(x) if isinstance(x, dict) else constant(x) for name, x in given.items()}


def _square(matrix: TracedSparse, b: Any = None) -> Entries:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(message(f"matrix must be square (has shape {matrix.shape})"))
    if b is not None and b.shape[:1] != matrix.shape[:1]:
        raise ValueError(message(f"matrix - rhs dimension mismatch ({matrix.shape} - {b.shape})"))
    return matrix.entries
