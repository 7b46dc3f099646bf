"""Subscripts: `t[key]`, `t[key] = value` and `np.add.at`."""

from typing import Any

from numtape.array.assign import assign
from numtape.array.complex import indexing as complex_indexing
from numtape.array.complex.tensor import Complex
from numtape.array.convert import new_array, view
from numtape.array.keys import element_of, parse
from numtape.array.ragged import indexing as ragged_indexing
from numtape.array.tensor import Scalar, Tensor, select
from numtape.array.types import ArrayLike
from numtape.ops.indexing import AddAt
from numtape.tape import Selection, duplicate
from numtape.tape.storage import read_element


def getitem(tensor: Tensor, key: object) -> Any:
    """Under a traced mask or slice bound, the result is a ragged array."""
    if isinstance(tensor, Complex):
        return complex_indexing.getitem(tensor, key)
    if tensor._selection is None and not tensor._detached and (indices := element_of(tensor._storage.type.shape, key)):
        return Scalar(read_element(tensor._storage, indices))
    if ragged_indexing.is_ragged(key):
        return ragged_indexing.getitem(tensor, key)
    if isinstance(tensor, Scalar):
        tensor = view(tensor, tensor._layout)
    selection, is_view, is_element, order = parse(tensor, key)
    selected = select(tensor, selection)
    if is_view:
        return selected
    cell = selected._cell()
    if cell.epoch is not None or not selection.picks or 0 in selection.layout.shape:
        cell = duplicate(cell)  # nothing was picked, so the cell still lies in the storage
    return Scalar(cell) if is_element else new_array(cell, order)


def setitem(tensor: Tensor, key: object, value: ArrayLike) -> None:
    if isinstance(tensor, Complex):
        return complex_indexing.setitem(tensor, key, value)
    if ragged_indexing.is_ragged(key, value):
        return ragged_indexing.setitem(tensor, key, value)
    selection, is_view, _, _ = parse(tensor, key)
    # `t[key] += v` ends by assigning the view to itself, which is no second write.
    if is_view and isinstance(value, Tensor) and _is_same_view(value, tensor, selection):
        return
    assign(tensor, selection, value)


def add_at(tensor: Tensor, key: object, value: ArrayLike) -> None:
    if ragged_indexing.is_ragged(key):
        return ragged_indexing.add_at(tensor, key, value)
    assign(tensor, parse(tensor, key).selection, value, AddAt)


def _is_same_view(value: Tensor, tensor: Tensor, selection: Selection) -> bool:
    is_alike = value._detached == tensor._detached and not tensor._read_only
    return is_alike and value._storage is tensor._storage and value._selection == selection
