"""`DataParallel`: one replica of a module on each rank."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from numtape.array import Tensor, storage_of
from numtape.array.backward import AFTER_BACKWARD
from numtape.distributed import changes
from numtape.distributed.changes import digest, host_array
from numtape.distributed.channel import channel_for, check_equal
from numtape.distributed.shards import Shards
from numtape.distributed.summation import Terms, Types, sum_over_ranks, types_of
from numtape.errors import message, unsupported
from numtape.nn import Module
from numtape.nn.state import outline, overwrite
from numtape.nn.tree import Tree
from numtape.tape import context
from numtape.tape.derivative import Tape
from numtape.tracing.containers import flatten

_SAME_MODEL = "Build the same model on every rank. Beware of loops over a set, whose order differs between processes."


class DataParallel:
    """Keeps `module` the same on all the ranks of `comm`, which is by default `MPI.COMM_WORLD`.

    With `sync="verify"`, any difference in the parameters and buffers raises `ReplicaMismatchError` on every rank.
    With "broadcast", rank 0's values are first copied to the others, by name. Every `verify_every`th step
    verifies again, unless that is None.

    There are two ways to take a step. Call this object in place of the module, on each rank's own data, and
    `backward` leaves the mean over the ranks in `.grad`. Or use `average`, which cuts one batch into `shards`, by
    default one for each rank. For a given number of shards its results have the same bits on any number of ranks.

    All the ranks must take the same steps.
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
        #: The buffers that calls have written and that are not yet averaged, each with the version that they left.
        self._written: dict[str, int] = {}
        #: The sequence numbers of the latest calls' results. On one rank these may use no parameter at all.
        self._results = deque[int](maxlen=1024)
        self._follows_backward = self._is_averaging = False
        settings = {"sync": sync, "shards": str(self._shards), "verify_every": str(verify_every)}
        check_equal(self._channel.gather("making a DataParallel", settings), "their settings", "")
        if self._shards < self.size:
            raise ValueError(message(f"{self._shards} shards are too few for {self.size} ranks."))
        if sync == "broadcast":
            self._broadcast()
        self.verify()
        _ALL[next(_NUMBERS)] = self
        if _after_backward not in AFTER_BACKWARD:
            AFTER_BACKWARD.append(_after_backward)

    # Comparing

    def verify(self) -> None:
        """Compare the names, shapes, dtypes and contents of the parameters and buffers on all the ranks."""
        self._mean_over_ranks("comparing the replicas", {})
        self._compare(
            digest,
            f'{_SAME_MODEL} Seed it and update it alike, or pass sync="broadcast" to start from rank 0\'s values.',
        )

    def _compare(self, description_of: Callable[[Tensor], str], remedy: str) -> None:
        tree = Tree(self.module)
        entries = {name: f"parameter, {description_of(value)}" for name, value in tree.parameters.items()}
        entries |= {name: f"buffer, {description_of(value)}" for name, value in tree.buffers.items()}
        found = self._channel.gather("comparing the replicas", entries)
        check_equal(found, f"the state of {type(self.module).__name__}", remedy)

    def _broadcast(self) -> None:
        self._compare(outline, _SAME_MODEL)
        tree = Tree(self.module)
        self._channel.gather_results("broadcasting", lambda: tree.check_initialized() if self.rank == 0 else None)
        for value in tree.state().values():
            data = host_array(value)
            self._channel.comm.Bcast(data)
            if self.rank != 0:
                overwrite(value, data)

    def _start_step(self) -> bool:
        """Count a step, and say whether it is one that verifies."""
        self._steps += 1
        return self._verify_every is not None and self._steps % self._verify_every == 0

    # Each rank with its own data

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module. From now on, `backward` averages its gradients and the buffers that it wrote."""
        if self._is_averaging:
            return self.module(*args, **kwargs)
        if context.transforms:
            raise unsupported(
                "calling a DataParallel inside a transform, which would not average the gradients",
                "Transform a function of the module, and give that to DataParallel.average.",
            )
        before = {name: buffer.version for name, buffer in self.module.named_buffers()}
        result = self.module(*args, **kwargs)
        self._written |= {name: x.version for name, x in self.module.named_buffers() if x.version != before.get(name)}
        if context.grad_enabled:
            self._follows_backward = True
            _CALLED.add(self)
            nodes = (storage_of(x).node for x in flatten(result)[0] if isinstance(x, Tensor))
            self._results.extend(node.sequence for node in nodes if node is not None)
        return result

    def _after_backward(self, tape: Tape) -> None:
        if self._is_averaging or not self._follows_backward:
            return
        parameters = Tree(self.module).parameters
        own = {*self._results, *(node.sequence for x in parameters.values() if (node := storage_of(x).node))}
        if any(node.sequence in own for node in (*tape.inputs, *tape.nodes)):
            verifies = self._start_step()
            sums = self._mean_over_ranks(f"in backward() at step {self._steps}", changes.gradient_terms(parameters))
            for parameter, mean in changes.mean_gradients(parameters, sums):
                parameter.grad = mean
            if verifies:
                self.verify()

    def _mean_over_ranks(self, purpose: str, terms: Terms) -> Terms:
        """The mean of `terms` over the ranks. The buffers that calls have written become their means too."""
        buffers = Tree(self.module).buffers
        written = {name: x for name, x in buffers.items() if x.version == self._written.get(name)}
        overwritten = {name: "written after the call" for name in self._written if name not in written}
        terms = changes.weighted(terms | changes.buffer_terms(written), 1 / self.size)
        self._written = {}
        own = changes.integer_fingerprints(written) | overwritten, types_of([terms])
        integers, types = zip(*self._channel.gather(purpose, own), strict=True)
        check_equal(integers, "what they wrote into buffers", changes.INTEGERS_REMEDY)
        sums = sum_over_ranks(self._channel.comm, self.size, [terms], types)
        changes.write_mean_buffers(buffers, sums)
        return sums

    # One batch, cut into shards

    def average(self, f: Callable[..., Any], *batch: Any) -> Any:
        """The mean of `f(module, *shard)` over the shards of the batch, weighted by their lengths.

        Every rank passes the whole batch, whose arrays are cut along their first axis, and runs its own shards.
        `f` is typically `nt.jit(nt.value_and_grad(loss))`. If it calls `backward` instead, the mean gradient
        is added to each `.grad`. A buffer that it writes becomes the mean of what the shards wrote.
        """
        if context.transforms:
            raise unsupported("DataParallel.average inside a transform", "Transform the function that it is given.")
        if verifies := self._start_step():
            self.verify()
        shards: Shards
        mine: list[Terms]

        def run() -> tuple[dict[str, str], dict[str, str], Types]:
            nonlocal shards, mine
            shards = Shards(self.module, f, batch, self._shards)
            mine = shards.run(self.rank, self.size)
            return shards.describe_step(with_contents=verifies or self._steps == 1), shards.integers, types_of(mine)

        self._is_averaging = True
        try:
            steps, integers, types = zip(*self._channel.gather_results(f"at step {self._steps}", run), strict=True)
        finally:
            self._is_averaging = False
        check_equal(steps, "this step", "Pass the same whole batch and the same function on every rank.")
        check_equal(integers, "what they wrote into buffers", changes.INTEGERS_REMEDY)
        return shards.finish(sum_over_ranks(self._channel.comm, self._shards, mine, types))

    # The module's own methods

    def parameters(self) -> list[Tensor]:
        return self.module.parameters()

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        return self.module.named_parameters()

    def state_dict(self) -> dict[str, Tensor]:
        return self.module.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(state)

    def zero_grad(self) -> None:
        self.module.zero_grad()

    def train(self, mode: bool = True) -> Self:
        self.module.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)


#: In the order in which they were made, which is the same on every rank.
_ALL = weakref.WeakValueDictionary[int, DataParallel]()
_NUMBERS = itertools.count()
#: Keeps alive those that have been called, until the next `backward`.
_CALLED: set[DataParallel] = set()


def _after_backward(tape: Tape) -> None:
    if not context.transforms:
        living = list(_ALL.values())
        _CALLED.clear()
        for replicas in living:
            replicas._after_backward(tape)
