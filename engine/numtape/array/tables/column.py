"""`TensorArray`: a column of pandas that is a Tensor. NaN is its missing value, as in a column of floats."""

from __future__ import annotations

import builtins
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from pandas.api.extensions import ExtensionArray, ExtensionDtype, no_default

from numtape.array import dispatch, labels
from numtape.array.convert import AnyArray, as_tensor, cell_of, holds_tensor
from numtape.array.escape import can_be_decided, is_traced, plain
from numtape.array.functions.common import checked, is_tracked
from numtape.array.functions.reductions import extreme_values
from numtape.array.internal import stored_form
from numtape.array.tables import reductions
from numtape.array.tables.reductions import Segments, take_or_nan
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import needs_python, unsupported
from numtape.ir import Array, DType
from numtape.tape import open_scopes
from numtape.tape.scopes import Scope, escape_error

#: What pandas holds for a column, and the dtype of that.
Column: TypeAlias = ExtensionArray | np.ndarray
Dtype: TypeAlias = ExtensionDtype | np.dtype


class TensorDtype(ExtensionDtype):  # type: ignore[misc]
    _metadata = ("numpy_dtype", "is_nullable")
    na_value = math.nan

    def __init__(self, numpy_dtype: DType, is_nullable: bool) -> None:
        self.numpy_dtype = numpy_dtype
        #: It stands for one of pandas' nullable dtypes, and so a NaN stands for `pd.NA`.
        self.is_nullable = is_nullable
        self.type, self.itemsize = numpy_dtype.type, numpy_dtype.itemsize

    type: Any = None
    name = property(lambda self: f"tensor[{self.numpy_dtype.name.title() if self.is_nullable else self.numpy_dtype}]")
    kind = property(lambda self: self.numpy_dtype.kind)
    _is_numeric = True
    _is_boolean = property(lambda self: self.kind == "b")

    @classmethod
    def construct_array_type(cls) -> builtins.type[TensorArray]:
        return TensorArray

    @classmethod
    def construct_from_string(cls, string: str) -> NoReturn:
        raise TypeError(f"Cannot construct a 'TensorDtype' from '{string}'")

    def _get_common_dtype(self, dtypes: list[Dtype]) -> TensorDtype | None:
        found = [getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes]
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in found):
            return None
        return TensorDtype(np.result_type(*found), any(map(is_nullable, dtypes)))


def is_nullable(dtype: object) -> bool:
    return dtype.is_nullable if isinstance(dtype, TensorDtype) else getattr(dtype, "na_value", None) is pd.NA


def _scopes_of(tensor: Tensor) -> tuple[Scope, ...]:
    return open_scopes(cell_of(stored_form(tensor)))


def elements_of(values: Any) -> Any:
    """The Tensor, the array or the number that a column, a Series or any other operand holds."""
    values = values.array if isinstance(values, pd.Series | pd.Index) else values
    if isinstance(values, TensorArray):
        return values.tensor
    if isinstance(values, ExtensionArray):
        if not (is_nullable(values.dtype) and values.dtype.kind in "biuf"):
            values = np.asarray(values)
        elif values.isna().any():
            return values.to_numpy(values.dtype.numpy_dtype if values.dtype.kind == "f" else float, na_value=math.nan)
        else:
            return values.to_numpy(values.dtype.numpy_dtype)
    if isinstance(values, np.ndarray) and values.dtype == object:
        return np.reshape(elements_of(list(values.flat)), values.shape)
    if isinstance(values, list | tuple):
        items = [elements_of(item) for item in values]
        return as_tensor(items) if holds_tensor(items) else np.array(items)
    return math.nan if values is None or values is pd.NA or values is no_default else labels.unlabelled(values)


