"""The ranks' own communicator, and the guards that turn every hang that they can foresee into an error.

Note: meetings. No data moves until all the ranks have met, each with a small card that says why it has come.
The card has a fixed size, so any two meetings match. A rank that is doing something else, that has failed or
that is exiting is therefore seen by the others, which would otherwise wait for it for ever.
"""

import atexit
import contextlib
import hashlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from numtape.distributed.failure import abort_on_exceptions, has_failed, linger, running_mpi
from numtape.errors import Error, ReplicaMismatchError, message

T = TypeVar("T")

_CARD = hashlib.sha256().digest_size
_FAREWELL = bytes(_CARD)
#: MPI waits by spinning. After this many seconds a rank sleeps instead, and leaves the core to a slower one.
_SPIN, _NAP = 2e-4, 5e-5
#: How many seconds a rank that has failed gives the others to hear of it. They may be in the user's own MPI calls.
_NOTICE = 2.0


class _Failure(NamedTuple):
    is_mismatch: bool
    text: str


class Channel:
    def __init__(self, comm: Any) -> None:
        self.parent = comm
        self.comm = comm.Dup()  # so that the user's own messages never meet these
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()
        self._exited: list[int] = []

    def meet(self, purpose: str, details: T) -> list[T]:
        """Each rank's `details`. They travel only if they differ."""
        cards = self._cards(hashlib.sha256(repr((purpose, details)).encode()).digest(), purpose)
        if all(card == cards[0] for card in cards):
            return [details] * self.size
        purposes, found = zip(*self.comm.allgather((purpose, details)), strict=True)
        if any(other != purpose for other in purposes):
            listing = "".join(f"\n  {ranks}: {doing}" for doing, ranks in grouped(purposes).items())
            raise ReplicaMismatchError(
                message(
                    f"the ranks are out of step:{listing}", "Every rank must make the same calls in the same order."
                )
            )
        return list(found)

    def together(self, purpose: str, work: Callable[[], Any]) -> list[Any]:
        """Every rank's result of `work`. If it fails on one rank, all of them raise."""
        try:
            result = work()
        except Exception as error:
            with contextlib.suppress(Error):
                self.meet(purpose, (_Failure(isinstance(error, ReplicaMismatchError), repr(error)), None))
            raise
        failures, results = zip(*self.meet(purpose, (None, result)), strict=True)
        for failure, ranks in grouped(failures).items():
            if failure is not None:
                kind = ReplicaMismatchError if failure.is_mismatch else Error
                raise kind(message(f"{ranks} failed with {failure.text}"))
        return list(results)

    def _cards(self, card: bytes, purpose: str) -> list[bytes]:
        if not self._exited:
            request, table = self.show(card)
            _wait([request])
            cards = [bytes(table[start : start + _CARD]) for start in range(0, len(table), _CARD)]
            self._exited = [rank for rank, found in enumerate(cards) if found == _FAREWELL]
        if self._exited:
            raise Error(message(f"{listed(self._exited)} exited, while rank {self.rank} was {purpose}."))
        return cards

    def show(self, card: bytes) -> tuple[Any, bytearray]:
        table = bytearray(_CARD * self.size)
        return self.comm.Iallgather(card, table), table

    def is_open(self) -> bool:
        return not self._exited


def _wait(requests: Sequence[Any], limit: float = math.inf) -> None:
    start = time.perf_counter()
    while not all(request.Test() for request in requests) and (waited := time.perf_counter() - start) < limit:
        if waited > _SPIN:
            time.sleep(min(max(waited / 20, _NAP), 0.01))


def grouped(values: Iterable[T]) -> dict[T, str]:
    """Each value in a list by rank, with the ranks that have it."""
    ranks: dict[T, list[int]] = {}
    for rank, value in enumerate(values):
        ranks.setdefault(value, []).append(rank)
    return {value: listed(found) for value, found in ranks.items()}


def listed(ranks: Sequence[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"


_CHANNELS: list[Channel] = []


def channel_for(comm: Any) -> Channel:
    """All the models on one communicator share a channel, so that ranks at different models still meet."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            message(
                f"DataParallel needs mpi4py and an MPI library: {error}",
                "Install numtape[mpi]. If the machine has no MPI of its own, also pip install mpich.",
            )
        ) from None
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm):
        raise TypeError(message(f"comm must be an mpi4py intracommunicator, not {type(comm).__name__}."))
    if not _CHANNELS:
        abort_on_exceptions()
        atexit.register(_say_farewell)
    if not any(channel.parent is comm for channel in _CHANNELS):
        _CHANNELS.append(Channel(comm))
    return next(channel for channel in _CHANNELS if channel.parent is comm)


def _say_farewell() -> None:
    if running_mpi():
        shown = [channel.show(_FAREWELL) for channel in _CHANNELS if channel.is_open()]
        _wait([request for request, _ in shown], _NOTICE if has_failed() else math.inf)
        if has_failed():
            linger()
