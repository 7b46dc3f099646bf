"""A directed graph over single elements, and the search for its paths."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from numtape.errors import out_of_memory
from numtape.ir import Array, Shape
from numtape_kernels import resource_limits

#: For each element of a value, the number of its vertex. Vertex 0 depends on nothing.
Vertices: TypeAlias = Array

#: The least that a sparse Jacobian takes while it is made.
_BYTES_PER_ENTRY = 32


class Dependencies:
    """A sum or a factorization is one vertex between its operands and its results, so no op adds a dense block."""

    def __init__(self) -> None:
        #: Where each group of vertices that were made together ends.
        self._ends = [1]
        self._dependents: list[Array] = [np.zeros(0, int)]
        self._sources: list[Array] = [np.zeros(0, int)]
        self.edges = 0
        self.has_cycles = False

    def new(self, shape: Shape) -> Vertices:
        start = self._ends[-1]
        self._ends.append(end := start + math.prod(shape))
        return np.arange(start, end).reshape(shape)

    def add(self, dependents: Vertices, sources: Vertices) -> None:
        """An edge for each pair that broadcasting makes."""
        if dependents.shape != sources.shape:
            dependents, sources = np.broadcast_arrays(dependents, sources)
        self._dependents.append(dependents.flatten())
        self._sources.append(sources.flatten())
        self.edges += sources.size

    def joined(self, shape: Shape, *sources: Vertices | None) -> Vertices:
        """A value that depends on each of the sources, which broadcast to it or it to them."""
        given = [x for x in sources if x is not None]
        if len(given) == 1 and given[0].shape == shape:
            return given[0]
        result = self.new(shape)
        for source in given:
            self.add(result, source)
        return result

    def pooled(self, sources: Vertices, axes: Sequence[int]) -> Vertices:
        """One vertex for all along these axes, which are left with a length of 1."""
        axes = [axis % sources.ndim for axis in axes]
        return self.joined(tuple(1 if axis in axes else n for axis, n in enumerate(sources.shape)), sources)

    def either(self, first: Vertices, second: Vertices) -> Vertices:
        """Like `joined`, for two states of one array, which mostly differ in a few elements."""
        result, differs = np.array(first), first != second
        result[differs] = self.joined((int(differs.sum()),), np.asarray(first)[differs], np.asarray(second)[differs])
        return result

    def paths(self, results: Vertices, inputs: Vertices) -> csr_array:
        """Whether each of the results depends on each of the inputs, which must be new vertices in order."""
        outputs = self.new(results.shape)
        self.add(outputs, results)
        dependents, sources, count = np.concatenate(self._dependents), np.concatenate(self._sources), self._ends[-1]
        if self.has_cycles:
            merged = _first_of_each_cycle(_matrix(dependents, sources, count))
            dependents, sources = merged[dependents], merged[sources]
        is_edge = (sources != 0) & (sources != dependents)
        is_inner = np.ones(count, bool)
        is_inner[inputs] = is_inner[outputs] = False
        groups = np.repeat(np.arange(len(self._ends)), np.diff(self._ends, prepend=0))
        ends = _eliminated(_matrix(dependents[is_edge], sources[is_edge], count), is_inner, groups)
        return ends[inputs.size :, : inputs.size].sorted_indices()


def _matrix(dependents: Array, sources: Array, count: int) -> csr_array:
    return csr_array((np.ones(len(sources), bool), (dependents, sources)), shape=(count, count))


def _first_of_each_cycle(edges: csr_array) -> Array:
    from scipy.sparse.csgraph import connected_components  # slow to import

    _, labels = connected_components(edges, connection="strong")
    return np.unique(labels, return_index=True)[1][labels]


def _eliminated(edges: csr_array, is_inner: Array, groups: Array) -> csr_array:
    """The edges among the other vertices, once each inner one is replaced by edges from its sources to its dependents.

    A round takes all that are cheaper to replace than their neighbours. Random ties make a loop of `n` trips vanish in
    about `log(n)` rounds, where following its edges would take `n`. The order does not change the result.
    """
    random, memory = np.random.default_rng(0), resource_limits.memory()
    while is_inner.any():
        count, (dependents, sources) = len(is_inner), edges.tocoo().coords
        fill = np.diff(edges.indptr) * np.bincount(sources, minlength=count)
        # The elements of one value are seldom neighbours, so a tie goes the same way for all of them.
        rank = np.frexp(fill)[1] // 2 + random.random(groups[-1] + 1)[groups] + random.random(count) * 2.0**-20
        rank[~is_inner] = np.inf
        stays = ~is_inner
        stays[np.where(rank[dependents] > rank[sources], dependents, sources)] = True
        if (most := fill[~stays].max()) * _BYTES_PER_ENTRY > memory:
            raise out_of_memory(f"this Jacobian is not sparse: it may have {most:,} entries or more.")
        kept = edges[stays]
        edges = kept[:, stays] + kept[:, ~stays] @ edges[~stays][:, stays]
        is_inner, groups = is_inner[stays], groups[stays]
    return edges
