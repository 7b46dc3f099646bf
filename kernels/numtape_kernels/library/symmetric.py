"""Eigenvalues and vectors of symmetric matrices. The result is one vector: the values, then the vectors in C order."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numtape_kernels.library import side_by_side
from numtape_kernels.library.call import Call, matrices, option, vectors
from numtape_kernels.library.language import LANES, Array, compiled, fortran_integer, lapack, take
from numtape_kernels.library.matrices import copy, largest_size, multiply, take_fortran, unpacked
from numtape_kernels.library.routine import MATRIX, VECTOR, Phase, Problem, Routine, bytes_for

#: SciPy's names for LAPACK's drivers. NumPy uses the first.
DRIVERS = ("evd", "evr", "evx", "ev")
_EVD, _EVR, _EVX = range(3)

#: The fewest rows for which threads share the work.
_TILED_ROWS = 100


@dataclass(frozen=True)
class Eigh(Routine):
    """Both triangles are filled in. `lower` and `driver` decide the signs of the vectors, unless any will do."""

    lower: bool
    driver: str
    any_signs: bool
    axes = (MATRIX, VECTOR)

    def _is_tiled(self, problem: Problem) -> bool:
        is_usual = self.any_signs or self.driver == "evd"
        return is_usual and problem.is_fixed and problem.count == 1 and problem.shapes[0][0] >= _TILED_ROWS

    def kept(self, problem: Problem) -> int:
        n = problem.shapes[0][0]
        return (2 * n + 2) * n + 1 if self._is_tiled(problem) else 0

    def phases(self, problem: Problem) -> list[Phase]:
        n = problem.shapes[0][0]
        if self._is_tiled(problem):
            width = min(-(-n // 32) * 8, 192)
            return [
                Phase(_tridiagonalize, n**3 // 4, _syev_bytes(n), (self.lower,)),
                Phase(_solve_or_accumulate, n**3 // 4, _syev_bytes(n), (self.lower, self.any_signs), tiles=2),
                Phase(_transform_back, n * n * width // 4, options=(width,), tiles=-(-n // width)),
            ]
        small = 0 if not self.any_signs else 16 if problem.count >= 4 else 4
        scratch_bytes = max(_syev_bytes(n), side_by_side.scratch_for(small, small))
        options = self.lower, DRIVERS.index("evd" if self.any_signs else self.driver), small, self.any_signs
        return [Phase(_eigh, 2 * n * n * (n + 16), scratch_bytes, options, fills_lanes=n <= small)]


@compiled
def _eigh(call: Call) -> None:
    a, packed = matrices(call, 0, np.float64), vectors(call, 1, np.float64)
    n = a.shape[1]
    w, v = unpacked(packed, 0, 1, n), unpacked(packed, n, n, n)
    for start in range(0, call.items, LANES):
        some, done = slice(start, start + LANES), 0
        if n <= option(call, 2):
            done = side_by_side.eigh(a[some], w[some], v[some], call.scratch)
        for item in range(start, min(start + LANES, call.items)):
            if not done >> item - start & 1:
                copy(_syev(a[item], w[item], option(call, 0) != 0, option(call, 1), call.scratch), v[item])
                if option(call, 3):
                    _check_values(w[item])


@compiled
def _check_values(w: Array) -> None:
    """Beyond 25 rows, the method for vectors reports no failure on NaN, where NumPy's for values alone does."""
    if w.size > 25 and np.isnan(largest_size(w)):
        raise LinAlgError


def _syev_bytes(n: int) -> int:
    return bytes_for((n, n), (n, n), _syev_work(n), 12 * n + 4)


@compiled
def _syev_work(n: int) -> int:
    return 2 * n * n + 70 * n + 4160


@compiled
def _workspace(n: int, scratch: Array) -> Any:
    work, scratch = take(scratch, (_syev_work(n),), np.float64)
    return work, take(scratch, (12 * n + 4,), fortran_integer())[0]


@compiled
def _syev(a: Array, w: Array, lower: bool, driver: int, scratch: Array) -> Array:
    """Gives the vectors, which lie in the scratch memory."""
    n, triangle = len(a), "L" if lower else "U"
    own, scratch = take_fortran(scratch, n, n)
    v, scratch = take_fortran(scratch, n, n)
    work, integers = _workspace(n, scratch)
    found, support, spare, step = integers, integers[1:], integers[2 * n + 1 :], max(n, 1)
    copy(a.T, own)
    if driver == _EVD:
        info, v = lapack("dsyevd", "V", triangle, n, own, step, w, work, len(work), spare, len(spare)), own
    elif driver == _EVR:
        # Its signs hang on the last bits, and those on the workspace. So it gets what it asks for, as from SciPy.
        size = -1
        for _ in range(2):
            info = lapack(
                "dsyevr", "V", "A", triangle, n, own, step, 0.0, 1.0, 1, n, 0.0, found, w, v, step, support,
                work, size, spare, len(spare),
            )  # fmt: skip
            size = min(int(work[0]), len(work))
    elif driver == _EVX:
        info = lapack(
            "dsyevx", "V", "A", triangle, n, own, step, 0.0, 1.0, 1, n, 0.0, found, w, v, step,
            work, len(work), spare, support,
        )  # fmt: skip
    else:
        info, v = lapack("dsyev", "V", triangle, n, own, step, w, work, len(work)), own
    if info:
        raise LinAlgError
    return v


