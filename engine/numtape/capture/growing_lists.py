"""Lists that a native loop appends to. See `appends.py` for how they get so.

Such a list holds a marker in place of its items, which are the rows of an array. The common reads go to that array.
Before any other, `reading` puts the items back. The marker is there once more than the list had items, so that an
iterator which is running over the list meets it.
"""

import copy
import operator
from typing import Any, NoReturn

import numpy as np

from numtape.array import Scalar, Tensor, as_tensor, cell_of, mark_weak, new_array, storage_of
from numtape.array.complex.tensor import Complex
from numtape.array.integers import Integer, as_integer, require
from numtape.array.registry import entry_of
from numtape.capture.aliasing import array_aliases
from numtape.capture.paths import TraceAgain
from numtape.capture.state import state
from numtape.errors import NeedsPython, Place, UnsupportedError, describe, message, needs_python
from numtape.ir import Type
from numtape.ir.dimensions import bound
from numtape.ops.linear import BroadcastTo
from numtape.ops.loop import INDEX
from numtape.tape import Cell, Staging, apply, context, duplicate, setting
from numtape.tracing.containers import Structure
from numtape.tracing.lengths import varying_axes
from numtape.tracing.outlines import Outline

#: Room that has turned out too small is made larger by this factor.
GROWTH = 4


class Marker:
    """On its own, it stands for items that were given up. Most histories of a solver are never read."""

    def __init__(self, site: Place) -> None:
        self.site = site

    def refuse(self, *args: object, **kwargs: object) -> NoReturn:
        """The next try lets Python make this list."""
        text = message(
            f"a list is used whose length depends on a traced value. It grows at {describe(self.site)}",
            "Keep the values in an array that is made at its largest size, or call the function without jit.",
        )
        if state.hints is None or self.site in state.hints.python_appends:
            raise UnsupportedError(text)
        state.hints.python_appends.add(self.site)
        raise TraceAgain(text)

    __array__ = __float__ = __bool__ = __repr__ = __eq__ = refuse
    __hash__ = object.__hash__


