"""QR and singular value decompositions. The result is one vector, with each factor in C order after the other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numtape_kernels.library import side_by_side
from numtape_kernels.library.call import Call, matrices, option, vectors
from numtape_kernels.library.language import LANES, Array, address_of, compiled, fortran_integer, lapack, take, view
from numtape_kernels.library.matrices import copy, fill, keep_lower, largest_size, take_fortran, unpacked
from numtape_kernels.library.routine import MATRIX, VECTOR, Phase, Problem, Routine, bytes_for


@dataclass(frozen=True)
class Qr(Routine):
    """`q`, and those rows of `r` that can be nonzero."""

    complete: bool
    axes = (MATRIX, VECTOR)

    def phases(self, problem: Problem) -> list[Phase]:
        rows, columns = problem.shapes[0]
        widest, small = max(columns, rows if self.complete else 0), 24 if problem.count >= 4 else 8
        scratch_bytes = max(
            bytes_for((rows, widest), columns, 64 * widest), side_by_side.scratch_for(min(rows, small), small)
        )
        work = rows * widest * (min(rows, columns) + 8) // 2
        return [Phase(_qr, work, scratch_bytes, (self.complete, small), fills_lanes=max(rows, columns) <= small)]


@compiled
def _qr(call: Call) -> None:
    a, packed = matrices(call, 0, np.float64), vectors(call, 1, np.float64)
    _, rows, columns = a.shape
    k = min(rows, columns)
    width = rows if option(call, 0) else k
    q, r = unpacked(packed, 0, rows, width), unpacked(packed, rows * width, k, columns)
    for start in range(0, call.items, LANES):
        some, done = slice(start, start + LANES), 0
        if max(rows, columns) <= option(call, 1):
            done = side_by_side.qr(a[some], q[some], r[some], call.scratch)
        for item in range(start, min(start + LANES, call.items)):
            if not done >> item - start & 1:
                _geqrf(a[item], q[item], r[item], call.scratch)


@compiled
def _geqrf(a: Array, q: Array, r: Array, scratch: Array) -> None:
    (rows, width), (k, columns) = q.shape, r.shape
    if k == 0:
        fill(q, 0.0, 1.0)
        return
    both, scratch = take_fortran(scratch, rows, max(width, columns))
    scales, scratch = take(scratch, (k,), np.float64)
    work, _ = take(scratch, (64 * both.shape[1],), np.float64)
    copy(a, both[:, :columns])
    lapack("dgeqrf", rows, columns, both, rows, scales, work, len(work))
    copy(both[:k, :columns], r)
    keep_lower(r.T)
    lapack("dorgqr", rows, width, k, both, rows, scales, work, len(work))
    copy(both[:, :width], q)


@dataclass(frozen=True)
class Svd(Routine):
    """NumPy's `u`, `s` and `vh`."""

    full: bool
    #: Nothing depends on the signs of the vectors, which frees the choice of a method.
    any_signs: bool
    axes = (MATRIX, VECTOR)

    def phases(self, problem: Problem) -> list[Phase]:
        rows, columns = problem.shapes[0]
        k = min(rows, columns)
        small = 0 if self.full or not self.any_signs else 16 if problem.count >= 4 else 3
        factors = [(n, n if self.full else k) for n in (rows, columns)]
        for_lapack = bytes_for((rows, columns), *factors, _gesdd_work(rows, columns), 8 * k)
        scratch_bytes = max(for_lapack, side_by_side.scratch_for(small, small))
        work = 4 * rows * columns * (k + 16)
        return [Phase(_svd, work, scratch_bytes, (self.full, small), fills_lanes=max(rows, columns) <= small)]


@compiled
def _svd(call: Call) -> None:
    a, packed = matrices(call, 0, np.float64), vectors(call, 1, np.float64)
    _, rows, columns = a.shape
    k, is_full = min(rows, columns), option(call, 0) != 0
    u = unpacked(packed, 0, rows, rows if is_full else k)
    s = unpacked(packed, u[0].size, 1, k)
    vh = unpacked(packed, u[0].size + k, columns if is_full else k, columns)
    v = _transposed(vh)
    tall, left, right = (a, u, v) if rows >= columns else (_transposed(a), v, u)
    for start in range(0, call.items, LANES):
        some, done = slice(start, start + LANES), 0
        if 0 < tall.shape[1] <= option(call, 1):
            done = side_by_side.svd(tall[some], left[some], s[some], right[some], call.scratch)
        for item in range(start, min(start + LANES, call.items)):
            if not done >> item - start & 1:
                _gesdd(a[item], u[item], s[item], vh[item], is_full, call.scratch)


@compiled
def _transposed(stack: Array) -> Array:
    (count, rows, columns), (apart, down, across) = stack.shape, stack.strides
    return view(address_of(stack), (count, columns, rows), (apart, across, down), np.float64)


@compiled
def _gesdd_work(rows: int, columns: int) -> Any:
    k = min(rows, columns)
    return 4 * k * k + 7 * k + 64 * (rows + columns) + 4160


@compiled
def _gesdd(a: Array, u: Array, s: Array, vh: Array, is_full: bool, scratch: Array) -> None:
    (rows, columns), size = a.shape, largest_size(a)
    if a.size == 0 or size == np.inf:  # on which LAPACK may never return
        for factor in (u, s, vh):
            fill(factor, np.nan if size else 0.0, np.nan if size else 1.0)
        return
    own, scratch = take_fortran(scratch, rows, columns)
    left, scratch = take_fortran(scratch, rows, u.shape[1])
    right, scratch = take_fortran(scratch, len(vh), columns)
    work, scratch = take(scratch, (_gesdd_work(rows, columns),), np.float64)
    integers, _ = take(scratch, (8 * s.size,), fortran_integer())
    copy(a, own)
    job = "A" if is_full else "S"
    if size != size or lapack(
        "dgesdd", job, rows, columns, own, rows, s, left, rows, right, len(vh), work, len(work), integers
    ):
        raise LinAlgError
    copy(left, u)
    copy(right, vh)
