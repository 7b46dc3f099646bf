"""The reductions and scans that mix the real and the imaginary parts."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.complex.convert import as_complex, from_parts, handles
from numtape.array.complex.linear import split
from numtape.array.complexness import is_complex
from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import FUNCTIONS
from numtape.array.functions.common import along
from numtape.array.functions.reductions import axes_of
from numtape.array.tensor import Tensor
from numtape.errors import unsupported
from numtape.ops.length import root


def _cast(a: Any, dtype: Any) -> Any:
    return as_complex(a) if dtype is None else as_tensor(a).astype(dtype, copy=False)


@handles(np.prod)
def _prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    """A tree of products, whose derivative divides by nothing."""
    a = _cast(a if where is True else np.where(where, a, 1), dtype)
    axes = axes_of(a, axis)
    shape = [1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes]
    factors = np.moveaxis(a, axes, range(len(axes))).reshape(math.prod(a.shape[k] for k in axes), *shape)
    while len(factors) > 1:
        half = len(factors) // 2
        paired = factors[:half] * factors[half : 2 * half]
        factors = np.concatenate([paired, factors[-1:]]) if len(factors) % 2 else paired
    return factors[0].copy() if len(factors) else np.ones_like(factors, shape=shape)[()]


@handles(np.cumprod)
def _cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    """Each step doubles the number of factors that an element has."""
    a = _cast(a, dtype)
    a = a.flatten() if axis is None or a.ndim == 0 else a.copy("K")
    axis, reach = normalize_axis_index(axis or 0, a.ndim), 1
    while reach < a.shape[axis]:
        head, earlier, later = (along(a, axis, key) for key in (slice(reach), slice(-reach), slice(reach, None)))
        a, reach = np.concatenate([head, earlier * later], axis), 2 * reach
    return a


@handles(np.std)
def _std(a: Any, *args: Any, **kwargs: Any) -> Tensor:
    return compute(root, np.var(a, *args, **kwargs))


@handles(np.any)
def _any(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.any(as_tensor(a) != 0, *args, **kwargs)


@handles(np.all)
def _all(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.all(as_tensor(a) != 0, *args, **kwargs)


@handles(np.nansum)
def _nansum(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), *args, **kwargs)


@handles(np.nanmean)
def _nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return np.mean(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a) & where)


@handles(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    if is_complex(weights):
        raise unsupported("complex weights in np.average", "Divide the sum of the products by that of the weights.")
    (re, total), (im, _) = (FUNCTIONS[np.average](part, axis, weights, True, keepdims=keepdims) for part in split(a))
    result = from_parts(re, im)
    return (result, total.astype(result.dtype)) if returned else result