class Rows(Marker):
    def __init__(self, site: Place, outline: Outline, capacity: int, first: list[Any], start: int, guess: Any) -> None:
        """Room for items of this outline, of which there are `start` already."""
        super().__init__(site)
        assert context.staging is not None
        #: The trace or the body that the list belongs to.
        self.home = context.staging
        self.outline, self.capacity = outline, capacity
        self.arrays = [_full(Type((capacity, *row.shape), row.dtype), 0) for row in _row_types(outline)]
        #: A 0-d array with the number of items, and that number if the trace knows it.
        self.count = _full(INDEX, start)
        self.length: int | None = None
        #: The very items that the list began with.
        self.first = first
        #: Each array that is an item is linked to this storage, which so learns of a write that the rows would miss.
        self.witness = storage_of(_full(INDEX, 0))
        self.links: list[tuple[Staging, Cell]] = []
        #: Its key in the hints, for as long as the capacity is only a guess. The rows are then used as a ring.
        self.guess = guess
        self.is_filling, self.is_read = True, False
        self.may_be_empty = start == 0
        #: By `id`, the arrays that have been read from it. They are copies of the items.
        self.copies: dict[int, Tensor] = {}

    def freeze(self, item: Tensor) -> None:
        storage, staging = storage_of(item), context.staging
        assert staging is not None
        staging.current(self.witness)
        while storage.born < staging.born and staging.outer is not None:  # a link ends with its body
            staging = staging.outer
        with setting("staging", staging):
            array_aliases.link(storage, self.witness, None)
        self.links.append((staging, storage))

    def check(self) -> None:
        try:
            self.home.current(self.witness)
        except UnsupportedError:
            self.refuse()

    def settle(self) -> None:
        """Before a read. The trace then holds for the calls whose items need just this much room."""
        self.is_read = True
        if self.guess is None or self.is_filling:
            return
        hints, path = state.hints, state.deciding()
        assert hints is not None
        if path is None and self.guess in hints.capacities:
            self.refuse()
        needed = self.capacity
        while path is not None and needed < path.example(cell_of(self.count)):
            needed *= GROWTH
        if path is None or needed > self.capacity:
            hints.capacities[self.guess] = needed
            raise TraceAgain(message("a list has outgrown its room."))
        # With less, a first call would have had a smaller array, whose sums may round otherwise.
        least = self.capacity // GROWTH if self.capacity > first_capacity(self.outline) else -1
        path.assume((least < self.count) & (self.count <= self.capacity), f"a list has at most {self.capacity} items")
        self.guess = None

    def size(self) -> Integer:
        return self.length if self.length is not None else mark_weak(self.count[()])

    def subscript(self, key: Any) -> Any:
        """NotImplemented leaves it to the list of the items."""
        if type(key) is not slice:
            is_integer = isinstance(key, int | np.integer) or (isinstance(key, Scalar) and key.dtype.kind in "iu")
            return self.item(as_integer(key)) if is_integer and not self.outline.is_mutable else NotImplemented
        is_known = all(isinstance(x, int | None) for x in (key.start, key.stop, key.step))
        if (
            self.length is None
            or not is_known
            or self.outline.is_mutable
            or not (length := len(range(self.length)[key]))
        ):
            return NotImplemented
        part = copy.copy(self)
        part.arrays, part.capacity, part.length, part.first = [x[key] for x in self.arrays], length, length, []
        return [part]

    def item(self, position: Integer) -> Any:
        if isinstance(position, int) and 0 <= position < len(self.first):
            return self.first[position]
        self.settle()
        size, text = self.size(), "list index out of range"
        if isinstance(size, int) and isinstance(position, int):
            position = range(size)[position]
        else:
            if isinstance(position, int):
                position = position + size if position < 0 else position
            else:
                position = np.where(position < 0, position + size, position)[()]
            position = require((position >= 0) & (position < size), position, IndexError, text) % self.capacity
        values = [
            slot.copy(cell_of(array[position])) for slot, array in zip(self.outline.slots, self.arrays, strict=True)
        ]
        for value in values:
            if not isinstance(value, Scalar):
                self.freeze(value)
                self.copies[id(value)] = value
        return self.outline.with_values(values)

    def items(self) -> list[Any]:
        self._check_filled()
        self.settle()
        length, found = operator.index(self.size()), list(self.first)
        with setting("staging", self.home):
            for position in range(len(found), length):
                values = [
                    mark_weak(x[position], slot.is_weak)
                    for slot, x in zip(self.outline.slots, self.arrays, strict=True)
                ]
                for value in filter(lambda x: isinstance(x, Scalar), values):
                    storage_of(value).born = self.witness.born  # a body that is being traced must capture it
                self.copies |= {id(x): x for x in values if not isinstance(x, Scalar)}
                found.append(self.outline.with_values(values))
        for array in self.arrays:
            self.freeze(array)
        return found

    def columns(self) -> list[Any]:
        """For each Slot of the outline, its value in every item."""
        self._check_filled()
        self.settle()
        return [array[: self.size()].copy() for array in self.arrays]

    def has_items(self) -> bool:
        """An array of none has neither their shape nor their dtype."""
        self._check_filled()
        if self.length is not None or not self.may_be_empty:
            return self.length != 0
        if (path := state.deciding()) is not None:
            return path.is_true(self.count > 0, "an empty list gives another kind of array")
        require(self.count[()] > 0, self.count[()], NeedsPython, "compiled code does not support an empty list here.")
        return True

    def _check_filled(self) -> None:
        if self.is_filling:
            raise needs_python("this use of a list inside the loop that appends to it")


class Pieces(Rows):
    """The items are arrays whose lengths differ from step to step. They lie end to end, to be concatenated."""

    def __init__(self, site: Place, outline: Outline, capacity: int, guess: Any) -> None:
        """The capacity and the count are in rows of the items."""
        super().__init__(site, outline, capacity, [], 0, guess)

    def extend(self, piece: Tensor) -> None:
        start = np.clip(self.count[()], 0, self.capacity)
        room = self.arrays[0][start : start + piece.shape[0]]
        room[...] = piece[: room.shape[0]]
        self.count[...] += piece.shape[0]
        self.freeze(piece)

    def concatenated(self) -> Tensor:
        self._check_filled()
        self.settle()
        return self.arrays[0][: self.count[()]].copy()

    size = subscript = items = columns = Marker.refuse


def are_pieces(outline: Outline) -> bool:
    """Whether the items are single arrays, of which only the first axis varies."""
    return outline.structure.kind is None and [varying_axes(slot.type) for slot in outline.slots] == [[0]]


