"""What the functions of this package do with their arguments."""

import functools
from typing import Any, cast

import numpy as np

from numtape.array import Tensor
from numtape.array.base import RaggedBase
from numtape.array.convert import as_tensor, compute, holds_tensor, plain_array
from numtape.array.labels import unlabelled
from numtape.array.ragged.alignment import broadcast
from numtape.array.ragged.array import assemble, filled
from numtape.array.registry import F
from numtape.errors import unsupported
from numtape.ir import Op


def array_like(value: Any) -> Any:
    """A Tensor, an array of traced shape, or a plain array. Plain data stays plain, and so do results of it alone."""
    if isinstance(value := unlabelled(value), RaggedBase):
        return value
    array = as_tensor(value) if holds_tensor(value) else plain_array(value)
    if array.dtype.kind == "c":
        raise unsupported("complex arguments to this SciPy function")
    return array


def floats(value: Any, dtype: Any = np.float64) -> Any:
    array = array_like(value)
    is_weak = isinstance(array, Tensor) and array._weak
    return array.astype(dtype) if is_weak or array.dtype != dtype else array


def applied(op: Op, *operands: Any) -> Any:
    """An elementwise op that has no ufunc, on operands from `floats`."""
    if any(isinstance(x, RaggedBase) for x in operands):
        operands_in_frame, frame = broadcast(operands)
        return assemble(compute(op, *(filled(x, 1) for x in operands_in_frame)), frame)
    return compute(op, *operands) if holds_tensor(operands) else op.evaluate(*operands)


def quiet(function: F) -> F:
    """For a function that computes values and then discards them, of which NumPy should not warn."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return cast(F, call)
