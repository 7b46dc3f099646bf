"""The linear systems of an implicit step, whose matrices are a number minus the scaled Jacobian.

Newton's method corrects their solutions, so they need not be exact. An inverse will do, and so will a zero for an
infinite slope. Nor is there a need to pivot: if that fails the step, a shorter one has a dominant diagonal.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from numtape.array import compute
from numtape.array.types import NDArray
from numtape.ops.linalg import SolveOrNan
from numtape.solvers.loops import blank, repeat_for
from numtape.transforms.jacobian import jacobian
from numtape.transforms.sparse_jacobian import jacobian_entries

#: Up to this size an inverse is inlined. Beyond, it comes from the library, which takes seconds to compile once.
_SMALL = 32
#: So a band is eliminated instead, if it is narrower than this, or than this part of the matrix.
_NARROW, _NARROW_PART = 100, 1 / 4


class Shifted(Protocol):
    def real(self, shift: float) -> Callable[[Any], Any]:
        """The function that solves with this shift."""

    def complex(self, shift: complex) -> Callable[[Any, Any], tuple[Any, Any]]:
        """It takes and gives the two parts."""


def shifted(rate: Callable[[Any], Any], y: Any, h: Any) -> Shifted:
    if len(y) <= _SMALL:
        return _Dense(_scaled(jacobian(rate)(y), h))
    (values, rows, columns), n = jacobian_entries(rate, y), len(y)
    order = reverse_cuthill_mckee(csr_array((np.ones(len(rows)), (rows, columns)), (n, n))).astype(int)
    rank = np.argsort(order)
    if np.max(np.abs(rank[rows] - rank[columns]), initial=0) < max(_NARROW, _NARROW_PART * n):
        return _Banded(_scaled(values, h), rank[rows], rank[columns], order)
    matrix = np.zeros_like(values, shape=(n, n))
    matrix[rows, columns] = _scaled(values, h)
    return _Dense(matrix)


def _scaled(slopes: Any, h: Any) -> Any:
    return h * np.where(np.isfinite(slopes), slopes, 0)


class _Dense:
    def __init__(self, matrix: Any) -> None:
        self._matrix, self._identity = matrix, np.eye(len(matrix))

    def _inverse(self, matrix: Any) -> Any:
        return compute(SolveOrNan(), matrix, self._identity)

    def real(self, shift: float) -> Callable[[Any], Any]:
        inverse = self._inverse(shift * self._identity - self._matrix)
        return lambda b: inverse @ b

    def complex(self, shift: complex) -> Callable[[Any, Any], tuple[Any, Any]]:
        """Two real inverses cost a quarter of one that is twice as large."""
        matrix = shift.real * self._identity - self._matrix
        reciprocal = self._inverse(matrix)
        even = self._inverse(matrix + shift.imag**2 * reciprocal)
        odd = -shift.imag * reciprocal @ even
        return lambda real, imag: (even @ real - odd @ imag, odd @ real + even @ imag)


class _Banded:
    """The rows and the columns of its entries are those after the unknowns have been put in this order."""

    def __init__(self, values: Any, rows: NDArray, columns: NDArray, order: NDArray) -> None:
        self._values, self._rows, self._columns, self._order = values, rows, columns, order

    def _solver(self, shift: NDArray) -> Callable[..., Any]:
        """The shift is a square block, and an unknown has a part for each of its rows."""
        parts, n = len(shift), len(self._order)
        width = parts * max(int(np.max(np.abs(self._rows - self._columns), initial=0)), 1)
        diagonal = np.zeros((parts * n, 2 * width + 1))
        for (row, column), value in np.ndenumerate(shift):
            diagonal[row::parts, width + column - row] = value
        band = np.zeros_like(self._values, shape=diagonal.shape)
        for part in range(parts):
            band[parts * self._rows + part, width + parts * (self._columns - self._rows)] = self._values
        lower, upper = _eliminated(diagonal - band)

        def solve(*sides: Any) -> Any:
            x = _substituted(lower, upper, np.stack(sides, 1)[self._order].ravel())
            return x.reshape(n, parts)[np.argsort(self._order)].T

        return solve

    def real(self, shift: float) -> Callable[[Any], Any]:
        solve = self._solver(np.array([[shift]]))
        return lambda b: solve(b)[0]

    def complex(self, shift: complex) -> Callable[[Any, Any], tuple[Any, Any]]:
        return self._solver(np.array([[shift.real, -shift.imag], [shift.imag, shift.real]]))


def _eliminated(band: Any) -> tuple[Any, Any]:
    """From rows that have the diagonal in their middle: the columns of L, and the rows of U from the diagonal on."""
    n, width = len(band), band.shape[1] // 2
    rows = np.concatenate([band, np.zeros((width + 1, band.shape[1]))]).ravel()

    def step(k: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        rows, lower = state
        start = k * band.shape[1] + width
        # Read with rows that are one shorter, the band is the matrix.
        block = rows[start : start + (width + 1) * 2 * width].reshape(width + 1, 2 * width)[:, : width + 1]
        lower[k] = block[1:, 0] / block[0, 0]
        block[1:, 1:] -= np.outer(lower[k], block[0, 1:].copy())
        return rows, lower

    rows, lower = repeat_for(n, step, (rows, blank(n, width)))
    return lower, rows.reshape(-1, band.shape[1])[:n, width:]


def _substituted(lower: Any, upper: Any, b: Any) -> Any:
    n, width = lower.shape

    def down(k: Any, x: Any) -> Any:
        x[k + 1 : k + 1 + width] -= lower[k] * x[k]
        return x

    def up(count: Any, x: Any) -> Any:
        k = n - 1 - count
        x[k] = (x[k] - np.sum(upper[k, 1:] * x[k + 1 : k + 1 + width])) / upper[k, 0]
        return x

    return repeat_for(n, up, repeat_for(n, down, np.concatenate([b, np.zeros(width)])))[:n]
