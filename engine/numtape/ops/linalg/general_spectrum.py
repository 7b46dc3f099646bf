"""Eigenvalues and eigenvectors of any square matrix. A complex matrix has its real part above its imaginary one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Shape
from numtape.ops.arithmetic import absolute
from numtape.ops.elementwise import AsType, where
from numtape.ops.extrema import Max
from numtape.ops.indexing import Concatenate
from numtape.ops.linalg.decomposition import Decomposition, undefined
from numtape.ops.linalg.matrices import block, diagonal, over_rows, product, transpose
from numtape.ops.linalg.primitives import SolveOrNan
from numtape.ops.linalg.spectral import ROUNDINGS
from numtape.ops.linear import Sum
from numtape.ops.logic import less_equal
from numtape_kernels.scalar import INT64


@dataclass(frozen=True)
class Eig(Decomposition):
    """Both factors are complex. The tangent of a vector leaves its length and its phase to the caller."""

    #: The precision that the results will be used in.
    epsilon: float
    is_complex: bool
    name = "eig"
    may_raise = True

    def __str__(self) -> str:
        return self.name

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        return [(2, columns), (2 * columns, columns)]

    def factorize(self, a: Array) -> Sequence[Array]:
        n = a.shape[-1]
        w, v = np.linalg.eig(a[..., :n, :] + 1j * a[..., n:, :] if self.is_complex else a)
        return np.stack([w.real, w.imag], -2), np.concatenate([v.real, v.imag], -2)

    def tangent(self, number: int, factors: Sequence[Node], d_a: Node) -> Node:
        w, v = factors
        moved = _times(d_a, v) if self.is_complex else _joined(*(product(d_a, part) for part in _parts(v)))
        re, im = _parts(SolveOrNan()(_as_operator(v), moved))

        x, y = (part - transpose(part) for part in _parts(w))
        rounding = ROUNDINGS * self.epsilon * over_rows(Max, transpose(over_rows(Sum, absolute(w))))
        are_close = less_equal(absolute(x) + absolute(y), rounding)
        # Unlike those of a symmetric matrix, tied values may move as a root of the change.
        is_tied = over_rows(Sum, AsType(INT64)(are_close)) > 1
        if number == 0:
            return undefined(is_tied, _joined(transpose(diagonal(re)), transpose(diagonal(im))))
        square = where(are_close, math.inf, x * x + y * y)
        x, y = x / square, y / square
        return undefined(is_tied, _times(v, _joined(re * x + im * y, im * x - re * y)))


def _parts(z: Node) -> tuple[Node, Node]:
    shape = (z.shape[-2] // 2, z.shape[-1])
    return block(z, shape), block(z, shape, (shape[0], 0))


def _joined(re: Node, im: Node) -> Node:
    return Concatenate(len(re.shape) - 2)(re, im)


def _as_operator(z: Node) -> Node:
    """The real matrix that multiplies as `z` does."""
    re, im = _parts(z)
    return Concatenate(len(z.shape) - 1)(z, _joined(-im, re))


def _times(a: Node, b: Node) -> Node:
    return product(_as_operator(a), b)
