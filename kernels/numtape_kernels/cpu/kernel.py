"""A nest reduced to what its machine code depends on, and the arguments that supply the rest.

Buffers, offsets and most constants become arguments, so nests of one structure share a kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from numtape_kernels import scalar
from numtape_kernels.cpu import loader
from numtape_kernels.cpu.math import VECTORIZED
from numtape_kernels.nest import Buffer, Combine, Index, Nest
from numtape_kernels.scalar import DType, Expr

#: LLVM simplifies arithmetic on these, so they stay in the code.
_STRUCTURAL_CONSTANTS = (0.0, 0.5, 1.0, 2.0)

#: Two loops with this many points in all can run in either order without leaving the cache.
_CACHED_POINTS = 4096

#: How many rows of an array the prefetcher can follow at once.
_STREAMS = 16


class Passed(NamedTuple):
    """Stands for the kernel's argument with this number."""

    number: int


class Argument(NamedTuple):
    """An integer, or an address in bytes from the start of `buffer`, that may vary with the tile."""

    constant: int
    buffer: Buffer | None = None
    per_first_row: int = 0
    per_row_count: int = 0


class Stream(NamedTuple):
    """A start, and a stride in elements for each loop. It walks memory, or just counts."""

    start: Passed
    strides: tuple[int | Passed, ...]


class Write(NamedTuple):
    stream: Stream
    shift: Expr | None
    value: Expr
    combine: Combine | None


class Limit(NamedTuple):
    """A loop ends after `scale * length - start` points, if that comes before its extent. A tile has a `start`."""

    loop: int
    length: Expr
    scale: int
    start: Passed


class Kernel(NamedTuple):
    """Loops, outermost first. Expressions reach streams through the ops "fetch" and "count"."""

    extents: tuple[int | Passed, ...]
    vector_loop: int
    lanes: int
    writes: tuple[Write, ...]
    limits: tuple[Limit, ...] = ()


class Rows(NamedTuple):
    """The axis along which a nest is cut into tiles."""

    axis: int
    per_tile: int
    #: Whether the last tile is shorter than the others.
    ragged: bool


class Loop(NamedTuple):
    """One axis of a nest, or several that memory lets run as one."""

    axes: tuple[int, ...]
    extent: int
    #: One for each of the nest's walks.
    strides: tuple[int, ...]


