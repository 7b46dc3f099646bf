"""Elementwise functions that are not primitives. A ufunc's operands arrive cast to the dtypes of its loop."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_array, result_type
from numtape.array.dispatch import implements, with_numpy
from numtape.array.tensor import Tensor
from numtape.errors import message, unsupported
from numtape.ops import elementwise
from numtape.tape.record import apply
from numtape_kernels.scalar import BOOL

_MISSING: Any = object()


@implements(np.where)
def where(condition: Any, x: Any = _MISSING, y: Any = _MISSING, /) -> Any:
    if x is _MISSING:
        return with_numpy(np.nonzero, "numpy.where with one argument", (condition,), {})
    if y is _MISSING:
        raise ValueError(message("either both or neither of x and y should be given"))
    dtype = result_type(as_tensor(x), as_tensor(y))
    result = apply(elementwise.where, cell_of(condition, BOOL), cell_of(x, dtype), cell_of(y, dtype))
    return new_array(result, elementwise_order((condition, x, y), result.type.shape))


@implements(np.positive, np.conjugate)
def positive(x: Tensor) -> Any:
    return x.copy("K")[()] if x.ndim == 0 else x.copy("K")


@implements(np.reciprocal)
def reciprocal(x: Tensor) -> Any:
    if x.dtype.kind != "f":
        raise unsupported("np.reciprocal of integers", "Write 1 / x.")
    return 1 / x
