"""The ways out of a Tensor into plain data, and the guards that keep them from cutting a gradient."""

import weakref
from collections.abc import Callable
from typing import Literal

import numpy as np

from numtape.array.base import ComplexBase, TensorBase
from numtape.ir import Array
from numtape.ops.pairs import complex_view
from numtape.runtime.devices import DeviceArray, on_host
from numtape.tape import BACKWARD, Cell, Differentiation, context, open_scopes
from numtape.tape.cell import FOREIGN
from numtape.tape.scopes import escape_error
from numtape.tape.staging import leak_error
from numtape.tape.storage import materialize

#: What the plain data will be used for: a result that is piecewise constant, a value that the user
#: asked for by name, or one that NumPy or Python is converting unasked.
Purpose = Literal["constant", "explicit", "implicit"]

_REWORDING = "use np.* for math.*, np.stack for np.array, and np.zeros_like(x, shape=...) for an array to write into."
_UNSEEN = (
    "numtape follows such a conversion only in code whose source it can read, which is not that of a library, "
    f"of `exec` or of the plain prompt. Elsewhere {_REWORDING}"
)
_BARE = (
    f"Keep it a Tensor: outside a transform such as nt.grad, {_REWORDING} "
    "To look at the numbers, as for a plot, use x.numpy()."
)
#: The remedy for a function that numtape cannot differentiate.
OWN_RULE = "Write it with the functions that numtape supports, or give it a derivative with nt.custom_vjp."
#: For a traced value whose data was asked for, by the kind of its dtype.
_REMEDIES = {
    "b": "Choose with np.where, or with an `if` or a `while` in a function whose source can be read and that is no "
    "generator. Pass flags as Python bools, which are not traced.",
    "f": _UNSEEN,
}
_INTEGER_REMEDY = (
    "A shape, a position in a list and a key of a dict cannot be traced. Make the array at its largest size and "
    "slice it, keep what is indexed in an array, or pass the number as a Python int, which is not traced."
)

#: Each looks at the stack, and gives a remedy if it knows the library that asked for the data.
ADVISERS: list[Callable[[], str | None]] = []


#: Each may answer a question about run-time lengths, and see to it that the answer holds.
LENGTH_ORACLES: list[Callable[[Cell], Array | None]] = []


def _advice() -> str | None:
    return next(filter(None, (advise() for advise in ADVISERS)), None)


def plain(tensor: TensorBase, action: str, purpose: Purpose) -> Array:
    """The tensor's data on the host, which the caller must not write."""
    if isinstance(tensor, ComplexBase):
        return complex_view(plain(tensor._pairs, action, purpose))
    return on_host(checked_data(tensor, action, purpose))


def current_cell(tensor: TensorBase) -> Cell:
    """Its value as the running trace sees it. That of a complex Tensor is the value of its pairs."""
    cell = (tensor._pairs if isinstance(tensor, ComplexBase) else tensor)._cell()
    return cell if context.staging is None else context.staging.current(cell)


def is_traced(value: object) -> bool:
    return isinstance(value, TensorBase) and current_cell(value).data is None


def has_data(tensor: TensorBase) -> bool:
    """Whether its elements can be had, as they can unless it follows from a traced argument."""
    cell = current_cell(tensor)
    return context.staging is None or cell.data is not None or context.staging.data_of(cell) is not None


def can_be_decided(tensor: TensorBase) -> bool:
    """Whether `jit` will take the elements that it has in the present call, and check them in later ones."""
    return context.staging is not None and context.staging.decide(current_cell(tensor)) is not None


def checked_data(tensor: TensorBase, action: str, purpose: Purpose) -> Array:
    """The tensor's data, wherever it is. Raises if taking it would lose a dependence."""
    cell = tensor._cell()  # which a complex Tensor refuses
    if context.staging is not None:
        cell = context.staging.current(cell)
    scopes = open_scopes(cell)
    if cell.data is None:
        if context.staging is None:
            raise leak_error(cell)
        for find in (context.staging.data_of, *LENGTH_ORACLES, context.staging.decide):
            if (data := find(cell)) is not None:
                return data
        raise escape_error(
            scopes,
            f"{action} needs the data of a {cell.type} value that {context.staging.name} is tracing, which has none.",
            _advice() or _REMEDIES.get(cell.type.dtype.kind, _INTEGER_REMEDY),
        )
    cut = [s for s in scopes if isinstance(s, Differentiation) and (s is not BACKWARD or purpose == "implicit")]
    if cut and purpose != "constant":
        raise escape_error(
            tuple(cut),
            f"{action} would turn a {cell.type} value that is being differentiated into a plain one, "
            "and silently cut its gradient.",
            _advice() or (_UNSEEN if context.transforms else _BARE),
        )
    return cell.data


class _Export:
    """Owns the plain views of one storage, so that the storage can tell whether any is still alive."""

    def __init__(self, data: Array, keeper: object) -> None:
        self._data, self._keeper = data, keeper
        self.__array_interface__ = {**data.__array_interface__, "data": (data.__array_interface__["data"][0], True)}


class _Keeper:
    """Lives as long as any export of a storage does. The storage refers to it weakly."""


def _hold_in_place(storage: Cell) -> None:
    """Without this, the first write could move the data away from under a view."""
    if storage.epoch is not None and storage.epoch is not FOREIGN:
        materialize(storage)


def exported(tensor: TensorBase, action: str) -> Array:
    """A read-only view of the tensor's data, or of a copy on the host."""
    if isinstance(tensor, ComplexBase):
        return complex_view(exported(tensor._pairs, action))
    storage = tensor._storage
    if isinstance(storage.data, DeviceArray):
        return np.broadcast_to(plain(tensor, action, "implicit"), tensor.shape)  # a copy, but read-only too
    if storage.data is not None:
        _hold_in_place(storage)
    data = np.asarray(plain(tensor, action, "implicit"))
    keeper = storage.export() if storage.export is not None else None
    if keeper is None:
        keeper = _Keeper()
        storage.export = weakref.ref(keeper)
    return np.asarray(_Export(data, keeper))


def shared(tensor: TensorBase, action: str) -> DeviceArray:
    """The tensor's own memory on a GPU, for another library."""
    _hold_in_place(tensor._storage)
    data: DeviceArray = checked_data(tensor, action, "implicit")
    tensor._storage.export = lambda: True  # there is no telling when the other library lets go
    return data
