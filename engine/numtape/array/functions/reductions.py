"""Reductions, and running sums and products."""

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
from numtape.array.ragged.array import MaybeRagged, Ragged, assemble, filled, refusal, valid
from numtape.array.ragged.axes import Span
from numtape.array.registry import SAME, FromReal, Implementation, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes, DTypeLike
from numtape.errors import message
from numtape.ir import DType, Op, Shape
from numtape.ops.arithmetic import multiply
from numtape.ops.cumulative import Accumulate, Cumsum
from numtape.ops.extrema import Max, Min
from numtape.ops.indices import Arange
from numtape.ops.linear import Reshape, Sum
from numtape.ops.prod import Prod
from numtape.tape import apply, context, duplicate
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
    return tuple([1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes])


def reduce(kind: type[Sum | Max | Min], a: Tensor, axis: Axes, keepdims: bool, dtype: DType | None = None) -> Tensor:
    axes = axes_of(a, axis)
    result = apply(kind(axes), cell_of(a, dtype))
    shape = a.shape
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
    return np.broadcast_to(mask.astype(BOOL, copy=False), a.shape)


def masked(a: Tensor, where: ArrayLike, filler: float) -> Tensor:
    """`a`, with `filler` for the elements that `where` leaves out."""
    return a if where is True else np.where(as_mask(where, a), a, a.dtype.type(filler))


def as_initial(initial: ArrayLike, dtype: DType) -> Tensor:
    if np.ndim(initial):
        raise ValueError(message("initial= must be a scalar"))
    return as_dtype(initial, dtype)


def with_initial(combine: np.ufunc, initial: ArrayLike | None, result: Tensor) -> Tensor:
    return result if initial is None else combine(as_initial(initial, result.dtype), result)


def with_remaining_axes(a: Ragged, result: Tensor, axis: Axes, keepdims: bool) -> MaybeRagged:
    """`result`, a reduction of the padded Tensor, with those axes of `a` that are left."""
    gone = axes_of(a.padded, axis)
    return assemble(result, [1 if k in gone else x for k, x in enumerate(a.axes) if keepdims or k not in gone])


