"""To a transform, a pandas table is a container. Its numbers are the leaves, and its labels are part of its structure.

Importing this imports pandas.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from numtape.array import Tensor
from numtape.array.tables.column import TensorArray, elements_of, is_nullable
from numtape.array.tables.conversion import Table, columns_of, frame_of, plain_class, series_of


@dataclass(frozen=True, eq=False)
class Labels:
    """The blueprint of a table."""

    #: In a signature that leaves the labels out, it is a tuple. See `row_labels`.
    index: Any
    #: The name of a Series, or the columns of a DataFrame.
    names: Any
    is_frame: bool
    #: For each column, the column itself if it is no leaf, and otherwise whether its dtype is nullable.
    columns: tuple[Any, ...]
    #: Whether `assemble` gives a table, or else the bare leaves.
    is_labelled: bool = True
    held = ()

    def __hash__(self) -> int:
        if isinstance(self.index, tuple):
            return hash(self.index)
        return hash((len(self.index), str(self.index[0]) if len(self.index) else None))

    def has_rows_of(self, other: "Labels") -> bool:
        return _same_labels(self.index, other.index)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels) or (self.is_frame, len(self.columns)) != (other.is_frame, len(other.columns)):
            return False
        names_agree = _same_labels(self.names, other.names) if self.is_frame else _same_name(self.names, other.names)
        return (
            names_agree
            and _same_labels(self.index, other.index)
            and all(map(_same_column, self.columns, other.columns))
        )

    def __str__(self) -> str:
        shown = ", ".join(map(str, self.index[:3])) + (", ..." if len(self.index) > 3 else "")
        return f"columns {list(self.names)}, labels [{shown}]" if self.is_frame else f"{self.names!r}, labels [{shown}]"

    @property
    def keys(self) -> tuple[Hashable, ...]:
        names = self.names if self.is_frame else ["values"]
        return tuple(name for name, column in zip(names, self.columns, strict=True) if isinstance(column, bool))

    def assemble(self, children: Sequence[Any]) -> Any:
        """Leaves of another shape, such as `vmap` and `jacobian` make, have no labels."""
        shape = (len(self.index),)
        fits = all(isinstance(x, np.ndarray | Tensor) and x.shape == shape for x in children)
        if not (fits and self.is_labelled):
            return dict(zip(self.keys, children, strict=True)) if self.is_frame else children[0]
        leaves = iter(children)
        columns = [_column(next(leaves), x) if isinstance(x, bool) else x.copy() for x in self.columns]
        if self.is_frame:
            return frame_of(columns, self.index.view(), self.names.view())
        return series_of(columns[0], self.index.view(), self.names)

    def for_derivatives(self) -> "Labels":
        if not self.is_frame:
            return self.without_labels()
        is_leaf = [isinstance(column, bool) for column in self.columns]
        return replace(self, names=self.names[is_leaf], columns=(False,) * sum(is_leaf))

    def without_labels(self) -> "Labels":
        return replace(self, is_labelled=False)

    def children_of(self, value: object) -> list[Any] | None:
        """The leaves of a value that stands for such a table: one with these labels, or an array for a Series."""
        if not isinstance(value, Table):
            return [value] * len(self.keys) if value is None or not self.is_frame else None
        _, children, theirs = taken_apart(value)
        return children if theirs.keys == self.keys and theirs.index.equals(self.index) else None


def taken_apart(table: Any) -> tuple[type, list[Any], Labels]:
    """A DataFrame's plain integers are not leaves, since they are mostly keys to group or to join by."""
    kinds = "fc" if table.ndim == 2 else "biufc"
    children, columns = [], []
    for column in columns_of(table):
        leaf = elements_of(column) if isinstance(column, TensorArray) or column.dtype.kind in kinds else None
        if leaf is None or (column.dtype.kind in "biu" and leaf.dtype.kind == "f"):  # or it has `pd.NA` among integers
            columns.append(column.copy())
            continue
        if isinstance(leaf, np.ndarray):  # other tables may share its memory
            leaf = leaf.view()
            leaf.flags.writeable = False
        children.append(leaf)
        columns.append(is_nullable(column.dtype))
    names = table.columns.view() if table.ndim == 2 else table.name
    return plain_class(table), children, Labels(table.index.view(), names, table.ndim == 2, tuple(columns))


def _column(leaf: Any, nullable: bool) -> Any:
    if isinstance(leaf, Tensor):
        return TensorArray(leaf, nullable)
    if nullable:
        return pd.array(leaf)
    return leaf if leaf.flags.writeable else leaf.copy()


def _same_labels(a: Any, b: object) -> bool:
    if isinstance(a, tuple) or isinstance(b, tuple):
        return type(a) is type(b) and a == b
    return bool(a.identical(b))


def _same_name(a: Hashable, b: Hashable) -> bool:
    return a is b or (type(a) is type(b) and bool(a == b))


def _same_column(a: Any, b: Any) -> bool:
    if isinstance(a, bool) or isinstance(b, bool):
        return a is b
    if type(a) is not type(b) or a.dtype != b.dtype:
        return False
    if isinstance(a, np.ndarray):
        return bool(pd.Series(a, dtype=a.dtype, copy=False).equals(pd.Series(b, dtype=b.dtype, copy=False)))
    return bool(a.equals(b)) and (a.dtype != "category" or a.categories.equals(b.categories))
