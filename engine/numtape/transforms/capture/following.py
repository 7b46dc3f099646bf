"""The guard on a place that holds an array, which may get another array like it without a new trace."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.ir import Array
from numtape.tape.cell import Cell


class Following:
    """Gives whether the trace still holds. Each of the `inputs` of the graph is a view of what the place holds now."""

    def __init__(self, read: Callable[[], Any], array: Array, inputs: Sequence[Cell] | None) -> None:
        """Without `inputs` the trace depends on this very array."""
        self._read, self._array, self._shape, self._outline = read, array, array.shape, _outline(array)
        views = [(cell, _view_maker(array, cell.data)) for cell in inputs or ()]
        self._views = [(cell, view) for cell, view in views if view is not None]
        self._is_pinned = inputs is None or len(self._views) < len(views) or type(array) is not np.ndarray

    def __call__(self) -> bool:
        array = self._read()
        if array is self._array:
            return bool(array.shape == self._shape)
        if self._is_pinned or type(array) is not np.ndarray or _outline(array) != self._outline:
            return False
        for cell, view in self._views:
            cell.data = view(array)
        self._array = array
        return True


def _outline(array: Array) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.strides, array.flags.aligned


def _view_maker(array: Array, view: Array) -> Callable[[Array], Array] | None:
    """What takes the same view of another array. None if it may reach beyond that."""
    (low, high), (view_low, view_high) = map(np.lib.array_utils.byte_bounds, (array, view))
    if view_low == low and _outline(view) == _outline(array):
        return np.ndarray.view
    if not (array.flags.forc and low <= view_low and view_high <= high):
        return None
    shape, dtype, strides, offset = view.shape, view.dtype, view.strides, view.__array_interface__["data"][0] - low
    return lambda other: np.ndarray(shape, dtype, other.ravel("K"), offset, strides)
