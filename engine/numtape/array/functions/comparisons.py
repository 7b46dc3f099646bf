"""Comparisons of whole arrays, and within a tolerance."""

import math
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.functions.common import as_array
from numtape.array.functions.guards import when_traced


@when_traced(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = as_tensor(a), as_tensor(b)
    y = y * 1.0 if y._weak else y.astype(np.result_type(y, 1.0), copy=False)
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@when_traced(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@when_traced(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = as_array(a1), as_array(a2)
    return x.shape == y.shape and np.all((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y)


@when_traced(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = as_array(a1), as_array(a2)
    fits = all(n == m or 1 in (n, m) for n, m in zip(x.shape[::-1], y.shape[::-1], strict=False))
    return fits and np.all(x == y)


when_traced(np.isposinf)(lambda x: as_tensor(x) == math.inf)
when_traced(np.isneginf)(lambda x: as_tensor(x) == -math.inf)
