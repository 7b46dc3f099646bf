"""One rank's part of a step: runs a function on its shards, and collects what each gives and changes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.array.backward import tensor
from numtape.distributed.comparison import fingerprint, on_host
from numtape.distributed.summation import Terms, add_terms, shards_of, subtrees, total
from numtape.errors import ReplicaMismatchError, message
from numtape.ir import Array, Shape
from numtape.nn import Module
from numtape.nn.state import copied, overwrite
from numtape.nn.tree import Tree
from numtape.transforms.boundary import is_array
from numtape.transforms.structure import Structure, flatten


class Shards:
    """Every shard starts from the same buffers and without `.grad`, so its terms do not depend on who runs it.

    The module is left as it was found, until `finish`.
    """

    def __init__(self, module: Module, f: Callable[..., Any], batch: Sequence[Any], shards: int) -> None:
        self._module, self._f, self._shards = module, f, shards
        self._batch, self._layout = flatten(tuple(batch))
        self.length = _length(self._batch, shards)
        tree = Tree(module)
        self._parameters, self._buffers = tree.parameters, tree.buffers
        self._start = copied(self._buffers)
        #: The integers and bools that were written into buffers. They have no mean, so every shard must agree.
        self._counts: dict[str, Array] | None = None
        self._result: tuple[list[Any], Structure] = [], Structure()

    def run(self, rank: int, ranks: int) -> list[Terms]:
        """The sum for each of this rank's subtrees."""
        own = shards_of(rank, ranks, self._shards)
        singles = [range(shard, shard + 1) for shard in own]
        earlier = [parameter._grad for parameter in self._parameters.values()]
        try:
            return [total(span, singles, self._terms, add_terms) for span in subtrees(range(self._shards), own)]
        finally:
            for parameter, grad in zip(self._parameters.values(), earlier, strict=True):
                parameter._grad = grad

    def _terms(self, span: range) -> Terms:
        rows = shards_of(span.start, self._shards, self.length)
        for parameter in self._parameters.values():
            parameter.grad = None
        versions = {name: buffer.version for name, buffer in self._buffers.items()}
        try:
            result = self._f(self._module, *self._layout.build([x[rows.start : rows.stop] for x in self._batch]))
            self._result = leaves, structure = flatten(result)
            written = {name: on_host(x) for name, x in self._buffers.items() if x.version != versions[name]}
            terms = {path: _number(x, path) for path, x in zip(structure.paths("result"), leaves, strict=True)}
        finally:
            for name, buffer in self._buffers.items():
                if buffer.version != versions[name]:
                    overwrite(buffer, self._start[name])
        self._check_counts({name: x for name, x in written.items() if x.dtype.kind in "biu"})
        terms |= {f"gradient of {name}": _number(x.grad, name) for name, x in self._parameters.items()}
        for name, value in written.items():
            if value.dtype.kind in "fc":
                terms |= {f"buffer {name}": flatten(value)[0][0], f"share of {name}": np.ones(())}
        with np.errstate(all="ignore"):
            return {name: term * (len(rows) / self.length) for name, term in terms.items() if term is not None}

    def _check_counts(self, counts: dict[str, Array]) -> None:
        before, self._counts = self.counts(), counts
        if before is not None and before != (after := self.counts() or {}):
            names = sorted(name for name in before | after if before.get(name) != after.get(name))
            raise ReplicaMismatchError(message(f"the shards differ in {', '.join(names)}.", COUNTS_REMEDY))

    def counts(self) -> dict[str, str] | None:
        return None if self._counts is None else {name: fingerprint(x) for name, x in self._counts.items()}

    def outline(self) -> dict[str, str]:
        """What every rank must agree on."""
        return {"the batch": f"{self.length} long"} | dict.fromkeys(sorted(self._result[1].paths("result")), "returned")

    def finish(self, sums: Terms) -> Any:
        """Give the module its buffers and gradients, and return the mean result."""
        for name, buffer in self._buffers.items():
            if f"buffer {name}" in sums:
                mean = np.asarray(sums[f"buffer {name}"] / float(sums[f"share of {name}"]))
                overwrite(buffer, flatten(buffer)[1].build([mean]))
            elif self._counts and name in self._counts:
                overwrite(buffer, self._counts[name])
        for name, parameter in self._parameters.items():
            if (gradient := sums.get(f"gradient of {name}")) is not None:
                parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
        leaves, structure = self._result
        return structure.build(list(map(_like, map(sums.get, structure.paths("result")), leaves)))


COUNTS_REMEDY = "A buffer of integers or bools cannot be averaged. Write it alike in every shard, or make it a float."


def _length(batch: list[Any], shards: int) -> int:
    lengths: list[Shape] = [np.shape(x)[:1] if is_array(x) else () for x in batch]
    if not batch or any(not length or length != lengths[0] for length in lengths):
        found = ", ".join(str(np.shape(x)) if is_array(x) else type(x).__name__ for x in batch) or "nothing"
        raise ValueError(
            message(
                f"a batch is arrays of one length, which are cut along their first axis, and not: {found}.",
                "Give the function any other arguments with functools.partial.",
            )
        )
    if lengths[0][0] < shards:
        raise ValueError(message(f"a batch of {lengths[0][0]} cannot be cut into {shards} shards."))
    return lengths[0][0]


def _number(leaf: Any, path: str) -> Array | None:
    if leaf is None:
        return None
    if not (is_array(leaf) or isinstance(leaf, int)):
        raise TypeError(message(f"{path} is a {type(leaf).__name__}, which cannot be averaged."))
    data = on_host(leaf)
    return data if data.dtype in (np.float32, np.float64) else data.astype(np.float64)


def _like(mean: Array | None, leaf: Any) -> Any:
    if mean is None:
        return None
    if isinstance(leaf, Tensor):
        result = tensor(mean, device=leaf.device)
        return result[()] if leaf._is_scalar else result
    return np.asarray(mean) if isinstance(leaf, np.ndarray) else mean[()]
