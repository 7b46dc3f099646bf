"""Running sums and products."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements
from numtape.array.functions.lanes import along_lanes
from numtape.array.functions.missing import without_nan
from numtape.array.functions.reductions import accumulator
from numtape.errors import message
from numtape.ir import Op
from numtape.ops.arithmetic import multiply
from numtape.ops.cumulative import Accumulate, Cumsum


def _running(op: Op, a: Any, axis: int | None, dtype: Any) -> Any:
    a = as_tensor(a)
    return along_lanes(op, a.ravel() if a.ndim == 0 else a, axis, accumulator(a, dtype))


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(Cumsum(), a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(Accumulate(multiply), a, axis, dtype)


def _from_identity(op: Op, identity: int, x: Any, axis: int | None, dtype: Any, include_initial: bool) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError(message("For arrays which have more than one dimension ``axis`` argument is required."))
    result = _running(op, x, axis, dtype)
    if not include_initial:
        return result
    axis = normalize_axis_index(axis or 0, result.ndim)
    edge = [1 if k == axis else n for k, n in enumerate(result.shape)]
    return np.concatenate([np.full(edge, identity, result.dtype), result], axis)


@implements(np.cumulative_sum)
def cumulative_sum(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Any:
    return _from_identity(Cumsum(), 0, x, axis, dtype, include_initial)


@implements(np.cumulative_prod)
def cumulative_prod(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Any:
    return _from_identity(Accumulate(multiply), 1, x, axis, dtype, include_initial)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return cumsum(without_nan(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return cumprod(without_nan(a, 1), axis, dtype)