class Arguments:
    """Collects a kernel's arguments. A generic kernel is also passed its extents and strides."""

    def __init__(self, rows: Rows | None, generic: bool) -> None:
        self.values: list[Argument] = []
        self._rows = rows
        self._generic = generic

    def add(self, argument: Argument) -> Passed:
        self.values.append(argument)
        return Passed(len(self.values) - 1)

    def start(self, walk: Index, buffer: Buffer | None) -> Passed:
        scale = 1 if buffer is None else buffer.dtype.itemsize
        per_row = dict(walk.steps).get(self._rows.axis, 0) if self._rows else 0
        return self.add(Argument(walk.offset * scale, buffer, per_first_row=per_row * scale))

    def limit(self, nest: Nest, loop: Loop) -> tuple[int, Passed]:
        """The scale and the start of a loop whose first axis has a length."""
        axis, rows = loop.axes[0], self._rows
        scale = loop.extent // (rows.per_tile if rows and axis == rows.axis else nest.extents[axis])
        return scale, self.start(Index.total([(scale, Index.counter(axis))]), None)

    def extent(self, loop: Loop, *, is_passed: bool = False) -> int | Passed:
        rows = self._rows
        if rows and rows.ragged and rows.axis in loop.axes:
            return self.add(Argument(0, per_row_count=loop.extent // rows.per_tile))
        return self.add(Argument(loop.extent)) if (self._generic or is_passed) and loop.axes else loop.extent

    def stride(self, stride: int) -> int | Passed:
        return self.add(Argument(stride)) if self._generic and stride not in (0, 1) else stride


def loops_of(nest: Nest, walks: Sequence[Index], rows: Rows | None) -> list[Loop]:
    """The nest's axes within one tile, in their own order, merged wherever every walk allows."""
    steps = [dict(walk.steps) for walk in walks]
    loops = [
        Loop((axis,), extent, tuple(step.get(axis, 0) for step in steps))
        for axis, whole in enumerate(nest.extents)
        if (extent := rows.per_tile if rows and axis == rows.axis else whole) > 1 or axis in nest.limited
    ]

    def continues(outer: Loop, inner: Loop) -> bool:
        if inner.axes[0] in nest.limited or (rows and rows.ragged and rows.axis in inner.axes):
            return False
        if _keeps_order(nest) and outer.axes[-1] > inner.axes[0]:
            return False
        return all(a == b * inner.extent for a, b in zip(outer.strides, inner.strides, strict=True))

    while pair := next(((a, b) for a in loops for b in loops if a is not b and continues(a, b)), None):
        outer, inner = pair
        loops[loops.index(inner)] = Loop(outer.axes + inner.axes, outer.extent * inner.extent, inner.strides)
        loops.remove(outer)
    return loops


def describe(nest: Nest, vector_axis: int, rows: Rows | None, generic: bool) -> tuple[Kernel, list[Argument]]:
    """The kernel that runs one tile of `nest`, and its arguments."""
    sources = [expr for expr in nest.exprs if expr.op in ("load", "position")]
    walks = [expr.attr.flat() if expr.op == "load" else expr.attr for expr in sources]
    walks += [store.target.flat() for store in nest.stores]
    loops = loops_of(nest, walks, rows) or [Loop((), 1, (0,) * len(walks))]
    loops, vector_loop = _ordered(nest, loops, vector_axis)

    arguments = Arguments(rows, generic)
    limited = {number: loop for number, loop in enumerate(loops) if loop.axes and loop.axes[0] in nest.limited}
    extents = tuple(arguments.extent(loop, is_passed=number in limited) for number, loop in enumerate(loops))
    buffers = [expr.attr.buffer if expr.op == "load" else None for expr in sources]
    buffers += [store.target.buffer for store in nest.stores]
    streams = [
        Stream(arguments.start(walk, buffer), tuple(arguments.stride(loop.strides[i]) for loop in loops))
        for i, (walk, buffer) in enumerate(zip(walks, buffers, strict=True))
    ]

    leaves: dict[Expr, Expr] = {}
    for expr in nest.exprs:
        if expr.op == "const" and expr.dtype.kind == "f" and abs(expr.literal) not in _STRUCTURAL_CONSTANTS:
            bits = int.from_bytes(expr.attr, "little", signed=True)
            leaves[expr] = scalar.make("passed", expr.dtype, attr=arguments.add(Argument(bits)))
    stream_of = {source.attr: stream for source, stream in zip(sources, streams, strict=False)}

    def flatten(expr: Expr) -> Expr:
        if expr.op == "position":
            return scalar.make("count", expr.dtype, attr=stream_of[expr.attr])
        if expr.op == "load":
            shift = expr.attr.with_shifts(expr.args).flat().shift
            return scalar.make("fetch", expr.dtype, () if shift is None else (shift,), stream_of[expr.attr])
        return leaves.get(expr, expr)

    flat = scalar.rewrite(nest.roots, flatten)
    writes = tuple(
        Write(stream, target.with_shifts(flat[s] for s in target.shifts).flat().shift, flat[value], combine)
        for stream, (target, value, combine) in zip(streams[len(sources) :], nest.stores, strict=True)
    )
    limits = tuple(
        Limit(number, flat[nest.limited[loop.axes[0]].value], *arguments.limit(nest, loop))
        for number, loop in limited.items()
    )
    longest = None if generic and loops[vector_loop].axes else loops[vector_loop].extent
    return Kernel(extents, vector_loop, lanes_for(nest, longest), writes, limits), arguments.values


def lanes_for(nest: Nest, extent: int | None) -> int:
    """How many points a kernel takes at once along an axis of this extent, or of any."""
    dtypes: list[DType] = [expr.dtype for expr in nest.exprs]
    widest = max(dtype.itemsize for dtype in [d for d in dtypes if d.kind == "f"] or dtypes)
    # Two registers to a value give the processor two independent chains to overlap.
    lanes = 2 * loader.vector_bytes() // max(widest, 4)
    while extent is not None and lanes // 2 >= extent:
        lanes //= 2
    return lanes


def expanded(kernel: Kernel) -> Kernel:
    """`kernel` with each mathematical function that has a vector formula written out."""

    def expand(expr: Expr) -> Expr:
        return VECTORIZED[expr.attr](*expr.args) if expr.op == "call" and expr.attr in VECTORIZED else expr

    new = scalar.rewrite(roots_of(kernel), expand)
    writes = tuple(
        write._replace(value=new[write.value], shift=None if write.shift is None else new[write.shift])
        for write in kernel.writes
    )
    return kernel._replace(writes=writes)


def roots_of(kernel: Kernel) -> list[Expr]:
    written = [expr for write in kernel.writes for expr in (write.value, write.shift) if expr is not None]
    return written + [limit.length for limit in kernel.limits]


def _keeps_order(nest: Nest) -> bool:
    return any(store.target.scattered_axes and not store.combine for store in nest.stores)


def _ordered(nest: Nest, loops: list[Loop], vector_axis: int) -> tuple[list[Loop], int]:
    """The loops outermost first, and the position of the vectorized one."""
    if _keeps_order(nest):
        return loops, len(loops) - 1
    if not nest.short_axes:  # or else the strides depend on the buffers' room, and the bits must not
        loops = sorted(loops, key=lambda loop: -max(map(abs, loop.strides)))
    vector = next((loop for loop in loops if vector_axis in loop.axes), loops[-1])
    outer = [loop for loop in loops if loop is not vector]

    def all_reduce(loop: Loop) -> bool:
        return not any(loop.strides[-len(nest.stores) :])

    # A loop that only adds to the same elements goes innermost, so that the sums stay in registers,
    # provided that the passes which this makes over the data are few or stay in the cache.
    is_narrow = vector.extent <= 2 * lanes_for(nest, None)
    inner = [
        loop
        for loop in outer
        if (is_narrow or loop.extent <= max(_STREAMS, _CACHED_POINTS // vector.extent)) and all_reduce(loop)
    ][-1:]
    if all_reduce(vector) or any(store.target.scattered_axes for store in nest.stores):
        inner = []
    outer = [loop for loop in outer if loop not in inner]
    return [*outer, vector, *inner], len(outer)
