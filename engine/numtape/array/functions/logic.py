"""Logical ufuncs, tests of elements and of dtypes, and comparisons of whole arrays."""

import math

import numpy as np

from numtape.array.convert import as_array, as_tensor
from numtape.array.functions.common import piecewise_constant
from numtape.array.functions.complex_formulas import is_zero
from numtape.array.registry import SAME, FromReal, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike


def _truth(x: Tensor) -> Tensor:
    return x.astype(bool, copy=False)


#: A complex number is true unless it is zero.
_OF_TRUTHS = FromReal(lambda ufunc, real: lambda *operands: ufunc(*[~is_zero(z) for z in operands]))

implements(np.logical_and, complex=_OF_TRUTHS)(lambda x, y: _truth(x) & _truth(y))
implements(np.logical_or, complex=_OF_TRUTHS)(lambda x, y: _truth(x) | _truth(y))
implements(np.logical_xor, complex=_OF_TRUTHS)(lambda x, y: _truth(x) ^ _truth(y))
implements(np.logical_not, complex=_OF_TRUTHS)(lambda x: ~_truth(x))

implements(np.iscomplex, complex=SAME)(lambda x: np.imag(x) != 0)
implements(np.isreal, complex=SAME)(lambda x: np.imag(x) == 0)
implements(np.iscomplexobj, complex=lambda x: True)(lambda x: False)
implements(np.isrealobj, complex=lambda x: False)(lambda x: True)


@piecewise_constant(np.isclose, complex=SAME)
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float | Tensor = 1e-5, atol: float | Tensor = 1e-8, equal_nan: bool = False
) -> Tensor:
    x, y = as_tensor(a), as_tensor(b)
    y = y * 1.0 if y._weak else y.astype(np.result_type(y, 1.0), copy=False)
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@piecewise_constant(np.allclose, complex=SAME)
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float | Tensor = 1e-5, atol: float | Tensor = 1e-8, equal_nan: bool = False
) -> Tensor:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@piecewise_constant(np.array_equal, complex=SAME)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool | Tensor:
    x, y = as_array(a1), as_array(a2)
    return x.shape == y.shape and np.all((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y)


@piecewise_constant(np.array_equiv)
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool | Tensor:
    x, y = as_array(a1), as_array(a2)
    fits = all(n == m or 1 in (n, m) for n, m in zip(x.shape[::-1], y.shape[::-1], strict=False))
    return fits and np.all(x == y)


piecewise_constant(np.isposinf, calls_method=True)(lambda x: as_tensor(x) == math.inf)
piecewise_constant(np.isneginf, calls_method=True)(lambda x: as_tensor(x) == -math.inf)
