"""Small steps that several families of functions share."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeVar, Unpack, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import cell_of, compute, elementwise_order, new_array
from numtape.array.dispatch import qualified_name, with_numpy
from numtape.array.escape import current_cell, is_traced
from numtape.array.lengths import as_length
from numtape.array.registry import F, Implementation, Slots, define, entry_with
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, ShapeLike
from numtape.errors import message
from numtape.ir import DType, Op, Shape
from numtape.ops.linear import Transpose
from numtape.ops.require import Require
from numtape.tape import apply, duplicate, open_scopes

#: The default of an argument for which None is a value.
MISSING: Any = object()
_Value = TypeVar("_Value", bound=ArrayLike)


def with_ndim(a: Tensor, ndim: int) -> Tensor:
    """A view with axes of length 1 in front, so that it has at least `ndim`."""
    return a[(*[None] * (ndim - a.ndim), ...)]


def static_value(value: object, what: str) -> Any:
    """An argument that decides a shape or a layout, as plain data. Raises if it is traced."""
    return with_numpy(lambda plain: plain, what, (value,), {})


def as_shape(shape: ShapeLike | Iterable[SupportsIndex]) -> Shape:
    return tuple(map(as_length, shape)) if np.iterable(shape) else (as_length(shape),)


def as_ints(values: ShapeLike | Iterable[SupportsIndex]) -> tuple[int, ...]:
    return tuple(map(operator.index, values)) if np.iterable(values) else (operator.index(values),)


# Ops work along the last axis. A lane is one such row of an array.


def as_lanes(a: Tensor, axes: Sequence[int]) -> Tensor:
    """`a` with these axes merged into its last."""
    others = [k for k in range(a.ndim) if k not in axes]
    return a.transpose([*others, *axes]).reshape([*[a._dims[k] for k in others], math.prod(a._dims[k] for k in axes)])


def along_lanes(op: Op, a: Tensor, axis: int | None, dtype: DType | None = None) -> Tensor:
    """Apply an op that keeps the shape along one axis, or with None along the flattened array."""
    if axis is None:
        a, axis = a.ravel(), 0
    axis, order = normalize_axis_index(axis, a.ndim), elementwise_order([a], a._dims)
    if axis == a.ndim - 1:
        return new_array(apply(op, cell_of(a, dtype)), order)
    axes = (*[k for k in range(a.ndim) if k != axis], axis)
    # Only a Tensor's own view knows its storage's version, which a derivative that saves it must check.
    lanes = cell_of(a.transpose(axes), dtype)
    # The copy separates the result from the value that a derivative may have saved.
    return new_array(duplicate(apply(Transpose(axes).inverse, apply(op, lanes))), order)


# For the functions that behave otherwise, or check their input later, when a value is traced.


def is_tracked(value: object) -> bool:
    """Whether it is traced or differentiated."""
    return isinstance(value, Tensor) and bool(open_scopes(current_cell(value)))


def _holds(test: Callable[[object], bool], value: Any) -> bool:
    return any(_holds(test, x) for x in value) if type(value) in (list, tuple) else test(value)


def _only_if(test: Callable[[object], bool], function: Implementation, slots: Mapping[str, object]) -> Callable[[F], F]:
    """Like `implements`, but NumPy makes the call unless some argument passes the test."""

    def decorate(ours: F) -> F:
        @functools.wraps(ours)
        def either(*args: object, **options: object) -> object:
            if _holds(test, (*args, *options.values())):
                return ours(*args, **options)
            return with_numpy(function, qualified_name(function), args, options)

        define(entry_with(function, either, slots), function)
        return cast(F, either)

    return decorate


def piecewise_constant(function: Implementation, **slots: Unpack[Slots]) -> Callable[[F], F]:
    """Like `implements`, for a result without a derivative. NumPy computes it whenever all the data is there."""
    return _only_if(is_traced, function, {**slots, "is_piecewise_constant": True})


def when_tracked(function: Implementation, **slots: Unpack[Slots]) -> Callable[[F], F]:
    """Like `implements`, for a function that is left to NumPy unless a value is traced or differentiated."""
    return _only_if(is_tracked, function, slots)


def checked(value: _Value, condition: ArrayLike, text: str) -> _Value | Tensor:
    """`value`. Unless all of `condition` holds, it raises ValueError: at once, or if that is traced when it is used."""
    holds = np.all(condition)
    if is_traced(holds):
        return np.where(compute(Require(ValueError, text), holds, holds), value, False)
    if not holds:
        raise ValueError(message(text))
    return value
