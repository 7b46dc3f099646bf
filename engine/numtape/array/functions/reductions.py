"""Reductions, and running sums and products."""

import builtins
import functools
import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numtape.array.complex.convert import as_complex
from numtape.array.complex.linear import by_parts
from numtape.array.convert import as_dtype, as_tensor, cell_of, compute, elementwise_order, new_result, supported
from numtape.array.functions.common import along_lanes, as_lanes, piecewise_constant
from numtape.array.keys import along
from numtape.array.registry import SAME, FromReal, Implementation, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes, DTypeLike
from numtape.errors import message
from numtape.ir import DType, Op, Shape
from numtape.ir.dimensions import Dim, bound, limits
from numtape.ops.arithmetic import multiply
from numtape.ops.cumulative import Accumulate, Cumsum
from numtape.ops.extrema import Max, Min
from numtape.ops.indices import Arange
from numtape.ops.linear import Reshape, Sum
from numtape.ops.prod import Prod
from numtape.tape import apply, duplicate
from numtape.tape.lengths import apply_at_lengths
from numtape_kernels.scalar import BOOL, INT64

_WIDEST = {"b": INT64, "i": INT64, "u": np.dtype(np.uint64)}


def axes_of(a: Tensor, axis: Axes) -> tuple[int, ...]:
    ndim = a.ndim
    if axis is None or (ndim == 0 and axis in (0, -1)):
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def reduced_shape(a: Tensor, axes: tuple[int, ...], keepdims: bool = True) -> Shape:
    return tuple([1 if k in axes else n for k, n in enumerate(a._dims) if keepdims or k not in axes])


def reduce(kind: type[Sum | Max | Min], a: Tensor, axis: Axes, keepdims: bool, dtype: DType | None = None) -> Tensor:
    axes = axes_of(a, axis)
    result = apply(kind(axes), cell_of(a, dtype))
    shape = a._dims
    order = elementwise_order([a], shape) if len(axes) < len(shape) - 1 else None
    if not keepdims:
        kept = [k for k in range(len(shape)) if k not in axes]
        return new_result(result, None if order is None else [kept.index(k) for k in order if k in kept])
    # The copy separates the result from the value that a derivative may have saved.
    result = apply(Reshape(reduced_shape(a, axes)), result)
    return new_result(result if kind is Sum else duplicate(result), order)


def accumulator(a: Tensor, dtype: DTypeLike) -> DType:
    """Sums and products of narrow integers are wide, unless the caller says otherwise."""
    if dtype is not None:
        return supported(dtype)
    own = a.dtype
    return _WIDEST.get(own.kind, own)


def as_mask(where: ArrayLike, a: Tensor) -> Tensor:
    """A reduction's `where`, in the shape of its operand."""
    mask = as_tensor(where)
    if mask.dtype != BOOL and isinstance(where, Tensor | np.ndarray):
        raise TypeError(message(f"where= must be boolean, not {mask.dtype}"))
    return np.broadcast_to(mask.astype(BOOL, copy=False), a._dims)


def masked(a: Tensor, where: ArrayLike, filler: float) -> Tensor:
    """`a`, with `filler` for the elements that `where` leaves out."""
    return a if where is True else np.where(as_mask(where, a), a, a.dtype.type(filler))


def as_initial(initial: ArrayLike, dtype: DType) -> Tensor:
    if np.ndim(initial):
        raise ValueError(message("initial= must be a scalar"))
    return as_dtype(initial, dtype)


def with_initial(combine: np.ufunc, initial: ArrayLike | None, result: Tensor) -> Tensor:
    return result if initial is None else combine(as_initial(initial, result.dtype), result)


@implements(
    np.sum,
    complex=by_parts("a", "initial"),
    calls_method=True,
)
def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    a = as_tensor(a)
    return with_initial(np.add, initial, reduce(Sum, masked(a, where, 0), axis, keepdims, accumulator(a, dtype)))


def _as_factors(a: ArrayLike, dtype: DTypeLike) -> Tensor:
    """The operand of a complex product."""
    return as_complex(a) if dtype is None else as_tensor(a).astype(dtype, copy=False)