def is_number(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.ndim == 0
    return isinstance(value, numbers.Number | np.bool_) or value is None or value is pd.NA


def is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def column_of(values: ArrayLike, nullable: bool = False) -> Column:
    """What pandas should hold for a new vector: its own kind of column, unless that would lose a dependence."""
    if is_tracked(values):
        return TensorArray(values, nullable)
    data = np.array(values)
    return pd.array(data) if nullable and data.dtype.kind != "c" else data


def column_of_items(items: Collection[object]) -> Column:
    """Python objects as a column. They stay objects unless all are numbers."""
    if len(items) and all(map(is_number, items)):
        return column_of(elements_of(list(items)))
    return pd.Series(np.fromiter(items, object, len(items))).infer_objects().array


def _array_method(name: str) -> Callable[..., Any]:
    """For `series.values`, which is this array if the dtype is nullable."""

    def method(self: TensorArray, axis: int | None = None, dtype: None = None, out: None = None, **options: Any) -> Any:
        options.setdefault("skipna", self.is_nullable)
        if name in ("var", "std"):
            options.setdefault("ddof", 1 if self.is_nullable else 0)
        return self._reduce(name, **options)

    return method


class TensorArray(NDArrayOperatorsMixin, ExtensionArray, labels.Carrier):  # type: ignore[misc]
    """Nothing ever writes its Tensor, so copies and views may share that."""

    def __init__(self, tensor: ArrayLike, nullable: bool = False) -> None:
        self.tensor = as_tensor(tensor)
        self.is_nullable = nullable
        #: The matrix that it is a column of, and the number of that column.
        self.source: tuple[AnyArray, int] | None = None

    def _like(self, tensor: ArrayLike) -> TensorArray:
        return TensorArray(tensor, self.is_nullable)

    @classmethod
    def _from_sequence(cls, scalars: object, *, dtype: Dtype | None = None, copy: bool = False) -> TensorArray:
        tensor = as_tensor(elements_of(scalars))
        if not isinstance(dtype, TensorDtype):
            return cls(tensor.copy())
        # A NaN makes floats of integers, as it does in pandas.
        keeps_floats = tensor.dtype.kind == "f" and dtype.kind in "biu"
        return cls(tensor.astype(tensor.dtype if keeps_floats else dtype.numpy_dtype), dtype.is_nullable)

    @classmethod
    def _from_scalars(cls, scalars: Iterable[object], *, dtype: Dtype) -> Column:
        return column_of_items(list(scalars))

    def _cast_pointwise_result(self, values: Iterable[object]) -> Column:
        return column_of_items(list(values))

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[TensorArray]) -> TensorArray:
        return to_concat[0]._like(np.concatenate([array.tensor for array in to_concat]))

    @property
    def dtype(self) -> TensorDtype:
        return TensorDtype(self.tensor.dtype, self.is_nullable)

    @property
    def nbytes(self) -> int:
        return int(self.tensor.nbytes)

    def __len__(self) -> int:
        return len(self.tensor)

    def copy(self) -> TensorArray:
        array = self._like(self.tensor)
        array.source = self.source
        return array

    def astype(self, dtype: Dtype, copy: bool = True) -> Column:
        dtype = pd.api.types.pandas_dtype(dtype)
        target = getattr(dtype, "numpy_dtype", dtype)
        if not (isinstance(target, np.dtype) and target.kind in "biufc"):
            if dtype == np.dtype(object):
                return np.asarray(self, object)
            return pd.Series(np.array(self)).astype(dtype).array
        if isinstance(dtype, TensorDtype):
            return self._from_sequence(self, dtype=dtype)
        if target.kind in "biu" and self.dtype.kind == "f" and (is_nullable(dtype) or not is_traced(self.tensor)):
            return pd.Series(self.plain_data("cast")).astype(dtype)._values  # which keeps or refuses a NaN
        return column_of(self.tensor.astype(target), is_nullable(dtype))

    # Elements

    def __getitem__(self, key: object) -> TensorArray | Tensor:
        if isinstance(key, slice) and key == slice(None):
            return self.copy()
        found = self.tensor[self._array_key(key)]
        if found.ndim == 1:
            return self._like(found)
        return found.copy() if found.ndim else found

    def __setitem__(self, key: object, value: object) -> None:
        """It writes a copy, since a gradient may need the old elements."""
        key, value = self._array_key(key), elements_of(value)
        if np.ndim(value) and np.size(value) == 1:
            value = value.reshape(())
        tensor = self.tensor.astype(_widened(self.tensor, value))
        tensor[key] = value
        self.tensor, self.source = tensor, None

    def _array_key(self, key: object) -> Any:
        key = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        key = np.asarray(key) if isinstance(key, TensorArray) else key
        return key if isinstance(key, tuple | Tensor) else pd.api.indexers.check_array_indexer(self, key)

    def __iter__(self) -> Iterator[Tensor]:
        yield from self.tensor

    def take(self, indices: ArrayLike, *, allow_fill: bool = False, fill_value: object = None, axis: int = 0) -> Column:
        positions = np.asarray(indices, np.intp)
        if not (allow_fill and (positions < 0).any()):
            return self._like(self.tensor[positions])
        filler = elements_of(fill_value)
        if is_nan(filler):
            if self.dtype.kind == "b":  # pandas makes objects of these
                return pd.api.extensions.take(self.plain_data("align"), positions, allow_fill=True)
            return self._like(take_or_nan(self.tensor, positions))
        return self._like(np.where(positions < 0, filler, self.tensor[np.maximum(positions, 0)] if len(self) else 0))

    def shift(self, periods: int = 1, fill_value: object = None) -> Column:
        count, filler = min(abs(periods), len(self)), elements_of(fill_value)
        if self.dtype.kind == "b" and not isinstance(filler, bool):
            return pd.Series(self.plain_data("shift")).shift(periods)._values
        gap = np.broadcast_to(as_tensor(filler).astype(_widened(self.tensor, filler)), count)
        parts = [gap, self.tensor[: len(self) - count]] if periods > 0 else [self.tensor[count:], gap]
        return self._like(np.concatenate(parts))

    def map(self, mapper: Any, na_action: str | None = None) -> Column:
        if not callable(mapper):
            return pd.Series(self.plain_data("look up")).map(mapper, na_action)._values
        skipped = np.asarray(self.isna()) if na_action == "ignore" else np.zeros(len(self), bool)
        return column_of_items([math.nan if skips else mapper(x) for x, skips in zip(self, skipped, strict=True)])

    # Missing values

    def isna(self) -> Column:
        return column_of(reductions.is_missing(self.tensor))

    @property
    def _hasna(self) -> bool:
        return self.dtype.kind in "fc" and (is_traced(self.tensor) or bool(self.isna().any()))

    def fillna(self, value: object, limit: int | None = None, copy: bool = True, method: None = None) -> TensorArray:
        gaps = reductions.is_missing(self.tensor)
        if limit is not None:
            gaps = gaps & (np.cumsum(gaps) <= limit)
        return self._like(np.where(gaps, elements_of(value), self.tensor))

    def _where(self, mask: ArrayLike, value: object) -> TensorArray:
        return self._like(np.where(elements_of(mask), self.tensor, elements_of(value)))

    def _pad_or_backfill(
        self, *, method: str, limit: int | None = None, limit_area: str | None = None, copy: bool = True
    ) -> TensorArray:
        rows, gaps = np.arange(len(self)), reductions.is_missing(self.tensor)
        # For each row, the nearest with a value at or before it, or -1, and at or after it, or the length.
        before = np.maximum.accumulate(np.where(gaps, -1, rows))
        after = np.minimum.accumulate(np.where(gaps, len(self), rows)[::-1])[::-1]
        sources = before if method in ("pad", "ffill") else after
        fills = (sources >= 0) & (sources < len(self)) & (abs(sources - rows) <= (limit or len(self)))
        if limit_area is not None:
            fills = fills & (((before >= 0) & (after < len(self))) == (limit_area == "inside"))
        return self._like(self.tensor[np.where(fills, sources, rows)])

    def interpolate(
        self, *, method: str, index: pd.Index, copy: bool = True, axis: int = 0, **options: Any
    ) -> TensorArray:
        if method not in ("linear", "index", "values", "time"):
            raise unsupported(f"interpolate(method={method!r}) of a Tensor", "Use a linear method.")
        gaps = np.asarray(self.isna())
        if gaps.all() or not gaps.any():
            return self.copy()
        is_left_out = pd.Series(np.where(gaps, math.nan, 0), index).interpolate(method, **options).isna().to_numpy()
        places = np.arange(len(self)) if method == "linear" else getattr(index, "asi8", None)
        places = np.asarray(index if places is None else places - places[0], float)
        known = np.flatnonzero(~gaps)[np.argsort(places[~gaps])]
        line = np.interp(places, places[known], self.tensor[known]).astype(self.tensor.dtype)
        return self._like(np.where(gaps & ~is_left_out, line, self.tensor))

    # Arithmetic

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return labels.apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Callable[..., Any], types: object, args: Any, kwargs: Any) -> Any:
        if labels.is_called_by_xarray():  # which would not skip the NaN of an extension array
            raise unsupported("this way of handing xarray a Series of Tensors", "Use xr.DataArray(series).")
        return dispatch.call(function, args, kwargs)

    def round(self, decimals: int = 0, *args: Any, **kwargs: Any) -> TensorArray:
        return self._like(np.round(self.tensor, decimals))

    def _reduce(self, name: str, *, skipna: bool = True, keepdims: bool = False, **options: Any) -> Any:
        if name in ("argmin", "argmax"):
            return np.reshape(getattr(self, name)(skipna), (1,) if keepdims else ())[()]
        result = reductions.reduce(name, self.tensor, skipna=skipna, **options)
        return column_of(np.reshape(result, 1), self.is_nullable) if keepdims else result

    sum, prod, mean, var, std = (_array_method(name) for name in ("sum", "prod", "mean", "var", "std"))
    min, max, any, all = (_array_method(name) for name in ("min", "max", "any", "all"))

    def _accumulate(self, name: str, *, skipna: bool = True, **_: Any) -> TensorArray:
        return self._like(reductions.accumulate(name, self.tensor, skipna=skipna))

    def _quantile(self, qs: Array, interpolation: str) -> TensorArray:
        return self._like(reductions.reduce("quantile", self.tensor, q=qs, interpolation=interpolation))

    def _groupby_op(
        self, *, how: str, has_dropped_na: bool, min_count: int, ngroups: int, ids: Array, **options: Any
    ) -> Column:
        if how in ("rank", "idxmin", "idxmax"):
            data = pd.arrays.FloatingArray(self.plain_data("rank").astype(float), np.asarray(self.isna()))
            options |= {"has_dropped_na": has_dropped_na, "min_count": -1, "ngroups": ngroups, "ids": ids}
            return elements_of(data._groupby_op(how=how, **options))
        groups, skipna = Segments.of_groups(ids, ngroups), options.get("skipna", True)
        if how in reductions.RUNNING:
            return column_of(groups.accumulate(how, self.tensor, skipna=skipna), self.is_nullable)
        degrees = {"ddof": options["ddof"]} if "ddof" in options else {}
        result = groups.reduce(how, self.tensor, skipna=skipna, min_count=min_count, **degrees)
        return column_of(result, self.is_nullable)

    # Plain data

    def _unlabelled(self) -> Tensor:
        return self.tensor

    def plain_data(self, action: str) -> Array:
        """The elements, for a result that is piecewise constant."""
        if is_traced(self.tensor) and not can_be_decided(self.tensor):
            raise needs_python(
                f"a traced pandas column that pandas is to {action}",
                "Select with .where(mask) or np.where, or compute this outside jit.",
            )
        return np.array(plain(self.tensor, "pandas", "constant"))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        data = self.plain_data("select by, group by or convert")
        if not is_tracked(self.tensor) or np.dtype(self.tensor.dtype if dtype is None else dtype).kind in "biu":
            return np.asarray(data, dtype)
        if dtype is not None and np.dtype(dtype) == object:  # pandas knows only a plain NaN for missing
            return np.fromiter((x if x != x else self.tensor[n] for n, x in enumerate(data)), object, len(self))
        raise escape_error(
            _scopes_of(self.tensor),
            "this would turn a pandas column that is being differentiated into a plain array, and cut its gradient.",
            "Compute it with NumPy's functions on the column's .values.",
        )

    def reshape(self, *shape: int) -> AnyArray:
        """pandas takes the result of `isna` for an ndarray when it counts groups."""
        return (np.asarray(self) if self.dtype.kind == "b" else self.tensor.copy()).reshape(*shape)

    def _position_of(self, name: str, skipna: bool) -> Tensor | int:
        if not is_traced(self.tensor):
            return getattr(super(), name)(skipna)
        gaps = reductions.is_missing(self.tensor)
        lowest, highest = extreme_values(self.tensor.dtype)
        position = getattr(np, name)(np.where(gaps, highest if name == "argmin" else lowest, self.tensor))
        if skipna:
            return checked(position, ~np.all(gaps), "Encountered all NA values")[()]
        return checked(position, ~gaps, "Encountered an NA value with skipna=False")[()]

    def argmax(self, skipna: bool = True) -> Tensor | int:
        return self._position_of("argmax", skipna)

    def argmin(self, skipna: bool = True) -> Tensor | int:
        return self._position_of("argmin", skipna)

    def _values_for_argsort(self) -> Array:
        return self.plain_data("sort")

    def _values_for_factorize(self) -> tuple[Array, float]:
        return np.asarray(self), math.nan

    @classmethod
    def _from_factorized(cls, values: Array, original: TensorArray) -> Column:
        return column_of(values, original.is_nullable)

    def factorize(self, use_na_sentinel: bool = True) -> tuple[Array, Array]:
        return pd.factorize(np.asarray(self), use_na_sentinel=use_na_sentinel)

    def unique(self) -> Column:
        return self[~self.duplicated()]

    def duplicated(self, keep: str | bool = "first") -> Array:
        return pd.Series(self.plain_data("compare")).duplicated(keep).to_numpy()

    def isin(self, values: object) -> Array:
        return pd.Series(self.plain_data("compare")).isin(values).to_numpy()

    def searchsorted(
        self, value: ArrayLike, side: Literal["left", "right"] = "left", sorter: Array | None = None
    ) -> AnyArray | np.intp:
        return np.searchsorted(self.tensor, elements_of(value), side, sorter)

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return str

    def __repr__(self) -> str:
        return f"<TensorArray> {self.tensor!r}"


def _widened(tensor: Tensor, value: ArrayLike) -> DType:
    """The dtype that holds both. A float column keeps its own, as in pandas."""
    return tensor.dtype if tensor.dtype.kind in "fc" else np.result_type(tensor.dtype, as_tensor(value).dtype)
