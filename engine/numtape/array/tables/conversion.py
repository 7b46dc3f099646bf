"""Between pandas' tables and Tensors. A table is a Series or a DataFrame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from numtape.array.labels import Carrier
from numtape.array.tables.column import (
    TensorArray,
    TensorDtype,
    column_of,
    column_of_items,
    elements_of,
    is_live,
    is_nullable,
)
from numtape.array.tensor import Tensor
from numtape.errors import unsupported

TABLES = (pd.Series, pd.DataFrame)
#: For each of those, its subclass for a table with Tensors in it. `containers` fills it.
TRACED: dict[type, type] = {}


def columns_of(table: Any) -> list[Any]:
    """The arrays themselves, which must not be written."""
    return [table._values] if table.ndim == 1 else list(table._iter_column_arrays())


def is_numeric(table: Any) -> bool:
    return all(column.dtype.kind in "biufc" for column in columns_of(table))


def has_nullable(value: Any) -> bool:
    columns = columns_of(value) if isinstance(value, TABLES) else [value]
    return any(is_nullable(getattr(column, "dtype", None)) for column in columns)


def plain_dtype(dtype: Any) -> Any:
    """The dtype that the column would have without numtape."""
    if not isinstance(dtype, TensorDtype):
        return dtype
    return pd.array(np.empty(0, dtype.numpy_dtype)).dtype if dtype.is_nullable else dtype.numpy_dtype


def values_of(value: Any) -> Any:
    """The elements of a table, or of any other operand, as a Tensor or an array that must not be written."""
    if not isinstance(value, pd.DataFrame):
        return elements_of(value)
    columns = columns_of(value)
    sources: list[Any] = [getattr(column, "source", None) for column in columns]
    is_whole = sources and (first := sources[0]) and first[0].shape == value.shape
    if is_whole and all(source and source[0] is first[0] and source[1] == n for n, source in enumerate(sources)):
        return first[0]
    return np.stack([elements_of(column) for column in columns], 1) if columns else np.empty(value.shape)


def series_of(column: Any, index: Any, name: Any) -> Any:
    return marked(pd.Series(column, index, name=name, copy=False))


def frame_of(columns: Sequence[Any], index: Any, names: Any) -> Any:
    frame = pd.DataFrame(dict(enumerate(columns)), index, copy=False)
    frame.columns = names
    return marked(frame)


def rebuilt(table: Any, columns: Sequence[Any]) -> Any:
    """A table with the labels of `table`, and these columns."""
    return series_of(columns[0], table.index, table.name) if table.ndim == 1 else frame_of(columns, *table.axes)


def split(matrix: Any, nullable: bool = False) -> list[Any]:
    """Its columns, which remember it. So a chain of operations on a wide table is one op each."""
    columns = [column_of(matrix[:, number], nullable) for number in range(matrix.shape[1])]
    for number, column in enumerate(columns if is_live(matrix) else ()):
        column.source = matrix, number
    return columns


def labelled_like(table: Any, values: Any, nullable: bool = False) -> Any:
    """A table with the labels of `table`, and new values that nothing else holds."""
    if np.shape(values) != table.shape:
        raise ValueError(f"values of shape {np.shape(values)} do not fit a {type(table).__name__} of {table.shape}")
    return rebuilt(table, [column_of(values, nullable)] if table.ndim == 1 else split(values, nullable))


def marked(value: Any) -> Any:
    """`value`. If it is a table, its class now says whether it holds Tensors, and none of them is a Python object."""
    if not isinstance(value, TABLES):
        return value
    if any(isinstance(axis.dtype, TensorDtype) for axis in value.axes):
        raise unsupported("Tensors as the labels of a pandas table", "Keep them in a column.")
    arrays = [block.values for block in value._mgr.blocks]
    if any(map(_has_tensor_objects, arrays)):
        columns = [column_of_items(x) if _has_tensor_objects(x) else x for x in columns_of(value)]
        if value.ndim == 1:
            value._mgr = pd.Series(columns[0], value.index)._mgr
        else:
            value._mgr = pd.DataFrame(dict(enumerate(columns)), value.index).set_axis(value.columns, axis=1)._mgr
        arrays = columns
    if any(isinstance(array, TensorArray) for array in arrays):
        set_class(value, TRACED[TABLES[value.ndim - 1]])
    elif isinstance(value, Carrier):
        set_class(value, TABLES[value.ndim - 1])
    return value


def set_class(table: Any, kind: type) -> None:
    object.__setattr__(table, "__class__", kind)


def _has_tensor_objects(array: Any) -> bool:
    if not (isinstance(array, np.ndarray) and array.dtype == object):
        return False
    return any(issubclass(kind, Tensor) for kind in set(map(type, array.flat)))


def as_data(value: Any, index: Any = None) -> Any:
    """An argument of pandas, with a column for each vector. A Tensor without axes fills the `index`, if any."""
    if isinstance(value, Tensor) and value.ndim == 0 and index is not None:
        value = np.broadcast_to(value, len(index))
    if isinstance(value, Tensor) and value.shape[1:] in ((), (1,)) and value.ndim:
        return column_of(value.flatten())
    if type(value) is dict:
        return {key: as_data(item) for key, item in value.items()}
    return value
