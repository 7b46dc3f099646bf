"""The namespace of the array API standard for Tensors: NumPy's, except that what it makes are Tensors too."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.backward import tensor
from numtape.array.convert import as_tensor, holds_tensor
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import DTypeLike
from numtape.ops.special import ufuncs


def asarray(obj: Any, /, *, dtype: DTypeLike = None, device: str | None = None, copy: bool | None = None) -> Tensor:
    if not holds_tensor(obj):
        return tensor(obj, dtype=dtype, device=device)
    array = as_tensor(obj)
    array = (array[...] if isinstance(array, Scalar) else array).astype(dtype or array.dtype, copy=bool(copy))
    return array if device is None else array.to(device)


def full(shape: Any, fill_value: Any, *, dtype: DTypeLike = None, device: str | None = None) -> Tensor:
    return np.broadcast_to(asarray(fill_value, dtype=dtype, device=device), shape).copy()


def _making_tensors(make: Any) -> Callable[..., Tensor]:
    @functools.wraps(make)
    def made(*args: object, device: str | None = None, **kwargs: object) -> Tensor:
        return asarray(make(*args, **kwargs), device=device)

    return made


zeros = empty = _making_tensors(np.zeros)
ones, eye = _making_tensors(np.ones), _making_tensors(np.eye)
arange, linspace = _making_tensors(np.arange), _making_tensors(np.linspace)
#: SciPy looks here for a library's own special functions.
special = ufuncs


def __getattr__(name: str) -> Any:
    return getattr(np, name)
