"""Functions that factorize a matrix. As in NumPy, they work in float64 whatever they are given."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, compute
from numtape.array.dispatch import implements
from numtape.array.tensor import Tensor
from numtape.ops.linalg import Cholesky, Slogdet, Solve
from numtape_kernels.scalar import FLOAT32, FLOAT64

#: NumPy gives its named tuple no public name.
_SlogdetResult = type(np.linalg.slogdet(np.empty((0, 0))))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    return _rounded(compute(Solve(), a, b, dtype=FLOAT64), a, b)


@implements(np.linalg.inv)
def inv(a: Tensor) -> Any:
    # What is not square gets a small identity, and then `solve`'s error.
    return solve(a, np.eye(min(a.shape[-2:]) if a.ndim > 1 else 0, dtype=a.dtype))


@implements(np.linalg.cholesky)
def cholesky(a: Tensor, /, *, upper: bool = False) -> Any:
    if upper and a.ndim > 1:
        return cholesky(a.mT).mT.copy()
    return _rounded(compute(Cholesky(), a, dtype=FLOAT64), a)


@implements(np.linalg.slogdet)
def slogdet(a: Tensor) -> Any:
    both = _rounded(compute(Slogdet(), a, dtype=FLOAT64), a)
    return _SlogdetResult(both[0].detach().copy(), both[1].copy())


def _rounded(result: Tensor, *operands: Tensor) -> Any:
    return result.astype(FLOAT32) if all(x.dtype == FLOAT32 for x in operands) else result
