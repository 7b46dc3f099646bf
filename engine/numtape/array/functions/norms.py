"""Norms and condition numbers. A norm has slope 0 at 0, and is scaled so that nothing overflows on the way."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import implements
from numtape.array.functions.common import scalar_if_0d
from numtape.array.functions.decomposing import matrices, rounded
from numtape.array.functions.spectra import svdvals
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.length import Length, safe_scale
from numtape.ops.linalg import SolveOrNan


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (ord is None and (axis is None or len(axes) in (1, 2))) or (ord in ("f", "fro") and len(axes) == 2):
        result = _vector_norm(x, 2, axes)
    elif len(axes) == 1:
        result = _vector_norm(x, ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(x, ord, *axes)
    else:
        raise ValueError(message("Improper number of dimensions to norm."))
    return _finished(result, axes, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = _inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return _finished(_vector_norm(x, 2 if ord is None else ord, axes), axes, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Tensor, p: Any = None) -> Any:
    by_singular_values = p in (None, 2, -2)
    a = matrices(x, square=not by_singular_values)
    if 0 in a.shape[-2:]:
        raise np.linalg.LinAlgError(message("cond is not defined on empty arrays"))
    with np.errstate(all="ignore"):
        if by_singular_values:
            s = svdvals(x)
            ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            inverse = compute(SolveOrNan(), a, np.eye(a.shape[-1]))
            ratio = rounded(matrix_norm(a, ord=p) * matrix_norm(inverse, ord=p), x)
    is_singular = np.isnan(ratio) & ~np.any(np.isnan(a), (-2, -1))
    return scalar_if_0d(np.where(is_singular, math.inf, ratio))


def _inexact(x: Any) -> Any:
    x = as_tensor(x)
    return x if x.dtype.kind == "f" else x.astype(float)


def _finished(result: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    return scalar_if_0d(result if keepdims else np.squeeze(result, axes))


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
        scaled = x * scale
        return compute(Length(), np.sum(np.square(scaled), axes, keepdims=True), scaled) / scale
    unit = np.where((dominant > 0) & np.isfinite(dominant), dominant, 1)
    at_kink = extremum(abs(x), axes, keepdims=True)
    total = np.sum((abs(x) / unit) ** order, axes, keepdims=True)
    return np.where(dominant == 0, at_kink, unit * np.where(dominant == 0, 1, total) ** (1 / order))


def _matrix_norm(x: Any, order: Any, rows: int, columns: int) -> Any:
    if order in (2, -2, "nuc"):
        s = svdvals(np.moveaxis(x, (rows, columns), (-2, -1)))
        of_values = _vector_norm(s, 1 if order == "nuc" else order * math.inf, (s.ndim - 1,))
        return np.expand_dims(of_values[..., 0], (rows, columns))
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError(message("Invalid norm order for matrices."))
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    return _vector_norm(_vector_norm(x, 1, (summed,)), math.copysign(math.inf, order), (compared,))
