"""A whole program: nests in order, the sequential loops around some of them, and calls of the host."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from numpy.typing import NDArray

from numtape_kernels.nest import Buffer, Nest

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
class HostCall(Block[T]):
    """Fills `result` with what a Python function gives for NumPy arrays of the `operands`. Its body is empty."""

    name: str
    function: Callable[..., NDArray[Any]]
    operands: tuple[Buffer, ...]
    result: Buffer
    #: As in a `Nest`.
    origins: tuple[Any, ...] = ()
    #: For each operand and then the result, a buffer with the length of each dimension that has padding.
    lengths: tuple[dict[int, Buffer], ...] = ()

    @property
    def arrays(self) -> tuple[Buffer, ...]:
        return (*self.operands, self.result)

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        return (*self.arrays, *(buffer for lengths in self.lengths for buffer in lengths.values()))

    def shapes(self, value_of: Callable[[Buffer], Any]) -> list[tuple[int, ...]]:
        """Those of the arrays that the function takes and gives."""
        padded = self.lengths or ({},) * len(self.arrays)
        return [
            tuple(max(int(value_of(lengths[dim])), 0) if dim in lengths else n for dim, n in enumerate(buffer.shape))
            for buffer, lengths in zip(self.arrays, padded, strict=True)
        ]

    @property
    def changed(self) -> tuple[Buffer, ...]:
        return (self.result,)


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
