"""The complex factorizations that no real one can stand in for.

Their operand is real, with the block `[[re, -im], [im, re]]` for each complex entry. Such matrices add, multiply
and invert as the complex ones do, and their transpose is the conjugate transpose. So the derivatives are real too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Type
from numtape.ops.elementwise import where
from numtape.ops.indexing import Concatenate
from numtape.ops.linalg.matrices import batch_of, block, column_numbers, over_rows, row_numbers, transpose
from numtape.ops.linalg.primitives import SolveOrNan
from numtape.ops.linalg.spectral import Eigh
from numtape.ops.linear import Sum
from numtape.ops.primitive import Library
from numtape_kernels.library import symmetric
from numtape_kernels.library.routine import Routine


def _extracted(a: Array) -> Array:
    return a[..., ::2, ::2] + 1j * a[..., 1::2, ::2]


@dataclass(frozen=True)
class ComplexEigh(Eigh):
    """Each value comes twice. The tangent of a vector is orthogonal to it, which leaves its phase to the caller."""

    copies = 2

    def routine(self, *operands: Type) -> Routine:
        return symmetric.ComplexEigh(self.lower)

    def factorize(self, a: Array) -> Sequence[Array]:
        w, v = np.linalg.eigh(_extracted(a), "L" if self.lower else "U")
        return np.repeat(w, 2, -1), np.kron(v.real, np.eye(2)) + np.kron(v.imag, [[0, -1], [1, 0]])


@dataclass(frozen=True)
class ComplexSlogdet(Library):
    """A row of three: the two parts of the sign, and the logarithm of the size."""

    name = "slogdet"

    def __str__(self) -> str:
        return "slogdet[complex]"

    def infer(self, *operands: Type) -> Type:
        return Type((*batch_of(operands[0]), 1, 3), operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        sign, size = np.linalg.slogdet(_extracted(operands[0]))
        return np.stack([sign.real, sign.imag, size], -1)[..., None, :]

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (a,), (d_a,) = operands, tangents
        if d_a is None or a.size == 0:
            return None
        # The logarithm of the determinant moves by the trace of this, whose parts are in the left of each block.
        relative, i, j = SolveOrNan()(a, d_a), row_numbers(a.shape[-1]), column_numbers(a.shape[-1])
        entries = (where((j & 1).eq(0) & i.eq(j + part), relative, 0) for part in (0, 1))
        d_size, d_angle = (over_rows(Sum, transpose(over_rows(Sum, x))) for x in entries)
        re, im = (block(out, (1, 1), (0, part)) for part in (0, 1))
        return Concatenate(len(out.shape) - 1)(-im * d_angle, re * d_angle, d_size)