def _ragged_reduction(function: Implementation, identity: int) -> Callable[..., MaybeRagged]:
    """The padding is filled with the value that changes nothing."""

    def reduction(a: Ragged, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> MaybeRagged:
        options = {} if dtype is None else {"dtype": dtype}
        return with_remaining_axes(a, function(filled(a, identity), axis, keepdims=keepdims, **options), axis, keepdims)

    return reduction


@implements(
    np.sum,
    complex=by_parts("a", "initial"),
    ragged=_ragged_reduction(np.sum, 0),
    ragged_complex=True,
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


@implements(
    np.prod, complex=_complex_prod, ragged=_ragged_reduction(np.prod, 1), ragged_complex=True, calls_method=True
)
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
    if factors.shape[-1] in (2, 3):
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
        if a.size == 0:
            return with_initial(np.add, initial, reduce(Sum, a, axis, keepdims))
        loser = extreme_values(a.dtype)[0 if kind is Max else 1]
        return with_initial(combine, initial, reduce(kind, masked(a, where, loser), axis, keepdims))

    return extremum


def _ragged_extremum(kind: type[Max | Min]) -> Callable[..., MaybeRagged]:
    is_max = kind is Max

    def extremum(a: Ragged, axis: Axes = None, *, keepdims: bool = False) -> MaybeRagged:
        text = f"zero-size array to reduction operation {'maximum' if is_max else 'minimum'} which has no identity"
        gone = axes_of(a.padded, axis)
        axes = [
            x if k not in gone or isinstance(x, int) else x.requiring(x.length() > 0, text)
            for k, x in enumerate(a.axes)
        ]
        padding = extreme_values(a.dtype)[0 if is_max else 1]
        result = reduce(kind, filled(Ragged(a.padded, axes), padding), axis, keepdims)
        if a.dtype.kind == "f":
            # An infinite or NaN result ties with the padding. Scaling it returns the padding's shares of the gradient.
            counted = np.sum(np.broadcast_to(valid(a.axes), a.padded.shape), axis, keepdims=keepdims)
            scale = math.prod(a.padded.shape[k] for k in gone) / np.maximum(counted, 1)
            result = result * np.where(result > padding if is_max else result < padding, 1, scale).astype(a.dtype)
        return with_remaining_axes(a, result, axis, keepdims)

    return extremum


max = implements(np.max, np.amax, ragged=_ragged_extremum(Max), calls_method=True)(_extremum(Max, np.maximum))
min = implements(np.min, np.amin, ragged=_ragged_extremum(Min), calls_method=True)(_extremum(Min, np.minimum))

#: A complex number is true unless it is zero.
_OF_TRUTHS = FromReal(lambda function, real: lambda a, *args, **kwargs: function(as_tensor(a) != 0, *args, **kwargs))


@implements(np.any, complex=_OF_TRUTHS, ragged=_ragged_reduction(np.any, 0), calls_method=True)
def any(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    return reduce(Sum, masked(as_tensor(a), where, 0), axis, keepdims, BOOL)


@implements(np.all, complex=_OF_TRUTHS, ragged=_ragged_reduction(np.all, 1), calls_method=True)
def all(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    return ~any(np.logical_not(a), axis, keepdims=keepdims, where=where)


@piecewise_constant(np.count_nonzero, complex=SAME, ragged=lambda a, axis=None: np.sum(a != 0, axis))
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return sum(as_tensor(a) != 0, axis, keepdims=keepdims)


def _position(function: Implementation, kind: type[Max | Min]) -> None:
    """As in NumPy, a NaN wins, and so does the first of several winners."""

    def ragged(a: Ragged) -> Tensor:
        span = a.axes[0]
        if a.ndim > 1 or not isinstance(span, Span):
            remedy = "Use np.where(mask, x, -np.inf) or np.inf."
            raise refusal("argmax or argmin, except of a slice of a vector,", remedy)
        best = a.max() if kind is Max else a.min()
        return np.argmax(valid(a.axes) & ((a.padded == best) | np.isnan(a.padded))) - span.low

    @piecewise_constant(function, ragged=ragged, calls_method=True)
    def position(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        a = as_tensor(a)
        axes = axes_of(a, None if axis is None else operator.index(axis))
        searched = [n if k in axes else 1 for k, n in enumerate(a.shape)]
        if 0 in searched:
            raise ValueError(message(f"attempt to get {function.__name__} of an empty sequence"))
        wins = (a == reduce(kind, a, axes, keepdims=True)) | np.isnan(a)
        count = math.prod(searched)
        assert context.staging is not None
        positions = new_result(context.staging.nullary(Arange(0, 1, count)))  # NumPy's would take memory
        return min(np.where(wins, positions.reshape(searched), count), axes, keepdims=keepdims)


_position(np.argmax, Max)
_position(np.argmin, Min)


# Running sums and products


def _running(op: Op, a: ArrayLike, axis: int | None, dtype: DTypeLike) -> Tensor:
    a = as_tensor(a)
    return along_lanes(op, a.ravel() if a.ndim == 0 else a, axis, accumulator(a, dtype))


def _ragged_running(function: Implementation, identity: int) -> Callable[..., Ragged]:
    def running(a: Ragged, axis: int | None = None, dtype: DTypeLike = None) -> Ragged:
        if axis is None and a.ndim > 1:
            raise refusal(f"numpy.{function.__name__} without an axis", "Pass the axis.")
        return Ragged(function(filled(a, identity), axis, dtype), a.axes)

    return running


@implements(np.cumsum, complex=by_parts(), ragged=_ragged_running(np.cumsum, 0), calls_method=True)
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


@implements(np.cumprod, complex=_complex_cumprod, ragged=_ragged_running(np.cumprod, 1), calls_method=True)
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
    edge = [1 if k == axis else n for k, n in enumerate(result.shape)]
    return np.concatenate([np.full(edge, identity, result.dtype), result], axis)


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
