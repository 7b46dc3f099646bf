"""New arrays whose lengths are traced. Each gives NotImplemented unless the lengths have known limits."""

import math

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.keys import is_traced
from numtape.array.ragged import integers
from numtape.array.ragged.array import assemble, fixes_lengths
from numtape.array.ragged.axes import Axis, Span, extent_of
from numtape.array.ragged.integers import Integer, as_integer, limits, maximum, require
from numtape.array.types import ArrayLike, DTypeLike

#: Limits that allow more elements than this are too loose to allocate by.
_MOST_ELEMENTS = 2**24


def _axis(length: Integer) -> Axis:
    if not is_traced(length := as_integer(length)) or fixes_lengths():
        return int(length)
    least, greatest = limits(length)
    if least < 0:
        length = require(length >= 0, maximum(length, 0), ValueError, "negative dimensions are not allowed")
    return Span(max(greatest, 1), 0, length)


def full(
    shape: Integer | tuple[Integer, ...] | list[Integer], fill_value: ArrayLike, dtype: DTypeLike = None
) -> object:
    axes = list(map(_axis, shape if isinstance(shape, tuple | list) else [shape]))
    extents = tuple(map(extent_of, axes))
    if math.prod(extents) > _MOST_ELEMENTS or np.ndim(fill_value):
        return NotImplemented
    value = as_tensor(fill_value)
    return assemble(np.full_like(value, value, dtype, "C", shape=extents), axes)


def eye(N: Integer, M: Integer | None = None, k: Integer = 0, dtype: DTypeLike = float) -> object:
    rows = _axis(N)
    columns = rows if M is None else _axis(M)
    if extent_of(rows) * extent_of(columns) > _MOST_ELEMENTS:
        return NotImplemented
    is_one = integers.arange(extent_of(rows))[:, None] + k == integers.arange(extent_of(columns))
    return assemble(is_one.astype(dtype), [rows, columns])


def arange(start: Integer, stop: Integer | None = None, step: object = 1, dtype: DTypeLike = None) -> object:
    start, stop = (0, start) if stop is None else (start, stop)
    if type(step) is not int or step == 0 or any(as_tensor(x).dtype.kind not in "iu" for x in (start, stop)):
        return NotImplemented
    start, stop = as_integer(start), as_integer(stop)
    constant = integers.difference(stop, start)
    distance = stop - start if constant is None else constant
    axis = _axis(maximum(distance if step == 1 else -(-distance // step), 0))
    if extent_of(axis) > _MOST_ELEMENTS:
        return NotImplemented
    return assemble((start + step * integers.arange(extent_of(axis))).astype(dtype or np.int64), [axis])
