"""A directed graph over single elements."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from numtape.analysis.sparsity.paths import as_matrix, reachable, without_cycles
from numtape.ir import Array, Shape

#: For each element of a value, the number of its vertex. Vertex 0 depends on nothing.
Vertices: TypeAlias = Array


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
        """Whether each of the results depends on each of the inputs, which must be the first vertices, in order."""
        self.add(self.new(results.shape), results)
        # From here on there is no vertex 0.
        dependents, sources = np.concatenate(self._dependents) - 1, np.concatenate(self._sources) - 1
        groups = np.repeat(np.arange(len(self._ends) - 1), np.diff(self._ends))
        edges = as_matrix(dependents[sources >= 0], sources[sources >= 0], len(groups))
        return reachable(without_cycles(edges) if self.has_cycles else edges, (results.size, inputs.size), groups)
