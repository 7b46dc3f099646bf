"""Between pandas' tables and Tensors. A table is a Series or a DataFrame."""

from collections.abc import Hashable, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from numtape.array.convert import AnyArray
from numtape.array.labels import Carrier
from numtape.array.tables.column import (
    Column,
    Dtype,
    TensorArray,
    TensorDtype,
    column_of,
    column_of_items,
    elements_of,
    is_nullable,
)
from numtape.array.tensor import Tensor
from numtape.errors import unsupported

Table: TypeAlias = pd.Series | pd.DataFrame
#: For each of these two, its subclass for a table with Tensors in it. `containers` fills it.
TRACED: dict[type, type] = {}


def plain_class(table: Table) -> type[Table]:
    return pd.Series if table.ndim == 1 else pd.DataFrame


def columns_of(table: Table) -> list[Column]:
    """The arrays themselves, which must not be written."""
    return [table._values] if table.ndim == 1 else list(table._iter_column_arrays())


def is_numeric(table: Table) -> bool:
    return all(column.dtype.kind in "biufc" for column in columns_of(table))


def has_nullable(value: object) -> bool:
    columns = columns_of(value) if isinstance(value, Table) else [value]
    return any(is_nullable(getattr(column, "dtype", None)) for column in columns)


def plain_dtype(dtype: Dtype) -> Dtype:
    """The dtype that the column would have without numtape."""
    if not isinstance(dtype, TensorDtype):
        return dtype
    return pd.array(np.empty(0, dtype.numpy_dtype)).dtype if dtype.is_nullable else dtype.numpy_dtype


def values_of(value: object) -> Any:
    """The elements of a table, or of any other operand, as a Tensor or an array that must not be written."""
    if not isinstance(value, pd.DataFrame):
        return elements_of(value)
    columns = columns_of(value)
    if (matrix := _common_source(columns)) is not None and matrix.shape == value.shape:
        return matrix
    # Column by column in memory, as pandas has them.
    return np.stack([elements_of(column) for column in columns]).T if columns else np.empty(value.shape)


def _common_source(columns: list[Column]) -> Tensor | None:
    """The matrix that `split_columns` made these of, if they are still in order."""
    sources = [getattr(column, "source", None) for column in columns]
    if not sources or sources[0] is None:
        return None
    matrix = sources[0][0]
    is_in_order = all(source and source[0] is matrix and source[1] == n for n, source in enumerate(sources))
    return matrix if is_in_order else None


def series_of(column: Column, index: pd.Index, name: Hashable) -> pd.Series:
    return normalized(pd.Series(column, index, name=name, copy=False))


def frame_of(columns: Sequence[Column], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(columns)), index, copy=False)
    frame.columns = names
    return normalized(frame)


def with_columns(table: Table, columns: Sequence[Column]) -> Table:
    """A table with the labels of `table`, and these columns."""
    return series_of(columns[0], table.index, table.name) if table.ndim == 1 else frame_of(columns, *table.axes)


def split_columns(matrix: AnyArray, nullable: bool = False) -> list[Column]:
    """Its columns, which remember it. So a chain of operations on a wide table is one op each."""
    columns = [column_of(matrix[:, number], nullable) for number in range(matrix.shape[1])]
    for number, column in enumerate(columns):
        if isinstance(column, TensorArray):
            column.source = matrix, number
    return columns


def labelled_like(table: Table, values: AnyArray, nullable: bool = False) -> Table:
    """A table with the labels of `table`, and new values that nothing else holds."""
    if np.shape(values) != table.shape:
        raise ValueError(f"values of shape {np.shape(values)} do not fit a {type(table).__name__} of {table.shape}")
    return with_columns(table, [column_of(values, nullable)] if table.ndim == 1 else split_columns(values, nullable))


def normalized(value: Any) -> Any:
    """If this is a table, make columns of any Tensors that it holds as objects, and give it the class that fits."""
    if not isinstance(value, Table):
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
        set_class(value, TRACED[plain_class(value)])
    elif isinstance(value, Carrier):
        set_class(value, plain_class(value))
    return value


def set_class(table: Table, kind: type) -> None:
    object.__setattr__(table, "__class__", kind)


def _has_tensor_objects(array: object) -> bool:
    if not (isinstance(array, np.ndarray) and array.dtype == object):
        return False
    return any(issubclass(kind, Tensor) for kind in set(map(type, array.flat)))


def as_data(value: object, index: Sized | None = None) -> Any:
    """An argument of pandas, with a column for each vector. A Tensor without axes fills the `index`, if any."""
    if isinstance(value, Tensor) and value.ndim == 0 and index is not None:
        value = np.broadcast_to(value, len(index))
    if isinstance(value, Tensor) and value.shape[1:] in ((), (1,)) and value.ndim:
        return column_of(value.flatten())
    if type(value) is dict:
        return {key: as_data(item) for key, item in value.items()}
    return value