def _complex_prod(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Tensor:
    """A tree of products, whose derivative divides by nothing."""
    a = _as_factors(a if where is True else np.where(where, a, 1), dtype)
    axes = axes_of(a, axis)
    shape = reduced_shape(a, axes, keepdims)
    factors = np.moveaxis(a, axes, range(len(axes))).reshape(math.prod(a.shape[k] for k in axes), *shape)
    while len(factors) > 1:
        half = len(factors) // 2
        paired = factors[:half] * factors[half : 2 * half]
        factors = np.concatenate([paired, factors[-1:]]) if len(factors) % 2 else paired
    return factors[0].copy() if len(factors) else np.ones_like(factors, shape=shape)[()]


@implements(np.prod, complex=_complex_prod, calls_method=True)
def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    a = as_tensor(a)
    axes = axes_of(a, axis)
    factors = as_lanes(masked(a, where, 1).astype(accumulator(a, dtype), copy=False), axes)
    if factors._dims[-1] in (2, 3):
        # These fuse with their neighbours, and each slope is one product, which cannot overflow on its way.
        result = functools.reduce(operator.mul, np.moveaxis(factors, -1, 0))
    else:
        result = compute(Prod(), factors)
    return with_initial(np.multiply, initial, with_kept_axes(result, a, axes) if keepdims else result)


def with_kept_axes(result: Tensor, a: Tensor, axes: tuple[int, ...]) -> Tensor:
    """A reduction of `a`, with the `axes` put back as by `keepdims`."""
    return result.reshape(reduced_shape(a, axes)).copy() if axes else result


def extreme_values(dtype: DType) -> tuple[float, float]:
    """The least and the greatest."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-math.inf, math.inf) if dtype.kind == "f" else (False, True)


def may_be_empty(a: Tensor, axes: tuple[int, ...]) -> bool:
    """Whether one of these axes has a run-time length that can be 0."""
    return builtins.any(isinstance(a._dims[k], Dim) and limits(a._dims[k])[0] < 1 for k in axes)


def with_last(lanes: Tensor, value: float) -> Tensor:
    """One more element in each lane."""
    return np.concatenate([lanes, np.full_like(lanes, value, shape=(*lanes._dims[:-1], 1))], -1)


def largest_size(x: Tensor, axis: Axes) -> Tensor:
    """With the axes kept, and without a derivative. Of no elements it is 0."""
    return max(abs(x.detach()), axis, keepdims=True, initial=0 if may_be_empty(x, axes_of(x, axis)) else None)


def _extremum(kind: type[Max | Min], combine: np.ufunc) -> Callable[..., Tensor]:
    def extremum(
        a: ArrayLike,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        a = as_tensor(a)
        if initial is None:
            if where is not True:
                raise ValueError(message(f"{combine.__name__} has no identity, so where= needs initial="))
            return reduce(kind, a, axis, keepdims)
        if 0 in a._dims:
            return with_initial(np.add, initial, reduce(Sum, a, axis, keepdims))
        loser = extreme_values(a.dtype)[0 if kind is Max else 1]
        a, axes = masked(a, where, loser), axes_of(a, axis)
        if not may_be_empty(a, axes):
            return with_initial(combine, initial, reduce(kind, a, axis, keepdims))
        best = reduce(kind, with_last(as_lanes(a, axes), loser), -1, keepdims=False)
        return with_initial(combine, initial, with_kept_axes(best, a, axes) if keepdims else best)

    return extremum


max = implements(np.max, np.amax, calls_method=True)(_extremum(Max, np.maximum))
min = implements(np.min, np.amin, calls_method=True)(_extremum(Min, np.minimum))

#: A complex number is true unless it is zero.
_OF_TRUTHS = FromReal(lambda function, real: lambda a, *args, **kwargs: function(as_tensor(a) != 0, *args, **kwargs))


@implements(np.any, complex=_OF_TRUTHS, calls_method=True)
def any(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    return reduce(Sum, masked(as_tensor(a), where, 0), axis, keepdims, BOOL)


@implements(np.all, complex=_OF_TRUTHS, calls_method=True)
def all(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    return ~any(np.logical_not(a), axis, keepdims=keepdims, where=where)


@piecewise_constant(np.count_nonzero, complex=SAME)
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return sum(as_tensor(a) != 0, axis, keepdims=keepdims)


def _position(function: Implementation, kind: type[Max | Min]) -> None:
    """As in NumPy, a NaN wins, and so does the first of several winners."""

    @piecewise_constant(function, calls_method=True)
    def position(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        a = as_tensor(a)
        axes = axes_of(a, None if axis is None else operator.index(axis))
        searched = [n if k in axes else 1 for k, n in enumerate(a._dims)]
        if 0 in searched:
            raise ValueError(message(f"attempt to get {function.__name__} of an empty sequence"))
        wins = (a == reduce(kind, a, axes, keepdims=True)) | np.isnan(a)
        count = math.prod(searched)
        positions = new_result(apply_at_lengths(Arange(0, 1, count), (), None))  # NumPy's would take memory
        return min(np.where(wins, positions.reshape(searched), bound(count)), axes, keepdims=keepdims)


_position(np.argmax, Max)
_position(np.argmin, Min)


# Running sums and products


def _running(op: Op, a: ArrayLike, axis: int | None, dtype: DTypeLike) -> Tensor:
    a = as_tensor(a)
    return along_lanes(op, a.ravel() if a.ndim == 0 else a, axis, accumulator(a, dtype))


@implements(np.cumsum, complex=by_parts(), calls_method=True)
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    return _running(Cumsum(), a, axis, dtype)


def _complex_cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """Each step doubles the number of factors that an element has."""
    a = _as_factors(a, dtype)
    a = a.flatten() if axis is None or a.ndim == 0 else a.copy("K")
    axis, reach = normalize_axis_index(axis or 0, a.ndim), 1
    while reach < a.shape[axis]:
        head, earlier, later = (along(a, axis, key) for key in (slice(reach), slice(-reach), slice(reach, None)))
        a, reach = np.concatenate([head, earlier * later], axis), 2 * reach
    return a


@implements(np.cumprod, complex=_complex_cumprod, calls_method=True)
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    return _running(Accumulate(multiply), a, axis, dtype)


def _from_identity(
    op: Op, identity: int, x: ArrayLike, axis: int | None, dtype: DTypeLike, include_initial: bool
) -> Tensor:
    if axis is None and np.ndim(x) > 1:
        raise ValueError(message("For arrays which have more than one dimension ``axis`` argument is required."))
    result = _running(op, x, axis, dtype)
    if not include_initial:
        return result
    axis = normalize_axis_index(axis or 0, result.ndim)
    return np.concatenate([np.full_like(result, identity, shape=reduced_shape(result, (axis,))), result], axis)


@implements(np.cumulative_sum, complex=by_parts())
def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> Tensor:
    return _from_identity(Cumsum(), 0, x, axis, dtype, include_initial)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> Tensor:
    return _from_identity(Accumulate(multiply), 1, x, axis, dtype, include_initial)
