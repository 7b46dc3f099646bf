"""Functions that call the user's function, once for each line or axis, as NumPy does."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import as_array
from numtape.array.integers import Integer
from numtape.array.keys import coordinates
from numtape.array.lengths import as_traced, dims_of
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.capture.flow.bodies import Variables
from numtape.capture.flow.loops import run_loop
from numtape.capture.flow.sequences import Indexed
from numtape.errors import message


@implements(np.apply_along_axis, complex=SAME)
def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> Tensor:
    arr = as_array(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    outer = dims_of(lines)[:-1]
    count = math.prod(outer)
    if as_traced(count) == 0:
        raise ValueError(message("Cannot apply_along_axis when any iteration dimensions are 0"))

    def result(position: Integer) -> Tensor:
        """A copy, since the next call may write the same array."""
        at = coordinates(position, outer) if outer else ()
        return np.copy(as_array(func1d(lines[(*at, ...)], *args, **kwargs)))

    first = result(0)
    if isinstance(count, int):
        others = (np.broadcast_to(result(position), dims_of(first)) for position in range(1, count))
        stacked = np.stack([first, *others], dtype=first.dtype, casting="unsafe")
    else:
        stacked = np.broadcast_to(first, (count, *dims_of(first))).copy()
        later = Indexed(as_traced(count - 1), lambda step: step + 1)
        run_loop(later, lambda position: stacked.__setitem__(position, result(position)), Variables.carrying())
    stacked = stacked.reshape(outer + dims_of(first))
    return np.moveaxis(stacked, range(arr.ndim - 1, stacked.ndim), range(axis, axis + first.ndim))


@implements(np.apply_over_axes, complex=SAME)
def apply_over_axes(func: Callable[..., ArrayLike], a: ArrayLike, axes: ArrayLike) -> Tensor:
    a = as_array(a)
    for axis in [normalize_axis_index(axis, a.ndim) for axis in np.ravel(axes).tolist()]:
        result = as_array(func(a, axis))
        if result.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError(message("function is not returning an array of the correct shape"))
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a
