"""Adds up the shards of a batch in an order that does not depend on the number of ranks.

The order is a binary tree that halves the range of shards. A rank adds up the largest subtrees that it has all
of. The ranks then exchange slices of those, each finishes the tree for its slice, and all gather the slices.
That is a reduce-scatter and an all-gather, in our order instead of MPI's.
"""

import itertools
import math
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from numtape.distributed.channel import check_equal
from numtape.ir import Array, Shape

T = TypeVar("T")

#: Arrays by name. One that is missing counts as zero.
Terms: TypeAlias = dict[str, Array]
#: The dtype and the shape of each.
Types: TypeAlias = dict[str, tuple[str, Shape]]


def part_of(length: int, number: int, parts: int) -> range:
    """One of the nearly equal parts of `range(length)`."""
    return range(number * length // parts, (number + 1) * length // parts)


def _halves(span: range) -> tuple[range, range]:
    return span[: len(span) // 2], span[len(span) // 2 :]


def subtrees(span: range, own: range) -> list[range]:
    """The largest subtrees of `span` that lie within `own`."""
    if span.stop <= own.start or own.stop <= span.start:
        return []
    if own.start <= span.start and span.stop <= own.stop:
        return [span]
    return [found for half in _halves(span) for found in subtrees(half, own)]


def tree_sum(span: range, known: Container[range], value: Callable[[range], T], add: Callable[[T, T], T]) -> T:
    """The sum over `span`, from the `value` of the subtrees that are `known`."""
    if span in known:
        return value(span)
    return add(*[tree_sum(half, known, value, add) for half in _halves(span)])


def add_terms(left: Terms, right: Terms) -> Terms:
    with np.errstate(all="ignore"):
        return left | {name: left[name] + term if name in left else term for name, term in right.items()}


def types_of(sums: Sequence[Terms]) -> Types:
    return dict(sorted((name, (term.dtype.name, term.shape)) for terms in sums for name, term in terms.items()))


def sum_over_ranks(comm: Any, shards: int, mine: Sequence[Terms], types_by_rank: Sequence[Types]) -> Terms:
    """`mine` has the sum of each of this rank's subtrees, and `types_by_rank` the `types_of` those on every rank."""
    if comm.size == 1:
        return mine[0]
    types = {name: kind for found in types_by_rank for name, kind in found.items()}
    if any(found != types for found in types_by_rank):
        described = [
            {name: "{} of shape {}".format(*kind) for name, kind in (types | x).items()} for x in types_by_rank
        ]
        check_equal(described, "the types of their results", "")
    trees = [subtrees(range(shards), part_of(shards, rank, comm.size)) for rank in range(comm.size)]
    sums: Terms = {}
    for dtype in sorted({dtype for dtype, _ in types.values()}):
        shapes = {name: shape for name, (found, shape) in sorted(types.items()) if found == dtype}
        ends = [0, *itertools.accumulate(map(math.prod, shapes.values()))]
        places = dict(zip(shapes, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
        width = -(-ends[-1] // comm.size)
        rows = np.full((len(mine), comm.size * width), -0.0, dtype)  # adding -0.0 changes no bit, unlike 0.0
        for row, terms in zip(rows, mine, strict=True):
            for name, term in terms.items():
                if name in places:
                    row[places[name]] = np.ravel(term)
        flat = _all_reduce(comm, rows.reshape(len(mine), comm.size, width), trees)
        sums |= {name: flat[place].reshape(shapes[name]) for name, place in places.items()}
    return sums


def _all_reduce(comm: Any, rows: Array, trees: list[list[range]]) -> Array:
    """`rows` has a slice for each of this rank's subtrees and each rank."""
    spans, width = list(itertools.chain(*trees)), rows.shape[2]
    sent, received = np.ascontiguousarray(rows.swapaxes(0, 1)), np.empty((len(spans), width), rows.dtype)
    comm.Alltoallv([sent, [len(rows) * width] * comm.size], [received, [len(own) * width for own in trees]])
    slices = dict(zip(spans, received, strict=True))
    with np.errstate(all="ignore"):
        own = tree_sum(range(spans[-1].stop), slices, slices.__getitem__, np.add)
    result = np.empty(comm.size * width, rows.dtype)
    comm.Allgather(own, result)
    return result
