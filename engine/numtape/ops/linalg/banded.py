"""Banded systems. The value and every derivative cost in proportion to the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError

from numtape.ir import Array, Node, Type
from numtape.ops.indexing import Concatenate, Read
from numtape.ops.linalg.lapack import scipy_linalg
from numtape.ops.linalg.matrices import each_matrix, transpose
from numtape.ops.linear import Reshape, Sum, zeros
from numtape.ops.primitive import Library
from numtape.ops.window import Window
from numtape_kernels.library import banded
from numtape_kernels.library.routine import Routine


@dataclass(frozen=True)
class SolveBanded(Library):
    """`solve_banded(band, b)`, where the matrix has `band[above + i - j, j]` at `[i, j]`."""

    below: int
    above: int
    name = "solve_banded"
    may_raise = True

    def infer(self, *operands: Type) -> Type:
        band, b = operands
        if band.shape != (*b.shape[:-2], self.below + 1 + self.above, b.shape[-2]):
            raise ValueError(f"a band of shape {band.shape} does not fit a right-hand side of shape {b.shape}")
        return b

    def evaluate(self, *operands: Array) -> Array:
        return each_matrix(self._solve, *operands) if operands[1].size else operands[1].copy()

    def routine(self, *operands: Type) -> Routine:
        return banded.SolveBanded(self.below, self.above)

    def _solve(self, band: Array, b: Array) -> Array:
        lapack = scipy_linalg().lapack
        if self.below == self.above == 1 and len(b) > 1:
            *_, x, failed_at = lapack.dgtsv(band[2, :-1], band[1], band[0, 1:], b)
        else:
            with_room = np.zeros((self.below + len(band), len(b)), order="F")  # for what pivoting fills in
            with_room[self.below :] = band
            *_, x, failed_at = lapack.dgbsv(self.below, self.above, with_room, b, overwrite_ab=True)
        if failed_at:
            raise LinAlgError("singular matrix")
        return x

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        d_band, d_b = tangents
        if out.size == 0:
            return None
        if d_band is not None:
            by_rows = self._transposed(d_band)
            terms = Reshape((*by_rows.shape, 1))(by_rows) * _neighbours(out, self.below, self.above)
            moved = Sum((len(out.shape) - 2,))(terms)
            d_b = -moved if d_b is None else d_b - moved
        assert d_b is not None
        return self(operands[0], d_b)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        if out.size == 0:
            return [None, None]
        d_b = SolveBanded(self.above, self.below)(self._transposed(operands[0]), cotangent)
        terms = _neighbours(d_b, self.above, self.below) * Reshape((*out.shape[:-2], 1, *out.shape[-2:]))(out)
        return [-Sum((len(out.shape),))(terms) if wanted[0] else None, d_b if wanted[1] else None]

    def _transposed(self, band: Node) -> Node:
        """The band of the transposed matrix. It has zeros in its unused corners, and reads none of `band`'s."""
        batch = Window.slab(band.shape).steps[:-2]
        origin = (0,) * len(batch)
        slanted = Window(band.shape, (*origin, 0, band.shape[-2] - 1), (*batch, (*origin, 1, -1), (*origin, 1, 0)))
        return Read(slanted)(_padded(transpose(band), self.below, self.above))


def _padded(x: Node, before: int, after: int) -> Node:
    """`x` between rows of zeros."""
    first, last = (zeros(Type((*x.shape[:-2], rows, x.shape[-1]), x.dtype)) for rows in (before, after))
    return Concatenate(len(x.shape) - 2)(first, x, last)


def _neighbours(x: Node, before: int, after: int) -> Node:
    """Along a new axis before the rows: `x` moved by each distance, so that `[r, i]` is row `i + r - before`."""
    window = Window.slab(x.shape)
    *batch, down, across = window.steps
    shape = (*x.shape[:-2], before + 1 + after, *x.shape[-2:])
    return Read(window._replace(shape=shape, steps=(*batch, down, down, across)))(_padded(x, before, after))
