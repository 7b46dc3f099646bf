"""The record of a decomposition into several matrices.

One op runs LAPACK and packs all the factors into a vector, which has no derivative. Each factor is then an op
of its own, `factor(a, packed)`, that reads its value from `packed` and takes its derivative from `a`. So a factor
that nothing uses has a symbolic zero for its adjoint, and no derivative of any order decomposes the matrix again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Shape, Type
from numtape.ir.dimensions import has_dims
from numtape.ops.elementwise import Conditional, Elementwise
from numtape.ops.guards import reached
from numtape.ops.indexing import Read
from numtape.ops.linalg.matrices import batch_of
from numtape.ops.linear import Reshape, zeros
from numtape.ops.primitive import Expandable, Library
from numtape.ops.window import Window
from numtape_kernels import scalar


class Decomposition(Library):
    needs_square = False

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        """The two extents of each factor. A vector is a single row."""
        raise NotImplementedError

    def factorize(self, a: Array) -> Sequence[Array]:
        raise NotImplementedError

    def tangent(self, number: int, factors: Sequence[Node], d_a: Node) -> Node | None:
        """The tangent of one factor."""
        raise NotImplementedError

    def adjoint(self, number: int, factors: Sequence[Node], cotangent: Node) -> Node | None:
        """What the adjoint of one factor adds to that of the matrix. None leaves it to be derived from `tangent`."""
        return None

    def infer(self, *operands: Type) -> Type:
        (a,) = operands
        batch = batch_of(a, square=self.needs_square)
        return Type((*batch, sum(map(math.prod, self.shapes(*a.shape[-2:])))), a.dtype)

    def evaluate(self, *operands: Array) -> Array:
        (a,) = operands
        pairs = zip(self.factorize(a), self.shapes(*a.shape[-2:]), strict=True)
        return np.concatenate([factor.reshape(*a.shape[:-2], math.prod(shape)) for factor, shape in pairs], -1)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> None:
        return None


@dataclass(frozen=True)
class Factor(Library, Expandable):
    of: Decomposition
    number: int
    name = "factor"

    def __str__(self) -> str:
        return f"factor[{self.of.name}, {self.number}]"

    def infer(self, *operands: Type) -> Type:
        a, packed = operands
        if packed != self.of.infer(a):
            raise TypeError(f"{packed} does not hold the factors of {a}")
        return Type(a.shape[:-2] + self.of.shapes(*a.shape[-2:])[self.number], a.dtype)

    def _window(self, a: Shape) -> Window:
        *earlier, (rows, columns) = self.of.shapes(*a[-2:])[: self.number + 1]
        batch, origin = a[:-2], (0,) * len(a[:-2])
        steps = (*Window.slab((*batch, 1)).steps[:-1], (*origin, columns), (*origin, 1))
        return Window((*batch, rows, columns), (*origin, sum(map(math.prod, earlier))), steps)

    def evaluate(self, *operands: Array) -> Array:
        a, packed = operands
        return self._window(a.shape).view(packed).copy()

    def expand(self, *operands: Node) -> Node:
        a, packed = operands
        result = self.infer(a.type, packed.type)
        if result.size == 0:
            return zeros(result)
        window = self._window(a.shape)
        if not has_dims(result.shape[-2:]):
            return Read(window)(packed)
        flat = Window.slab((*result.shape[:-2], math.prod(result.shape[-2:])), window.starts)
        return Reshape(result.shape)(Read(flat)(packed))

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        if tangents[0] is None or operands[0].size == 0:
            return None
        return self.of.tangent(self.number, self._all(*operands), tangents[0])

    def vjp(
        self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]
    ) -> list[Node | None] | None:
        if not wanted[0] or operands[0].size == 0:
            return [None, None]
        adjoint = self.of.adjoint(self.number, self._all(*operands), cotangent)
        return None if adjoint is None else [adjoint, None]

    def _all(self, a: Node, packed: Node) -> list[Node]:
        return [Factor(self.of, number)(a, packed) for number, _ in enumerate(self.of.shapes(*a.shape[-2:]))]


# Marks the elements of a tangent that do not exist, such as those of tied eigenvectors.
#
# Forward mode needs only NaN in those elements. In reverse, a program that never reads them must still get its
# gradient, and one that does must get NaN. The adjoint's value cannot tell the two apart: the logarithm of a matrix,
# `(v * log(w)) @ v.T`, gives `v` an adjoint of exactly zero at the identity, where its gradient is not zero.


class _Undefined(Conditional):
    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [None, self(operands[0] & reached(cotangent), cotangent)]


#: `undefined(condition, tangent)` is the tangent, with NaN where the condition holds.
undefined: Elementwise = _Undefined(
    "undefined",
    lambda condition, tangent: np.where(condition, math.nan, tangent),
    lambda condition, tangent: scalar.select(condition, math.nan, tangent),
    [None, lambda out, condition, tangent: lambda t: undefined(condition, t)],
)
