"""Functions that join arrays."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from numtape.array.assign import check_cast
from numtape.array.convert import as_tensor, cell_of, new_array, result_type, supported
from numtape.array.dispatch import implements
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.indexing import Concatenate
from numtape.tape.record import apply


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    pieces = [as_tensor(piece) if axis is not None else as_tensor(piece).ravel() for piece in arrays]
    if any(piece.ndim == 0 for piece in pieces):
        raise ValueError(message("zero-dimensional arrays cannot be concatenated"))
    dtype = result_type(*pieces) if dtype is None else supported(dtype)
    for piece in pieces:
        check_cast(piece, dtype, casting)
    op = Concatenate(normalize_axis_index(axis or 0, pieces[0].ndim))
    result = apply(op, *[cell_of(piece, dtype) for piece in pieces])
    return new_array(result, _order(pieces))


def _order(pieces: list[Tensor]) -> list[int]:
    """NumPy's order of axes: one moves outside another only if every piece that has both agrees."""

    def lies_outside(axis: int, other: int) -> bool | None:
        layouts = [piece._layout for piece in pieces if piece.shape[axis] != 1 != piece.shape[other]]
        return all(abs(x.strides[axis]) > abs(x.strides[other]) for x in layouts) if layouts else None

    order: list[int] = []
    for axis in range(pieces[0].ndim):
        place = len(order)
        for position in reversed(range(len(order))):
            verdict = lies_outside(axis, order[position])
            if verdict is False:
                break
            place = position if verdict else place
        order.insert(place, axis)
    return order


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    pieces = [as_tensor(piece) for piece in arrays]
    if any(piece.shape != pieces[0].shape for piece in pieces):
        raise ValueError(message("all input arrays must have the same shape"))
    axis = normalize_axis_index(axis, pieces[0].ndim + 1)
    return concatenate([piece[(slice(None),) * axis + (None,)] for piece in pieces], axis, dtype=dtype, casting=casting)
