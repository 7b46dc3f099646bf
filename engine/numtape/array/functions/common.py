"""Small steps that several families of functions share."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import cell_of, elementwise_order, new_array
from numtape.array.dispatch import with_numpy
from numtape.array.tensor import Tensor
from numtape.array.types import ShapeLike
from numtape.ir import DType, Op, Shape
from numtape.ops.linear import Transpose
from numtape.tape.record import apply, duplicate

#: The default of an argument for which None is a value.
MISSING: Any = object()


def with_ndim(a: Tensor, ndim: int) -> Tensor:
    """A view with axes of length 1 in front, so that it has at least `ndim`."""
    return a[(*[None] * (ndim - a.ndim), ...)]


def known(value: object, what: str) -> Any:
    """An argument that decides a shape or a layout, as plain data. Raises if it is traced."""
    return with_numpy(lambda plain: plain, what, (value,), {})


def as_shape(shape: ShapeLike | Iterable[SupportsIndex]) -> Shape:
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


# Ops work along the last axis. A lane is one such row of an array.


def as_lanes(a: Tensor, axes: Sequence[int]) -> Tensor:
    """`a` with these axes merged into its last."""
    others = [k for k in range(a.ndim) if k not in axes]
    return a.transpose([*others, *axes]).reshape(*[a.shape[k] for k in others], math.prod(a.shape[k] for k in axes))


def along_lanes(op: Op, a: Tensor, axis: int | None, dtype: DType | None = None) -> Tensor:
    """Apply an op that keeps the shape along one axis, or with None along the flattened array."""
    if axis is None:
        a, axis = a.ravel(), 0
    axis, order = normalize_axis_index(axis, a.ndim), elementwise_order([a], a.shape)
    if axis == a.ndim - 1:
        return new_array(apply(op, cell_of(a, dtype)), order)
    axes = (*[k for k in range(a.ndim) if k != axis], axis)
    # Only a Tensor's own view knows its storage's version, which a derivative that saves it must check.
    lanes = cell_of(a.transpose(axes), dtype)
    # The copy separates the result from the value that a derivative may have saved.
    return new_array(duplicate(apply(Transpose(axes).inverse, apply(op, lanes))), order)
