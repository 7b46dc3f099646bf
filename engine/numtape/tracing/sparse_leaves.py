"""To a transform, a sparse matrix whose entries are traced is a container of one leaf: their values."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from numtape.array import Tensor, cell_of
from numtape.errors import unsupported
from numtape.ir import Array
from numtape.runtime.devices import on_host
from numtape.scipy.sparse.entries import Surplus
from numtape.scipy.sparse.traced import TracedSparse
from numtape.tape import context, open_scopes


@dataclass(frozen=True, eq=False)
class Pattern:
    """The blueprint of a sparse matrix."""

    rows: Array
    columns: Array
    shape: tuple[int, ...]
    format: str = "csr"
    is_matrix: bool = False
    surplus: Surplus = Surplus.NONE
    held = ()

    def __hash__(self) -> int:
        return hash(self._outline)

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Pattern) and self._outline == other._outline):
            return False
        return np.array_equal(self.rows, other.rows) and np.array_equal(self.columns, other.columns)

    @property
    def _outline(self) -> tuple[Any, ...]:
        return len(self.rows), self.shape, self.format, self.is_matrix, self.surplus

    def for_derivatives(self) -> "Pattern":
        return self

    def assemble(self, children: Sequence[Any]) -> Any:
        """Outside all transforms it is SciPy's own matrix, which shares no indices with any other."""
        (values,) = children
        if values.shape != self.rows.shape:
            raise unsupported("a stack of sparse matrices", "Return their products with vectors, or .toarray().")
        if not isinstance(values, Tensor):
            return self._plain(values)
        if context.transforms or open_scopes(cell_of(values)):
            return self._traced(values)
        return self._plain(np.array(on_host(cell_of(values).data)))

    def _traced(self, values: Any) -> TracedSparse:
        return TracedSparse(values, self.rows, self.columns, self.shape, self.format, self.is_matrix, self.surplus)

    @functools.cached_property
    def _plain(self) -> Callable[[Array], Any]:
        kind, build, _ = self._traced(ones := np.ones(len(self.rows))).recipe()
        model = build(ones, self.rows, self.columns)
        is_stored_as_listed = self.format in ("csr", "csc") and self.surplus is Surplus.NONE and self._lies_as(model)
        if not is_stored_as_listed:
            return lambda values: build(values, self.rows, self.columns)
        # Some of SciPy's solvers take only narrow indices.
        index_type = np.int32 if max(len(ones), *self.shape) < 2**31 else np.int64
        state, indices, indptr = vars(model), model.indices.astype(index_type), model.indptr.astype(index_type)

        def like_model(values: Array) -> Any:
            """SciPy's constructor would check the same indices at each call, for as long as the values take."""
            matrix: Any = object.__new__(kind)
            vars(matrix).update(state, data=values, indices=indices.copy(), indptr=indptr.copy())
            return matrix

        return like_model

    def _lies_as(self, matrix: Any) -> bool:
        listed = matrix.tocoo()
        return np.array_equal(listed.row, self.rows) and np.array_equal(listed.col, self.columns)


def taken_apart(matrix: TracedSparse) -> tuple[Tensor, Pattern]:
    values, rows, columns, _, surplus = matrix.entries
    return values, Pattern(rows, columns, matrix.shape, matrix.format, matrix.is_matrix, surplus)
