"""Norms and condition numbers. A norm has slope 0 at 0, and is scaled so that nothing overflows on the way."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.complex.convert import as_complex
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, compute, scalar_if_0d
from numtape.array.functions.decomposing import matrices, rounded
from numtape.array.functions.reductions import largest_size, may_be_empty
from numtape.array.functions.spectra import complex_svdvals, svdvals
from numtape.array.lengths import eye
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, Axes
from numtape.errors import message
from numtape.ops.length import Length, safe_scale
from numtape.ops.linalg import SolveOrNan

#: By the number of axes, the orders that mean the root of the sum of the squares.
_EUCLIDEAN = {1: (None, 2), 2: (None, "f", "fro")}


def _complex_norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    x = as_complex(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (ord is None and axis is None) or ord in _EUCLIDEAN.get(len(axes), ()):
        return _complex_vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) != 2 or ord not in (2, -2, "nuc"):
        return np.linalg.norm(abs(x), ord, axis, keepdims)
    values = complex_svdvals(np.moveaxis(x, axes, (-2, -1)))
    result = np.linalg.norm(values, 1 if ord == "nuc" else ord * np.inf, -1)
    return np.expand_dims(result, axes) if keepdims else result


@implements(np.linalg.norm, complex=_complex_norm)
def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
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


def _complex_vector_norm(x: Complex, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    if ord not in (None, 2):
        return vector_norm(abs(x), axis=axis, keepdims=keepdims, ord=ord)
    # The norm of the absolute values would lose the curvature in elements that are zero.
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    length = np.linalg.vector_norm(x._pairs, axis=(*axes, x.ndim), keepdims=keepdims)
    return length[..., 0][()] if keepdims else length


@implements(np.linalg.vector_norm, complex=_complex_vector_norm)
def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    x = _inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return _finished(_vector_norm(x, 2 if ord is None else ord, axes), axes, keepdims)


@implements(np.linalg.matrix_norm, complex=SAME)
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    return np.linalg.norm(as_tensor(x), ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Tensor, p: float | str | None = None) -> Tensor:
    by_singular_values = p in (None, 2, -2)
    a = matrices(x, square=not by_singular_values)
    if 0 in a.shape[-2:]:
        raise np.linalg.LinAlgError(message("cond is not defined on empty arrays"))
    with np.errstate(all="ignore"):
        if by_singular_values:
            s = svdvals(x)
            ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            inverse = compute(SolveOrNan(), a, eye(a._dims[-1]))
            ratio = rounded(matrix_norm(a, ord=p) * matrix_norm(inverse, ord=p), x)
    is_singular = np.isnan(ratio) & ~np.any(np.isnan(a), (-2, -1))
    return scalar_if_0d(np.where(is_singular, math.inf, ratio))


def _inexact(x: ArrayLike) -> Tensor:
    x = as_tensor(x)
    return x if x.dtype.kind == "f" else x.astype(float)


def _finished(result: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    return scalar_if_0d(result if keepdims else np.squeeze(result, axes))


def _vector_norm(x: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    """Like `_matrix_norm`, it keeps the reduced axes."""
    if isinstance(order, str):
        raise ValueError(message(f"Invalid norm order {order!r} for vectors"))
    order = float(order)
    if order == 0:
        return np.sum(x != 0, axes, x.dtype, keepdims=True)
    if order == 1 or (0 in x._dims and order > 0):
        return np.sum(abs(x), axes, keepdims=True)
    extremum: Callable[..., Tensor] = np.min
    if order > 0:
        extremum = functools.partial(np.max, initial=0 if may_be_empty(x, axes) else None)
    elif math.isfinite(order) and (0 in x._dims or may_be_empty(x, axes)):
        extremum = functools.partial(np.min, initial=math.inf)
    if math.isinf(order):
        return extremum(abs(x), axes, keepdims=True)
    # A norm is homogeneous, so a scale that is held constant changes none of its derivatives.
    dominant = largest_size(x, axes) if order > 0 else extremum(abs(x.detach()), axes, keepdims=True)
    if order == 2:
        scale = compute(safe_scale, dominant)
        scaled = x * scale
        return compute(Length(), np.sum(np.square(scaled), axes, keepdims=True), scaled) / scale
    unit = np.where((dominant > 0) & np.isfinite(dominant), dominant, 1)
    at_kink = extremum(abs(x), axes, keepdims=True)
    total = np.sum((abs(x) / unit) ** order, axes, keepdims=True)
    return np.where(dominant == 0, at_kink, unit * np.where(dominant == 0, 1, total) ** (1 / order))


def _matrix_norm(x: Tensor, order: Any, rows: int, columns: int) -> Tensor:
    if order in (2, -2, "nuc"):
        s = svdvals(np.moveaxis(x, (rows, columns), (-2, -1)))
        of_values = _vector_norm(s, 1 if order == "nuc" else order * math.inf, (s.ndim - 1,))
        return np.expand_dims(of_values[..., 0], (rows, columns))
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError(message("Invalid norm order for matrices."))
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    return _vector_norm(_vector_norm(x, 1, (summed,)), math.copysign(math.inf, order), (compared,))
