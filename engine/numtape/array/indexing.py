"""Subscripts: `t[key]`, `t[key] = value` and `np.add.at`."""

from typing import Any

import numpy as np

from numtape.array.assign import assign
from numtape.array.convert import as_tensor, new_array, select, view
from numtape.array.dispatch import implements
from numtape.array.keys import axes_taken, check_mask, is_traced, parse
from numtape.array.masked import Masked
from numtape.array.tensor import Scalar, Tensor
from numtape.ir import Node
from numtape.ops.indexing import AddAt
from numtape.tape.record import duplicate
from numtape.tape.scopes import context
from numtape.tape.selection import Selection


@implements("getitem")
def getitem(tensor: Tensor, key: Any) -> Tensor | Masked:
    if (mask := _whole_traced_mask(tensor, key)) is not None:
        return Masked(tensor.copy(), mask)
    if isinstance(tensor, Scalar):
        tensor = view(tensor, tensor._layout)
    selection, is_view, is_element, order = parse(tensor, key)
    selected = select(tensor, selection)
    if is_view:
        return selected
    cell = selected._cell()
    if cell.epoch is not None or not selection.picks or 0 in selected.shape:
        cell = duplicate(cell)  # nothing was picked, so the cell still lies in the storage
    return Scalar(cell) if is_element else new_array(cell, order)


@implements("setitem")
def setitem(tensor: Tensor, key: Any, value: Any) -> None:
    if isinstance(value, Masked) and (mask := _whole_traced_mask(tensor, key)) is not None:
        assign(tensor, None, value.spread(mask), where=key)
        return
    if _assign_through_traced_mask(tensor, key, value):
        return
    selection, is_view, _, _ = parse(tensor, key)
    # `t[key] += v` ends by assigning the view to itself, which is no second write.
    if is_view and isinstance(value, Tensor) and _is_same_view(value, tensor, selection):
        return
    assign(tensor, selection, value)


def add_at(tensor: Tensor, key: Any, value: Any) -> None:
    assign(tensor, parse(tensor, key).selection, value, AddAt)


def _is_same_view(value: Tensor, tensor: Tensor, selection: Selection) -> bool:
    is_alike = value._detached == tensor._detached and not tensor._read_only
    return is_alike and value._storage is tensor._storage and value._selection == selection


def _whole_traced_mask(tensor: Tensor, key: Any) -> Node | None:
    """The value of `key`, if it is a traced mask with one element for each of the tensor's."""
    staging = context.staging
    if staging and isinstance(key, Tensor) and key.dtype.kind == "b" and key.shape == tensor.shape and is_traced(key):
        return staging.current(key._cell()).node
    return None


def _assign_through_traced_mask(tensor: Tensor, key: Any, value: Any) -> bool:
    """Assign as a `where`, if the key's one array is a traced mask and the value is the same for all it selects."""
    items = list(key) if isinstance(key, tuple) else [key]
    arrays = [i for i, item in enumerate(items) if isinstance(item, Tensor | np.ndarray | list | tuple)]
    mask = items[arrays[0]] if len(arrays) == 1 else None
    if not (isinstance(mask, Tensor) and mask.dtype.kind == "b" and is_traced(mask)):
        return False
    before, after = items[: arrays[0]], items[arrays[0] + 1 :]
    target = tensor[(*before, *[slice(None)] * mask.ndim, *after, *([] if ... in before + after else [...]))]
    spare = tensor.ndim - sum(map(axes_taken, items))
    axis = sum(spare if item is ... else item is None or isinstance(item, slice) for item in before)
    check_mask(mask, target.shape, axis)
    value = value if type(value) in (int, float) else as_tensor(value)
    trailing = target.ndim - axis - mask.ndim
    if np.size(value) != 1 and (axis > 0 or np.ndim(value) > trailing):
        return False
    assign(target, None, value, where=mask.reshape(mask.shape + (1,) * trailing))
    return True
