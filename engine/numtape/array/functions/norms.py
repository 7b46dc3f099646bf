"""Norms. Each has slope 0 at 0, and is scaled so that neither it nor its derivative overflows on the way."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import implements
from numtape.array.tensor import Tensor
from numtape.errors import message, unsupported
from numtape.ops.length import root, safe_scale


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_tensor(x)
    x = x if x.dtype.kind == "f" else x.astype(float)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (ord is None and (axis is None or len(axes) in (1, 2))) or (ord in ("f", "fro") and len(axes) == 2):
        result = _vector_norm(x, 2, axes)
    elif len(axes) == 1:
        result = _vector_norm(x, ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(x, ord, *axes)
    else:
        raise ValueError(message("Improper number of dimensions to norm."))
    result = result if keepdims else np.squeeze(result, axes)
    return result if result.ndim else result[()]


def _vector_norm(x: Tensor, order: Any, axes: tuple[int, ...]) -> Any:
    """Like `_matrix_norm`, it keeps the reduced axes."""
    if isinstance(order, str):
        raise ValueError(message(f"Invalid norm order {order!r} for vectors"))
    order = float(order)
    if order == 0:
        return np.sum(x != 0, axes, x.dtype, keepdims=True)
    if order == 1 or (x.size == 0 and order > 0):
        return np.sum(abs(x), axes, keepdims=True)
    extremum = np.max if order > 0 else np.min
    if math.isinf(order):
        return extremum(abs(x), axes, keepdims=True)
    # A norm is homogeneous, so a scale that is held constant changes none of its derivatives.
    dominant = extremum(abs(x.detach()), axes, keepdims=True)
    if order == 2:
        scale = compute(safe_scale, dominant)
        return compute(root, np.sum(np.square(x * scale), axes, keepdims=True)) / scale
    unit = np.where((dominant > 0) & np.isfinite(dominant), dominant, 1)
    total = np.sum((abs(x) / unit) ** order, axes, keepdims=True)
    return np.where(dominant == 0, 0, unit * np.where(dominant == 0, 1, total) ** (1 / order))


def _matrix_norm(x: Tensor, order: Any, rows: int, columns: int) -> Any:
    if order in (2, -2, "nuc"):
        raise unsupported(f"the matrix norm of order {order!r}, which needs singular values", 'Use "fro", 1 or inf.')
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError(message("Invalid norm order for matrices."))
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    return _vector_norm(_vector_norm(x, 1, (summed,)), math.copysign(math.inf, order), (compared,))