def _row_types(outline: Outline) -> list[Type]:
    types = [slot.type for slot in outline.slots]
    return [Type(shape[1:], dtype) for shape, dtype in types] if are_pieces(outline) else types


def _full(type: Type, value: int) -> Tensor:
    assert context.staging is not None
    return new_array(duplicate(apply(BroadcastTo(type.shape), context.staging.stage(cell_of(type.dtype.type(value))))))


def first_capacity(outline: Outline) -> int:
    row_bytes, capacity = sum(bound(x.size) * x.dtype.itemsize for x in _row_types(outline)), GROWTH
    while capacity < 256 and GROWTH * capacity * row_bytes <= 2**22:
        capacity *= GROWTH
    return capacity


def marker_of(value: object) -> Marker | None:
    """It comes first. Items that are appended after the loop follow it."""
    return value[0] if type(value) is list and value and isinstance(value[0], Marker) else None


def later_items(value: list[Any]) -> list[Any]:
    return [item for item in value if item is not value[0]]


def rows_of(value: object) -> Rows | None:
    """If they are all that the list holds."""
    return marker if isinstance(marker := marker_of(value), Rows) and value[-1] is marker else None  # type: ignore[index]


def reading(value: Any) -> None:
    """Before any use of a list but those below."""
    if isinstance(marker := marker_of(value), Rows):
        value[:] = [*marker.items(), *later_items(value)]
    elif marker is not None:
        marker.refuse()


def asking_identity(*values: object) -> None:
    for rows in state.rows:
        if any(id(value) in rows.copies for value in values):
            rows.refuse()


def check_item(item: object) -> None:
    """For a leaf of the result, and for what an iterator gives that may have started before its list was marked."""
    if isinstance(item, Marker):
        item.refuse()
    if type(item) is tuple:
        for part in item:
            check_item(part)


def as_array(value: Any) -> Any:
    """What `np.array` would make of a list with rows. Any other value is given back."""
    if type(value) in (list, tuple) and any(marker_of(x) is not None for x in value):
        return type(value)(map(as_array, value))
    if not isinstance(rows := marker_of(value), Rows) or not rows.outline.is_rectangular:
        return value
    if not rows.has_items():
        reading(value)
        return value
    array = _stacked(rows.outline.structure, iter(rows.columns()))
    return np.concatenate([array, as_tensor(later)]) if (later := later_items(value)) else array


def _stacked(structure: Structure, columns: Any) -> Any:
    if structure.kind is None:
        return next(columns)
    if structure.kind is complex:
        pairs = next(columns)
        return Complex(pairs) if isinstance(pairs, Tensor) else pairs[..., 0] + 1j * pairs[..., 1]
    return np.stack([_stacked(child, columns) for child in structure.children], axis=1)


def joined(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`np.stack` or one of its kin, without taking the rows apart. NotImplemented leaves it to the function."""
    is_plain_call = entry_of(function).joins_arrays and 1 <= len(args) <= 2 and kwargs.keys() <= {"axis"}
    if not (is_plain_call and isinstance(rows := marker_of(args[0]), Rows)):
        return NotImplemented
    axis = args[1] if args[1:] else kwargs.get("axis", 0)
    if isinstance(rows, Pieces):
        if not (_joins_first_axes(function, rows.arrays[0].ndim, axis) and rows.has_items()):
            return NotImplemented
        return function([rows.concatenated(), *later_items(args[0])])
    if (array := as_array(args[0])) is args[0]:
        return NotImplemented
    rank = array.ndim - 1
    if function is np.stack or (function is np.column_stack and rank == 1):
        axis = axis if function is np.stack else 1
        return np.moveaxis(array, 0, axis).copy() if axis else array
    if (function is np.hstack and rank == 0) or (function is np.vstack and rank == 1):
        return array
    if function is np.vstack and rank == 0:
        return array[:, None]
    return array.reshape(-1, *array.shape[2:]) if _joins_first_axes(function, rank, axis) else NotImplemented


def _joins_first_axes(function: object, rank: int, axis: object) -> bool:
    if function is np.concatenate:
        return rank > 0 and axis == 0
    return (function is np.vstack and rank > 1) or (function is np.hstack and rank == 1)
