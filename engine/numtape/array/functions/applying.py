"""Functions that call the user's function, in a Python loop as NumPy does."""

from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.convert import as_array
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message


@implements(np.apply_along_axis, complex=SAME)
def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> Tensor:
    arr = as_array(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    if 0 in lines.shape[:-1]:
        raise ValueError(message("Cannot apply_along_axis when any iteration dimensions are 0"))
    # Each result is copied at once, since the next call may write the same array.
    results = [np.copy(as_array(func1d(lines[(*at, ...)], *args, **kwargs))) for at in np.ndindex(lines.shape[:-1])]
    first = results[0]
    stacked = np.stack([np.broadcast_to(x, first.shape) for x in results], dtype=first.dtype, casting="unsafe")
    stacked = stacked.reshape(lines.shape[:-1] + first.shape)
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
