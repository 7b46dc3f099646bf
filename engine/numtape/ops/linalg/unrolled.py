"""Factorizations of tiny matrices, as straight code on their entries. It vectorizes along the batch."""

from typing import TypeAlias

from numtape.ir import Node, constant
from numtape.ops.arithmetic import absolute, sqrt
from numtape.ops.elementwise import where
from numtape.ops.indexing import Concatenate
from numtape.ops.linalg.matrices import block
from numtape.ops.linear import full, zeros
from numtape.ops.logic import bitwise_xor, isnan
from numtape_kernels.scalar import BOOL

Entries: TypeAlias = list[list[Node]]


class LU:
    """Gaussian elimination with partial pivoting. A row changes places with any later one that beats it."""

    def __init__(self, a: Node) -> None:
        lu = self._lu = _entries(a)
        self._swaps: list[tuple[Node, int, int]] = []
        #: Whether the rows were swapped an odd number of times.
        self.is_odd = constant(False, BOOL)
        for k in range(len(lu)):
            later = range(k + 1, len(lu))
            for i in later:
                # A NaN wins, so that it cannot hide behind a zero and pass for a singular matrix.
                wins = (absolute(lu[i][k]) > absolute(lu[k][k])) | isnan(lu[i][k])
                for j in range(len(lu)):
                    lu[k][j], lu[i][j] = _swapped(wins, lu[k][j], lu[i][j])
                self._swaps.append((wins, k, i))
                self.is_odd = bitwise_xor(self.is_odd, wins)
            for i in later:
                lu[i][k] /= where(lu[k][k].eq(0), 1, lu[k][k])
                for j in later:
                    lu[i][j] -= lu[i][k] * lu[k][j]
        #: The diagonal of U, as a column.
        self.pivots = _from_rows([lu[k][k] for k in range(len(lu))])

    def solve(self, b: Node, transposed: bool) -> Node:
        x = _rows(b)
        if transposed:
            lu = [list(column) for column in zip(*self._lu, strict=True)]
            x = _substitute(lu, _substitute(lu, x, lower=True), lower=False, unit=True)
            return _from_rows(_permuted(x, self._swaps[::-1]))
        x = _substitute(self._lu, _permuted(x, self._swaps), lower=True, unit=True)
        return _from_rows(_substitute(self._lu, x, lower=False))

    def times_adjugate(self, b: Node) -> Node:
        """`solve(b)` times the product of the pivots, without dividing by any."""
        lu = self._lu
        x = _substitute(lu, _permuted(_rows(b), self._swaps), lower=True, unit=True)
        for k in reversed(range(len(lu))):
            above = [x[i] * lu[k][k] - lu[i][k] * x[k] for i in range(k)]
            x = [*above, x[k], *(row * lu[k][k] for row in x[k + 1 :])]
        return _from_rows(x)


def cholesky(a: Node) -> tuple[Node, Node]:
    """The lower factor, and the column of the numbers whose roots are its diagonal."""
    entries, n = _entries(a), a.shape[-1]
    factor = [[zeros(entry.type) for entry in row] for row in entries]
    for k in range(n):
        factor[k][k] = sqrt(entries[k][k])
        for i in range(k + 1, n):
            factor[i][k] = entries[i][k] / factor[k][k]
            for j in range(k + 1, i + 1):
                entries[i][j] -= factor[i][k] * factor[j][k]
    return _from_entries(factor), _from_rows([entries[k][k] for k in range(n)])


def cofactors(a: Node) -> Node:
    """For up to three rows, where no minor is more than a difference of two products."""
    match _entries(a):
        case [[p, q], [r, s]]:
            return _from_entries([[s, -r], [-q, p]])
        case [_, _, _] as e:
            others = [(1, 2), (2, 0), (0, 1)]
            return _from_entries([[e[i][j] * e[k][m] - e[i][m] * e[k][j] for j, m in others] for i, k in others])
    return full(a.type, 1)


def substitute(a: Node, b: Node, *, lower: bool) -> Node:
    """Solve with one triangle of `a`."""
    return _from_rows(_substitute(_entries(a), _rows(b), lower=lower))


def _substitute(a: Entries, b: list[Node], *, lower: bool, unit: bool = False) -> list[Node]:
    x, order = list(b), range(len(b))[:: 1 if lower else -1]
    for done, i in enumerate(order):
        for j in order[:done]:
            x[i] -= a[i][j] * x[j]
        if not unit:
            x[i] /= a[i][i]
    return x


def _swapped(condition: Node, x: Node, y: Node) -> tuple[Node, Node]:
    return where(condition, y, x), where(condition, x, y)


def _permuted(rows: list[Node], swaps: list[tuple[Node, int, int]]) -> list[Node]:
    rows = list(rows)
    for condition, i, j in swaps:
        rows[i], rows[j] = _swapped(condition, rows[i], rows[j])
    return rows


def _entries(a: Node) -> Entries:
    return [[block(a, (1, 1), (i, j)) for j in range(a.shape[-1])] for i in range(a.shape[-2])]


def _rows(b: Node) -> list[Node]:
    return [block(b, (1, b.shape[-1]), (i, 0)) for i in range(b.shape[-2])]


def _from_entries(entries: Entries) -> Node:
    return _from_rows([Concatenate(len(row[0].shape) - 1)(*row) for row in entries])


def _from_rows(rows: list[Node]) -> Node:
    return Concatenate(len(rows[0].shape) - 2)(*rows)
