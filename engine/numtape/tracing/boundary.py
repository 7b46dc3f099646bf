"""How values enter a transform and leave it."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from numtape.array import (
    Parameter,
    Scalar,
    Tensor,
    as_tensor,
    is_weak,
    mark_weak,
    may_overlap,
    new_array,
    storage_of,
    view_layout,
)
from numtape.array.labels import has_labels
from numtape.errors import unsupported
from numtape.runtime.devices import CPU, DeviceArray, is_foreign
from numtape.tape import Cell, c_layout, open_scopes
from numtape.tape.layout import layout_like, share_memory
from numtape.tracing.containers import Structure

_BARE = (np.ndarray, Tensor, float, np.float64, np.int64)
_DATA = (np.ndarray, Tensor, float, complex)


def is_array(leaf: object) -> bool:
    """Whether a leaf is data: a Tensor, a float, or what NumPy would call an array or a scalar."""
    return isinstance(leaf, _DATA) or (
        not isinstance(leaf, type | str | dict)  # a dict that gives its items as attributes may raise KeyError
        and (hasattr(leaf, "__array__") or hasattr(leaf, "__dlpack__") or is_foreign(leaf))
    )


def is_input(leaf: object) -> bool:
    """Whether `jit` passes a leaf by value.

    A Parameter counts by identity, as an optimizer holds it too. So does an array with labels that would be lost.
    """
    return type(leaf) in _BARE or (is_array(leaf) and not isinstance(leaf, Parameter) and not has_labels(leaf))


def passed_on(leaves: Sequence[Any], structure: Structure, since: float = math.inf) -> list[int]:
    """The results that `jit` does not copy: the Parameters of a module, if they are older than the trace.

    After `model = step(model)`, an optimizer that was made for the model must still train it.
    """
    numbers = [number for number, x in enumerate(leaves) if isinstance(x, Parameter) and storage_of(x).born < since]
    inside = structure.within_composites() if numbers else []
    return [number for number in numbers if inside[number]]


def is_placed(leaf: object) -> bool:
    """Whether an argument has a device of its own. Plain arrays and numbers go where they are needed."""
    return isinstance(leaf, Tensor) or (type(leaf) is not np.ndarray and is_foreign(leaf))


def device_among(leaves: Iterable[Any]) -> str:
    """The first GPU that one of these arguments is on, or else the CPU."""
    for leaf in leaves:
        if is_placed(leaf) and (device := as_tensor(leaf).device) != CPU:
            return device
    return CPU


def standing_for(original: Tensor, cell: Cell) -> Tensor:
    """A Tensor with the storage `cell` that NumPy code cannot tell from `original`."""
    if isinstance(original, Scalar):
        return mark_weak(Scalar(cell), is_weak(original))
    layout = view_layout(original)
    if layout is not c_layout(layout.shape):
        cell.layout = layout_like(layout.shape, layout.strides, 1)
    return mark_weak(new_array(cell), is_weak(original))


def handed_back(cell: Cell, *, is_scalar: bool, as_tensor: bool) -> Any:
    """A result for the caller. It stays a Tensor if something is still tracking it."""
    if as_tensor or cell.data is None or isinstance(cell.data, DeviceArray) or open_scopes(cell):
        return Scalar(cell) if is_scalar else new_array(cell)
    return cell.data[()] if is_scalar else np.asarray(cell.data)


def overlaps(leaf: object, others: Sequence[Any]) -> bool:
    """Whether `leaf`, which is one of `others`, shares an element with another of them or with itself."""
    if type(leaf) is np.ndarray and leaf.flags.owndata:  # then only a view or a Tensor can be another way to it
        others = [x for x in others if x is leaf or type(x) is not np.ndarray or not x.flags.owndata]
    return (len(others) > 1 and sum(_share_elements(leaf, other) for other in others) > 1) or _may_repeat(leaf)


def _may_repeat(leaf: object) -> bool:
    if not isinstance(leaf, np.ndarray) or leaf.flags.forc:
        return False
    reach = 0
    for stride, extent in sorted(zip(map(abs, leaf.strides), leaf.shape, strict=True)):
        if extent > 1 and stride <= reach:
            return True
        reach += (extent - 1) * stride
    return False


def _share_elements(first: object, second: object) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return not isinstance(first, Scalar) and may_overlap(first, second)
    first = storage_of(first).data if isinstance(first, Tensor) else first
    second = storage_of(second).data if isinstance(second, Tensor) else second
    return isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and share_memory(first, second)


def as_argument(leaf: object) -> Tensor:
    """Like `as_tensor`, but a 0-d array stays an array, which the function may write."""
    if type(leaf) is not np.ndarray and has_labels(leaf):
        raise unsupported(
            f"a derivative by a {type(leaf).__name__}, which is more than its elements",
            "Pass its values as an array, and label them inside the function.",
        )
    tensor = as_tensor(leaf)
    return Tensor(storage_of(tensor)) if isinstance(leaf, np.ndarray) and leaf.ndim == 0 else tensor
