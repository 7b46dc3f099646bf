"""Makes a call of pandas take Tensors where it would take arrays and numbers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from numtape.array.convert import AnyArray, holds_tensor
from numtape.array.registry import Entry, define, entry_of
from numtape.array.tables import containers, subscripts
from numtape.array.tables.column import TensorArray, elements_of
from numtape.array.tables.conversion import Table, as_data, columns_of, normalized, series_of, with_columns
from numtape.array.tables.reductions import is_missing
from numtape.array.tensor import Tensor
from numtape.errors import unsupported

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_GROUPS = (pd.api.typing.DataFrameGroupBy, pd.api.typing.SeriesGroupBy)
#: These put an argument among the elements, which a plain column could not hold.
_FILLERS = ("shift", "reindex")


def _is_na(value: object) -> AnyArray | bool:
    return is_missing(value) if isinstance(value, Tensor) else pd.isna(value)


define(Entry(tensor_override=containers.new_series), pd.Series)
define(Entry(tensor_override=containers.new_frame), pd.DataFrame)
define(Entry(tensor_override=_is_na), pd.isna)
define(Entry(tensor_override=lambda value: ~_is_na(value)), pd.notna)


def adapted(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    """The same call, which has a Tensor among its arguments, in a form that keeps it."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if (ours := entry_of(function).tensor_override) is not None:
        if kwargs.get("copy") is False and isinstance(args[0] if args else kwargs.get("data"), Tensor):
            raise unsupported(f"a {name} that shares the memory of a Tensor", "Leave out copy=False.")
        return ours, args, kwargs
    if not isinstance(owner, Table):
        return function, tuple(map(as_data, args)), as_data(kwargs)
    if name in containers.METHODS:
        return functools.partial(_method, owner, name), args, kwargs
    if name == "map" and owner.ndim == 1 and args and not callable(args[0]):
        return functools.partial(_looked_up, owner), args, kwargs
    if name in _FILLERS:
        function = getattr(_with_tensor_columns(owner), name)
    index = owner.index if name in ("assign", "insert") else None
    return function, tuple(as_data(x, index) for x in args), {key: as_data(x, index) for key, x in kwargs.items()}


def _method(table: Table, name: str, /, *args: Any, inplace: bool = False, **kwargs: Any) -> Table:
    traced = containers.as_traced(table)
    result = getattr(traced, name)(*args, **kwargs)
    if inplace or name == "update":
        subscripts.replace(table, result if inplace else traced)
    return table if inplace else result


def _looked_up(keys: pd.Series, mapping: object, na_action: str | None = None) -> pd.Series:
    if isinstance(keys.dtype, pd.CategoricalDtype):  # whose categories cannot be Tensors
        keys = keys.astype(object)
    if isinstance(mapping, dict) and holds_tensor(list(mapping.values())):
        mapping = containers.new_series(mapping)
    return keys.map(mapping, na_action)


def _with_tensor_columns(table: Table) -> Table:
    columns = [
        TensorArray(elements_of(x)) if x.dtype.kind in "iuf" and not isinstance(x, TensorArray) else x.copy()
        for x in columns_of(table)
    ]
    return with_columns(table, columns)


def callback(function: Callable[..., Any], users_function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the user's function, which pandas' `function` is to call."""
    name = getattr(function, "__name__", "")
    is_group_apply = name == "apply" and isinstance(getattr(function, "__self__", None), _GROUPS)

    @functools.wraps(users_function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        result = users_function(*map(normalized, args), **kwargs)
        if name in ("assign", "transform") and isinstance(result, Tensor) and isinstance(args[0], Table):
            result = as_data(result, args[0].index)
            return series_of(result, args[0].index, None) if name == "transform" and result.ndim == 1 else result
        is_series_of_group = is_group_apply and isinstance(result, containers.TracedSeries)
        if is_series_of_group and not result.index.equals(getattr(args[0], "index", None)):
            # pandas stacks such summaries as plain arrays. `normalized` then makes columns of the objects again.
            return pd.Series(np.fromiter(result, object, len(result)), result.index, name=result.name)
        return result

    return call
