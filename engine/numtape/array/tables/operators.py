"""Ufuncs of Tensors and tables. pandas aligns the labels, and numtape computes with the elements."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from numtape.array.convert import AnyArray, as_tensor, compute
from numtape.array.escape import is_traced
from numtape.array.functions.common import is_tracked
from numtape.array.internal import is_weak, mark_weak
from numtape.array.labels import any_labelled, carries_tensor
from numtape.array.tables import reductions
from numtape.array.tables.column import Column, column_of
from numtape.array.tables.conversion import (
    Table,
    frame_of,
    has_nullable,
    labelled_like,
    series_of,
    split_columns,
    values_of,
)
from numtape.array.tables.subset import Subset
from numtape.array.tensor import Scalar
from numtape.array.types import ArrayLike
from numtape.array.ufuncs.calls import ARITHMETIC
from numtape.errors import NeedsPython, message, needs_python, unsupported
from numtape.ops.require import Require

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_DIVISIONS = (np.floor_divide, np.remainder, np.divmod)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    for x in inputs:
        if isinstance(x, Subset):
            return x.__array_ufunc__(ufunc, method, *inputs, **options)
    options = {key: values_of(x) if key == "where" else x for key, x in options.items()}
    if any_labelled(options.get("out", ())):
        return _into_labelled(ufunc, method, inputs, options)
    if method == "at" and any_labelled(inputs[:1]):
        raise unsupported(f"{ufunc.__name__}.at into a {type(inputs[0]).__name__}", "Use an array, or groupby.")
    if method != "__call__":
        result = getattr(ufunc, method)(*map(values_of, inputs), **options)
        return _labelled_by_method(result, method, inputs[0], options.get("axis", 0))
    if ufunc is np.matmul and not options:
        return dot(*inputs)
    if ufunc.signature is not None:
        return ufunc(*aligned(inputs)[1], **options)
    if ufunc in COMPARISONS:
        _check_identical(inputs)
    return elementwise(ufunc, inputs, options)


def _into_labelled(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Table | Column:
    target, *others = options.pop("out")
    is_series = isinstance(target, pd.Series) and carries_tensor(target)
    if others or "where" in options or not (is_series or isinstance(target, ExtensionArray)):
        raise unsupported(f"{ufunc.__name__} with a {type(target).__name__} as out=", "Assign the result instead.")
    result = apply_ufunc(ufunc, method, inputs, options)
    if is_series and isinstance(result, pd.Series) and not result.index.equals(target.index):
        raise unsupported(f"{ufunc.__name__} with other labels in out=", "Assign the result instead.")
    target[:] = result
    return target.copy() if is_series else target


def _labelled_by_method(result: AnyArray, method: str, first: object, axis: int) -> Table | AnyArray:
    if method == "accumulate" and isinstance(first, Table):
        return labelled_like(first, result)
    if method == "reduce" and isinstance(first, pd.DataFrame) and np.ndim(result) == 1:
        return series_of(column_of(result), first.axes[1 - axis % 2], None)
    return result


def _check_identical(inputs: tuple[Any, ...]) -> None:
    """pandas does not align the operands of a comparison."""
    tables = [x for x in inputs if isinstance(x, Table)]
    if len(tables) == 2 and not all(a.equals(b) for a, b in zip(*(x.axes[::-1] for x in tables), strict=False)):
        raise ValueError(message("Can only compare identically-labeled Series or DataFrame objects"))


def aligned(inputs: tuple[Any, ...], axis: int = 1, level: Hashable | None = None) -> tuple[Table | None, list[Any]]:
    """A table with the labels of the result, if any operand has labels, and the elements of each operand.

    A Series or a vector runs along `axis` of a DataFrame.
    """
    operands = list(inputs)
    places = sorted((n for n, x in enumerate(inputs) if isinstance(x, Table)), key=lambda n: -inputs[n].ndim)
    if not places:
        return None, list(map(values_of, inputs))
    first = places[0]
    # The first table gains the labels of each other one, which a second round then hands to them all.
    for other in places[1:] + places[1:-1]:
        a, b = operands[first], operands[other]
        along = axis if a.ndim > b.ndim else None
        theirs = a.axes if along is None else [a.axes[along]]
        if not all(x.equals(y) for x, y in zip(theirs, b.axes, strict=True)):
            operands[first], operands[other] = a.align(b, axis=along, level=level)
    values = list(map(values_of, operands))
    if operands[first].ndim == 2 and axis == 0:
        values = [x[:, None] if np.ndim(x) == 1 else x for x in values]
    return operands[first], values


def elementwise(
    ufunc: np.ufunc, inputs: tuple[Any, ...], options: dict[str, Any], fill_value: Any = None, **alignment: Any
) -> Any:
    """`fill_value` stands for an element that is missing from just one of two operands."""
    template, values = aligned(inputs, **alignment)
    if fill_value is not None:
        gaps = [reductions.is_missing(as_tensor(x)) for x in values]
        values = [np.where(gap & (gaps[0] ^ gaps[1]), fill_value, x) for gap, x in zip(gaps, values, strict=True)]
    if ufunc in ARITHMETIC.values() and template is not None:
        values = list(map(_as_python_number, values))
    if ufunc in _DIVISIONS and template is not None and not any(map(has_nullable, inputs)):
        values = _for_division(*values)
    with np.errstate(all="ignore"):
        result = ufunc(*values, **options)

    def labelled(result: AnyArray) -> Table | Column:
        nullable = any(map(has_nullable, inputs))
        if nullable and result.dtype.kind == "b" and ufunc is not np.isnan:
            table = labelled(result.astype(float) * _nan_where_missing(values, result))
            return table.astype("boolean")
        if template is None:
            return column_of(result, nullable) if result.ndim == 1 else result
        table = labelled_like(template, result.copy() if "out" in options else result, nullable)
        names = (x.name for x in inputs if isinstance(x, pd.Series))
        if table.ndim == 1 and not all(_is_same_name(name, template.name) for name in names):
            table.name = None
        return table

    return tuple(map(labelled, result)) if isinstance(result, tuple) else labelled(result)


def _for_division(dividend: AnyArray, divisor: AnyArray) -> list[AnyArray]:
    """If an integer is divided by zero, pandas gives floats: an infinity or NaN."""
    if any(as_tensor(x).dtype.kind not in "biu" for x in (dividend, divisor)):
        return [dividend, divisor]
    is_safe = np.all(divisor != 0)
    if not is_traced(is_safe):
        return [dividend if is_safe else np.multiply(dividend, 1.0), divisor]
    check = Require(NeedsPython, "compiled code does not support dividing the integers of a pandas table by zero.")
    return [np.where(compute(check, is_safe, is_safe), dividend, False), divisor]


def _as_python_number(value: object) -> object:
    """In pandas' arithmetic NumPy's scalars take the dtype of the column too."""
    if isinstance(value, np.floating | np.integer):
        return value.item()
    if isinstance(value, Scalar) and value.dtype.kind in "if" and not is_weak(value):
        return mark_weak(value.astype(value.dtype))
    return value


def _nan_where_missing(values: list[Any], result: AnyArray) -> AnyArray:
    """A comparison with `pd.NA` is neither true nor false."""
    if is_traced(result):
        raise needs_python("a comparison of a traced column with a nullable dtype", "Convert it with .astype(float).")
    return np.where(sum(reductions.is_missing(as_tensor(x)) for x in values), np.nan, 1)


def _is_same_name(a: Any, b: Any) -> bool:
    return a is b or (a == b) is True or (a == b) is np.True_


def dot(a: object, b: object) -> Table | AnyArray:
    """`a @ b`, which pairs the inner axes by label and keeps the labels of the outer ones."""
    if isinstance(a, Subset) or isinstance(b, Subset):
        return apply_ufunc(np.matmul, "__call__", (a, b), {})
    if isinstance(a, Table) and isinstance(b, Table) and not (inner := a.axes[-1]).equals(b.index):
        if len(inner.union(b.index)) > min(len(inner), len(b.index)):
            raise ValueError(message("matrices are not aligned"))
        b = b.reindex(inner)
    result = _product(values_of(a), values_of(b))
    rows = a.index if isinstance(a, pd.DataFrame) else None
    columns = b.columns if isinstance(b, pd.DataFrame) else None
    if rows is None and columns is None:
        return result
    if result.ndim == 1:
        return series_of(column_of(result), columns if rows is None else rows, None)
    rows, columns = (pd.RangeIndex(n) if x is None else x for x, n in zip((rows, columns), result.shape, strict=True))
    return frame_of(split_columns(result), rows, columns)


def _product(a: Any, b: Any) -> AnyArray:
    """A row with a NaN gives NaN. The NaN stays out of the product, so that a skipped row spoils no gradient."""
    if np.ndim(a) == 2 and a.dtype.kind == "f" and (is_traced(a) or np.isnan(a).any()) and is_tracked(b):
        gaps = np.isnan(a)
        return np.where(np.any(gaps, 1, keepdims=b.ndim == 2), np.nan, np.where(gaps, 0, a) @ b)
    return a @ b


def where(table: Table, keeps: Table | ArrayLike, other: Table | ArrayLike, axis: int | None = None) -> Table:
    """`table.where(keeps, other)`. A row for which `keeps` has no label is replaced."""

    def fitted(value: Table | ArrayLike, gap: float, along: int) -> Any:
        if not isinstance(value, Table):
            return values_of(value)
        names = table.axes if value.ndim == table.ndim else [table.axes[along]]
        for number, labels in enumerate(names):
            if not value.axes[number].equals(labels):
                value = value.reindex(labels, axis=number, fill_value=gap)
        return values_of(value)[:, None] if value.ndim < table.ndim and along == 0 else values_of(value)

    condition, values = fitted(keeps, False, axis or 0), values_of(table)
    if as_tensor(condition).dtype.kind == "f" and has_nullable(keeps):
        condition = condition == 1
    if as_tensor(condition).dtype.kind != "b":
        raise TypeError(message(f"Boolean array expected for the condition, not {as_tensor(condition).dtype}"))
    result = np.where(condition, values, fitted(other, np.nan, 1 if axis is None else axis))
    result = result.astype(values.dtype) if values.dtype.kind == "f" else result
    return labelled_like(table, result, has_nullable(table))
