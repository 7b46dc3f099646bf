"""An index map: where each element of a selection lies in the array that it selects from."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from numtape.ir import Array, Shape
from numtape.ops.primitive import Point
from numtape_kernels.nest import Index
from numtape_kernels.scalar import Expr


class Window(NamedTuple):
    """Along source axis `d`, element `i` lies at `starts[d] + sum(i[k] * steps[k][d]) + shift`.

    The `shifted` axes each take their shift from an int64 operand that broadcasts to `shape`. So one
    form covers slices, diagonals, sliding windows, single elements and integer-array indexing.

    Each of its own `limited` axes takes a length from a scalar operand after the shifts. The window ends there: a read
    gives zeros beyond, and a write leaves the rest alone. Only what lies within those lengths must lie in the source.
    """

    shape: Shape
    starts: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]
    shifted: tuple[int, ...] = ()
    limited: tuple[int, ...] = ()

    @staticmethod
    def slab(shape: Shape, starts: Sequence[int] | None = None) -> Window:
        """A block of neighbouring elements, by default at the origin."""
        rank = len(shape)
        steps = tuple(tuple(int(k == d) for d in range(rank)) for k in range(rank))
        return Window(shape, (0,) * rank if starts is None else tuple(starts), steps)

    @staticmethod
    def entry(shape: Shape) -> Window:
        """One entry of a log, or one slice of what `scan` stacks. Its shift is the position."""
        return Window(shape, (0,) * (len(shape) + 1), Window.slab((1, *shape)).steps[1:], (0,))

    @property
    @functools.lru_cache(maxsize=4096)  # noqa: B019 (a window is a few integers)
    def may_repeat(self) -> bool:
        """Whether, shifts aside, two elements may be one. False if each axis moves a source axis by itself."""
        moving = [step for step, n in zip(self.steps, self.shape, strict=True) if n not in (0, 1)]
        movers = [sum(step[d] != 0 for step in moving) for d in range(len(self.starts))]
        return not all(any(n and count == 1 for n, count in zip(step, movers, strict=True)) for step in moving)

    @property
    def is_only_shifts(self) -> bool:
        """Whether the shifts are the coordinates, as they are for one element and for a gather."""
        return self.shifted == tuple(range(len(self.starts))) and not any(self.starts) and not any(map(any, self.steps))

    def may_collide(self, shifts: Sequence[Shape]) -> bool:
        """Whether two elements may be one, with shifts of these shapes. Those that vary only by row make none."""
        rank = len(self.shape)
        varying = [k for shape in shifts for k, n in enumerate(shape, rank - len(shape)) if n not in (0, 1)]
        rows = [d for d in range(len(self.starts)) if d not in self.shifted and sum(s[d] != 0 for s in self.steps) == 1]
        return self.may_repeat or any(not any(self.steps[k][d] for d in rows) for k in varying)

    def fits(self, source: Shape) -> bool:
        """Whether the window, before any shift, stays inside an array of this shape."""
        if len(source) != len(self.starts):
            return False
        reaches = zip(map(self.reach, range(len(source))), source, strict=True)
        return 0 in self.shape or all(reach.start >= 0 and reach.stop <= extent for reach, extent in reaches)

    def whole_axes(self, source: Shape) -> dict[int, int]:
        """For each of its own axes that is just an axis of the source, as with `:`, the number of that one."""
        columns = {tuple(step[d] for step in self.steps): d for d in range(len(source)) if d not in self.shifted}
        units = enumerate(Window.slab(self.shape).steps)
        found = {k: columns[unit] for k, unit in units if unit in columns and k not in self.limited}
        return {k: d for k, d in found.items() if self.shape[k] == source[d] > 1}

    def cut_to(self, lengths: Sequence[int]) -> Window:
        """The plain window that it is for these lengths."""
        given = dict(zip(self.limited, lengths, strict=True))
        return self._replace(shape=tuple(max(int(given.get(k, n)), 0) for k, n in enumerate(self.shape)), limited=())

    def reach(self, axis: int) -> range:
        """The stretch of a source axis that the window lies in, before any shift."""
        moves = [step[axis] * (n - 1) for step, n in zip(self.steps, self.shape, strict=True)]
        start = self.starts[axis]
        return range(start + sum(m for m in moves if m < 0), start + sum(m for m in moves if m > 0) + 1)

    def point_in_source(self, point: Point, shifts: Sequence[Expr]) -> Point:
        shift_of = dict(zip(self.shifted, map(Index.of, shifts), strict=True))
        return tuple(
            Index.total(
                [*zip((step[d] for step in self.steps), point, strict=True), (1, shift_of.get(d, Index()))], start
            )
            for d, start in enumerate(self.starts)
        )

    def view(self, source: Array) -> Array:
        """The NumPy view of `source` for a window without shifts."""
        key = _basic_index(self)
        if key is not None:
            return source[key]
        if 0 in self.shape:
            return np.empty(self.shape, source.dtype)
        corner: Any = (*(slice(start, None) for start in self.starts), ...)
        strides = [sum(n * stride for n, stride in zip(step, source.strides, strict=True)) for step in self.steps]
        return as_strided(source[corner], self.shape, strides)

    def coordinates(self, shifts: Sequence[Array]) -> tuple[Array, ...]:
        """One integer array for each source axis. Together they broadcast to `shape`."""
        found = list((_remembered_coordinates if math.prod(self.shape) <= 4096 else _unshifted_coordinates)(self))
        for d, shift in zip(self.shifted, shifts, strict=True):
            found[d] = shift if isinstance(found[d], int) and found[d] == 0 else found[d] + shift
        return tuple(found)

    def __str__(self) -> str:
        def coordinate(d: int) -> str:
            terms = [str(self.starts[d])] if self.starts[d] else []
            for k, step in enumerate(self.steps):
                if step[d] and self.shape[k] not in (0, 1):
                    terms.append({1: "", -1: "-"}.get(step[d], f"{step[d]}*") + f"i{k}")
            terms += [f"s{self.shifted.index(d)}"] if d in self.shifted else []
            return "+".join(terms).replace("+-", "-") or "0"

        limits = [f"i{k}<n{number}" for number, k in enumerate(self.limited)]
        return ", ".join([*map(coordinate, range(len(self.starts))), *limits])


@functools.lru_cache(maxsize=4096)
def _basic_index(window: Window) -> tuple[Any, ...] | None:
    """The window as slices, integers and new axes, if it can be written so."""
    key: list[Any] = []
    done = 0
    for step, extent in zip(window.steps, window.shape, strict=True):
        moved = [d for d, n in enumerate(step) if n]
        if extent == 1:
            key.append(None)
        elif extent == 0 or len(moved) != 1 or moved[0] < done:
            return None
        else:
            (d,) = moved
            stop = window.starts[d] + extent * step[d]
            key += [*window.starts[done:d], slice(window.starts[d], stop if stop >= 0 else None, step[d])]
            done = d + 1
    return (*key, *window.starts[done:], ...)


def _unshifted_coordinates(window: Window) -> list[Any]:
    found: list[Any] = list(window.starts)
    for k, (step, extent) in enumerate(zip(window.steps, window.shape, strict=True)):
        for d, n in enumerate(step):
            if n:
                found[d] = found[d] + n * np.arange(extent).reshape(extent, *[1] * (len(window.shape) - k - 1))
    return found


_remembered_coordinates = functools.lru_cache(maxsize=256)(_unshifted_coordinates)
