"""Most ops of most programs: two floats of one dtype, added, subtracted, multiplied or divided.

Nothing is promoted, weak, complex, ragged or from pandas, so these go past `ufuncs.py` and its questions.
"""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_array
from numtape.array.dispatch import FUNCTIONS, implements
from numtape.array.parameter import Parameter
from numtape.array.tensor import Scalar, Tensor
from numtape.ops.elementwise import UFUNCS
from numtape.tape.record import apply

_OPS = {ufunc: UFUNCS[ufunc] for ufunc in (np.add, np.subtract, np.multiply, np.divide)}
_TENSORS = frozenset([Tensor, Scalar, Parameter])


@implements("arithmetic")
def arithmetic(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """`ufunc(a, b)`, or None if this is not such a case."""
    tensor, other = (a, b) if type(a) in _TENSORS else (b, a)
    if type(tensor) not in _TENSORS or tensor._weak or (dtype := tensor._storage.type.dtype).kind != "f":
        return None
    kind = type(other)
    is_array = kind in _TENSORS or kind is np.ndarray
    if not (other.dtype == dtype if is_array else kind is float or kind is int or kind is dtype.type):
        return None
    if ufunc not in _OPS:
        return FUNCTIONS[ufunc](as_tensor(a), as_tensor(b)) if ufunc is np.matmul and is_array else None
    if kind is np.ndarray:
        a, b = as_tensor(a), as_tensor(b)
    result = apply(_OPS[ufunc], cell_of(a, dtype), cell_of(b, dtype))
    shape = result.type.shape
    return new_array(result, elementwise_order((a, b), shape)) if shape else Scalar(result)
