"""Which of a graph's last vertices depend on which of its first. Its matrix has a row for each dependent."""

import numpy as np
from scipy.sparse import csr_array

from numtape.errors import out_of_memory
from numtape.ir import Array
from numtape_kernels import resource_limits

#: The least that a sparse Jacobian takes while it is made.
_BYTES_PER_ENTRY = 32
#: For `_by_bits`: the most memory, and how many bytes take as long as one edge of a round, or as a visit to a vertex.
_MOST_BYTES, _BYTES_PER_EDGE, _BYTES_PER_VERTEX = 2**28, 64, 2**14


def as_matrix(dependents: Array, sources: Array, count: int) -> csr_array:
    return csr_array((np.ones(len(sources), bool), (dependents, sources)), shape=(count, count))


def without_cycles(edges: csr_array) -> csr_array:
    """The first vertex of each cycle takes all its edges."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    _, labels = connected_components(edges, connection="strong")
    firsts = np.unique(labels, return_index=True)[1][labels]
    dependents, sources = (firsts[x] for x in edges.tocoo().coords)
    return as_matrix(dependents[dependents != sources], sources[dependents != sources], len(labels))


def reachable(edges: csr_array, shape: tuple[int, int], groups: Array) -> csr_array:
    """For so many last and first vertices. Each of the others is replaced by edges from its sources to its dependents.

    A round takes all that are cheaper to replace than their neighbours. Random ties make a loop of `n` trips vanish in
    about `log(n)` rounds, where following its edges would take `n`. The order does not change the result.
    """
    (height, width), random, memory, spent = shape, np.random.default_rng(0), resource_limits.memory(), 0
    while (count := len(groups)) > height + width:
        # Where each vertex is a neighbour of most others, a round takes only one.
        cost_by_bits = edges.nnz * (width // 8) + count * _BYTES_PER_VERTEX
        if spent * _BYTES_PER_EDGE > cost_by_bits and count * width <= _MOST_BYTES:
            return _by_bits(edges, shape)
        dependents, sources = edges.tocoo().coords
        fill = np.diff(edges.indptr) * np.bincount(sources, minlength=count)
        # The vertices of a group are seldom neighbours, so a tie goes the same way for all of them.
        rank = np.frexp(fill)[1] // 2 + random.random(groups[-1] + 1)[groups] + random.random(count) * 2.0**-20
        rank[:width] = rank[count - height :] = np.inf
        stays = np.isinf(rank)
        stays[np.where(rank[dependents] > rank[sources], dependents, sources)] = True
        if (most := fill[~stays].max()) * _BYTES_PER_ENTRY > memory:
            raise out_of_memory(f"this Jacobian is not sparse: it may have {most:,} entries or more.")
        spent += edges.nnz + int(fill[~stays].sum()) // 16
        kept, groups = edges[stays], groups[stays]
        edges = kept[:, stays] + kept[:, ~stays] @ edges[~stays][:, stays]
    return edges[width:, :width].sorted_indices()


def _by_bits(edges: csr_array, shape: tuple[int, int]) -> csr_array:
    """Hands a dense set of the first vertices from each vertex to its dependents, once it has all of its own."""
    (height, width), users, waiting = shape, edges.T.tocsr(), np.diff(edges.indptr)
    bits = np.packbits(np.eye(len(waiting), width, dtype=bool), axis=1)
    ready = np.flatnonzero(waiting == 0).tolist()
    for vertex in ready:
        dependents = users.indices[users.indptr[vertex] : users.indptr[vertex + 1]]
        bits[dependents] |= bits[vertex]
        waiting[dependents] -= 1
        ready += dependents[waiting[dependents] == 0].tolist()
    return csr_array(np.unpackbits(bits[len(bits) - height :], axis=1, count=width).view(bool))
