"""The kernel description: loop nests that read and write buffers. It names no device."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from numtape_kernels import scalar
from numtape_kernels.scalar import INT64, DType, Expr

Combine: TypeAlias = Literal["add", "max", "min"]


def identity(combine: Combine, dtype: DType) -> Any:
    """The value that a reduction starts from."""
    if combine == "add":
        return dtype.type(0)
    if dtype.kind == "b":
        return np.bool_(combine == "min")
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(low if combine == "max" else high)


@dataclass(eq=False)
class Buffer:
    """An array in memory."""

    dtype: DType
    shape: tuple[int, ...]
    #: In elements. None leaves the layout to the back end.
    strides: tuple[int, ...] | None = None
    #: What every element holds before the first store. None if the stores define them all.
    initial: Any = None
    #: If the run-time lengths of its value are likely to be far below its shape, the smaller one that they fit in.
    room: tuple[int, ...] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def order(self) -> list[int]:
        """The dimensions of a buffer whose layout is fixed, from the outermost in memory."""
        strides = self.strides
        assert strides is not None
        return sorted(range(len(strides)), key=lambda dim: -strides[dim])


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> tuple[int, ...]:
    """Strides without gaps, for dimensions laid out outermost first as in `order`."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def is_dense(shape: Sequence[int], strides: Sequence[int], order: Sequence[int] | None = None) -> bool:
    """Whether these are the `dense_strides`, except along dimensions of one element, where a stride means nothing."""
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, dense_strides(shape, order), strict=True))


class Index(NamedTuple):
    """One coordinate: an offset, plus multiples of the nest's counters, plus a computed shift."""

    offset: int = 0
    steps: tuple[tuple[int, int], ...] = ()  # (axis, multiple), in order of axis
    shift: Expr | None = None

    @staticmethod
    def counter(axis: int) -> Index:
        return Index(0, ((axis, 1),))

    @staticmethod
    def total(terms: Iterable[tuple[int, Index]], offset: int = 0) -> Index:
        """`offset` plus the sum of `factor * index` over the terms."""
        steps: dict[int, int] = {}
        shift = None
        for factor, index in terms:
            offset += factor * index.offset
            for axis, multiple in index.steps:
                steps[axis] = steps.get(axis, 0) + factor * multiple
            if index.shift is not None and factor:
                scaled = index.shift if factor == 1 else index.shift * factor
                shift = scaled if shift is None else shift + scaled
        return Index(offset, tuple(sorted(step for step in steps.items() if step[1])), shift)

    @staticmethod
    def of(expr: Expr) -> Index:
        """The coordinate that an int64 expression computes, affine where that can be seen."""
        if expr.op == "const":
            return Index(int(expr.literal))
        index: Index = expr.attr if expr.op == "position" else Index(shift=expr)
        return index

    def value(self) -> Expr:
        """This coordinate as an int64 expression."""
        if self.steps:
            affine = scalar.make("position", INT64, attr=self._replace(shift=None))
        else:
            affine = scalar.const(self.offset, INT64)
        return affine if self.shift is None else affine + self.shift


class Access(NamedTuple):
    """Which element of a buffer each point of a nest touches."""

    buffer: Buffer
    point: tuple[Index, ...]

    @property
    def shifts(self) -> tuple[Expr, ...]:
        return tuple(i.shift for i in self.point if i.shift is not None)

    @property
    def axes(self) -> list[int]:
        """The axes whose counters appear in the affine part."""
        return sorted({axis for i in self.point for axis, _ in i.steps})

    @property
    def scattered_axes(self) -> list[int]:
        """The axes along which a computed shift varies."""
        return [axis for expr in scalar.walk(self.shifts) for axis in own_axes(expr)]

    def with_shifts(self, shifts: Iterable[Expr]) -> Access:
        new = iter(shifts)
        index = tuple(i if i.shift is None else i._replace(shift=next(new)) for i in self.point)
        return Access(self.buffer, index)

    def flat(self) -> Index:
        """The distance in elements from the start of a buffer whose layout is fixed."""
        assert self.buffer.strides is not None
        return Index.total(zip(self.buffer.strides, self.point, strict=True))

    def is_exclusive(self, rank: int) -> bool:
        """Whether no two points of a nest with `rank` axes can touch the same element."""
        alone = {i.steps[0][0] for i in self.point if len(i.steps) == 1 and i.shift is None}
        return len(alone) == rank

    def load(self) -> Expr:
        return scalar.make("load", self.buffer.dtype, self.shifts, self)


class Store(NamedTuple):
    """Write `value` to `target`, or combine it with what is there."""

    target: Access
    value: Expr
    combine: Combine | None = None


#: How many points a schedule reckons with along an axis whose length `is_short`.
LIKELY_SHORT = 32


