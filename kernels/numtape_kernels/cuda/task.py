"""A nest in the form that threads can share: any two of its stores to one element belong to one reduction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from numtape_kernels.cuda.ownership import moving_axes
from numtape_kernels.nest import Access, Buffer, Nest, Store, whole_space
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
