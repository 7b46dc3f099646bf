"""Most ops of most programs: arithmetic on floats of one dtype, and the functions of one float.

Nothing is promoted, weak, complex or labelled, so these go past the tests in `calls.py`.
"""

import functools
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_array
from numtape.array.functions.products import matmul
from numtape.array.parameter import Parameter
from numtape.array.tensor import Scalar, Tensor
from numtape.array.ufuncs.calls import POWERS
from numtape.ir import DType, Op
from numtape.ops.elementwise import UFUNCS
from numtape.tape import apply

_OPS = {ufunc: UFUNCS[ufunc] for ufunc in (np.add, np.subtract, np.multiply, np.divide)}
_TENSORS = frozenset([Tensor, Scalar, Parameter])


def binary(ufunc: np.ufunc, a: Any, b: Any) -> Tensor | None:
    """`ufunc(a, b)`, or None if this is not such a case."""
    tensor, other = (a, b) if type(a) in _TENSORS else (b, a)
    if type(tensor) not in _TENSORS or tensor._weak or (dtype := tensor._storage.type.dtype).kind != "f":
        return None
    kind = type(other)
    is_array = kind in _TENSORS or kind is np.ndarray
    if not (other.dtype == dtype if is_array else kind is float or kind is int or kind is dtype.type):
        return None
    if ufunc not in _OPS:
        if ufunc is np.power and type(b) in (int, float) and b in POWERS:
            return unary(POWERS[b], a)
        return matmul(as_tensor(a), as_tensor(b)) if ufunc is np.matmul and is_array else None
    if kind is np.ndarray:
        a, b = as_tensor(a), as_tensor(b)
    result = apply(_OPS[ufunc], cell_of(a, dtype), cell_of(b, dtype))
    shape = result.type.shape
    return new_array(result, elementwise_order((a, b), shape)) if shape else Scalar(result)


def unary(ufunc: np.ufunc, a: Any) -> Tensor | None:
    """`ufunc(a)`, or None if this is not such a case."""
    if type(a) not in _TENSORS or a._weak or (op := _op_on(ufunc, a._storage.type.dtype)) is None:
        return None
    result = apply(op, a._cell())
    shape = result.type.shape
    return new_array(result, elementwise_order((a,), shape)) if shape else Scalar(result)


@functools.lru_cache(maxsize=1024)
def _op_on(ufunc: np.ufunc, dtype: DType) -> Op | None:
    return UFUNCS.get(ufunc) if dtype.kind == "f" and f"{dtype.char}->{dtype.char}" in ufunc.types else None
