"""Cholesky and LU factorizations, and the solves with their triangles.

A large matrix is cut into tiles by its shape. A phase eliminates one tile's columns from all the later tiles, and the
task of the next tile goes on to factorize it, so that the others need not wait for that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numtape_kernels.library.call import Call, matrices, option, vectors
from numtape_kernels.library.language import Array, blas, compiled, fortran_integer, lapack, take
from numtape_kernels.library.matrices import copy, keep_lower, lead, multiply, substitute, unpacked
from numtape_kernels.library.routine import MATRIX, VECTOR, Kernel, Layout, Phase, Problem, Routine, bytes_for

#: The fewest rows that are cut into tiles, and the most matrices. A larger batch keeps the threads busy by itself.
_TILED_ROWS, _FEW_MATRICES = 320, 15
#: The fewest multiplications in a solve whose right-hand sides are shared out.
_TILED_SOLVE = 2**21


def _tile_width(problem: Problem) -> int | None:
    n = problem.shapes[0][0]
    if not problem.is_fixed or n < _TILED_ROWS or problem.count > _FEW_MATRICES:
        return None
    return 64 if n < 800 else 128 if n < 4000 else 256


def _sweep(load: Kernel, eliminate: Kernel, n: int, width: int, scratch_bytes: int = 0) -> list[Phase]:
    """The options are the width of a tile, and the first of the columns to eliminate."""
    tiles, work = -(-n // width), n * width * width // 8
    steps = [Phase(eliminate, work, scratch_bytes, (width, k * width), tiles - 1 - k) for k in range(tiles - 1)]
    return [Phase(load, work, scratch_bytes, (width,), tiles), *steps]


@compiled
def _own(call: Call, start: int, n: int) -> Any:
    """The ends of this call's tile, if the first begins at `start`."""
    start += call.tile * option(call, 0)
    return start, min(start + option(call, 0), n)


