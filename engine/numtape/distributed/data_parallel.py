"""`DataParallel`: one replica of a module on each rank."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from numtape.distributed.channel import channel_for, grouped
from numtape.distributed.comparison import check_equal, fingerprint, on_host
from numtape.distributed.shards import COUNTS_REMEDY, Shards
from numtape.distributed.summation import Terms, sum_over_ranks
from numtape.errors import Error, ReplicaMismatchError, message, unsupported
from numtape.ir import Shape
from numtape.nn import Module
from numtape.nn.state import outline, overwrite
from numtape.nn.tree import Tree
from numtape.tape.scopes import context

_SAME_MODEL = "Build the same model on every rank. Beware of loops over a set, whose order differs between processes."


class DataParallel:
    """Keeps `module` the same on all the ranks of `comm`, which is by default `MPI.COMM_WORLD`.

    With `sync="verify"`, any difference in the parameters and buffers raises `ReplicaMismatchError` on every rank.
    With "broadcast", rank 0's values are first copied to the others, by name.

    `average` cuts each batch into `shards`, by default one for each rank. For a given number of shards its results
    have the same bits on any number of ranks. Before every `verify_every`th step, unless that is None, it verifies.

    All the ranks must make the same calls on this object.
    """

    def __init__(
        self,
        module: Module,
        comm: Any = None,
        sync: Literal["verify", "broadcast"] = "verify",
        *,
        shards: int | None = None,
        verify_every: int | None = 100,
    ) -> None:
        if not isinstance(module, Module):
            raise TypeError(message(f"DataParallel takes an nn.Module, not {type(module).__name__}."))
        if sync not in ("verify", "broadcast"):
            raise ValueError(message(f'sync must be "verify" or "broadcast", not {sync!r}.'))
        if verify_every is not None and operator.index(verify_every) < 1:
            raise ValueError(message(f"verify_every must be at least 1, or None, not {verify_every}."))
        self.module = module
        self._channel = channel_for(comm)
        self.rank, self.size = self._channel.rank, self._channel.size
        self._shards = self.size if shards is None else operator.index(shards)
        self._verify_every, self._steps = verify_every, 0
        settings = {"sync": sync, "shards": str(self._shards), "verify_every": str(verify_every)}
        check_equal(self._channel.meet("making a DataParallel", settings), "their settings", "")
        if self._shards < self.size:
            raise ValueError(message(f"{self._shards} shards are too few for {self.size} ranks."))
        if sync == "broadcast":
            self._broadcast()
        self.verify()

    def verify(self) -> None:
        """Compare the names, shapes, dtypes and contents of the parameters and buffers on all the ranks."""
        self._compare(
            fingerprint,
            f'{_SAME_MODEL} Seed it and update it alike, or pass sync="broadcast" to start from rank 0\'s values.',
        )

    def _compare(self, describe: Callable[[Any], str], remedy: str) -> None:
        tree = Tree(self.module)
        entries = {name: f"parameter, {describe(value)}" for name, value in tree.parameters.items()}
        entries |= {name: f"buffer, {describe(value)}" for name, value in tree.buffers.items()}
        found = self._channel.meet("comparing the replicas", entries)
        check_equal(found, f"the state of {type(self.module).__name__}", remedy)

    def _broadcast(self) -> None:
        self._compare(outline, _SAME_MODEL)
        tree = Tree(self.module)
        self._together("broadcasting", lambda: tree.check_initialized() if self.rank == 0 else None)
        for value in tree.state().values():
            data = on_host(value)
            self._channel.comm.Bcast(data)
            if self.rank != 0:
                overwrite(value, data)

    def average(self, f: Callable[..., Any], *batch: Any) -> Any:
        """The mean of `f(module, *shard)` over the shards of the batch, weighted by their lengths.

        Every rank passes the whole batch, whose arrays are cut along their first axis, and runs its own shards.
        `f` is typically `nt.jit(nt.value_and_grad(loss))`. If it calls `backward` instead, the mean gradient
        is added to each `.grad`. A buffer that it writes becomes the mean of what the shards wrote.
        """
        if context.transforms:
            raise unsupported("DataParallel.average inside a transform", "Transform the function that it is given.")
        self._steps += 1
        if self._verify_every and self._steps % self._verify_every == 0:
            self.verify()
        shards: Shards
        mine: list[Terms]

        def run() -> tuple[dict[str, str], Any, dict[str, tuple[str, Shape]]]:
            nonlocal shards, mine
            shards = Shards(self.module, f, batch, self._shards)
            mine = shards.run(self.rank, self.size)
            terms = {name: (x.dtype.name, x.shape) for found in mine for name, x in found.items()}
            return shards.outline(), shards.counts(), dict(sorted(terms.items()))

        outlines, counts, terms = zip(*self._together(f"at step {self._steps}", run), strict=True)
        check_equal(outlines, "this step", "Pass the whole batch and the same function on every rank.")
        check_equal(counts, "what they wrote into buffers", COUNTS_REMEDY)
        union = {name: kind for found in terms for name, kind in found.items()}
        described = [{name: "{} of shape {}".format(*kind) for name, kind in (union | x).items()} for x in terms]
        check_equal(described, "the types of their results", "")
        return shards.finish(sum_over_ranks(self._channel.comm, self._shards, mine, union))

    def _together(self, purpose: str, work: Callable[[], Any]) -> list[Any]:
        """Every rank's result of `work`. If it fails on one rank, all of them raise."""
        try:
            result = work()
        except Exception as error:
            with contextlib.suppress(Error):
                self._channel.meet(purpose, (_Failure(isinstance(error, ReplicaMismatchError), repr(error)), None))
            raise
        failures, results = zip(*self._channel.meet(purpose, (None, result)), strict=True)
        for failure, ranks in grouped(failures).items():
            if failure is not None:
                kind = ReplicaMismatchError if failure.is_mismatch else Error
                raise kind(message(f"{ranks} failed with {failure.text}"))
        return list(results)


class _Failure(NamedTuple):
    is_mismatch: bool
    text: str
