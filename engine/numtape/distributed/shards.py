"""One rank's part of a step: runs a function on its shards, and collects what each gives and changes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor, store_grad, stored_grad
from numtape.array.backward import tensor
from numtape.distributed import changes
from numtape.distributed.changes import digest, host_array
from numtape.distributed.summation import Terms, add_terms, part_of, subtrees, tree_sum
from numtape.errors import ReplicaMismatchError, message
from numtape.ir import Array, Shape
from numtape.nn import Module
from numtape.nn.state import copied, overwrite
from numtape.nn.tree import Tree
from numtape.tracing.boundary import is_array
from numtape.tracing.containers import Structure, flatten


class Shards:
    """Every shard starts from the same buffers and without `.grad`, so its terms do not depend on who runs it.

    The module is left as it was found, until `finish`.
    """

    def __init__(self, module: Module, f: Callable[..., Any], batch: Sequence[Any], shards: int) -> None:
        self._module, self._f, self._shards = module, f, shards
        self._batch, self._batch_structure = flatten(tuple(batch))
        self.length = _length(self._batch, shards)
        tree = Tree(module)
        self._parameters, self._buffers = tree.parameters, tree.buffers
        self._start = copied(self._buffers)
        #: What the latest shard wrote into buffers, and the fingerprints of the integers among that.
        self._written: dict[str, Array] | None = None
        self.integers: dict[str, str] = {}
        self._result: tuple[list[Any], Structure] = [], Structure()

    def run(self, rank: int, ranks: int) -> list[Terms]:
        """The sum for each of this rank's subtrees."""
        own = part_of(self._shards, rank, ranks)
        singles = [range(shard, shard + 1) for shard in own]
        earlier = [stored_grad(parameter) for parameter in self._parameters.values()]
        try:
            return [tree_sum(span, singles, self._terms, add_terms) for span in subtrees(range(self._shards), own)]
        finally:
            for parameter, grad in zip(self._parameters.values(), earlier, strict=True):
                store_grad(parameter, grad)

    def _terms(self, span: range) -> Terms:
        rows = part_of(self.length, span.start, self._shards)
        for parameter in self._parameters.values():
            parameter.grad = None
        versions = {name: buffer.version for name, buffer in self._buffers.items()}
        try:
            shard = self._batch_structure.build([x[rows.start : rows.stop] for x in self._batch])
            self._result = leaves, structure = flatten(self._f(self._module, *shard))
            written = {name: host_array(x) for name, x in self._buffers.items() if x.version != versions[name]}
            terms = {path: _as_term(x, path) for path, x in _named(leaves, structure) if x is not None}
        finally:
            for name, buffer in self._buffers.items():
                if buffer.version != versions[name]:
                    overwrite(buffer, self._start[name])
        self._record_writes(written)
        terms |= changes.gradient_terms(self._parameters) | changes.buffer_terms(written)
        return changes.weighted(terms, len(rows) / self.length)

    def _record_writes(self, written: dict[str, Array]) -> None:
        before, after = self.integers, changes.integer_fingerprints(written)
        if self._written is not None and before != after:
            names = sorted(name for name in before | after if before.get(name) != after.get(name))
            raise ReplicaMismatchError(message(f"the shards differ in {', '.join(names)}.", changes.INTEGERS_REMEDY))
        self._written, self.integers = written, after

    def describe_step(self, *, with_contents: bool) -> dict[str, str]:
        """What every rank must agree on."""
        found = {"the batch": f"{self.length} long"}
        found |= dict.fromkeys(sorted(self._result[1].paths("result")), "returned")
        if with_contents:
            arrays = _named(self._batch, self._batch_structure, "batch")
            found |= {path: digest(x) for path, x in arrays if not host_array(x[:0]).dtype.hasobject}
        return found

    def finish(self, sums: Terms) -> Any:
        """Give the module its buffers and gradients, and return the mean result."""
        changes.write_mean_buffers(self._buffers, sums)
        for name, value in (self._written or {}).items():
            if name in self.integers:
                overwrite(self._buffers[name], value)
        for parameter, mean in changes.mean_gradients(self._parameters, sums):
            parameter.grad = mean if parameter.grad is None else parameter.grad + mean
        return self._result[1].build([_like(sums.get(path), leaf) for path, leaf in _named(*self._result)])


def _named(leaves: list[Any], structure: Structure, root: str = "result") -> list[tuple[str, Any]]:
    return list(zip(structure.paths(root), leaves, strict=True))


def _length(batch: list[Any], shards: int) -> int:
    lengths: list[Shape] = [np.shape(x)[:1] if is_array(x) else () for x in batch]
    if not batch or any(not length or length != lengths[0] for length in lengths):
        found = ", ".join(str(np.shape(x)) if is_array(x) else type(x).__name__ for x in batch) or "nothing"
        what = f"a batch is arrays of one length, which are cut along their first axis, and not: {found}."
        raise ValueError(message(what, "Give the function any other arguments with functools.partial."))
    if lengths[0][0] < shards:
        raise ValueError(message(f"a batch of {lengths[0][0]} cannot be cut into {shards} shards."))
    return lengths[0][0]


def _as_term(leaf: Any, path: str) -> Array:
    if not (is_array(leaf) or isinstance(leaf, int)):
        raise TypeError(message(f"{path} is a {type(leaf).__name__}, which cannot be averaged."))
    data = host_array(leaf)
    return data if data.dtype in (np.float32, np.float64) else data.astype(np.float64)


def _like(mean: Array | None, leaf: Any) -> Any:
    if mean is None:
        return None
    if isinstance(leaf, Tensor):
        result = tensor(mean, device=leaf.device)
        return result[()] if isinstance(leaf, Scalar) else result
    return np.asarray(mean) if isinstance(leaf, np.ndarray) else mean[()]
