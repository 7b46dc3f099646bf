"""The ranks' own communicator, and the checks that turn every hang that they can foresee into an error.

Note: handshakes. No data moves until all the ranks have exchanged a digest of what they are about to do. A digest has
a fixed size, so any two handshakes match. A rank that is doing something else, that has failed or that is exiting is
therefore seen by the others, which would otherwise wait for it for ever.
"""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from numtape.distributed.failure import abort_on_exceptions, has_failed, running_mpi, wait_for_output
from numtape.errors import Error, ReplicaMismatchError, message

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request

T = TypeVar("T")

_DIGEST_SIZE = hashlib.sha256().digest_size
#: What a rank posts in place of a digest as it exits.
_EXITING = bytes(_DIGEST_SIZE)
#: MPI waits by spinning. After this many seconds a rank sleeps instead, and leaves the core to a slower one.
_SECONDS_TO_SPIN, _SHORTEST_SLEEP = 2e-4, 5e-5
#: How many seconds a rank that has failed gives the others to hear of it. They may be in the user's own MPI calls.
_SECONDS_TO_ANNOUNCE = 2.0
_MOST_LISTED = 50


class _Failure(NamedTuple):
    is_mismatch: bool
    text: str


class Channel:
    def __init__(self, comm: Intracomm) -> None:
        self.parent = comm
        self.comm = comm.Dup()  # so that the user's own messages never meet these
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()
        self._exited: list[int] = []

    def gather(self, purpose: str, details: T) -> list[T]:
        """Each rank's `details`. They travel only if they differ."""
        digests = self._handshake(hashlib.sha256(repr((purpose, details)).encode()).digest(), purpose)
        if all(digest == digests[0] for digest in digests):
            return [details] * self.size
        purposes, found = zip(*self.comm.allgather((purpose, details)), strict=True)
        if any(other != purpose for other in purposes):
            listing = "".join(f"\n  {ranks}: {doing}" for doing, ranks in _ranks_by_value(purposes).items())
            what = f"the ranks are out of step:{listing}"
            raise ReplicaMismatchError(message(what, "Every rank must make the same calls in the same order."))
        return list(found)

    def gather_results(self, purpose: str, work: Callable[[], T]) -> list[T]:
        """Every rank's result of `work`. If it fails on one rank, all of them raise."""
        try:
            result = work()
        except Exception as error:
            with contextlib.suppress(Error):
                self.gather(purpose, (_Failure(isinstance(error, ReplicaMismatchError), repr(error)), None))
            raise
        failures, results = zip(*self.gather(purpose, (None, result)), strict=True)
        for failure, ranks in _ranks_by_value(failures).items():
            if failure is not None:
                kind = ReplicaMismatchError if failure.is_mismatch else Error
                raise kind(message(f"{ranks} failed with {failure.text}"))
        return list(results)

    def _handshake(self, digest: bytes, purpose: str) -> list[bytes]:
        if not self._exited:
            request, table = self.post(digest)
            _wait([request])
            digests = [bytes(table[start : start + _DIGEST_SIZE]) for start in range(0, len(table), _DIGEST_SIZE)]
            self._exited = [rank for rank, found in enumerate(digests) if found == _EXITING]
        if self._exited:
            raise Error(message(f"{_name_ranks(self._exited)} exited, while rank {self.rank} was {purpose}."))
        return digests

    def post(self, digest: bytes) -> tuple[Request, bytearray]:
        table = bytearray(_DIGEST_SIZE * self.size)
        return self.comm.Iallgather(digest, table), table

    def is_open(self) -> bool:
        return not self._exited


def _wait(requests: Sequence[Request], limit: float = math.inf) -> None:
    start = time.perf_counter()
    while not all(request.Test() for request in requests) and (waited := time.perf_counter() - start) < limit:
        if waited > _SECONDS_TO_SPIN:
            time.sleep(min(max(waited / 20, _SHORTEST_SLEEP), 0.01))


def check_equal(by_rank: Sequence[Mapping[str, str]], what: str, remedy: str) -> None:
    """Compare each rank's descriptions of its entries. If they differ, every rank raises the same error."""
    if all(entries == by_rank[0] for entries in by_rank):
        return
    lines = []
    for name in sorted({name for entries in by_rank for name in entries}):
        groups = _ranks_by_value(entries.get(name, "missing") for entries in by_rank)
        if len(groups) > 1:
            lines.append(f"\n  {name}: " + "; ".join(f"{found} on {ranks}" for found, ranks in groups.items()))
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"\n  and {len(lines) - _MOST_LISTED} more"]
    raise ReplicaMismatchError(message(f"the ranks differ in {what}:{''.join(lines)}", remedy))


def _ranks_by_value(values: Iterable[T]) -> dict[T, str]:
    """Each value in a list by rank, with the ranks that have it."""
    ranks: dict[T, list[int]] = {}
    for rank, value in enumerate(values):
        ranks.setdefault(value, []).append(rank)
    return {value: _name_ranks(found) for value, found in ranks.items()}


def _name_ranks(ranks: Sequence[int]) -> str:
    return f"ranks {', '.join(map(str, ranks))}" if len(ranks) > 1 else f"rank {ranks[0]}"


_CHANNELS: list[Channel] = []


def channel_for(comm: Intracomm | None) -> Channel:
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
        atexit.register(_announce_exit)
    if not any(channel.parent is comm for channel in _CHANNELS):
        _CHANNELS.append(Channel(comm))
    return next(channel for channel in _CHANNELS if channel.parent is comm)


def _announce_exit() -> None:
    if running_mpi():
        posted = [channel.post(_EXITING) for channel in _CHANNELS if channel.is_open()]
        _wait([request for request, _ in posted], _SECONDS_TO_ANNOUNCE if has_failed() else math.inf)
        if has_failed():
            wait_for_output()
