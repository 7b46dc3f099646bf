"""Sylvester's equation. Every derivative solves one more with the same two matrices, or with their transposes."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Type
from numtape.ops.linalg.lapack import scipy_linalg
from numtape.ops.linalg.matrices import batch_of, each_matrix, product, transpose
from numtape.ops.primitive import Library


@dataclass(frozen=True)
class Sylvester(Library):
    """`sylvester(a, b, q)` is the `x` with `a @ x + x @ b == q`."""

    name = "sylvester"

    def infer(self, *operands: Type) -> Type:
        a, b, q = operands
        if batch_of(a) != batch_of(b) or q.shape != (*a.shape[:-1], b.shape[-1]):
            raise ValueError(f"the shapes {a.shape}, {b.shape} and {q.shape} do not fit a @ x + x @ b == q")
        return q

    def evaluate(self, *operands: Array) -> Array:
        return each_matrix(self._solve, *operands) if operands[2].size else operands[2].copy()

    def _solve(self, a: Array, b: Array, q: Array) -> Array:
        if not (np.isfinite(a).all() and np.isfinite(b).all()):
            return np.full(q.shape, np.nan)
        return scipy_linalg().solve_sylvester(a, b, q)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        d_a, d_b, d_q = tangents
        terms = filter(None, [d_a and -product(d_a, out), d_b and -product(out, d_b), d_q])
        return self(*operands[:2], functools.reduce(operator.add, terms))

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        d_q = self(*map(transpose, operands[:2]), cotangent)
        d_a = -product(d_q, transpose(out)) if wanted[0] else None
        return [d_a, -product(transpose(out), d_q) if wanted[1] else None, d_q if wanted[2] else None]
