"""Brings the axes that a function works along to the end, where the ops expect them. A lane is one such row."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_array
from numtape.array.tensor import Tensor
from numtape.ir import DType, Op
from numtape.ops.linear import Transpose
from numtape.tape.record import apply, duplicate


def as_lanes(a: Tensor, axes: Sequence[int]) -> Any:
    """`a` with these axes merged into its last."""
    others = [k for k in range(a.ndim) if k not in axes]
    return a.transpose([*others, *axes]).reshape(*[a.shape[k] for k in others], math.prod(a.shape[k] for k in axes))


def along_lanes(op: Op, a: Any, axis: int | None, dtype: DType | None = None) -> Any:
    """Apply an op that keeps the shape along one axis, or with None along the flattened array."""
    if axis is None:
        a, axis = a.ravel(), 0
    axis, order = normalize_axis_index(axis, a.ndim), elementwise_order([a], a.shape)
    if axis == a.ndim - 1:
        return new_array(apply(op, cell_of(a, dtype)), order)
    axes = (*[k for k in range(a.ndim) if k != axis], axis)
    # Only a Tensor's own view knows its storage's version, which a derivative that saves it must check.
    lanes = cell_of(as_tensor(a).transpose(axes), dtype)
    # The copy parts the result from the value that a derivative may have saved.
    return new_array(duplicate(apply(Transpose(axes).inverse, apply(op, lanes))), order)
