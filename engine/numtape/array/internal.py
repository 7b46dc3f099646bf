"""All that the rest of numtape may know of a Tensor, beyond what users may."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from numtape.array.base import ComplexBase
from numtape.array.parameter import Initializer, Parameter
from numtape.array.tensor import Scalar, Tensor
from numtape.ir import Array
from numtape.tape import Cell, Layout, Selection, layout_of

T = TypeVar("T", bound=Tensor)


# Where the elements lie


def stored_form(tensor: Tensor) -> Tensor:
    """The real Tensor that has the storage: the pairs of a complex one, and otherwise itself."""
    return tensor._pairs if isinstance(tensor, ComplexBase) else tensor


def storage_of(tensor: Tensor) -> Cell:
    return (tensor._pairs if isinstance(tensor, ComplexBase) else tensor)._storage


def selection_of(tensor: Tensor) -> Selection | None:
    """None is the whole storage."""
    return tensor._selection


def view_layout(tensor: Tensor) -> Layout:
    return tensor._layout


def is_whole(tensor: Tensor) -> bool:
    """Whether it is all of its storage, in the storage's own arrangement."""
    selection = tensor._selection
    return selection is None or (not selection.picks and selection.layout == layout_of(storage_of(tensor)))


def is_same_view(a: Tensor, b: Tensor) -> bool:
    return a._storage is b._storage and a._selection == b._selection


def may_overlap(a: Tensor, b: Tensor) -> bool:
    """An index that is computed may pick any element."""
    if a._storage is not b._storage:
        return False
    return any(x._selection is not None and x._selection.picks for x in (a, b)) or a._layout.overlaps(b._layout)


# Flags


def is_weak(value: object) -> bool:
    """Whether it is a Tensor that stands for a Python number, and so takes the dtype of the array beside it."""
    return isinstance(value, Tensor) and value._weak


#: The same for what is known to be a Tensor. Every operator asks, and this takes a third of the time.
weak_flag: Callable[[Tensor], bool] = operator.attrgetter("_weak")


def python_kind(value: object) -> str:
    """If it stands for a Python bool, int or float, the kind of its dtype. Otherwise empty."""
    return value._storage.type.dtype.kind if type(value) is Scalar and value._weak else ""


def mark_weak(tensor: T, weak: bool = True) -> T:
    tensor._weak = weak
    return tensor


def is_detached(tensor: Tensor) -> bool:
    return tensor._detached


def read_only_reason(tensor: Tensor) -> str | None:
    return tensor._read_only


def mark_read_only(tensor: T, reason: str | None) -> T:
    tensor._read_only = reason
    return tensor


# Past the checks that a user's access meets


def stored_grad(leaf: Tensor) -> Tensor | None:
    return leaf._grad


def store_grad(leaf: Tensor, gradient: Tensor | None) -> None:
    leaf._grad = gradient


def printed_data(tensor: Tensor) -> Array | None:
    """What `print` would show. None if it is traced."""
    return tensor._shown()


def initializer_of(parameter: Parameter) -> Initializer | None:
    return parameter._init


def awaits_values(parameter: Parameter) -> bool:
    """Whether it has an initializer, and has not been written yet."""
    return parameter._is_blank


class ObservedTensor(Tensor):
    """A class for a Tensor to change to. Every use of its elements then calls `before_read`."""

    __slots__ = ()

    def before_read(self, key: Any) -> None:
        raise NotImplementedError

    def unobserved(self) -> Tensor:
        return Tensor(self._storage, self._selection)

    def _cell(self) -> Cell:
        self.before_read(...)
        return super()._cell()

    def __getitem__(self, key: Any) -> Any:
        self.before_read(key)
        return self.unobserved()[key]
