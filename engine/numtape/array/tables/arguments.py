"""Makes a call of pandas take Tensors where it would take arrays and numbers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from numtape.array.convert import holds_tensor
from numtape.array.tables import containers, subscripts
from numtape.array.tables.column import TensorArray, elements_of
from numtape.array.tables.conversion import TABLES, as_data, columns_of, marked, rebuilt, series_of
from numtape.array.tables.reductions import is_missing
from numtape.array.tensor import Tensor
from numtape.errors import unsupported

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_GROUPS = (pd.api.typing.DataFrameGroupBy, pd.api.typing.SeriesGroupBy)
#: These put an argument among the elements, which a plain column could not hold.
_FILLERS = ("shift", "reindex")


def _is_na(value: Any) -> Any:
    return is_missing(value) if isinstance(value, Tensor) else pd.isna(value)


#: By the `id` of the function that each stands in for.
_FUNCTIONS: dict[int, Callable[..., Any]] = {
    id(pd.Series): containers.new_series,
    id(pd.DataFrame): containers.new_frame,
    id(pd.isna): _is_na,
    id(pd.notna): lambda value: ~_is_na(value),
}


def adapted(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    """The same call, which has a Tensor among its arguments, in a form that keeps it."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if id(function) in _FUNCTIONS:
        if kwargs.get("copy") is False and isinstance(args[0] if args else kwargs.get("data"), Tensor):
            raise unsupported(f"a {name} that shares the memory of a Tensor", "Leave out copy=False.")
        return _FUNCTIONS[id(function)], args, kwargs
    if not isinstance(owner, TABLES):
        return function, tuple(map(as_data, args)), as_data(kwargs)
    if name in containers.METHODS:
        return functools.partial(_method, owner, name), args, kwargs
    if name == "map" and owner.ndim == 1 and args and not callable(args[0]):
        return functools.partial(_looked_up, owner), args, kwargs
    if name in _FILLERS:
        function = getattr(_with_tensor_columns(owner), name)
    index = owner.index if name in ("assign", "insert") else None
    return function, tuple(as_data(x, index) for x in args), {key: as_data(x, index) for key, x in kwargs.items()}


def _method(table: Any, name: str, /, *args: Any, inplace: bool = False, **kwargs: Any) -> Any:
    traced = containers.as_traced(table)
    result = getattr(traced, name)(*args, **kwargs)
    if inplace or name == "update":
        subscripts.replace(table, result if inplace else traced)
    return table if inplace else result


def _looked_up(keys: Any, mapping: Any, na_action: Any = None) -> Any:
    if isinstance(keys.dtype, pd.CategoricalDtype):  # whose categories cannot be Tensors
        keys = keys.astype(object)
    if isinstance(mapping, dict) and holds_tensor(list(mapping.values())):
        mapping = containers.new_series(mapping)
    return keys.map(mapping, na_action)


def _with_tensor_columns(table: Any) -> Any:
    columns = [
        TensorArray(elements_of(x)) if x.dtype.kind in "iuf" and not isinstance(x, TensorArray) else x.copy()
        for x in columns_of(table)
    ]
    return rebuilt(table, columns)


def callback(function: Any, users: Callable[..., Any]) -> Callable[..., Any]:
    """The user's function, for this one of pandas to call."""
    name = getattr(function, "__name__", "")

    @functools.wraps(users, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        result = users(*map(marked, args), **kwargs)
        if name in ("assign", "transform") and isinstance(result, Tensor) and isinstance(args[0], TABLES):
            result = as_data(result, args[0].index)
            return series_of(result, args[0].index, None) if name == "transform" and result.ndim == 1 else result
        is_summary = isinstance(result, containers.TracedSeries) and not result.index.equals(
            getattr(args[0], "index", None)
        )
        if is_summary and name == "apply" and isinstance(getattr(function, "__self__", None), _GROUPS):
            # pandas stacks these as plain arrays. `marked` then makes columns of the objects again.
            return pd.Series(np.fromiter(result, object, len(result)), result.index, name=result.name)
        return result

    return call
