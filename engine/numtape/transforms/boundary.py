"""How values enter a transform and leave it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, new_array
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import unsupported
from numtape.ir import Array
from numtape.tape.cell import Cell
from numtape.tape.layout import c_layout, layout_like
from numtape.tape.scopes import open_scopes

#: Deciding whether two strided arrays meet is NP-hard, so NumPy takes a limit.
_OVERLAP_EFFORT: Any = 10_000


def is_array(leaf: Any) -> bool:
    """Whether a leaf is data: a Tensor, a float, or what NumPy would call an array or a scalar."""
    return isinstance(leaf, Tensor | float | complex) or (
        hasattr(leaf, "__array__") and not isinstance(leaf, type | str)
    )


def standing_for(original: Tensor, cell: Cell) -> Tensor:
    """A Tensor with the storage `cell` that NumPy code cannot tell from `original`."""
    if isinstance(original, Scalar):
        scalar = Scalar(cell)
        scalar._weak = original._weak
        return scalar
    layout = original._layout
    if layout is not c_layout(layout.shape):
        cell.layout = layout_like(layout.shape, layout.strides, 1)
    return new_array(cell)


def handed_back(cell: Cell, *, is_scalar: bool, as_tensor: bool) -> Any:
    """A result for the caller. It stays a Tensor if something is still tracking it."""
    if as_tensor or cell.data is None or open_scopes(cell):
        return Scalar(cell) if is_scalar else new_array(cell)
    return cell.data[()] if is_scalar else np.asarray(cell.data)


def memory_of(leaf: Any) -> Array | None:
    """The array that a write into `leaf` would change."""
    if isinstance(leaf, Tensor):
        return None if isinstance(leaf, Scalar) else leaf._cell().data
    return leaf if isinstance(leaf, np.ndarray) else None


def overlaps(leaf: Any, others: Sequence[Any]) -> bool:
    """Whether `leaf`, which is one of `others`, shares an element with another of them."""
    if isinstance(leaf, Tensor) and leaf._storage.data is None:
        return sum(isinstance(other, Tensor) and other._storage is leaf._storage for other in others) > 1
    memory = memory_of(leaf)
    try:
        return (
            sum(
                np.shares_memory(memory, other, _OVERLAP_EFFORT)
                for other in map(memory_of, others)
                if other is not None
            )
            > 1
        )
    except np.exceptions.TooHardError:
        return True


def refuse_aliasing(transform: str) -> Exception:
    return unsupported(
        f"a write, inside {transform}, to an argument that shares memory with another",
        "Pass a .copy() for one of them, or take the second view inside the function.",
    )


def as_argument(leaf: Any) -> Tensor:
    """Like `as_tensor`, but a 0-d array stays an array, which the function may write."""
    tensor = as_tensor(leaf)
    return Tensor(tensor._storage) if isinstance(leaf, np.ndarray) and leaf.ndim == 0 else tensor
