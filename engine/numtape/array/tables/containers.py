"""The subclasses of Series and DataFrame for a table with Tensors in it.

They replace only the methods in which pandas would need plain arrays, or would not take a Tensor as an argument.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import no_default
from pandas.api.types import is_list_like

from numtape.array import dispatch, labels
from numtape.array.convert import AnyArray, as_tensor, holds_tensor
from numtape.array.escape import is_traced
from numtape.array.functions.common import is_tracked
from numtape.array.functions.missing import without_nan
from numtape.array.internal import mark_read_only, printed_data
from numtape.array.tables import operators, reductions, subscripts
from numtape.array.tables.column import Column, Dtype, TensorArray, column_of, elements_of, is_nan, is_number
from numtape.array.tables.conversion import (
    TRACED,
    Table,
    as_data,
    columns_of,
    frame_of,
    has_nullable,
    is_numeric,
    labelled_like,
    normalized,
    plain_class,
    series_of,
    set_class,
    split_columns,
    values_of,
    with_columns,
)
from numtape.array.tables.windows import ExponentialWindows, Windows
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.array.ufuncs.calls import ARITHMETIC
from numtape.errors import unsupported

Axis: TypeAlias = int | str | None

_OTHER_OPERATORS = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "matmul": np.matmul}
_COMPARISONS = dict(zip(("lt", "le", "gt", "ge", "eq", "ne"), operators.COMPARISONS, strict=True))
_SYNONYMS = {"subtract": "sub", "multiply": "mul", "div": "truediv", "divide": "truediv", "rdiv": "rtruediv"}


def new_series(
    data: Any = None, index: Any = None, dtype: Dtype | None = None, name: Hashable = None, copy: bool | None = None
) -> pd.Series:
    """`pd.Series`, which also takes Tensors."""
    if type(data) is dict and holds_tensor(list(data.values())):
        data = series_of(column_of(elements_of(list(data.values()))), pd.Series(dict.fromkeys(data, 0)).index, None)
    elif holds_tensor(data):
        data = as_data(as_tensor(data), index if index is not None or np.ndim(data) else [0])
    return normalized(pd.Series(data, index, dtype, name, copy))


def new_frame(
    data: Any = None, index: Any = None, columns: Any = None, dtype: Dtype | None = None, copy: bool | None = None
) -> pd.DataFrame:
    """`pd.DataFrame`, which also takes Tensors."""
    if type(data) is list and data and all(isinstance(row, Tensor) and row.ndim for row in data):
        data = np.stack(data)
    if isinstance(data, Tensor):
        matrix = data.reshape(len(data), -1) if data.ndim else np.broadcast_to(data, (len(index), len(columns)))
        template = pd.DataFrame(np.broadcast_to(0.0, matrix.shape), index, columns)
        data, index, columns = labelled_like(template, matrix.copy("F")), None, None
    elif type(data) is dict:
        rows = next((x.index if isinstance(x, pd.Series) else x for x in data.values() if is_list_like(x)), None)
        rows = rows if index is None else index
        data = {key: as_data(as_tensor(x), rows) if holds_tensor(x) else x for key, x in data.items()}
    return normalized(pd.DataFrame(data, index, columns, dtype, copy))


def as_traced(table: Table) -> Table:
    """A shallow copy that has the methods below, whether or not it holds a Tensor."""
    if isinstance(table, _Traced):
        return table
    copy = table.copy(deep=False)
    set_class(copy, TRACED[plain_class(table)])
    return copy


class _Traced(labels.Carrier):
    def _unlabelled(self: Table) -> AnyArray:
        return values_of(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return labels.apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Callable[..., Any], types: object, args: Any, kwargs: Any) -> Any:
        return dispatch.call(function, args, kwargs)

    def __getitem__(self, key: object) -> Table | Tensor:
        return subscripts.getitem(self, None, key)

    def __setitem__(self, key: object, value: object) -> None:
        subscripts.setitem(self, None, key, value)

    def __repr__(self: Table) -> str:
        """It shows the numbers, unless they are traced."""
        return repr(with_columns(self, [_printable(column) for column in columns_of(self)]))

    @property
    def values(self: Table) -> AnyArray | Column:
        return self.array if self.ndim == 1 and has_nullable(self) else self.to_numpy()

    def to_numpy(
        self: Table, dtype: DTypeLike | None = None, copy: bool = False, na_value: object = no_default
    ) -> AnyArray:
        if not is_numeric(self) or (dtype is not None and np.dtype(dtype).kind not in "biufc"):
            return plain_class(self).to_numpy(self, dtype, copy, na_value)
        values = values_of(self if na_value is no_default else self.fillna(na_value))
        if not is_tracked(values):
            return np.array(values, dtype)
        result = values.astype(dtype or values.dtype)
        if not copy and result.dtype == values.dtype:  # a write could not reach the table
            mark_read_only(result, "it is the .values of a pandas table")
        return result

    def dot(self, other: object) -> Table | Tensor:
        return operators.dot(self, other)

    def _return_or_replace(self, result: Table, inplace: bool) -> Table:
        if inplace:
            subscripts.replace(self, result)
        return self if inplace else result

    def _axis(self: Table, axis: Axis) -> int | None:
        return None if axis is None else int(self._get_axis_number(axis))

    def where(
        self: Table, cond: Any, other: Any = math.nan, *, inplace: bool = False, axis: Axis = None, level: Any = None
    ) -> Table:
        cond, other = (x(self) if callable(x) else x for x in (cond, other))
        if level is not None or not is_numeric(self) or isinstance(other, str):
            return plain_class(self).where(self, cond, as_data(other), inplace=inplace, axis=axis, level=level)
        return self._return_or_replace(operators.where(self, cond, other, self._axis(axis)), inplace)

    def mask(self: Table, cond: Any, other: object = math.nan, **options: Any) -> Table:
        cond = cond(self) if callable(cond) else cond
        return self.where(~(cond if hasattr(cond, "__invert__") else np.array(cond)), other, **options)

    def clip(
        self: Table, lower: Any = None, upper: Any = None, *, axis: Axis = None, inplace: bool = False, out: None = None
    ) -> Table:
        """As in pandas, a bound that is NaN clips nothing, and one that lacks a label gives NaN."""
        if all(x is not None and np.ndim(x) == 0 for x in (lower, upper)):
            lower, upper = np.where(lower > upper, upper, lower), np.where(lower > upper, lower, upper)
        result = self.copy()
        along = {} if axis is None else {"axis": axis}
        for bound, is_within, loosest in ((lower, self.ge, -math.inf), (upper, self.le, math.inf)):
            if bound is not None:
                limit = bound.fillna(loosest) if isinstance(bound, Table) else without_nan(bound, loosest)
                keeps = is_within(limit, **along)
                keeps = keeps if keeps.index.equals(self.index) else keeps.reindex(self.index)
                result = as_traced(result).where(keeps | self.isna(), bound, axis=axis)
        return self._return_or_replace(result, inplace)

    def fillna(self: Table, value: Any = None, *, inplace: bool = False, **options: Any) -> Table:
        if self.ndim == 2 and isinstance(value, dict | pd.Series) and not options:
            result = self.copy()
            for name, _ in value.items():
                if name in self.columns:
                    result[name] = as_traced(self[name]).fillna(value[name])
        elif is_numeric(self) and not options and not isinstance(value, dict | str | None):
            result = operators.where(self, self.notna(), value)
        else:
            result = plain_class(self).fillna(self, value, **options)
        return self._return_or_replace(result, inplace)

    def replace(
        self: Table, to_replace: object = None, value: Any = no_default, *, inplace: bool = False, **options: Any
    ) -> Table:
        olds = to_replace if isinstance(to_replace, list) else [to_replace]
        if options or not (is_numeric(self) and all(x is not None and is_number(x) for x in (*olds, value))):
            return self._return_or_replace(plain_class(self).replace(self, to_replace, value, **options), inplace)
        values = as_tensor(values_of(self))
        found = [np.isnan(values) if is_nan(x) else values == x for x in map(elements_of, olds)]
        return self._return_or_replace(operators.where(self, ~np.any(np.stack(found), 0), value), inplace)

    def combine_first(self: Table, other: Table) -> Table:
        if not (is_numeric(self) and is_numeric(other)):
            return plain_class(self).combine_first(self, other)
        mine, theirs = self.align(other)
        return operators.where(mine, mine.notna(), theirs)

    def _extremes(self: Table, name: str, *args: Any, **options: Any) -> Table:
        """pandas finds the rows in plain data."""
        columns = [x.plain_data("sort") if isinstance(x, TensorArray) else x for x in columns_of(self)]
        return self.iloc[getattr(with_columns(self, columns).reset_index(drop=True), name)(*args, **options).index]

    def nlargest(self, *args: Any, **options: Any) -> Table:
        return self._extremes("nlargest", *args, **options)

    def nsmallest(self, *args: Any, **options: Any) -> Table:
        return self._extremes("nsmallest", *args, **options)

    def rolling(self: Table, *args: Any, **options: Any) -> Windows:
        return Windows(self, plain_class(self).rolling(self, *args, **options))

    def expanding(self: Table, *args: Any, **options: Any) -> Windows:
        return Windows(self, plain_class(self).expanding(self, *args, **options))

    def ewm(self, *args: Any, **options: Any) -> ExponentialWindows:
        return ExponentialWindows(self, *args, **options)


def _printable(column: Column) -> Column:
    if not isinstance(column, TensorArray):
        return column
    data = printed_data(column.tensor)
    return np.full(len(column), "<traced>", object) if data is None else data


def _operator(ufunc: np.ufunc, reflected: bool) -> Callable[..., Table]:
    def method(self: _Traced, other: object) -> Table:
        if ufunc in (np.equal, np.not_equal) and (other is None or isinstance(other, str)):
            other = math.nan
        return labels.apply_ufunc(ufunc, "__call__", (other, self) if reflected else (self, other), {})

    return method


def _flexible(ufunc: np.ufunc, reflected: bool) -> Callable[..., Table]:
    """A method such as `add`, whose options come in another order for a Series than for a DataFrame."""

    def method(self: Table, other: object, *args: Any, **options: Any) -> Table:
        names = ("level", "fill_value", "axis") if self.ndim == 1 else ("axis", "level", "fill_value")
        options |= dict(zip(names, args, strict=False))
        axis = self._axis(options.pop("axis", None))
        inputs = (other, self) if reflected else (self, other)
        return operators.elementwise(ufunc, inputs, {}, axis=1 if axis is None else axis, **options)

    return method


def _add_operators() -> None:
    for name, ufunc in (ARITHMETIC | _OTHER_OPERATORS | _COMPARISONS).items():
        forms = {name: False} if name in _COMPARISONS else {name: False, f"r{name}": True}
        for form, reflected in forms.items():
            setattr(_Traced, f"__{form}__", _operator(ufunc, reflected))
            if name not in _OTHER_OPERATORS:
                setattr(_Traced, form, _flexible(ufunc, reflected))
    for synonym, name in _SYNONYMS.items():
        setattr(_Traced, synonym, getattr(_Traced, name))


_add_operators()


class TracedSeries(_Traced, pd.Series):  # type: ignore[misc]
    #: It outranks a plain DataFrame, which would not know what to do with it. A Tensor outranks it.
    __pandas_priority__ = 4500
    _constructor = property(lambda self: new_series)
    _constructor_expanddim = property(lambda self: new_frame)

    @property
    def array(self) -> AnyArray | Column:
        """xarray would keep an extension array as it is, and never skip its NaN. A Tensor it treats as floats."""
        return self._unlabelled() if labels.is_called_by_xarray() else super().array

    @property
    def hasnans(self) -> Tensor | bool:
        return self.isna().any()

    def dropna(self, **options: Any) -> pd.Series:
        if options or not is_traced(self._unlabelled()):
            return super().dropna(**options)
        return self[self.notna()] if self.dtype.kind in "fc" else self.copy()

    def argsort(
        self, axis: Axis = 0, kind: str | None = None, order: None = None, stable: bool | None = None
    ) -> pd.Series:
        if not is_traced(self._unlabelled()):
            return super().argsort(axis, kind or "quicksort", order, stable)
        return series_of(column_of(np.argsort(self._unlabelled(), kind="stable")), self.index, self.name)

    def update(self, other: pd.Series) -> None:
        other = new_series(other)
        subscripts.replace(self, operators.where(self, other.reindex(self.index).isna(), other))

    def cov(self, other: pd.Series, min_periods: int | None = None, ddof: int = 1) -> AnyArray:
        pair = map(values_of, self.align(other, join="inner"))
        return reductions.covariance(*pair, min_count=min_periods or 0, ddof=ddof)

    def corr(self, other: pd.Series, method: Any = "pearson", min_periods: int | None = None) -> AnyArray:
        a, b = self.align(other, join="inner")
        if method == "pearson":
            return reductions.correlation(values_of(a), values_of(b), min_count=min_periods or 0)
        return a.rank().corr(b.rank(), method, min_periods) if isinstance(method, str) else method(a.values, b.values)

    def quantile(self, q: ArrayLike = 0.5, interpolation: str = "linear") -> pd.Series | AnyArray:
        result = reductions.reduce("quantile", as_tensor(values_of(self)), q=q, interpolation=interpolation)
        return series_of(column_of(result), pd.Index(q, float), self.name) if np.ndim(q) else result


class TracedFrame(_Traced, pd.DataFrame):  # type: ignore[misc]
    __pandas_priority__ = 4600
    _constructor = property(lambda self: new_frame)
    _constructor_sliced = property(lambda self: new_series)

    def _reduce(
        self, op: Callable[..., Any], name: str, *, axis: Axis = 0, skipna: bool = True, **options: Any
    ) -> pd.Series | AnyArray:
        """All the columns at once, where pandas would take one after the other."""
        if name not in reductions.REDUCTIONS or not is_numeric(self) or options.get("filter_type") or not self.size:
            return super()._reduce(op, name, axis=axis, skipna=skipna, **options)
        options = {key: x for key, x in options.items() if key in ("ddof", "min_count")}
        values = as_tensor(values_of(self))
        if (number := self._axis(axis)) is None:
            return reductions.reduce(name, values.ravel(), skipna=skipna, **options)
        result = reductions.reduce(name, values if number == 1 else values.T, skipna=skipna, **options)
        return series_of(column_of(result, has_nullable(self)), self.axes[1 - number], None)

    def transpose(self, *args: Any, **options: Any) -> pd.DataFrame:
        if not is_numeric(self):
            return super().transpose(*args, **options)
        return frame_of(split_columns(values_of(self).T.copy("K"), has_nullable(self)), self.columns, self.index)

    def _pairwise(self, function: Callable[..., AnyArray], numeric_only: bool, **options: Any) -> pd.DataFrame:
        frame = self.select_dtypes(["number", "bool"]) if numeric_only else self
        lanes = as_tensor(values_of(frame)).T
        return frame_of(split_columns(function(lanes[:, None], lanes[None], **options)), frame.columns, frame.columns)

    def cov(self, min_periods: int | None = None, ddof: int = 1, numeric_only: bool = False) -> pd.DataFrame:
        return self._pairwise(reductions.covariance, numeric_only, min_count=min_periods or 0, ddof=ddof)

    def corr(self, method: Any = "pearson", min_periods: int = 1, numeric_only: bool = False) -> pd.DataFrame:
        if method != "pearson":
            raise unsupported(f"corr(method={method!r}) of a DataFrame of Tensors", "Call it on the .rank().")
        return self._pairwise(reductions.correlation, numeric_only, min_count=min_periods)


TRACED |= {pd.Series: TracedSeries, pd.DataFrame: TracedFrame}
#: The methods that take a Tensor beside a plain table.
METHODS = frozenset(name for kind in (_Traced, TracedSeries) for name in vars(kind))
