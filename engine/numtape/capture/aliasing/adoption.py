"""Plain arrays that take a traced value.

Note: adoption. An array stays plain for as long as it can, so any library takes it. At the first
write of a traced value, the memory that it lies in gets a storage on the tape, and from then on the
hooks swap every plain view of that memory for a Tensor. Code that no hook reaches must not read the
old numbers; see `escapes/poison.py`. The final values go back when the transform ends.
"""

import gc
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from numtape.array import DTYPES, Tensor, is_detached, mark_read_only, storage_of, stored_form
from numtape.array.complex.tensor import Complex
from numtape.array.convert import check_plain_meaning
from numtape.capture.introspection.objects import owner_of
from numtape.capture.state import state
from numtape.capture.trace_local import TraceLocal
from numtape.errors import message, unsupported
from numtape.ir import Array, Type
from numtape.ops.pairs import pairs_view
from numtape.tape import Cell, Layout, Selection, c_layout, context, duplicate, layout_of, left_to_python, open_scopes
from numtape.tape.versions import Epoch

#: A quiet NaN whose payload survives a conversion between the two widths of float.
POISON = np.uint32(0x7FE5_A5A5).view(np.float32)


def reals(array: Array) -> Array:
    array = np.asarray(array)
    return pairs_view(array) if array.dtype.kind == "c" else array


def can_adopt(array: Array) -> bool:
    memory = reals(owner_of(array))
    is_dense = Layout(memory.shape, memory.strides).span == 1 + (memory.size - 1) * memory.itemsize
    return memory.dtype in DTYPES and memory.dtype == reals(array).dtype and is_dense and min([0, *memory.strides]) == 0


class Adoption:
    def __init__(self, owner: Array) -> None:
        memory, table, key = reals(owner), adoptions.by_owner, id(owner)
        self.owner = weakref.ref(owner, lambda _: table.pop(key, None))
        self.is_outside = state.guards is not None and state.guards.is_outside(owner)
        if state.guards is not None and self.is_outside:
            self.storage = duplicate(state.guards.input_for(memory))
        else:
            self.storage = Cell(Type(memory.shape, memory.dtype), memory.copy("K"))
        layout = Layout(memory.shape, tuple(stride // memory.itemsize for stride in memory.strides))
        self.storage.epoch, self.storage.layout = Epoch(), None if layout == c_layout(memory.shape) else layout
        self._address = _address(memory)
        self._is_filled = False
        self._whole = self._view(owner)

    @property
    def is_written(self) -> bool:
        return self.storage.epoch is not None and self.storage.epoch.version > 0

    def tensor(self, array: Array) -> Tensor:
        if type(array) is not np.ndarray:
            check_plain_meaning(array)
        return self._whole if array.shape == self._whole.shape and array is self.owner() else self._view(array)

    def _view(self, array: Array) -> Tensor:
        view = reals(array)
        size = view.itemsize
        if view.dtype != self.storage.type.dtype:
            raise unsupported("a view, with another dtype, of an array that holds a traced value", "Use .astype.")
        offset = (_address(view) - self._address) // size if view.size else 0
        layout = Layout(view.shape, tuple(stride // size for stride in view.strides), offset)
        tensor = Tensor(self.storage, None if layout == layout_of(self.storage) else Selection(layout))
        mark_read_only(tensor, None if array.flags.writeable else "it is a read-only array")
        return Complex(tensor) if array.dtype.kind == "c" else tensor

    def poison(self) -> None:
        """An array from outside a trace is left alone, since other threads may be using it."""
        owner = self.owner()
        if owner is None or self._is_filled or self.is_outside:
            return
        if owner.dtype.kind in "fc" and owner.flags.writeable:
            self._is_filled = state.has_poisoned = True
            np.asarray(owner).fill(POISON)

    def end(self) -> None:
        """Let the plain array stand for itself again."""
        if (owner := self.owner()) is None:
            return
        del adoptions.by_owner[id(owner)]
        if (self.is_written or self._is_filled) and self.storage.data is not None and not self.is_outside:
            reals(owner)[...] = np.asarray(self.storage.data).reshape(reals(owner).shape)  # `shape` can be assigned


class _Adoptions(TraceLocal):
    def __init__(self) -> None:
        #: By the `id` of the plain array that owns the memory.
        self.by_owner: dict[int, Adoption] = {}


adoptions = _Adoptions()


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def resolved(array: Array) -> Any:
    """The Tensor that stands for a plain array, or else the array."""
    adoption = adoptions.by_owner.get(id(array if array.base is None else owner_of(array)))
    return array if adoption is None else adoption.tensor(array)


def adopted(array: Array) -> Tensor:
    """The Tensor that stands for a plain array from now on."""
    owner = owner_of(array)
    if id(owner) not in adoptions.by_owner:
        if type(array) is not np.ndarray:
            check_plain_meaning(array)
        if array.size and not can_adopt(array) and state.guards is not None:
            raise left_to_python(f"a write into this array of {array.dtype}, or a traced view of it")
        if array.size and not can_adopt(array):
            raise unsupported(
                f"a traced write into this {type(array).__name__} of {array.dtype}, or a traced view of it",
                "Use an ordinary array of float32, float64, complex, integers or bools, such as its .copy().",
            )
        adoptions.by_owner[id(owner)] = Adoption(owner)
    return adoptions.by_owner[id(owner)].tensor(array)


def for_writing(array: Array) -> Tensor:
    if not array.flags.writeable:
        raise ValueError(message("assignment destination is read-only"))
    tensor = adopted(array)
    if state.guards is not None:
        state.guards.forget_code()
    if state.attempt is None:  # an attempt must be able to leave no mark
        adoptions.by_owner[id(owner_of(array))].poison()
    return tensor


def adopted_since(tick: int, *, is_thorough: bool = True) -> list[Adoption]:
    """Those of the later adoptions whose plain arrays something still refers to."""
    generations = (0, 2) if is_thorough else (0,)
    for generation in generations:
        if later_adoptions(tick):  # a cycle, as through a traceback, may be all that holds one
            gc.collect(generation)
    return later_adoptions(tick)


def later_adoptions(tick: int) -> list[Adoption]:
    return [x for x in list(adoptions.by_owner.values()) if x.storage.born > tick]


def discard(unwanted: Iterable[Adoption]) -> list[Array]:
    """Undo these adoptions, and give their plain arrays, which nothing has changed."""
    owners = [owner for adoption in unwanted if (owner := adoption.owner()) is not None]
    for owner in owners:
        del adoptions.by_owner[id(owner)]
    return owners


def cannot_be_plain(value: Any) -> bool:
    """Whether a plain array could not hold this value."""
    if isinstance(value, Tensor):
        real = stored_form(value)
        return context.staging is not None or (not is_detached(real) and bool(open_scopes(storage_of(real))))
    return type(value) in (list, tuple) and any(map(cannot_be_plain, value))
