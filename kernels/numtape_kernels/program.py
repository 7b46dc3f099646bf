"""A whole program: nests in order, and the sequential loops around some of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from numpy.typing import NDArray

from numtape_kernels.nest import Buffer, Nest

#: What a program is made of: nests at first, and later the back end's own steps.
T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True, eq=False)
class Repeat(Generic[T]):
    """Runs `body` as many times as `trips` holds, or until `go_on` is false after a run of it."""

    trips: Buffer
    counter: Buffer
    go_on: Buffer | None
    #: The buffers from outside that the body writes, and those that it only reads. Any other is its own.
    state: tuple[Buffer, ...]
    invariants: tuple[Buffer, ...]
    body: tuple[T | Repeat[T], ...]

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        """The buffers that must keep their contents from one run of the body to the next."""
        return (self.trips, self.counter, *filter(None, [self.go_on]), *self.state, *self.invariants)

    def around(self, body: Iterable[U | Repeat[U]]) -> Repeat[U]:
        return Repeat(self.trips, self.counter, self.go_on, self.state, self.invariants, tuple(body))


def transform_runs(items: Iterable[T | Repeat[T]], change: Callable[[list[T]], Iterable[U]]) -> list[U | Repeat[U]]:
    """Replace each run of items that no loop interrupts, inside loops too."""
    found: list[U | Repeat[U]] = []
    for is_loop, group in itertools.groupby(items, lambda item: isinstance(item, Repeat)):
        run: list[Any] = list(group)
        found += [loop.around(transform_runs(loop.body, change)) for loop in run] if is_loop else change(run)
    return found


def leaves(items: Iterable[T | Repeat[T]]) -> Iterator[T]:
    """The items in order, with each loop replaced by its body."""
    for item in items:
        if isinstance(item, Repeat):
            yield from leaves(cast(Repeat[T], item).body)
        else:
            yield item


def repeats(items: Iterable[T | Repeat[T]]) -> Iterator[Repeat[T]]:
    for item in items:
        if isinstance(item, Repeat):
            yield item
            yield from repeats(cast(Repeat[T], item).body)


@dataclass(frozen=True)
class Program:
    """Nests to run in order. Any buffer that is not listed here is a temporary.

    Inputs and constants are never written. Outputs are dense, and these three kinds have strides.
    """

    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    constants: dict[Buffer, NDArray[Any]]
    nests: tuple[Nest | Repeat[Nest], ...]
