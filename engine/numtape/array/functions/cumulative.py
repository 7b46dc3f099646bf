"""Running sums and products."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_tensor
from numtape.array.functions.common import along_lanes
from numtape.array.functions.missing import without_nan
from numtape.array.functions.reductions import accumulator, as_factors
from numtape.array.keys import along
from numtape.array.ragged.array import Ragged, filled, refusal
from numtape.array.registry import Derived, Implementation, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import message
from numtape.ir import Op
from numtape.ops.arithmetic import multiply
from numtape.ops.cumulative import Accumulate, Cumsum


def _running(op: Op, a: ArrayLike, axis: int | None, dtype: DTypeLike | None) -> Tensor:
    a = as_tensor(a)
    return along_lanes(op, a.ravel() if a.ndim == 0 else a, axis, accumulator(a, dtype))


def _padded_with(identity: int) -> Derived:
    """The ragged version of a running total that this value does not change."""

    def make(function: Implementation, real: Implementation) -> Implementation:
        def running(a: Ragged, axis: int | None = None, dtype: DTypeLike | None = None) -> Ragged:
            if axis is None and a.ndim > 1:
                raise refusal(f"numpy.{function.__name__} without an axis", "Pass the axis.")
            return Ragged(function(filled(a, identity), axis, dtype), a.axes)

        return running

    return Derived(make)


@implements(np.cumsum, complex=by_parts(), ragged=_padded_with(0), calls_method=True)
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return _running(Cumsum(), a, axis, dtype)


def _complex_cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Each step doubles the number of factors that an element has."""
    a = as_factors(a, dtype)
    a = a.flatten() if axis is None or a.ndim == 0 else a.copy("K")
    axis, reach = normalize_axis_index(axis or 0, a.ndim), 1
    while reach < a.shape[axis]:
        head, earlier, later = (along(a, axis, key) for key in (slice(reach), slice(-reach), slice(reach, None)))
        a, reach = np.concatenate([head, earlier * later], axis), 2 * reach
    return a


@implements(np.cumprod, complex=_complex_cumprod, ragged=_padded_with(1), calls_method=True)
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return _running(Accumulate(multiply), a, axis, dtype)


def _from_identity(
    op: Op, identity: int, x: ArrayLike, axis: int | None, dtype: DTypeLike | None, include_initial: bool
) -> Tensor:
    if axis is None and np.ndim(x) > 1:
        raise ValueError(message("For arrays which have more than one dimension ``axis`` argument is required."))
    result = _running(op, x, axis, dtype)
    if not include_initial:
        return result
    axis = normalize_axis_index(axis or 0, result.ndim)
    edge = [1 if k == axis else n for k, n in enumerate(result.shape)]
    return np.concatenate([np.full(edge, identity, result.dtype), result], axis)


@implements(np.cumulative_sum, complex=by_parts())
def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    return _from_identity(Cumsum(), 0, x, axis, dtype, include_initial)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    return _from_identity(Accumulate(multiply), 1, x, axis, dtype, include_initial)


@implements(np.nancumsum)
def nancumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return cumsum(without_nan(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return cumprod(without_nan(a, 1), axis, dtype)
