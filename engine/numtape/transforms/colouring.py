"""Groups the columns and the rows of a sparse Jacobian, so that one sweep finds a whole group."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from numtape.ir import Array

#: The cost of a reverse sweep, in forward ones. It keeps values, and scatters where the function reads.
_REVERSE_COST = 2


class Colouring(NamedTuple):
    """The forward sweep `k` starts from all the columns of colour `k`, and likewise a reverse sweep from rows."""

    #: -1 for one that no sweep starts from.
    columns: Array
    rows: Array
    #: For each entry of the pattern, whether a reverse sweep finds it.
    is_by_row: Array


def colouring(pattern: csr_array, *, forward: bool = True, reverse: bool = True) -> Colouring:
    """With the sweeps that are allowed, for a pattern with sorted indices."""
    rows, columns = pattern.tocoo().coords
    is_by_row = _cheapest_split(rows, columns) if forward and reverse else np.full(pattern.nnz, reverse)
    return Colouring(
        _colours(pattern.shape, rows, columns, ~is_by_row),
        _colours(pattern.shape[::-1], columns, rows, is_by_row),
        is_by_row,
    )


def _cheapest_split(rows: Array, columns: Array) -> Array:
    """One dense row would need a colour for each column. So the longest rows, or columns, may go the other way."""

    def cost(is_by_row: Array) -> int:
        return _longest(rows[~is_by_row]) + _REVERSE_COST * _longest(columns[is_by_row])

    row_lengths, column_lengths = np.bincount(rows)[rows], np.bincount(columns)[columns]
    splits = itertools.chain(
        [np.zeros(len(rows), bool)],
        (row_lengths >= limit for limit in _limits(row_lengths)),
        (column_lengths < limit for limit in _limits(column_lengths)),
    )
    return min(splits, key=cost)


def _longest(lines: Array) -> int:
    """The most entries in one line. They all need different colours, and mostly no more are needed."""
    return int(np.bincount(lines, minlength=1).max())


def _limits(lengths: Array) -> Array:
    """The powers of two that part the lines in different ways."""
    return 2 ** (np.flatnonzero(np.bincount(np.frexp(lengths)[1])) - 1)


def _colours(shape: tuple[int, int], rows: Array, columns: Array, is_wanted: Array) -> Array:
    """The first colour for each column that no other column with a wanted entry in the same row has."""
    by_column = csr_array((is_wanted[is_wanted], (columns[is_wanted], rows[is_wanted])), shape=shape[::-1])
    colours, taken = np.full(shape[1], -1), [0] * shape[0]  # a bit for each colour
    for column, (start, end) in enumerate(itertools.pairwise(by_column.indptr.tolist())):
        own, forbidden = by_column.indices[start:end].tolist(), 0
        for row in own:
            forbidden |= taken[row]
        first_free = ~forbidden & (forbidden + 1)
        for row in own:
            taken[row] |= first_free
        if own:
            colours[column] = first_free.bit_length() - 1
    return colours
