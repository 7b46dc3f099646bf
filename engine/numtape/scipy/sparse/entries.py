"""The algebra of a list of entries. NumPy works on the pattern at once, and only what the values undergo is traced."""

import enum
from typing import Any, NamedTuple

import numpy as np

from numtape.array.types import NDArray


class Surplus(enum.IntEnum):
    """How many zeros may be stored that SciPy would have dropped. They stay, since they have derivatives."""

    NONE = 0
    SOME = 1
    #: The entries are those of a dense array.
    ALL = 2


class Entries(NamedTuple):
    """Those of a matrix. They may repeat, and then add up."""

    values: Any
    rows: NDArray
    columns: NDArray
    shape: tuple[int, int]
    surplus: Surplus = Surplus.NONE

    @property
    def T(self) -> "Entries":
        return self._replace(rows=self.columns, columns=self.rows, shape=(self.shape[1], self.shape[0]))

    @property
    def positions(self) -> NDArray:
        """In the dense array, row by row."""
        return self.rows * self.shape[1] + self.columns

    def only(self, chosen: NDArray) -> "Entries":
        return self._replace(values=self.values[chosen], rows=self.rows[chosen], columns=self.columns[chosen])

    def lies_as(self, other: "Entries") -> bool:
        return self.shape == other.shape and np.array_equal(self.positions, other.positions)

    def merged(self) -> "Entries":
        """With one entry for each position, row by row. It is this very list if that is so already."""
        positions = self.positions
        if np.all(positions[:-1] < positions[1:]):
            return self
        distinct, firsts, groups = np.unique(positions, return_index=True, return_inverse=True)
        values = self.values[firsts] if len(firsts) == len(groups) else totals(self.values, groups, len(distinct))
        return self._replace(values=values, rows=self.rows[firsts], columns=self.columns[firsts])

    def stored_as(self, format: str) -> "Entries":
        """In an order that this format can have."""
        if format == "csc":
            return self.T.stored_as("csr").T
        is_stored = format == "coo" or (format == "csr" and np.all(self.rows[:-1] <= self.rows[1:]))
        return self if is_stored else self.merged()

    def dense(self) -> Any:
        return totals(self.values, self.positions, self.shape[0] * self.shape[1]).reshape(self.shape)

    def apply(self, dense: Any) -> Any:
        """The product with a vector or a matrix."""
        return totals(self.values.reshape(-1, *[1] * (dense.ndim - 1)) * dense[self.columns], self.rows, self.shape[0])

    def plus(self, other: "Entries") -> "Entries":
        values, rows, columns = map(np.concatenate, zip(self[:3], other[:3], strict=True))
        return Entries(values, rows, columns, self.shape, _surplus(self, other)).merged()

    def times(self, other: "Entries") -> "Entries":
        left, right = self.merged(), other.merged()
        i, j = _matches(left.columns, right.rows)
        values, shape = left.values[i] * right.values[j], (left.shape[0], right.shape[1])
        return Entries(values, left.rows[i], right.columns[j], shape, _surplus(left, right)).merged()

    def times_each(self, other: "Entries") -> "Entries":
        left, right = self.merged(), other.merged()
        i, j = _matches(left.positions, right.positions)
        values = left.values[i] * right.values[j]
        return Entries(values, left.rows[i], left.columns[i], left.shape, _surplus(left, right))

    def kron(self, other: "Entries") -> "Entries":
        height, width = other.shape
        rows = np.add.outer(self.rows * height, other.rows).ravel()
        columns = np.add.outer(self.columns * width, other.columns).ravel()
        values, shape = np.outer(self.values, other.values).ravel(), (self.shape[0] * height, self.shape[1] * width)
        return Entries(values, rows, columns, shape, _surplus(self, other))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Entries":
        if shape == self.shape:
            return self
        height, width = (n if mine == 1 else 1 for n, mine in zip(shape, self.shape, strict=True))
        return self.kron(every_entry(np.ones((height, width), self.values.dtype))._replace(surplus=Surplus.NONE))


def every_entry(dense: Any) -> Entries:
    rows, columns = np.indices(dense.shape, np.int64).reshape(2, -1)
    return Entries(dense.flatten(), rows, columns, dense.shape, Surplus.ALL)


def totals(terms: Any, positions: NDArray, length: int) -> Any:
    found = np.zeros_like(terms, shape=(length, *terms.shape[1:]), order="C")
    np.add.at(found, positions, terms)
    return found


def _matches(keys: NDArray, sorted_keys: NDArray) -> tuple[NDArray, NDArray]:
    """The indices of each pair of equal keys."""
    starts = np.searchsorted(sorted_keys, keys)
    counts = np.searchsorted(sorted_keys, keys, "right") - starts
    left = np.repeat(np.arange(len(counts)), counts)
    return left, np.arange(len(left)) + (starts + counts - np.cumsum(counts))[left]


def _surplus(*operands: Entries) -> Surplus:
    return max(Surplus.SOME, *(x.surplus for x in operands))
