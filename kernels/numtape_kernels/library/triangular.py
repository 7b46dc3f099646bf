"""Cholesky and LU factorizations, and the solves with their triangles.

A large matrix is cut into tiles by its shape. A phase eliminates one tile's columns from all the later tiles, and the
task of the next tile goes on to factorize it, so that the others need not wait for that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numtape_kernels.library.call import Call, matrices, option, vectors
from numtape_kernels.library.language import (
    LANES,
    Array,
    blas,
    compiled,
    fortran_integer,
    lapack,
    load,
    store,
    take,
    total,
)
from numtape_kernels.library.matrices import copy, is_fortran, keep_lower, lead, multiply, substitute, unpacked
from numtape_kernels.library.routine import MATRIX, VECTOR, Kernel, Layout, Phase, Problem, Routine, bytes_for

#: The fewest rows that are cut into tiles, and the most matrices. A larger batch keeps the threads busy by itself.
_TILED_ROWS, _FEW_MATRICES = 320, 15
#: The fewest multiplications in a solve whose right-hand sides are shared out.
_TILED_SOLVE = 2**21
#: No more right-hand sides than this make one tile. A large system with so few is cut into blocks of rows instead.
_NARROW, _SOLVED_ROWS = 32, 128
#: For one right-hand side that is no longer, BLAS spends most of its time on calls for single rows.
_SHORT_VECTOR = 128


def _tile_width(problem: Problem) -> int | None:
    n = problem.shapes[0][0]
    if not problem.is_fixed or n < _TILED_ROWS or problem.count > _FEW_MATRICES:
        return None
    return 64 if n < 800 else 128 if n < 4000 else 256


def _sweep(start: Kernel, eliminate: Kernel, n: int, width: int, scratch_bytes: int = 0) -> list[Phase]:
    """The options are the width of a tile, and the first of the columns to eliminate."""
    tiles, work = -(-n // width), n * width * width // 8
    steps = [Phase(eliminate, work, scratch_bytes, (width, k * width), tiles - 1 - k) for k in range(tiles - 1)]
    return [Phase(start, work, scratch_bytes, (width,), tiles), *steps]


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
    """The right-hand sides are copied to the result, and solved there."""

    axes = (MATRIX, MATRIX, MATRIX)
    layouts = (Layout.BLAS, Layout.ANY)


def _by_columns(kernel: Kernel, problem: Problem, work_per_column: int, *options: bool) -> Phase:
    n, k = problem.shapes[1]
    is_tiled = problem.is_fixed and problem.count <= _FEW_MATRICES and n * n * k >= _TILED_SOLVE
    # BLAS packs the triangle again for each tile, so narrow ones are a last resort.
    width = min(max(-(-k // 32) * 8, _NARROW), 192, k) if is_tiled else k
    return Phase(kernel, work_per_column * width, 0, (width, *options), -(-k // width) if width < k else None)


def _substitution(problem: Problem, *, lower: bool, transposed: bool, unit: bool) -> list[Phase]:
    """With the `lower` or upper triangle of the matrix, after that has been `transposed`."""
    (n, k), options = problem.shapes[1], (lower, transposed, unit)
    if k > _NARROW or not _tile_width(problem) or n < 4 * _SOLVED_ROWS:
        return [_by_columns(_substitute_columns, problem, n * n // 8, *options)]
    tiles, work = -(-n // _SOLVED_ROWS), _SOLVED_ROWS**2 * k
    return [
        Phase(_substitute_rows, work, 0, (_SOLVED_ROWS, *options, step), tiles - step if step else 1)
        for step in range(tiles)
    ]


@dataclass(frozen=True)
class SolveTriangular(_Solver):
    """With one triangle of the matrix, or with the transpose of that triangle."""

    lower: bool
    transposed: bool
    unit: bool

    def phases(self, problem: Problem) -> list[Phase]:
        solving = _substitution(
            problem, lower=self.lower != self.transposed, transposed=self.transposed, unit=self.unit
        )
        return [_by_columns(_load_sides, problem, problem.shapes[1][0]), *solving]


@dataclass(frozen=True)
class SolveLU(_Solver):
    """It takes the rows that `LU` gives, whose factors are transposed."""

    transposed: bool

    def phases(self, problem: Problem) -> list[Phase]:
        n, is_plain = problem.shapes[1][0], not self.transposed
        loading, swap = _by_columns(_load_sides, problem, n), _by_columns(_swap_sides, problem, 4 * n, self.transposed)
        forward = _substitution(problem, lower=True, transposed=is_plain, unit=is_plain)
        back = _substitution(problem, lower=False, transposed=is_plain, unit=self.transposed)
        return [loading, swap, *forward, *back] if is_plain else [loading, *forward, *back, swap]


@compiled
def _own_columns(call: Call, number: int) -> Array:
    stack = matrices(call, number, np.float64)
    left, right = _own(call, 0, stack.shape[2])
    return stack[:, :, left:right]


@compiled
def _load_sides(call: Call) -> None:
    sides, results = _own_columns(call, 1), _own_columns(call, 2)
    for item in range(call.items):
        copy(sides[item], results[item])


@compiled
def _swap_sides(call: Call) -> None:
    factors, results = matrices(call, 0, np.float64), _own_columns(call, 2)
    n = results.shape[1]
    start, stop, step = (n - 1, -1, -1) if option(call, 1) else (0, n, 1)
    for item in range(call.items):
        _swap_rows(results[item], factors[item, n], start, stop, step)


@compiled
def _triangle(call: Call, item: int) -> Any:
    """The matrix, and whether it is lower and has ones on its diagonal."""
    a = matrices(call, 0, np.float64)[item]
    a = a[: a.shape[1]]
    return a.T if option(call, 2) else a, option(call, 1) != 0, option(call, 3) != 0


@compiled
def _substitute_columns(call: Call) -> None:
    results = _own_columns(call, 2)
    for item in range(call.items):
        a, lower, unit = _triangle(call, item)
        x = results[item]
        if x.shape[1] == 1 and len(x) <= _SHORT_VECTOR and x.strides[0] == x.itemsize:
            _substitute_vector(a, x[:, 0], lower, unit)
        else:
            substitute(a, x, lower, unit)


@compiled
def _substitute_vector(a: Array, x: Array, lower: bool, unit: bool) -> None:
    """A block of `LANES` unknowns at a time, along whichever axis of `a` is contiguous."""
    n, by_columns = len(x), is_fortran(a)
    for number in range(-(-n // LANES)):
        own = _block_of_rows(number, LANES, n, lower)
        solved = slice(0, own.start) if lower else slice(own.stop, n)
        known, unknown, beside, corner = x[solved], x[own], a[own, solved], a[own, own]
        if by_columns:
            sums = load(unknown, 0)
            for j in range(len(known)):
                sums -= load(beside[:, j], 0) * known[j]
            store(unknown, 0, sums)
        else:
            for i in range(len(unknown)):
                terms = load(beside[i], 0) * load(known, 0)
                for j in range(LANES, len(known), LANES):
                    terms += load(beside[i], j) * load(known, j)
                unknown[i] -= total(terms)
        if not lower:
            unknown, corner = unknown[::-1], corner[::-1, ::-1]
        for i in range(len(unknown)):
            value = unknown[i]
            for j in range(i):
                value -= corner[i, j] * unknown[j]
            unknown[i] = value if unit else value / corner[i, i]


@compiled
def _substitute_rows(call: Call) -> None:
    (a, lower, unit), x = _triangle(call, 0), matrices(call, 2, np.float64)[0]
    height, step = option(call, 0), option(call, 4)
    own = _block_of_rows(step + call.tile, height, len(a), lower)
    if step > 0:
        solved = _block_of_rows(step - 1, height, len(a), lower)
        multiply(-1.0, a[own, solved], x[solved], 1.0, x[own])
    if call.tile == 0:
        substitute(a[own, own], x[own], lower, unit)


@compiled
def _block_of_rows(number: int, height: int, n: int, from_top: bool) -> slice:
    start, stop = number * height, min((number + 1) * height, n)
    return slice(start, stop) if from_top else slice(n - stop, n - start)
