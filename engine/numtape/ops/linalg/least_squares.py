"""The product with a pseudo-inverse. Its derivative needs no singular vectors, so ties do it no harm."""

from collections.abc import Sequence
from dataclasses import dataclass

from numtape.ir import Array, Node, Type
from numtape.ops.linalg.matrices import batch_of, product, transpose
from numtape.ops.primitive import Expandable, Library


@dataclass(frozen=True)
class LeastSquares(Library, Expandable):
    """`lstsq(a, b, left, right)` is `pinv(a) @ b`, given that `pinv(a)` is `right @ left.T`.

    Those two factors are constants. The derivative is Golub and Pereyra's, for an `a` whose rank does not change.
    """

    name = "lstsq"
    may_raise = True

    def infer(self, *operands: Type) -> Type:
        a, b, _, _ = operands
        return Type((*batch_of(a, square=False), a.shape[-1], b.shape[-1]), a.dtype)

    def evaluate(self, *operands: Array) -> Array:
        _, b, left, right = operands
        return right @ (left.mT @ b)

    def expand(self, *operands: Node) -> Node:
        _, b, left, right = operands
        return product(right, product(transpose(left), b))

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (a, b, left, right), (d_a, d_b, _, _) = operands, tangents
        if d_a is None:
            return None if d_b is None else self(a, d_b, left, right)
        # The residual is zero where the rows are independent, and the two terms in `free` cancel where the columns are.
        residual = b - product(a, out)
        free = product(transpose(d_a), self._with_transpose(operands, out))
        moved = self._with_transpose(operands, product(transpose(d_a), residual)) - product(d_a, out) - product(a, free)
        return self(a, moved if d_b is None else moved + d_b, left, right) + free

    def vjp(
        self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]
    ) -> list[Node | None] | None:
        return None if wanted[0] else [None, self._with_transpose(operands, cotangent), None, None]

    def _with_transpose(self, operands: Sequence[Node], y: Node) -> Node:
        a, _, left, right = operands
        return self(transpose(a), y, right, left)
