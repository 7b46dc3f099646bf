"""Functions that only move elements, or that subscripts and ufuncs can express."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numtape.array.ragged.array import Ragged, handles, refusal

_ALL = slice(None)


@handles(np.flip)
def _flip(m: Ragged, axis: Any = None) -> Any:
    flipped = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1) if k in flipped else _ALL for k in range(m.ndim))]


handles(np.flipud)(lambda m: m[::-1])
handles(np.fliplr)(lambda m: m[:, ::-1])
handles(np.expand_dims)(lambda a, axis: a[(*[_ALL] * normalize_axis_index(axis, a.ndim + 1), None)])


@handles(np.reshape)
def _reshape(a: Ragged, shape: Any, /) -> Any:
    """Only axes of length 1 may come and go."""
    shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    is_plain = all(type(x) is int for x in shape) and sorted(shape) == [-1, *[1] * (len(shape) - 1)]
    if not is_plain or sum(axis != 1 for axis in a.axes) > 1:
        raise refusal("a reshape other than of a vector to (-1,), (-1, 1) or (1, -1)")
    return a[tuple(0 if axis == 1 else _ALL for axis in a.axes)][tuple(None if x == 1 else _ALL for x in shape)]


@handles(np.diff)
def _diff(a: Ragged, n: int = 1, axis: int = -1) -> Any:
    before = (_ALL,) * normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a
