"""Sorting along the last axis. Equal elements share their derivatives equally."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from numtape.ir import Array, Node, Type, constant
from numtape.ir.dimensions import has_dims
from numtape.ops.indexing import AddAt, Read
from numtape.ops.last_axis import picks
from numtape.ops.linear import zeros
from numtape.ops.primitive import Library
from numtape_kernels.library import sorting
from numtape_kernels.library.routine import Routine
from numtape_kernels.scalar import INT64

Kind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"]


def _is_stable(kind: Kind) -> bool:
    return kind in ("mergesort", "stable")


class _Positions(Library):
    def infer(self, *operands: Type) -> Type:
        return Type(operands[0].shape, INT64)


@dataclass(frozen=True)
class Argsort(_Positions):
    kind: Kind
    name = "argsort"

    def evaluate(self, *operands: Array) -> Array:
        return np.argsort(operands[0], kind=self.kind)

    def routine(self, *operands: Type) -> Routine:
        return sorting.Argsort(_is_stable(self.kind))


@dataclass(frozen=True)
class Argpartition(_Positions):
    kth: tuple[int, ...]
    name = "argpartition"

    def evaluate(self, *operands: Array) -> Array:
        return np.argpartition(operands[0], np.array(self.kth, INT64))

    def routine(self, *operands: Type) -> Routine:
        return sorting.Argsort(False) if has_dims(self.kth) else sorting.Partition(self.kth, gives_positions=True)


@dataclass(frozen=True)
class Ranks(_Positions):
    """How many elements are smaller than each. NaNs come last, and tie with each other."""

    name = "ranks"

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        if np.all(x[..., :-1] <= x[..., 1:]):
            return _first_of_ties(x)
        order, ranks = np.argsort(x), np.empty(x.shape, INT64)
        np.put_along_axis(ranks, order, _first_of_ties(np.take_along_axis(x, order, -1)), -1)
        return ranks

    def routine(self, *operands: Type) -> Routine:
        return sorting.Ranks()


def _first_of_ties(ordered: Array) -> Array:
    before, after = ordered[..., :-1], ordered[..., 1:]
    firsts = np.zeros(ordered.shape, INT64)
    np.multiply((before != after) & (before == before), np.arange(1, ordered.shape[-1]), out=firsts[..., 1:])
    return np.maximum.accumulate(firsts, -1, out=firsts)


class _Permutation(Library):
    """Its derivative matches the result to the operand by value, so it need not know how the elements moved."""

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (x,), (tangent,) = operands, tangents
        assert tangent is not None
        window, source, target = picks(x.shape), Ranks()(x), Ranks()(out)

        def pooled(terms: Node, ranks: Node) -> Node:
            return Read(window)(AddAt(window)(zeros(x.type), terms, ranks), target)

        return pooled(tangent, source) / pooled(constant(1, x.dtype), target) if x.size else None


@dataclass(frozen=True)
class Sort(_Permutation):
    kind: Kind
    name = "sort"

    def evaluate(self, *operands: Array) -> Array:
        return np.sort(operands[0], kind=self.kind)

    def routine(self, *operands: Type) -> Routine:
        return sorting.Sort(_is_stable(self.kind))


@dataclass(frozen=True)
class Partition(_Permutation):
    kth: tuple[int, ...]
    name = "partition"

    def evaluate(self, *operands: Array) -> Array:
        return np.partition(operands[0], np.array(self.kth, INT64))

    def routine(self, *operands: Type) -> Routine:
        return sorting.Sort(False) if has_dims(self.kth) else sorting.Partition(self.kth, gives_positions=False)