class Length(NamedTuple):
    """Where an axis ends. It is never more than the axis's extent, and may be negative."""

    #: A load of a buffer that nothing else writes.
    value: Expr
    #: It is likely to be far less than the extent. No schedule then cuts its axis, or spends anything on the rest.
    is_short: bool


#: For each axis its length, or None if it runs to its extent. Empty if all do.
Lengths: TypeAlias = tuple[Length | None, ...]


def lengths_along(lengths: Lengths, axes: Iterable[int]) -> Lengths:
    chosen = tuple(lengths[axis] for axis in axes) if lengths else ()
    return chosen if any(chosen) else ()


@dataclass(frozen=True, eq=False)
class Nest:
    """A perfect loop nest. At each point every value is computed, and then the stores happen in order.

    Points may run in any order, except that a plain store that is scattered keeps C order.
    """

    extents: tuple[int, ...]
    stores: tuple[Store, ...]
    #: A matrix product, `target += load * load`, that is large enough for a kernel of its own kind.
    is_product: bool = False
    #: Whatever its maker wants to know it by after fusion. No back end reads them.
    origins: tuple[Any, ...] = ()
    #: The order of its sums must not depend on the nests around it. So no sum is cut into parts, unless it is alone.
    has_fixed_order: bool = False
    #: It shares its kernel and its tiles with no other nest.
    is_alone: bool = False
    lengths: Lengths = ()

    @cached_property
    def limited(self) -> dict[int, Length]:
        return {axis: length for axis, length in enumerate(self.lengths) if length}

    @property
    def short_axes(self) -> list[int]:
        return [axis for axis, length in self.limited.items() if length.is_short]

    @cached_property
    def likely_extents(self) -> tuple[int, ...]:
        short = self.short_axes
        return tuple(min(n, LIKELY_SHORT) if axis in short else n for axis, n in enumerate(self.extents))

    @property
    def points(self) -> int:
        """How many it is likely to have."""
        return math.prod(self.likely_extents)

    @property
    def roots(self) -> list[Expr]:
        stored = [expr for store in self.stores for expr in (store.value, *store.target.shifts)]
        return stored + [length.value for length in self.limited.values()]

    @cached_property
    def exprs(self) -> list[Expr]:
        return scalar.walk(self.roots)

    @cached_property
    def loads(self) -> list[Access]:
        return [expr.attr for expr in self.exprs if expr.op == "load"]

    @cached_property
    def accesses(self) -> list[Access]:
        return self.loads + [store.target for store in self.stores]

    @cached_property
    def reads(self) -> dict[Buffer, None]:
        return dict.fromkeys(access.buffer for access in self.loads)

    @cached_property
    def writes(self) -> dict[Buffer, None]:
        return dict.fromkeys(store.target.buffer for store in self.stores)

    @cached_property
    def cost(self) -> int:
        """Simple instructions at each point. What is the same at all points is computed before the loops."""
        varying: dict[Expr, None] = {}
        for expr in self.exprs:
            if not self.extents or own_axes(expr) or any(arg in varying for arg in expr.args):
                varying[expr] = None
        return scalar.cost(varying) + len(self.stores)

    @property
    def streams(self) -> int:
        """How many of its loads and stores move from point to point. A store that combines is both."""
        accesses = self.accesses + [store.target for store in self.stores if store.combine]
        return sum(bool(not self.extents or access.axes or access.scattered_axes) for access in accesses)

    def with_loads(self, rule: Callable[[Access], Expr]) -> Nest:
        """This nest with each load replaced by what `rule` gives for its access."""
        new = scalar.rewrite(self.roots, lambda e: rule(e.attr.with_shifts(e.args)) if e.op == "load" else e)
        stores = tuple(
            Store(target.with_shifts(new[shift] for shift in target.shifts), new[value], combine)
            for target, value, combine in self.stores
        )
        return replace(self, stores=stores)

    def with_targets(self, rule: Callable[[Access], Access]) -> Nest:
        return replace(self, stores=tuple(s._replace(target=rule(s.target)) for s in self.stores))


def whole_space(shape: Sequence[int]) -> tuple[tuple[int, ...], tuple[Index, ...]]:
    """The extents of a nest that covers `shape`, and the index of its point. Unit dimensions get no axis."""
    extents: list[int] = []
    index = []
    for extent in shape:
        index.append(Index() if extent == 1 else Index.counter(len(extents)))
        if extent != 1:
            extents.append(extent)
    return tuple(extents), tuple(index)


def own_axes(expr: Expr) -> Iterable[int]:
    """The axes of its nest along which an expression varies, apart from those of its arguments."""
    if expr.op == "position":
        return dict(expr.attr.steps)
    return expr.attr.axes if expr.op == "load" else ()
