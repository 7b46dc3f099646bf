"""What the code around a call does with arrays. Numba compiles it."""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable


def copy_into(target: Any, source: Any) -> None:
    """Numba takes seconds to compile `target[...] = source`, for the sake of its error message."""
    for index in np.ndindex(target.shape):
        target[index] = source[index]


def are_apart(a: Any, b: Any) -> Any:
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    return a_high <= b_low or b_high <= a_low


def _span(array: Any) -> Any:
    low = high = numba.int64(array.ctypes.data)
    for extent, stride in zip((1,) + array.shape, (0,) + array.strides):  # noqa: B905, RUF005 (Numba has neither)
        low, high = low + min(stride, 0) * (extent - 1), high + max(stride, 0) * (extent - 1)
    return low, high + array.itemsize


for _function in (copy_into, are_apart, _span):
    register_jitable(_function)
