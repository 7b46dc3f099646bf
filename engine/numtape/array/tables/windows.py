"""`rolling`, `expanding` and `ewm` of a table with Tensors in it. pandas' own would need plain arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api.typing import Expanding, Rolling

from numtape.array.convert import AnyArray, as_tensor, compute
from numtape.array.escape import is_traced
from numtape.array.functions.common import checked
from numtape.array.tables import reductions
from numtape.array.tables.column import column_of, elements_of
from numtape.array.tables.conversion import Table, columns_of, frame_of, series_of
from numtape.array.tables.reductions import Segments
from numtape.array.tensor import Tensor
from numtape.errors import unsupported
from numtape.ir import Array
from numtape.ops.length import root


def _each_column(table: Table, function: Callable[[Tensor], AnyArray], index: pd.Index) -> Table:
    """As in pandas, the function gets float64, and NaN for an infinity."""
    columns = [as_tensor(elements_of(column)).astype(float) for column in columns_of(table)]
    with np.errstate(all="ignore"):
        results = [column_of(function(np.where(np.isinf(x), math.nan, x))) for x in columns]
    return series_of(results[0], index, table.name) if table.ndim == 1 else frame_of(results, index, table.columns)


class Windows:
    """What `rolling` and `expanding` give. `theirs` is pandas' object for the same call."""

    def __init__(self, table: Table, theirs: Rolling | Expanding) -> None:
        self._table, self._theirs = table, theirs

    def __getitem__(self, key: object) -> "Windows":
        return Windows(self._table[key], self._theirs)

    def __getattr__(self, name: str) -> Any:
        if name in reductions.REDUCTIONS and name != "sem":
            return functools.partial(self._reduce, name)
        if self._table.ndim == 2 and name in self._table.columns:
            return self[name]
        return getattr(self._theirs, name)

    def _bounds(self) -> tuple[pd.Index, Array, Array, int]:
        """The result's labels, each window's first row and length, and how many values a window needs."""
        theirs = self._theirs
        rows = pd.Series(np.arange(len(self._table), dtype=float), self._table.index)
        if isinstance(theirs, Expanding):
            windows, min_periods = rows.expanding(0), theirs.min_periods
        elif theirs.on is None and theirs.win_type is None:
            windows = rows.rolling(theirs.window, 0, center=theirs.center, closed=theirs.closed, step=theirs.step)
            if (min_periods := theirs.min_periods) is None:
                min_periods = getattr(theirs.window, "window_size", theirs.window)
        else:
            raise unsupported("rolling with on= or win_type= on Tensors", "Use .set_index, or np.convolve.")
        first = windows.min()
        return first.index, first.fillna(0).to_numpy(int), windows.count().to_numpy(int), int(min_periods)

    def _apply(self, function: Callable[..., AnyArray], *others: AnyArray) -> Table:
        """`function(*lanes, present, min_count=...)` reduces the windows."""
        index, starts, lengths, min_periods = self._bounds()
        segments = Segments(np.arange(len(self._table)), starts, lengths)
        reduction = functools.partial(function, min_count=min_periods)
        return _each_column(self._table, lambda x: segments.each(reduction, x, *others), index)

    def _reduce(self, name: str, *args: Any, numeric_only: bool = False, **options: Any) -> Table:
        options |= dict(zip(("q", "interpolation") if name == "quantile" else ("ddof",), args, strict=False))
        if isinstance(self._theirs, Expanding) and name in ("sum", "mean", "min", "max"):
            return _each_column(self._table, functools.partial(self._running, name), self._table.index)
        if name == "count":
            return Windows(self._table.notna().astype(float), self._theirs).sum()
        return self._apply(functools.partial(reductions.reduce, name, **options))

    def _running(self, name: str, x: Tensor) -> Tensor:
        """An expanding reduction in linear time. With the windows as a matrix it would be quadratic."""
        valid = ~np.isnan(x)
        counts = np.cumsum(valid)
        running = reductions.accumulate("cumsum" if name == "mean" else f"cum{name}", x, valid, skipna=False)
        min_periods = max(self._theirs.min_periods, 0 if name == "sum" else 1)
        return np.where(counts >= min_periods, running / counts if name == "mean" else running, math.nan)

    def _paired(self, function: Callable[..., AnyArray], other: object) -> Table:
        if not (isinstance(other, pd.Series) and other.index.equals(self._table.index)):
            raise unsupported("a rolling statistic of Tensors with anything but a Series that has the same labels")
        return self._apply(function, elements_of(other))

    def cov(self, other: object = None, *, ddof: int = 1) -> Table:
        return self._paired(functools.partial(reductions.covariance, ddof=ddof), other)

    def corr(self, other: object = None) -> Table:
        return self._paired(reductions.correlation, other)

    def apply(self, func: Callable[..., Any], raw: bool = False) -> Table:
        index, starts, lengths, min_periods = self._bounds()

        def applied(x: Tensor, start: int, stop: int) -> AnyArray | float:
            count = np.sum(~np.isnan(x[start:stop]))
            if stop - start < max(min_periods, 1) or (not is_traced(count) and count < min_periods):
                return math.nan
            window = x[start:stop].copy()
            window = window if raw else series_of(column_of(window), self._table.index[start:stop], None)
            return np.where(count >= min_periods, func(window), math.nan)

        bounds = list(zip(starts.tolist(), (starts + lengths).tolist(), strict=True))
        return _each_column(self._table, lambda x: elements_of([applied(x, *bound) for bound in bounds]), index)

    def agg(self, func: object) -> Table:
        return getattr(self, func)() if isinstance(func, str) else self._theirs.agg(func)

    aggregate = agg


