"""Banded systems, by the routines of LAPACK that `scipy.linalg.solve_banded` calls."""

from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError

from numtape_kernels.library.call import Call, matrices, option
from numtape_kernels.library.language import compiled, fortran_integer, lapack, take
from numtape_kernels.library.matrices import copy, fill, lead, take_fortran
from numtape_kernels.library.routine import MATRIX, Phase, Problem, Routine, bytes_for


@dataclass(frozen=True)
class SolveBanded(Routine):
    """The matrix has `band[above + i - j, j]` at `[i, j]`."""

    below: int
    above: int
    axes = (MATRIX, MATRIX, MATRIX)

    def phases(self, problem: Problem) -> list[Phase]:
        (diagonals, n), (_, k), _ = problem.shapes
        scratch_bytes = bytes_for((n, k), (self.below + diagonals, n), n)
        return [Phase(_solve, 8 * n * diagonals * (self.below + k), scratch_bytes, (self.below, self.above))]


@compiled
def _solve(call: Call) -> None:
    bands, sides, results = matrices(call, 0, np.float64), matrices(call, 1, np.float64), matrices(call, 2, np.float64)
    (_, n, k), below, above = sides.shape, option(call, 0), option(call, 1)
    x, scratch = take_fortran(call.scratch, n, k)
    for item in range(call.items if n else 0):
        copy(sides[item], x)
        if below == above == 1:
            band, _ = take(scratch, (3, n), np.float64)
            copy(bands[item], band)
            info = lapack("dgtsv", n, k, band[2], band[1], band[0, 1:], x, n)
        else:
            # Pivoting fills in the rows above the band.
            band, rest = take_fortran(scratch, 2 * below + above + 1, n)
            fill(band[:below], 0.0, 0.0)
            copy(bands[item], band[below:])
            info = lapack("dgbsv", n, below, above, k, band, lead(band), take(rest, (n,), fortran_integer())[0], x, n)
        if info:
            raise LinAlgError
        copy(x, results[item])
