"""The product of two arrays, with its axes named as in `einsum`. So its derivatives need no transposes."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Shape, Type
from numtape.ops.primitive import Contraction, Point, Source, Terms
from numtape_kernels.scalar import Expr

#: The fewest multiplications in one large product, and the least length of its sides.
_LARGE, _SHORTEST_SIDE = 4096, 5


@dataclass(frozen=True)
class Matmul(Contraction):
    """Each letter appears in two or three of the terms, and at most once in each."""

    left: str
    right: str
    result: str
    name = "matmul"

    def __str__(self) -> str:
        return f"matmul[{self.left},{self.right}->{self.result}]"

    @property
    def summed(self) -> str:
        return "".join(letter for letter in self.left if letter not in self.result)

    def extents(self, left: Shape, right: Shape) -> dict[str, int]:
        """The extent of each letter: those of the result first, then the summed ones."""
        found = dict(zip(self.left, left, strict=True))
        for letter, extent in zip(self.right, right, strict=True):
            if found.setdefault(letter, extent) != extent:
                raise ValueError(f"matmul: shapes {left} and {right} differ along an axis that they share")
        return {letter: found[letter] for letter in self.result + self.summed}

    def is_large(self, left: Shape, right: Shape) -> bool:
        """Whether a kernel of its own kind beats a plain nest."""
        extents = self.extents(left, right)
        sides = [
            max((n for letter, n in extents.items() if letter not in term), default=1)
            for term in (self.left, self.right, self.result)
        ]
        return max(extents.values(), default=0) < 2**31 and min(sides) >= _SHORTEST_SIDE and math.prod(sides) >= _LARGE

    def infer(self, *operands: Type) -> Type:
        left, right = operands
        if left.dtype != right.dtype:
            raise TypeError(f"matmul needs operands of one dtype, not {left.dtype} and {right.dtype}")
        extents = self.extents(left.shape, right.shape)
        return Type(tuple(extents[letter] for letter in self.result), left.dtype)

    def evaluate(self, *operands: Array) -> Array:
        left, right = operands
        return by_numpy(self, left.shape, right.shape)(left, right)

    def terms(self, *operands: Source) -> Terms:
        left, right = operands
        extents = self.extents(left.shape, right.shape)

        def product(point: Point) -> Expr:
            at = dict(zip(extents, point, strict=True))
            return left.at(tuple(at[x] for x in self.left)) * right.at(tuple(at[x] for x in self.right))

        return Terms(tuple(extents.values()), tuple(range(len(self.result), len(extents))), "add", product)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (left, right), (d_left, d_right) = operands, tangents
        first = None if d_left is None else self(d_left, right)
        second = None if d_right is None else self(left, d_right)
        return first + second if first and second else first or second

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        left, right = operands
        return [
            Matmul(self.result, self.right, self.left)(cotangent, right) if wanted[0] else None,
            Matmul(self.left, self.result, self.right)(left, cotangent) if wanted[1] else None,
        ]


@functools.lru_cache(maxsize=1024)
def by_numpy(op: Matmul, left_shape: Shape, right_shape: Shape) -> Callable[[Array, Array], Array]:
    """The product as one call of `np.matmul`, on operands brought to (batch, rows, columns)."""
    extents = op.extents(left_shape, right_shape)
    batch = [letter for letter in op.result if letter in op.left and letter in op.right]
    rows = [letter for letter in op.result if letter not in op.right]
    columns = [letter for letter in op.result if letter not in op.left]
    summed = list(op.summed)

    def arrange(term: str, *groups: list[str]) -> tuple[list[int], list[int]]:
        order = [term.index(letter) for group in groups for letter in group]
        return order, [math.prod(extents[letter] for letter in group) for group in groups]

    left_order, left_matrix = arrange(op.left, batch, rows, summed)
    right_order, right_matrix = arrange(op.right, batch, summed, columns)
    produced = batch + rows + columns
    produced_shape, result_order = [extents[x] for x in produced], [produced.index(x) for x in op.result]
    if not batch and len(summed) == 1 and len(rows) <= 1 and len(columns) <= 1 and produced == list(op.result):
        flips_left, flips_right = left_order == [1, 0], right_order == [1, 0]
        return lambda a, b: (a.T if flips_left else a) @ (b.T if flips_right else b)

    def multiply(a: Array, b: Array) -> Array:
        a, b = a.transpose(left_order).reshape(left_matrix), b.transpose(right_order).reshape(right_matrix)
        return np.matmul(a, b).reshape(produced_shape).transpose(result_order)

    return multiply
