"""How `scipy.linalg` takes its arguments, and which dtype it answers in."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, holds_tensor
from numtape.array.functions.decomposing import in_float64, real
from numtape.array.functions.guards import checked
from numtape.array.registry import F
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ir import DType
from numtape.ops.linalg.lapack import scipy_linalg
from numtape_kernels.scalar import FLOAT32, FLOAT64


def for_tensors(ours: F) -> F:
    """Leave a call that has no Tensor to SciPy's function of the same name."""

    @functools.wraps(ours)
    def either(*args: Any, **kwargs: Any) -> Any:
        is_ours = holds_tensor([*args, *kwargs.values()])
        return (ours if is_ours else getattr(scipy_linalg(), ours.__name__))(*args, **kwargs)

    return cast(F, either)


def as_finite(value: Any, check_finite: bool) -> Any:
    tensor = as_tensor(value)
    if check_finite and isinstance(tensor, Complex):
        return Complex(as_finite(tensor._pairs, check_finite))
    if not (check_finite and tensor.dtype.kind == "f"):
        return tensor
    return checked(tensor, np.isfinite(tensor), "array must not contain infs or NaNs")


def square(value: Any, check_finite: bool) -> Any:
    """A stack of square matrices, in float64."""
    a = in_float64(as_finite(value, check_finite))
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(message(f"expected a square matrix, not the shape {a.shape}"))
    return a


def solved(solver: Callable[[Tensor], Any], a: Tensor, b: Any, check_finite: bool) -> Any:
    """Apply a solver for matrices to `b`, which may be a vector, and needs a row for each column of `a`."""
    b = in_float64(as_finite(b, check_finite))
    if b.shape[-2:][:1] != a.shape[-1:]:
        raise ValueError(message(f"shapes of a {a.shape} and b {b.shape} are incompatible"))
    return solver(b[:, None])[..., 0] if b.ndim == 1 else solver(b)


def lapack_dtype(*values: Any) -> DType:
    """Most of SciPy's functions answer in float32 if that holds every operand, as it does small integers."""
    return FLOAT32 if all(np.can_cast(real(value).dtype, FLOAT32) for value in values) else FLOAT64
