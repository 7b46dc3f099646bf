"""To a transform, a complex value is a container of one real leaf: its pairs, which have a last axis of 2."""

from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor, holds_tensor
from numtape.array.base import WeakPair
from numtape.array.complex.convert import pairs_of
from numtape.array.complex.tensor import Complex, ComplexScalar
from numtape.array.convert import array_of
from numtape.errors import message
from numtape.ops.pairs import complex_view, pairs_view

#: Among a structure's keys, it tells an array without dimensions from a scalar.
_ARRAY = "0-d array"


def is_complex_data(value: object) -> bool:
    if type(value) is np.ndarray:
        return bool(value.dtype.kind == "c")
    if isinstance(value, Tensor):
        return isinstance(value, Complex)
    if isinstance(value, complex):
        return True
    dtype = getattr(value, "dtype", None) if hasattr(type(value), "__array__") else None
    return isinstance(dtype, np.dtype) and dtype.kind == "c"


def keys_of(value: object) -> tuple[str, ...]:
    return (_ARRAY,) if isinstance(value, np.ndarray | Tensor) and not (value.ndim or isinstance(value, Scalar)) else ()


def leaf_of(value: Any) -> Any:
    """The pairs, which share the value's memory. A real value may stand for a complex one, and None for zero."""
    if value is None:
        return None
    if holds_tensor(value):
        return pairs_of(value)
    if type(value) in (complex, float, int):
        return np.array([value.real, value.imag], float).view(WeakPair)
    data = array_of(value)
    return pairs_view(data if data.dtype.kind == "c" else data + 0j)


def from_leaf(pairs: Any, keys: tuple[str, ...]) -> Any:
    if pairs is None:
        return None
    if pairs.shape[-1:] != (2,):
        raise ValueError(message("a complex scalar has no axis to run along."))
    is_scalar = pairs.ndim == 1 and not keys
    if isinstance(pairs, Tensor):
        return ComplexScalar(pairs) if is_scalar else Complex(pairs)
    if type(pairs) is WeakPair:
        return complex(*pairs)
    return complex_view(pairs)[()] if is_scalar else complex_view(pairs)
