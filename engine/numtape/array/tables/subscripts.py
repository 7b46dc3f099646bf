"""Subscripts of tables in which the key or the assigned value is a Tensor.

The `accessor` is "loc", "iloc", "at", "iat", or None for the table's own brackets.
"""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd

from numtape.array import labels
from numtape.array.convert import as_tensor, holds_tensor
from numtape.array.escape import is_traced
from numtape.array.functions.common import checked
from numtape.array.lengths import is_dynamic
from numtape.array.tables.column import Column, column_of, elements_of, is_nullable
from numtape.array.tables.conversion import (
    Table,
    as_data,
    columns_of,
    normalized,
    plain_class,
    series_of,
    values_of,
    with_columns,
)
from numtape.array.tables.operators import where
from numtape.array.tables.subset import Subset, choice_of, refusal
from numtape.array.tensor import Tensor
from numtape.errors import needs_python, unsupported
from numtape.ir import Array

#: In a table of sources, an element that a store has left alone.
_KEPT = -1.0


def _plain_key(key: Any) -> Any:
    """With plain data for each Tensor that has any."""
    if type(key) in (tuple, list):
        return type(key)(map(_plain_key, key))
    if type(key) is slice:
        return slice(*map(_plain_key, (key.start, key.stop, key.step)))
    if isinstance(key, Tensor) and not is_traced(key):
        return np.asarray(key)[()]
    return key


def _is_traced(key: Any) -> bool:
    if type(key) is slice:
        key = (key.start, key.stop, key.step)
    if type(key) in (tuple, list):
        return any(map(_is_traced, key))
    if isinstance(key, Subset):
        return True
    return not isinstance(key, pd.DataFrame) and is_traced(labels.unlabelled(key))


def _is_frame_of_tensors(key: object) -> bool:
    return isinstance(key, pd.DataFrame) and isinstance(key, labels.Carrier)


def _resolve_callables(key: Any, table: Table) -> object:
    if type(key) is tuple:
        return tuple(_resolve_callables(x, table) for x in key)
    return key(table) if callable(key) else key


def _by_pandas(table: Table, accessor: str | None, action: str, *args: object) -> Any:
    if accessor is None:
        return getattr(plain_class(table), action)(table, *args)
    return getattr(getattr(table, accessor), action)(*args)


def _needs_labels() -> Exception:
    return needs_python("a traced key of a pandas table here", "Index its .values, or use .iloc of one column.")


def getitem(table: Table, accessor: str | None, key: Any) -> Any:
    key = _plain_key(_resolve_callables(key, table))
    if _is_frame_of_tensors(key) and accessor is None:
        return where(table, key, math.nan)
    if not _is_traced(key):
        return normalized(_by_pandas(table, accessor, "__getitem__", key))
    if table.ndim == 2 and accessor is not None and type(key) is tuple and len(key) == 2 and not _is_traced(key[1]):
        table, key = _by_pandas(table, accessor.replace("at", "loc"), "__getitem__", (slice(None), key[1])), key[0]
    if table.ndim == 2 or table.dtype.kind not in "biufc" or is_nullable(table.dtype):
        raise _needs_labels()
    key = _positions(table, accessor, key)
    found = as_tensor(values_of(table))[key]
    return Subset(found.copy(), table.index, choice_of(key), table.name) if found.ndim else found


def _positions(table: Table, accessor: str | None, key: object) -> Any:
    """Turn a traced key of the rows into a key for the array of their values."""
    positions = labels.unlabelled(key)
    if type(key) in (tuple, list) or ((isinstance(key, Subset) or is_dynamic(key)) and positions.dtype.kind == "b"):
        raise _needs_labels()
    if isinstance(key, slice):
        if accessor in (None, "iloc"):
            return key
    elif positions.dtype.kind == "b":
        if not isinstance(key, pd.Series) or key.index.equals(table.index):
            return positions
    elif accessor in ("iloc", "iat"):
        return positions
    elif positions.dtype.kind in "iu" and table.index.equals(pd.RangeIndex(len(table))):
        return checked(positions, positions >= 0, "a negative label is not in the index")
    raise _needs_labels()


