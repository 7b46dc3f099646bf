"""The determinant. It is a polynomial, so its derivatives exist at singular matrices, and none divides by a pivot."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from numtape.ir import Array, Node, Type
from numtape.ir.dimensions import has_dims
from numtape.ops.elementwise import where
from numtape.ops.indexing import Read
from numtape.ops.linalg import lapack, unrolled
from numtape.ops.linalg.matrices import batch_of, identity, stacked, transpose
from numtape.ops.linalg.matrix_functions import Gradient
from numtape.ops.linalg.primitives import Slogdet, factorize, is_inlined
from numtape.ops.linear import Sum
from numtape.ops.links import linked
from numtape.ops.primitive import Expandable, Library
from numtape.ops.transcendental import exp
from numtape.ops.window import Window


@dataclass(frozen=True)
class Det(Library, Expandable):
    name = "det"

    def infer(self, *operands: Type) -> Type:
        return Type(batch_of(operands[0]), operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        return np.linalg.det(operands[0])

    def expand(self, *operands: Node) -> Node:
        # As in NumPy, logarithms keep a partial product from overflowing.
        both = Slogdet()(*operands)
        entry = Window.entry(both.shape[1:])._replace(shifted=())
        sign, size = (Read(entry._replace(starts=(i, *entry.starts[1:])))(both) for i in range(2))
        return sign * exp(size)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (a,), (d_a,) = operands, tangents
        assert d_a is not None
        if a.size == 0:
            return None
        rank = len(a.shape)
        inlined = None if has_dims(a.shape) or not is_inlined(a) else _InlinedCofactors()
        cofactors = unrolled.cofactors if a.shape[-1] in range(4) else inlined or _Cofactors()
        return Sum((rank - 2, rank - 1))(linked(d_a, cofactors(a)))


@dataclass(frozen=True)
class _Cofactors(Gradient):
    name = "cofactors"

    def of_finite(self, a: Array, *directions: Array) -> Array:
        if directions:
            return _by_singular_values(a, *directions)
        # However small a pivot is, it cancels between these two factors, as long as both stay in range.
        det = np.linalg.det(a)[:, None, None]
        is_normal = np.abs(det) >= np.finfo(float).tiny
        result = det * np.linalg.inv(np.where(is_normal, a, np.eye(a.shape[-1]))).mT
        is_lost = ~(is_normal & np.isfinite(result)).all((1, 2))
        if is_lost.any():
            result[is_lost] = _by_singular_values(a[is_lost])
        return result


class _InlinedCofactors(_Cofactors, Expandable):
    def expand(self, *operands: Node) -> Node:
        a, *directions = operands
        if directions:
            return _Cofactors()(*operands)
        lu = factorize(a)
        assert not isinstance(lu, lapack.LU)
        adjugate = lu.times_adjugate(stacked(identity(a.shape[-1]), a.shape[:-2]))
        return transpose(where(lu.is_odd, -adjugate, adjugate))


def _by_singular_values(a: Array, *directions: Array) -> Array:
    """Between the singular vectors, `a` is diagonal. There `det(s + e)` is a sum over the principal minors of `e`,
    each times the singular values outside it. A derivative of order `k` takes the minors of `k` rows.
    """
    u, s, vt = np.linalg.svd(a)
    rotated = [u.mT @ direction @ vt.mT for direction in directions]
    order, eye = len(directions) + 1, np.eye(s.shape[-1])
    weights = _products_of_others(s, order)
    total = np.zeros_like(a)
    for columns in itertools.permutations(range(order)):
        terms: list[Any] = [weights, [..., *range(order)], eye, [columns[0], order]]
        for row, direction in enumerate(rotated, 1):
            terms += [direction, [..., row, columns[row]]]
        inversions = sum(i > j for i, j in itertools.combinations(columns, 2))
        total += (-1) ** inversions * np.einsum(*terms, [..., 0, order], optimize=True)
    return np.sign(np.linalg.det(u) * np.linalg.det(vt))[:, None, None] * (u @ total @ vt)


def _products_of_others(s: Array, count: int) -> Array:
    """For each choice of `count` positions in a row of `s`, the product of the rest. It is 0 if a position repeats."""
    chosen = np.indices(s.shape[1:] * count, sparse=True)

    def sum_of_others(x: Array) -> Array:
        return x.sum(1).reshape(-1, *[1] * count) - sum(x[:, positions] for positions in chosen)

    is_zero = sum_of_others(s == 0) > 0
    for first, second in itertools.combinations(chosen, 2):
        is_zero |= first == second
    return np.where(is_zero, 0, np.exp(sum_of_others(np.log(np.where(s == 0, 1, s)))))