@dataclass(frozen=True)
class Cholesky(Routine):
    """The lower factor, from the lower triangle."""

    axes = (MATRIX, MATRIX)

    def phases(self, problem: Problem) -> list[Phase]:
        n = problem.shapes[0][0]
        if width := _tile_width(problem):
            return _sweep(_load_rows, _eliminate_from_rows, n, width)
        return [Phase(_load_rows, n**3 // 16 + n * n, options=(n,))]


@compiled
def _load_rows(call: Call) -> None:
    operands, results = matrices(call, 0, np.float64), matrices(call, 1, np.float64)
    top, bottom = _own(call, 0, operands.shape[1])
    for item in range(call.items):
        factor = results[item]
        copy(operands[item, top:bottom, :bottom], factor[top:bottom, :bottom])
        keep_lower(factor[top:bottom, top:])
        if top == 0:
            _potrf(factor[:bottom, :bottom])


@compiled
def _eliminate_from_rows(call: Call) -> None:
    factor, left = matrices(call, 1, np.float64)[0], option(call, 1)
    right = left + option(call, 0)
    top, bottom = _own(call, right, len(factor))
    tile, corner = factor[top:bottom, left:right], factor[top:bottom, top:bottom]
    multiply(-1.0, factor[top:bottom, :left], factor[left:right, :left].T, 1.0, tile)
    substitute(factor[left:right, left:right], tile.T, True, False)
    blas("dsyrk", "U", "T", len(corner), right - left, -1.0, tile, lead(factor), 1.0, corner, lead(factor))
    if top == right:
        _potrf(corner)


@compiled
def _potrf(a: Array) -> None:
    """Fortran sees the lower triangle of a matrix in C order as the upper."""
    if lapack("dpotrf", "U", len(a), a, lead(a)):
        raise LinAlgError


@dataclass(frozen=True)
class LU(Routine):
    """A vector of `n + 2` rows: the transposed factors, the row that each changed places with, and the final order."""

    axes = (MATRIX, VECTOR)

    def phases(self, problem: Problem) -> list[Phase]:
        n = problem.shapes[0][0]
        if width := _tile_width(problem):
            last = Phase(_finish_columns, n * width, options=(width,), tiles=-(-n // width))
            return [*_sweep(_load_columns, _eliminate_from_columns, n, width, bytes_for(width)), last]
        return [Phase(_whole_lu, n**3 // 8 + n * n, bytes_for(n), (n,))]


@compiled
def _whole_lu(call: Call) -> None:
    _load_columns(call)
    _finish_columns(call)


@compiled
def _lu_parts(call: Call) -> Any:
    """The factors, in Fortran order, and the two rows after them."""
    n = matrices(call, 0, np.float64).shape[1]
    return unpacked(vectors(call, 1, np.float64), 0, n + 2, n), n


@compiled
def _load_columns(call: Call) -> None:
    operands, (results, n) = matrices(call, 0, np.float64), _lu_parts(call)
    left, right = _own(call, 0, n)
    for item in range(call.items):
        lu = results[item, :n].T
        copy(operands[item, :, left:right], lu[:, left:right])
        if left == 0:
            _getrf(lu, results[item, n], 0, right, call.scratch)


@compiled
def _eliminate_from_columns(call: Call) -> None:
    (results, n), top = _lu_parts(call), option(call, 1)
    lu, swaps, bottom = results[0, :n].T, results[0, n], top + option(call, 0)
    left, right = _own(call, bottom, n)
    tile = lu[:, left:right]
    _swap_rows(tile, swaps, top, bottom, 1)
    substitute(lu[top:bottom, top:bottom], tile[top:bottom], True, True)
    multiply(-1.0, lu[bottom:, top:bottom], tile[top:bottom], 1.0, tile[bottom:])
    if left == bottom:
        _getrf(lu, swaps, left, right, call.scratch)


@compiled
def _finish_columns(call: Call) -> None:
    results, n = _lu_parts(call)
    left, right = _own(call, 0, n)
    for item in range(call.items):
        swaps = results[item, n]
        _swap_rows(results[item, left:right].T, swaps, right, n, 1)
        if right == n:
            _order_after(swaps, results[item, n + 1])


@compiled
def _getrf(lu: Array, swaps: Array, left: int, right: int, scratch: Array) -> None:
    """Factorize these columns, from the diagonal down. A pivot of zero is for the caller to find."""
    pivots, _ = take(scratch, (right - left,), fortran_integer())
    lapack("dgetrf", len(lu) - left, right - left, lu[left:, left:], lead(lu), pivots)
    for i in range(len(pivots)):
        swaps[left + i] = left + pivots[i] - 1


@compiled
def _swap_rows(a: Array, swaps: Array, start: int, stop: int, step: int) -> None:
    for j in range(a.shape[1]):
        for i in range(start, stop, step):
            other = int(swaps[i])
            a[i, j], a[other, j] = a[other, j], a[i, j]


@compiled
def _order_after(swaps: Array, order: Array) -> None:
    for i in range(len(order)):
        order[i] = i
    for i in range(len(order)):
        other = int(swaps[i])
        if not -len(order) <= other < len(order):
            raise IndexError
        order[i], order[other] = order[other], order[i]


@dataclass(frozen=True)
class RowOrder(Routine):
    """From LAPACK's swaps to the row that ends up in each place."""

    axes = (VECTOR, VECTOR)
    uses_lapack = False

    def phases(self, problem: Problem) -> list[Phase]:
        return [Phase(_row_order, 4 * problem.shapes[0][0])]


@compiled
def _row_order(call: Call) -> None:
    swaps, orders = vectors(call, 0, call.dtype), vectors(call, 1, call.dtype)
    for item in range(call.items):
        _order_after(swaps[item], orders[item])


class _Solver(Routine):
    """Its tiles are columns of the right-hand side."""

    axes = (MATRIX, MATRIX, MATRIX)
    layouts = (Layout.BLAS, Layout.ANY)

    def _phase(self, kernel: Kernel, problem: Problem, *options: bool) -> list[Phase]:
        n, k = problem.shapes[1]
        is_tiled = problem.is_fixed and problem.count <= _FEW_MATRICES and n * n * k >= _TILED_SOLVE
        # BLAS packs the triangle again for each tile, so narrow ones are a last resort.
        width = min(max(-(-k // 32) * 8, 32), 192) if is_tiled else k
        work = n * n * (min(width, k) + 4) // 8
        return [Phase(kernel, work, options=(width, *options), tiles=-(-k // width) if width < k else None)]


@dataclass(frozen=True)
class SolveTriangular(_Solver):
    """With one triangle of the matrix, or with the transpose of that triangle."""

    lower: bool
    transposed: bool
    unit: bool

    def phases(self, problem: Problem) -> list[Phase]:
        return self._phase(_solve_triangular, problem, self.lower != self.transposed, self.transposed, self.unit)


@compiled
def _solve_triangular(call: Call) -> None:
    triangles, sides, results = _system(call)
    for item in range(call.items):
        copy(sides[item], results[item])
        a = triangles[item].T if option(call, 2) else triangles[item]
        substitute(a, results[item], option(call, 1) != 0, option(call, 3) != 0)


@dataclass(frozen=True)
class SolveLU(_Solver):
    """It takes the rows that `LU` gives."""

    transposed: bool

    def phases(self, problem: Problem) -> list[Phase]:
        return self._phase(_solve_lu, problem, self.transposed)


@compiled
def _solve_lu(call: Call) -> None:
    factors, sides, results = _system(call)
    n, is_transposed = sides.shape[1], option(call, 1) != 0
    for item in range(call.items):
        x, swaps = results[item], factors[item, n]
        lu = factors[item, :n] if is_transposed else factors[item, :n].T
        copy(sides[item], x)
        if not is_transposed:
            _swap_rows(x, swaps, 0, n, 1)
        substitute(lu, x, True, not is_transposed)
        substitute(lu, x, False, is_transposed)
        if is_transposed:
            _swap_rows(x, swaps, n - 1, -1, -1)


@compiled
def _system(call: Call) -> Any:
    """The matrices, and this call's columns of the right-hand sides and of the results."""
    sides, results = matrices(call, 1, np.float64), matrices(call, 2, np.float64)
    left, right = _own(call, 0, sides.shape[2])
    return matrices(call, 0, np.float64), sides[:, :, left:right], results[:, :, left:right]
