"""A nest in the form that threads can share: any two of its stores to one element belong to one reduction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from numtape_kernels.nest import Access, Buffer, Index, Nest, Store, whole_space
from numtape_kernels.scalar import const

#: As a stride, for an axis along which an access stands still or jumps about.
_FAR = 2**40


@dataclass(frozen=True, eq=False)
class Task(Nest):
    #: The buffers that hold nothing yet. Its stores cover them, and combine with their identity.
    fresh: tuple[Buffer, ...] = ()
    #: The axes that one thread must walk, in C order. Then the stores may meet as they like along those.
    serial: tuple[int, ...] = ()

    def reduced(self, store: Store) -> tuple[int, ...]:
        """The axes along which this store merges its values before it touches memory."""
        moving = moving_axes(store.target, self.extents)
        return () if self.serial else tuple(a for a, n in enumerate(self.extents) if n > 1 and a not in moving)

    @cached_property
    def widest(self) -> list[Access]:
        """The accesses that move the most memory."""
        sizes = [self.size(moving_axes(access, self.extents)) for access in self.accesses]
        return [access for access, size in zip(self.accesses, sizes, strict=True) if size == max(sizes)]

    @cached_property
    def order(self) -> list[int]:
        """The axes, from the one that neighbouring threads should step along."""
        return fastest_first(self.widest, self.extents)

    @cached_property
    def weight(self) -> int:
        """What it adds to a kernel. Buffers count, since all the parameters of one must fit in 32 KiB."""
        return self.cost + 3 * len(self.reads | self.writes)

    def size(self, axes: Sequence[int]) -> int:
        return math.prod(self.extents[axis] for axis in axes)


def fastest_first(accesses: Sequence[Access], extents: Sequence[int]) -> list[int]:
    steps = [dict(access.flat().steps) | dict.fromkeys(access.scattered_axes, _FAR) for access in accesses]

    def distance(axis: int) -> tuple[bool, int, int]:
        return extents[axis] == 1, sum(abs(step.get(axis, _FAR)).bit_length() for step in steps), -axis

    return sorted(range(len(extents)), key=distance)


def fill(buffer: Buffer) -> Task:
    extents, point = whole_space(buffer.shape)
    return Task(extents, (Store(Access(buffer, point), const(buffer.initial, buffer.dtype)),))


# Which points of a nest may store to the same element. Threads can share out only those that cannot.


def moving_axes(access: Access, extents: Sequence[int]) -> list[int]:
    """The axes along which the element may change."""
    return sorted({axis for axis in (*access.axes, *access.scattered_axes) if extents[axis] > 1})


def owned_axes(target: Access, others: Sequence[Access], extents: Sequence[int]) -> list[int]:
    """The axes on which two points must agree, if `target` at one is to be any of `others` at the other."""
    rivals = [_told_apart(target, other, extents) for other in others if not _disjoint(target, other, extents)]
    return [axis for axis in range(len(extents)) if all(axis in found for found in rivals)]


def is_regular(target: Access, others: Sequence[Access], extents: Sequence[int]) -> bool:
    """Whether an element is met only by `target`, and only at points that agree on all its moving axes."""

    def is_parallel(other: Access) -> bool:
        return all(i[1:] == j[1:] for i, j in zip(target.point, other.point, strict=True))

    owned = owned_axes(target, others, extents)
    return all(axis in owned for axis in moving_axes(target, extents)) and all(
        _disjoint(target, other, extents) or is_parallel(other) for other in others
    )


def _told_apart(a: Access, b: Access, extents: Sequence[int]) -> list[int]:
    known = [axis for axis, extent in enumerate(extents) if extent == 1]
    pairs = [(i, j) for i, j in zip(a.point, b.point, strict=True) if i[1:] == j[1:]]
    for _ in pairs:  # an axis that one coordinate gives away may explain the shift of another
        for i, j in pairs:
            if all(axis in known for axis in Access(a.buffer, (i,)).scattered_axes):
                digits = sorted((abs(step), axis) for axis, step in i.steps if axis not in known)
                if _is_positional(digits, abs(i.offset - j.offset), extents):
                    known += [axis for _, axis in digits]
    return known


def _is_positional(digits: list[tuple[int, int]], reach: int, extents: Sequence[int]) -> bool:
    """Whether each step is longer than all the shorter ones can go together, as in a written number."""
    for step, axis in digits:
        if step <= reach:
            return False
        reach += step * (extents[axis] - 1)
    return True


def _disjoint(a: Access, b: Access, extents: Sequence[int]) -> bool:
    for i, j in zip(a.point, b.point, strict=True):
        if i.shift is j.shift and not Access(a.buffer, (i,)).scattered_axes:
            (low, high), (other_low, other_high) = span(i, extents), span(j, extents)
            if high < other_low or other_high < low:
                return True
    return False


def span(index: Index, extents: Sequence[int]) -> tuple[int, int]:
    """The least and the greatest value of the affine part."""
    moves = [step * (extents[axis] - 1) for axis, step in index.steps]
    return index.offset + sum(min(move, 0) for move in moves), index.offset + sum(max(move, 0) for move in moves)
