"""A whole program: nests in order, the sequential loops around some of them, and calls of other code."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar, cast

from numpy.typing import NDArray

from numtape_kernels.library.routine import Routine
from numtape_kernels.nest import Access, Buffer, Index, Nest

#: What a program is made of: nests at first, and later the back end's own steps.
T = TypeVar("T")
U = TypeVar("U")
#: What a loop without a bound is assumed to take.
_LIKELY_TRIPS = 1000


@dataclass(frozen=True, eq=False)
class Block(Generic[T]):
    """A part of a program that no nest moves into, out of or across."""

    body: tuple[T | Block[T], ...]

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        """The buffers that must keep their contents from its start to its end."""
        raise NotImplementedError

    @property
    def changed(self) -> tuple[Buffer, ...]:
        """Those of them that it writes."""
        raise NotImplementedError

    def around(self, body: Iterable[U | Block[U]]) -> Block[U]:
        return replace(cast(Block[U], self), body=tuple(body))


@dataclass(frozen=True, eq=False)
class Repeat(Block[T]):
    """Runs `body` as many times as `trips` holds, or until `go_on` is false after a run of it."""

    trips: Buffer
    counter: Buffer
    go_on: Buffer | None
    #: The buffers from outside that the body writes, and those that it only reads. Any other is its own.
    state: tuple[Buffer, ...]
    invariants: tuple[Buffer, ...]
    most_trips: int | None
    #: The runs of the body may happen at once. They write different elements of the state, and there are `most_trips`.
    is_parallel: bool = False

    @property
    def likely_trips(self) -> int:
        return self.most_trips or _LIKELY_TRIPS

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        return (self.trips, *self.changed, *self.invariants)

    @property
    def changed(self) -> tuple[Buffer, ...]:
        return (self.counter, *filter(None, [self.go_on]), *self.state)


@dataclass(frozen=True, eq=False)
class Call(Block[T]):
    """Fills `result` with a function of the `operands`. Its body is empty."""

    name: str
    operands: tuple[Buffer, ...]
    result: Buffer
    #: As in a `Nest`.
    origins: tuple[Any, ...]
    #: For each operand and then the result, a buffer with the length of each dimension that has padding.
    lengths: tuple[dict[int, Buffer], ...]

    @property
    def arrays(self) -> tuple[Buffer, ...]:
        return (*self.operands, self.result)

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        return (*self.arrays, *(buffer for lengths in self.lengths for buffer in lengths.values()))

    @property
    def changed(self) -> tuple[Buffer, ...]:
        return (self.result,)


@dataclass(frozen=True, eq=False)
class HostCall(Call[T]):
    """Calls Python, on NumPy arrays."""

    function: Callable[..., NDArray[Any]]

    def shapes(self, value_of: Callable[[Buffer], Any]) -> list[tuple[int, ...]]:
        """Those of the arrays that the function takes and gives."""
        padded = self.lengths or ({},) * len(self.arrays)
        return [
            tuple(max(int(value_of(lengths[dim])), 0) if dim in lengths else n for dim, n in enumerate(buffer.shape))
            for buffer, lengths in zip(self.arrays, padded, strict=True)
        ]


class View(NamedTuple):
    """An array whose elements lie evenly spaced in a buffer. One with run-time lengths is the buffer as it is."""

    buffer: Buffer
    shape: tuple[int, ...]
    #: Where in the buffer each point of `whole_space(shape)` lies.
    point: tuple[Index, ...]
    lengths: dict[int, Buffer]

    @property
    def offset(self) -> int:
        return Access(self.buffer, self.point).flat().offset

    @property
    def strides(self) -> list[int]:
        """Along an axis of one element it is 1."""
        steps, axes = dict(Access(self.buffer, self.point).flat().steps), itertools.count()
        return [1 if n == 1 else steps.get(next(axes), 0) for n in self.shape]

    @property
    def room(self) -> tuple[int, ...]:
        return self.buffer.room if self.lengths and self.buffer.room else self.shape


@dataclass(frozen=True, eq=False)
class LibraryCall(Call[T]):
    """Calls one of the library's routines. Only the CPU has them."""

    routine: Routine
    #: Of the operands and then the result.
    views: tuple[View, ...]


def transform_runs(items: Iterable[T | Block[T]], change: Callable[[list[T]], Iterable[U]]) -> list[U | Block[U]]:
    """Replace each run of items that no block interrupts, inside blocks too."""
    found: list[U | Block[U]] = []
    for is_block, group in itertools.groupby(items, lambda item: isinstance(item, Block)):
        run: list[Any] = list(group)
        found += [block.around(transform_runs(block.body, change)) for block in run] if is_block else change(run)
    return found


def leaves(items: Iterable[T | Block[T]]) -> Iterator[T]:
    """The items in order, with each block replaced by its body."""
    for item in items:
        if isinstance(item, Block):
            yield from leaves(cast(Block[T], item).body)
        else:
            yield item


def blocks(items: Iterable[T | Block[T]]) -> Iterator[Block[T]]:
    for item in items:
        if isinstance(item, Block):
            yield item
            yield from blocks(cast(Block[T], item).body)


@dataclass(frozen=True)
class Program:
    """Nests to run in order. Any buffer that is not listed here is a temporary.

    Inputs and constants are never written. Outputs are dense, and these three kinds have strides.
    """

    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    constants: dict[Buffer, NDArray[Any]]
    nests: tuple[Nest | Block[Nest], ...]
