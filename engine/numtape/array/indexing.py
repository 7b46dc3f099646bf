"""Subscripts: `t[key]`, `t[key] = value` and `np.add.at`."""

from typing import Any

import numpy as np

from numtape.array.assign import assign
from numtape.array.complex import indexing as complex_indexing
from numtape.array.complex.tensor import Complex
from numtape.array.convert import new_array, view
from numtape.array.escape import is_traced
from numtape.array.integers import fingerprint
from numtape.array.keys import element_of, parse
from numtape.array.lengths import in_place_of_view
from numtape.array.tensor import Scalar, Tensor, select
from numtape.array.types import ArrayLike
from numtape.ops.indexing import AddAt
from numtape.tape import Selection, context, duplicate
from numtape.tape.storage import read_element


def getitem(tensor: Tensor, key: object) -> Tensor:
    if isinstance(tensor, Complex):
        return complex_indexing.getitem(tensor, key)
    if tensor._selection is None and not tensor._detached and (indices := element_of(tensor._storage.type.shape, key)):
        return Scalar(read_element(tensor._storage, indices))
    if isinstance(tensor, Scalar):
        tensor = view(tensor, tensor._layout)
    selection, is_view, is_element, order, has_step = parse(tensor, key)
    selected = select(tensor, selection)
    if is_view:
        return selected
    cell = selected._cell()
    if cell.epoch is not None or not selection.picks or 0 in selection.layout.shape:
        cell = duplicate(cell)  # nothing was picked, so the cell still lies in the storage
    if has_step:
        return in_place_of_view(new_array(cell), tensor)
    return Scalar(cell) if is_element else new_array(cell, order)


def setitem(tensor: Tensor, key: object, value: ArrayLike) -> None:
    if isinstance(tensor, Complex):
        return complex_indexing.setitem(tensor, key, value)
    if _fills_by_mask(tensor, key, value):
        assert isinstance(key, Tensor)
        return assign(tensor, None, value, where=key[(..., *[None] * (tensor.ndim - key.ndim))])
    selection, is_view, *_ = parse(tensor, key)
    # `t[key] += v` ends by assigning the view to itself, which is no second write.
    if is_view and isinstance(value, Tensor) and _is_same_view(value, tensor, selection):
        return
    assign(tensor, selection, value)


def add_at(tensor: Tensor, key: object, value: ArrayLike) -> None:
    assign(tensor, parse(tensor, key).selection, value, AddAt)


def _is_same_view(value: Tensor, tensor: Tensor, selection: Selection) -> bool:
    is_alike = value._detached == tensor._detached and not tensor._read_only
    if not is_alike or value._storage is not tensor._storage or value._selection is None:
        return False
    if context.staging is None:
        return value._selection == selection
    return value._layout == selection.layout and _places(value._selection) == _places(selection)


def _places(selection: Selection) -> list[object]:
    return [(pick.stride, fingerprint(pick.position)) for pick in selection.picks]


def _fills_by_mask(tensor: Tensor, key: Any, value: ArrayLike) -> bool:
    """Whether this is `t[mask] = number` with a traced mask, which is one pass and needs no positions."""
    is_mask = isinstance(key, Tensor) and key.dtype.kind == "b" and key._dims == tensor._dims[: key.ndim]
    return is_mask and is_traced(key) and np.ndim(value) <= tensor.ndim - np.ndim(key)
