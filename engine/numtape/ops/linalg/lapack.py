"""Factorizations of large matrices, as calls of LAPACK. Only expansions emit them, so they have no derivatives.

Fortran sees a matrix in C order as its transpose. Each call is arranged so that this costs no copy.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numtape.ir import Array, Node, Type
from numtape.ops.elementwise import AsType
from numtape.ops.linalg.matrices import block, column_numbers, diagonal, each_matrix, over_rows, stacked, transpose
from numtape.ops.linear import Reshape, Sum, Transpose
from numtape.ops.logic import not_equal
from numtape.ops.primitive import Library
from numtape_kernels.library import triangular
from numtape_kernels.library.routine import Routine
from numtape_kernels.scalar import INT64


def scipy_linalg() -> Any:
    """It is slow to import, and most programs never need it."""
    import scipy.linalg

    return scipy.linalg


class LU:
    """Gaussian elimination with partial pivoting."""

    def __init__(self, a: Node) -> None:
        n = a.shape[-1]
        self._packed = Reshape((*a.shape[:-2], n + 2, n))(Getrf()(a))
        #: The diagonal of U, as a column.
        self.pivots = diagonal(block(self._packed, (n, n)))
        swapped = not_equal(AsType(INT64)(block(self._packed, (1, n), (n, 0))), column_numbers(n))
        self.is_odd = (over_rows(Sum, AsType(INT64)(transpose(swapped))) & 1).eq(1)

    def solve(self, b: Node, transposed: bool) -> Node:
        return _solve_with(_Getrs(transposed), self._packed, b)


def substitute(a: Node, b: Node, *, lower: bool, transposed: bool = False, unit: bool = False) -> Node:
    """Solve with one triangle of `a`, or with the transpose of that triangle."""
    return _solve_with(_Trsm(lower, transposed, unit), a, b)


def _solve_with(solver: Library, factors: Node, b: Node) -> Node:
    """The batch of `factors` broadcasts to that of `b`. A single matrix takes every right-hand side in one call."""
    *batch, n, k = b.shape
    if not batch or math.prod(factors.shape[:-2]) > 1:
        return solver(stacked(factors, b.shape[:-2]), b)
    count, swap = math.prod(batch), Transpose((1, 0, 2))
    columns = Reshape((n, count * k))(swap(Reshape((count, n, k))(b)))
    solved = solver(Reshape(factors.shape[-2:])(factors), columns)
    return Reshape(b.shape)(swap(Reshape((n, count, k))(solved)))


@dataclass(frozen=True)
class Getrf(Library):
    """In one vector: the transposed LU factors, the row with which each changed places, and the order that results."""

    name = "getrf"

    def infer(self, *operands: Type) -> Type:
        (*batch, n, _), dtype = operands[0]
        return Type((*batch, (n + 2) * n), dtype)

    def routine(self, *operands: Type) -> Routine:
        return triangular.LU()

    def evaluate(self, *operands: Array) -> Array:
        return each_matrix(self._factorize, *operands)

    def _factorize(self, a: Array) -> Array:
        packed, lapack = np.empty((len(a) + 2, len(a))), scipy_linalg().lapack
        packed[:-2] = a.T
        packed[-2] = swaps = lapack.dgetrf(packed[:-2].T, overwrite_a=True)[1]
        packed[-1] = lapack.dlaswp(np.arange(len(a), dtype=float)[:, None], swaps)[:, 0]
        return packed.ravel()


@dataclass(frozen=True)
class _Getrs(Library):
    transposed: bool
    name = "getrs"

    def infer(self, *operands: Type) -> Type:
        return operands[1]

    def routine(self, *operands: Type) -> Routine:
        return triangular.SolveLU(self.transposed)

    def evaluate(self, *operands: Array) -> Array:
        return each_matrix(self._solve, *operands)

    def _solve(self, packed: Array, b: Array) -> Array:
        return scipy_linalg().lapack.dgetrs(packed[:-2].T, packed[-2].astype(np.intc), b, trans=self.transposed)[0]


@dataclass(frozen=True)
class _Trsm(Library):
    lower: bool
    transposed: bool
    unit: bool
    name = "trsm"

    def infer(self, *operands: Type) -> Type:
        return operands[1]

    def routine(self, *operands: Type) -> Routine:
        return triangular.SolveTriangular(self.lower, self.transposed, self.unit)

    def evaluate(self, *operands: Array) -> Array:
        return each_matrix(self._solve, *operands)

    def _solve(self, a: Array, b: Array) -> Array:
        trsm = scipy_linalg().blas.dtrsm
        return trsm(1.0, a.T, b.T, side=1, lower=not self.lower, trans_a=self.transposed, diag=self.unit).T


@dataclass(frozen=True)
class Potrf(Library):
    """The lower Cholesky factor, from the lower triangle."""

    name = "potrf"
    may_raise = True
    failure = "Matrix is not positive definite"

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def routine(self, *operands: Type) -> Routine:
        return triangular.Cholesky()

    def evaluate(self, *operands: Array) -> Array:
        return each_matrix(self._factorize, *operands)

    def _factorize(self, a: Array) -> Array:
        upper, failed_at = scipy_linalg().lapack.dpotrf(a.T, lower=False, clean=True)
        if failed_at:
            raise LinAlgError(self.failure)
        return upper.T
