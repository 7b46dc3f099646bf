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

from numtape.distributed.comparison import check_equal
from numtape.ir import Array, Shape

T = TypeVar("T")

#: Arrays by name. One that is missing counts as zero.
Terms: TypeAlias = dict[str, Array]
#: The dtype and the shape of each.
Outline: TypeAlias = dict[str, tuple[str, Shape]]


def shards_of(rank: int, ranks: int, shards: int) -> range:
    return range(rank * shards // ranks, (rank + 1) * shards // ranks)


def _halves(span: range) -> tuple[range, range]:
    return span[: len(span) // 2], span[len(span) // 2 :]


def subtrees(span: range, own: range) -> list[range]:
    """The largest subtrees of `span` that lie within `own`."""
    if span.stop <= own.start or own.stop <= span.start:
        return []
    if own.start <= span.start and span.stop <= own.stop:
        return [span]
    return [found for half in _halves(span) for found in subtrees(half, own)]


def total(span: range, known: Container[range], value: Callable[[range], T], add: Callable[[T, T], T]) -> T:
    """The sum over `span`, from the `value` of the subtrees that are `known`."""
    if span in known:
        return value(span)
    return add(*[total(half, known, value, add) for half in _halves(span)])


def add_terms(left: Terms, right: Terms) -> Terms:
    with np.errstate(all="ignore"):
        return left | {name: left[name] + term if name in left else term for name, term in right.items()}


def outline_of(sums: Sequence[Terms]) -> Outline:
    return dict(sorted((name, (term.dtype.name, term.shape)) for terms in sums for name, term in terms.items()))


def sum_over_ranks(comm: Any, shards: int, mine: Sequence[Terms], outlines: Sequence[Outline]) -> Terms:
    """`mine` has the sum of each of this rank's subtrees, and `outlines` the `outline_of` those on every rank."""
    if comm.size == 1:
        return mine[0]
    outline = {name: kind for found in outlines for name, kind in found.items()}
    if any(found != outline for found in outlines):
        described = [{name: "{} of shape {}".format(*kind) for name, kind in (outline | x).items()} for x in outlines]
        check_equal(described, "the types of their results", "")
    trees = [subtrees(range(shards), shards_of(rank, comm.size, shards)) for rank in range(comm.size)]
    sums: Terms = {}
    for dtype in sorted({dtype for dtype, _ in outline.values()}):
        shapes = {name: shape for name, (found, shape) in sorted(outline.items()) if found == dtype}
        ends = [0, *itertools.accumulate(map(math.prod, shapes.values()))]
        places = dict(zip(shapes, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
        width = -(-ends[-1] // comm.size)
        rows = np.full((len(mine), comm.size * width), -0.0, dtype)  # adding -0.0 changes no bit, unlike 0.0
        for row, terms in zip(rows, mine, strict=True):
            for name in filter(terms.__contains__, places):
                row[places[name]] = np.ravel(terms[name])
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
        own = total(range(spans[-1].stop), slices, slices.__getitem__, np.add)
    result = np.empty(comm.size * width, rows.dtype)
    comm.Allgather(own, result)
    return result