# The steps of dsyevd: `a = q @ t @ q.T` for a tridiagonal `t`, whose vectors `z` then give `q @ z`. One thread finds
# `z` while another forms `q` from its reflections, and all share the product.


@compiled
def _kept(call: Call) -> Any:
    """`q` and `z` in Fortran order, the scales of the reflections, the second diagonal of `t`, and the unit of `t`."""
    n, kept = matrices(call, 0, np.float64).shape[1], vectors(call, 2, np.float64)
    rows = unpacked(kept, 0, 2 * n + 2, n)[0]
    return rows[:n].T, rows[n : 2 * n].T, rows[2 * n], rows[2 * n + 1], kept[0, rows.size :]


@compiled
def _tridiagonalize(call: Call) -> None:
    a, w = matrices(call, 0, np.float64)[0], vectors(call, 1, np.float64)[0]
    q, _, scales, beside, unit = _kept(call)
    n, size = len(a), largest_size(a)
    work = _workspace(n, call.scratch)[0]
    copy(a.T, q)
    unit[0] = size if 0 < size < 1e-140 or 1e140 < size < np.inf else 1.0
    if unit[0] != 1:
        lapack("dlascl", "G", 0, 0, unit, 1.0, n, n, q, n)
    lapack("dsytrd", "L" if option(call, 0) else "U", n, q, n, w, beside, scales, work, len(work))


@compiled
def _solve_or_accumulate(call: Call) -> None:
    q, z, scales, beside, unit = _kept(call)
    n, w = len(q), vectors(call, 1, np.float64)[0]
    work, integers = _workspace(n, call.scratch)
    if call.tile == 1:
        lapack("dorgtr", "L" if option(call, 0) else "U", n, q, n, scales, work, len(work))
        return
    if lapack("dstedc", "I", n, w, beside, z, n, work, len(work), integers, len(integers)):
        raise LinAlgError
    for i in range(n):
        w[i] *= unit[0]
    if option(call, 1):
        _check_values(unpacked(vectors(call, 1, np.float64), 0, 1, n)[0])


@compiled
def _transform_back(call: Call) -> None:
    q, z = _kept(call)[:2]
    n, rows = len(q), slice(call.tile * option(call, 0), (call.tile + 1) * option(call, 0))
    multiply(1.0, q[rows], z, 0.0, unpacked(vectors(call, 1, np.float64), n, n, n)[0, rows])


@dataclass(frozen=True)
class SymmetricSvd(Routine):
    """NumPy's `u`, `s` and `vh` for a matrix that is said to be Hermitian."""

    axes = (MATRIX, VECTOR)

    def phases(self, problem: Problem) -> list[Phase]:
        n = problem.shapes[0][0]
        return [Phase(_symmetric_svd, 2 * n * n * (n + 16), bytes_for(n) + _syev_bytes(n))]


@compiled
def _symmetric_svd(call: Call) -> None:
    a, packed = matrices(call, 0, np.float64), vectors(call, 1, np.float64)
    n = a.shape[1]
    u, s, vh = unpacked(packed, 0, n, n), unpacked(packed, n * n, 1, n), unpacked(packed, n * n + n, n, n)
    w, scratch = take(call.scratch, (1, n), np.float64)
    for item in range(call.items):
        v, low, high = _syev(a[item], w, True, _EVD, scratch), 0, n - 1
        for j in range(n):  # the largest size that is left lies at one end
            chosen, low, high = (low, low + 1, high) if -w[0, low] > abs(w[0, high]) else (high, low, high - 1)
            s[item, 0, j] = abs(w[0, chosen])
            for i in range(n):
                u[item, i, j], vh[item, j, i] = v[i, chosen], v[i, chosen] * math.copysign(1.0, w[0, chosen])


@dataclass(frozen=True)
class ComplexEigh(Routine):
    """The operand and the vectors have the block `[[re, -im], [im, re]]` for each entry. Each value comes twice."""

    lower: bool
    axes = (MATRIX, VECTOR)

    def phases(self, problem: Problem) -> list[Phase]:
        n = problem.shapes[0][0] // 2
        scratch_bytes = bytes_for((n, n, 2), n, 2 * _syev_work(n)) + _syev_bytes(n)
        return [Phase(_complex_eigh, 8 * n * n * (n + 16), scratch_bytes, (self.lower,))]


@compiled
def _complex_eigh(call: Call) -> None:
    a, packed = matrices(call, 0, np.float64), vectors(call, 1, np.float64)
    n, triangle = a.shape[1] // 2, "L" if option(call, 0) else "U"
    doubled, v = unpacked(packed, 0, n, 2), unpacked(packed, 2 * n, 2 * n, 2 * n)
    z, scratch = take_fortran(call.scratch, 2 * n, n)
    w, scratch = take(scratch, (n,), np.float64)
    work, scratch = take(scratch, (_syev_work(n), 2), np.float64)
    reals, integers = _workspace(n, scratch)
    for item in range(call.items):
        for i in range(2 * n):
            for j in range(n):
                z[i, j] = a[item, i, 2 * j]
        if lapack(
            "zheevd", "V", triangle, n, z, max(n, 1), w, work, len(work), reals, len(reals), integers, len(integers)
        ):
            raise LinAlgError
        for i in range(n):
            doubled[item, i, 0] = doubled[item, i, 1] = w[i]
            for j in range(n):
                block = v[item, 2 * i :, 2 * j :]
                block[0, 0] = block[1, 1] = z[2 * i, j]
                block[1, 0], block[0, 1] = z[2 * i + 1, j], -z[2 * i + 1, j]