class ExponentialWindows:
    """What `ewm` gives. Its rate may be a Tensor."""

    def __init__(
        self,
        table: Table,
        com: Tensor | float | None = None,
        span: Tensor | float | None = None,
        halflife: Any = None,
        alpha: Tensor | float | None = None,
        min_periods: int | None = 0,
        adjust: bool = True,
        ignore_na: bool = False,
        **options: Any,
    ) -> None:
        if any(x is not None for x in options.values()):
            raise unsupported(f"ewm with {sorted(options)} on Tensors")
        if sum(x is not None for x in (com, span, halflife, alpha)) != 1:
            raise ValueError("Must pass exactly one of com, span, halflife, or alpha")
        if alpha is None:
            com = (span - 1) / 2 if span is not None else com
            alpha = 1 - np.exp(math.log(0.5) / halflife) if com is None else 1 / (1 + com)
        self._table, self._min_periods = table, min_periods or 1
        self._adjusts, self._ignores_gaps = adjust, ignore_na
        self._alpha = checked(alpha, (alpha > 0) & (alpha <= 1), "alpha must satisfy: 0 < alpha <= 1")

    def _average(self, x: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor, Tensor]:
        """The weighted mean so far of any vector with the gaps of `x`, and each step's two weights."""
        valid = ~np.isnan(x)
        rows, counts = np.arange(len(x)), np.cumsum(valid)
        clock = counts if self._ignores_gaps else rows
        previous = np.concatenate([[0], np.maximum.accumulate(np.where(valid, clock, 0))[:-1]])
        decay = np.where(valid, (1 - self._alpha) ** np.maximum(clock - previous, 1), 1)
        if self._adjusts:
            new = 1 / np.maximum(_recurrence(decay, valid.astype(float)), 1)
        else:
            new = np.where(counts == 1, 1, self._alpha / (decay + self._alpha))
        new = np.where(valid, new, 0)

        def mean(values: Tensor) -> Tensor:
            means = _recurrence(1 - new, new * np.where(valid, values, 0))
            return np.where(counts >= self._min_periods, means, math.nan)

        return mean, 1 - new, new

    def _variance(self, bias: bool, x: Tensor) -> Tensor:
        mean, old, new = self._average(x)
        counts = np.cumsum(~np.isnan(x))
        shifted = x - x[np.argmax(counts > 0)].detach()  # or the difference below would cancel
        variance = np.maximum(mean(shifted**2) - mean(shifted) ** 2, 0)
        return variance if bias else np.where(counts > 1, variance / (1 - _recurrence(old**2, new**2)), math.nan)

    def mean(self) -> Table:
        return _each_column(self._table, lambda x: self._average(x)[0](x), self._table.index)

    def var(self, bias: bool = False) -> Table:
        return _each_column(self._table, functools.partial(self._variance, bias), self._table.index)

    def std(self, bias: bool = False) -> Table:
        return _each_column(self._table, lambda x: compute(root, self._variance(bias, x)), self._table.index)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"ewm(...).{name} on Tensors", "It has .mean(), .var() and .std().")


def _recurrence(factors: Tensor, terms: Tensor) -> Tensor:
    """`y[t] = factors[t] * y[t - 1] + terms[t]` from 0. Each round doubles how far back an element reaches."""
    for reach in (2**k for k in range(max(len(terms) - 1, 0).bit_length())):
        terms = np.concatenate([terms[:reach], terms[reach:] + factors[reach:] * terms[:-reach]])
        factors = np.concatenate([factors[:reach], factors[reach:] * factors[:-reach]])
    return terms