def setitem(table: Table, accessor: str | None, key: Any, value: object) -> None:
    key = _plain_key(_resolve_callables(key, table))
    if _is_frame_of_tensors(key) and accessor is None:
        replace(table, where(table, ~key, value))
    elif _is_traced(key):
        _set_traced_rows(table, accessor, key, value)
    elif isinstance(value, Subset):
        raise refusal("storing")
    elif not _holds_tensor(value):
        _by_pandas(table, accessor, "__setitem__", key, value)
    elif table.ndim == 2 and accessor is None and pd.api.types.is_scalar(key):
        value = elements_of(value) if isinstance(value, list | tuple) else value
        _by_pandas(table, None, "__setitem__", key, as_data(value, table.index))
    else:
        replace(table, _stored(table, accessor, key, value))
    normalized(table)


def replace(table: Table, other: Table) -> None:
    """Give `table` the contents of `other`, as pandas' own methods do in place."""
    table._update_inplace(other)
    normalized(table)


def _holds_tensor(value: object) -> bool:
    return holds_tensor([*value.values()] if type(value) is dict else value) or labels.carries_tensor(value)


def _set_traced_rows(table: Table, accessor: str | None, key: Any, value: object) -> None:
    if table.ndim == 2:
        is_one_column = accessor in ("loc", "at") and type(key) is tuple and pd.api.types.is_scalar(key[-1])
        if not is_one_column:
            raise _needs_labels()
        column = table[key[1]].copy() if key[1] in table.columns else pd.Series(math.nan, table.index)
        _set_traced_rows(column, accessor, key[0], value)
        _by_pandas(table, None, "__setitem__", key[1], column)
        return
    key = _positions(table, accessor, key)
    is_mask = isinstance(key, Tensor) and key.dtype.kind == "b"
    if isinstance(value, Subset):
        if not value.has_rows(table.index, choice_of(key)):
            raise refusal("aligning other labels with")
    elif isinstance(value, Table):
        if not is_mask:
            raise _needs_labels()
        replace(table, where(table, ~key, value))
        return
    values, value = as_tensor(values_of(table)), labels.unlabelled(value)
    values = values.astype(values.dtype if values.dtype.kind == "f" else np.result_type(values, value))
    values[key] = value
    replace(table, series_of(column_of(values, is_nullable(table.dtype)), table.index, table.name))


def _stored(table: Table, accessor: str | None, key: object, value: object) -> Table:
    """A copy of the table after the store.

    pandas stores the positions of the value's elements into a table of floats, and so says where each one goes.
    """
    value = series_of(column_of(elements_of([*value.values()])), [*value], None) if type(value) is dict else value
    elements = as_tensor(values_of(value))
    positions: Any = np.arange(elements.size, dtype=float).reshape(elements.shape)[()]
    if isinstance(value, Table):
        positions = plain_class(value)(positions, *value.axes)
    sources_table = plain_class(table)(np.full(table.shape, _KEPT), *table.axes)
    if table.ndim == 1:
        sources_table.name = table.name
    _by_pandas(sources_table, accessor, "__setitem__", key, positions)
    pairs = itertools.zip_longest(columns_of(table), columns_of(sources_table), fillvalue=np.empty(0))
    columns = [_updated(column, np.asarray(sources, float), elements.ravel()) for column, sources in pairs]
    return with_columns(sources_table, columns)


def _updated(column: Column, sources: Array, elements: Tensor) -> Column:
    rows = np.flatnonzero(sources >= 0)
    if len(column) == len(sources) and (sources == _KEPT).all():
        return column.copy()
    if not len(rows):
        positions = np.where(sources == _KEPT, np.arange(len(sources)), -1)
        return pd.api.extensions.take(column, positions, allow_fill=True)
    values = np.full_like(elements, math.nan, np.result_type(elements.dtype, np.float32), shape=len(sources))
    if (sources == _KEPT).any():
        old = elements_of(column)
        if old.dtype.kind not in "biufc":
            raise unsupported(f"a Tensor among the elements of a column of dtype {column.dtype}")
        values = values.astype(old.dtype if old.dtype.kind == "f" else values.dtype)
        values[: len(old)] = np.where(np.isnan(sources[: len(old)]), math.nan, old)
    if len(rows) == 1:  # an index that is a number needs no scatter
        values[int(rows[0])] = elements[int(sources[rows[0]])]
    else:
        values[rows] = elements[sources[rows].astype(int)]
    return column_of(values, is_nullable(column.dtype))
