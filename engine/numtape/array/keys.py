"""Reads an index expression as NumPy does, into a selection of the storage."""

import functools
import math
import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numtape.array.convert import as_tensor, cell_of, elementwise_order, holds_tensor
from numtape.array.escape import is_traced, plain
from numtape.array.labels import unlabelled
from numtape.array.lengths import as_traced, broadcast_shapes, fixes_lengths, index_cell_for, with_length
from numtape.array.slices import is_traced_slice, span_of, strided_positions, true_positions
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message
from numtape.ir import Shape
from numtape.ir.dimensions import Dim, Size, bound, bounded, has_dims, limits, maximum
from numtape.ops.indices import Within, WrapIndex
from numtape.ops.linear import Reshape
from numtape.tape import Cell, Layout, Selection, apply
from numtape.tape.lengths import stretched
from numtape.tape.selection import Pick, index_cell
from numtape.tape.staging import SYMBOLS
from numtape.tape.symbols import size_in
from numtape_kernels.nest import dense_strides
from numtape_kernels.scalar import INT64

_INTEGERS = frozenset([int, np.int64, np.int32])
_BOUNDS = _INTEGERS | {NoneType}

#: One entry of a key, once it has been read. A Tensor holds integers or bools.
Item: TypeAlias = int | slice | EllipsisType | Tensor | None


class Key(NamedTuple):
    selection: Selection
    #: A view shares memory, an element is a scalar, and otherwise NumPy makes a copy.
    is_view: bool
    is_element: bool = False
    #: The order of a copy's axes in memory.
    order: list[int] | None = None
    #: It is a copy only because a slice has a traced step.
    has_step: bool = False


class _Advanced(NamedTuple):
    """An integer array, with the axis that it indexes."""

    axis: int
    extent: Size
    stride: int
    positions: Tensor


def items_of(key: object) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def has_traced_step(key: object) -> bool:
    """Whether NumPy would give a view, where compiled code gives a copy."""
    items = items_of(key)
    is_basic = all(x is None or x is ... or isinstance(x, slice | int | np.integer | Scalar) for x in items)
    return is_basic and any(isinstance(x, slice) and is_traced(x.step) for x in items)


def along(a: Tensor, axis: int, key: object) -> Tensor:
    """`a` indexed along one axis, which must not be negative."""
    return a[(*[slice(None)] * axis, key)]


def parse(tensor: Tensor, key: object) -> Key:
    layout, picks = tensor._selection or (tensor._layout, ())
    shape, strides, offset = layout
    if indices := element_of(shape, key):
        picks += tuple(map(Pick, shape, strides, map(index_cell, indices)))
        return Key(Selection(Layout((), (), offset), picks), False, True)
    given = key if isinstance(key, tuple) else (key,)
    if (hashable := _hashable(given)) is not None and (shape or given) and not (SYMBOLS and has_dims(shape)):
        return Key(Selection(_sliced(layout, hashable), picks), True)
    return _parse(layout, list(picks), given)


def element_of(shape: Shape, key: object) -> tuple[int, ...]:
    """The indices, counted from the start, if the key is a plain integer in range for each axis. Otherwise none."""
    given = key if isinstance(key, tuple) else (key,)
    if len(given) != len(shape):
        return ()
    indices: tuple[int, ...] = ()
    for index, extent in zip(given, shape, strict=True):
        if type(index) not in _INTEGERS or type(extent) is not int or not -extent <= index < extent:
            return ()
        indices += (int(index) % extent,)
    return indices


def _hashable(given: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The key with a tuple for each slice, if it is one that gives a view. Otherwise None."""
    hashable = []
    for item in given:
        if type(item) is slice:
            item = item.start, item.stop, item.step
            if not _BOUNDS.issuperset(map(type, item)):
                return None
        elif type(item) not in _BOUNDS and item is not ...:
            return None
        hashable.append(item)
    return tuple(hashable)


@functools.lru_cache(maxsize=4096)
def _sliced(layout: Layout, hashable: tuple[Any, ...]) -> Layout:
    return _parse(layout, [], [slice(*item) if type(item) is tuple else item for item in hashable]).selection.layout


def _parse(whole: Layout, picks: list[Pick], given: Sequence[object]) -> Key:
    items = [read_item(item) for item in given]
    if fixes_lengths():
        items = list(map(_decided, items))
    shape, strides, offset = whole
    spare = spare_axes(len(shape), items)
    is_element = spare == 0 and all(map(is_integer, items))
    has_arrays = any(isinstance(item, Tensor) and not is_integer(item) for item in items)

    kept: list[tuple[Size, int]] = []
    # For each slice with a traced step, its place among the kept axes.
    strided: list[tuple[int, _Advanced]] = []
    arrays: list[_Advanced] = []
    # Beside an array, an integer counts as an array too when NumPy places the result's axes.
    advanced_items: list[tuple[int, int]] = []
    axis = 0
    if not any(item is ... for item in items):
        items.append(...)
    for number, item in enumerate(items):
        taken = spare if item is ... else axes_taken(item)
        if item is None:
            kept.append((1, 0))
        elif item is ...:
            kept += zip(shape[axis : axis + taken], strides[axis : axis + taken], strict=True)
        elif isinstance(item, slice) and is_traced(item.step):
            strided.append(
                (len(kept), _Advanced(axis, shape[axis], strides[axis], strided_positions(item, shape[axis])))
            )
            kept.append((strided[-1][1].positions._dims[0], 0))
        elif isinstance(item, slice) and item.start is item.stop is item.step is None:
            kept.append((shape[axis], strides[axis]))
        elif isinstance(item, slice) and (isinstance(shape[axis], Dim) or is_traced_slice(item)):
            span = span_of(item, shape[axis], moves=strides[axis] != 0)
            offset += span.offset * strides[axis]
            picks += [_pick(shape[axis], strides[axis], span.shift)._replace(extent=span.shifts)] if span.shift else []
            kept.append((span.length, span.step * strides[axis]))
        elif isinstance(item, slice):
            positions = range(*item.indices(shape[axis]))
            offset += positions.start * strides[axis] if positions else 0
            kept.append((len(positions), positions.step * strides[axis]))
        else:
            advanced_items.append((number, len(kept)))
            if isinstance(item, int) and not isinstance(shape[axis], Dim):
                position = _in_range(item, axis, shape[axis])
                if is_element:
                    picks.append(Pick(shape[axis], strides[axis], index_cell(position)))
                else:
                    offset += position * strides[axis]
            elif isinstance(item, int) or is_integer(item):
                picks.append(_pick(shape[axis], strides[axis], _wrapped(item, axis, shape[axis])))
            elif item.dtype.kind == "b":
                arrays += _positions_of(item, whole, axis)
            else:
                arrays.append(_Advanced(axis, shape[axis], strides[axis], item))
        axis += taken

    layout = Layout(tuple([n for n, _ in kept]), tuple([stride for _, stride in kept]), offset)
    are_adjacent = has_arrays and advanced_items[-1][0] - advanced_items[0][0] == len(advanced_items) - 1
    place = advanced_items[0][1] if are_adjacent else 0
    block = _block(arrays) if has_arrays else ()
    for number, (_, extent, stride, index) in strided:
        trailing = len(kept) - 1 - number + len(block) * (number < place)
        picks.append(_pick(extent, stride, apply(Reshape(index._dims + (1,) * trailing), index._cell())))
    if has_arrays:
        return _with_arrays(layout, picks, arrays, block, place)
    copies = any(isinstance(x, np.ndarray | Tensor) and not isinstance(x, Scalar) for x in given)
    return Key(
        Selection(layout, tuple(picks)), not (is_element or copies or strided), is_element, has_step=bool(strided)
    )


def _decided(item: Item) -> Item:
    """The same item with the length that it has for the arguments at hand."""
    if isinstance(item, slice):
        return slice(*(None if x is None else operator.index(x) for x in (item.start, item.stop, item.step)))
    is_mask = isinstance(item, Tensor) and item.dtype.kind == "b" and is_traced(item)
    return as_tensor(plain(item, "A mask", "constant")) if isinstance(item, Tensor) and is_mask else item


def _pick(extent: Size, stride: int, position: Cell) -> Pick:
    return Pick(bound(extent), stride, position, isinstance(extent, Dim))


def spare_axes(ndim: int, items: Sequence[object]) -> int:
    """How many axes the items leave to an ellipsis."""
    spare = ndim - sum(map(axes_taken, items))
    if spare < 0:
        raise IndexError(
            message(f"too many indices for array: array is {ndim}-dimensional, but {ndim - spare} were indexed")
        )
    if sum(item is ... for item in items) > 1:
        raise IndexError(message("an index can only have a single ellipsis ('...')"))
    return spare


def _block(arrays: list[_Advanced]) -> Shape:
    """The shape that they broadcast to."""
    shapes = [array.positions._dims for array in arrays]
    try:
        return shapes[0] if len(set(shapes)) == 1 else broadcast_shapes(*shapes)
    except ValueError:
        shown = " ".join(map(str, shapes))
        raise IndexError(
            message(f"shape mismatch: indexing arrays could not be broadcast together with shapes {shown}")
        ) from None


def _with_arrays(rest: Layout, picks: list[Pick], arrays: list[_Advanced], block: Shape, place: int) -> Key:
    trailing = (1,) * (len(rest.shape) - place)
    if 0 not in block:
        for axis, extent, stride, index in arrays:
            wrapped = _wrapped(index, axis, extent)
            wrapped = stretched(wrapped, block) if SYMBOLS else wrapped
            shape = wrapped.type.shape + trailing
            picks.append(_pick(extent, stride, apply(Reshape(shape), wrapped) if trailing else wrapped))
    layout = Layout(
        rest.shape[:place] + block + rest.shape[place:],
        rest.strides[:place] + (0,) * len(block) + rest.strides[place:],
        rest.offset,
    )
    # Where the indices pick single elements, NumPy lays the result out as they are.
    theirs = elementwise_order([array.positions for array in arrays], block) if math.prod(rest.shape) == 1 else None
    order = [place + k for k in theirs or range(len(block))] + [k if k < place else k + len(block) for k in rest.order]
    return Key(Selection(layout, tuple(picks)), is_view=False, is_element=layout.shape == (), order=order)


def read_item(item: Any) -> Item:
    if isinstance(item, Dim):
        return as_traced(item)
    if type(item) is int or item is None or item is ... or isinstance(item, slice):
        return item
    if type(item) is np.ndarray and item.ndim and item.dtype.kind in "biu":
        return as_tensor(item)
    if hasattr(item, "__index__") and not (isinstance(item, bool) or hasattr(item, "__array__")):
        return operator.index(item)
    item = unlabelled(item)
    if not (isinstance(item, Tensor | np.ndarray) or holds_tensor(item)):
        item = np.asarray(item)
        item = item if item.size else item.astype(INT64)  # `[]` has no dtype of its own
    index = item if isinstance(item, np.ndarray) else as_tensor(item)
    if index.dtype.kind not in "biu":
        raise IndexError(
            message(
                "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
                "boolean arrays are valid indices"
            )
        )
    index = as_tensor(index)
    return int(index) if is_integer(index) and not is_traced(index) else index


def is_integer(item: object) -> bool:
    return isinstance(item, int) or (isinstance(item, Tensor) and item._dims == () and item.dtype.kind != "b")


def axes_taken(item: object) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if isinstance(item, Tensor) and item.dtype.kind == "b" else 1


def _in_range(index: int, axis: int, extent: int) -> int:
    if not -extent <= index < extent:
        raise IndexError(message(f"index {index} is out of bounds for axis {axis} with size {extent}"))
    return index + extent if index < 0 else index


def _wrapped(index: int | Tensor, axis: int, extent: Size) -> Cell:
    if isinstance(index, int) and -limits(extent)[0] <= index < limits(extent)[0]:
        return index_cell_for(index + extent if index < 0 else index)
    if extent == 0:
        raise IndexError(message(f"an index is out of bounds for axis {axis} with size 0"))
    if isinstance(extent, Dim) and is_traced(index) and is_integer(index):
        size = size_in(position := cell_of(index, INT64))
        if size is not None and limits(size)[0] >= 0 and limits(size - extent)[1] < 0:
            return apply(Within(0, bound(extent) - 1), position)
    return apply(WrapIndex(axis, extent), cell_of(index, INT64))


def check_mask(mask: Tensor, shape: tuple[int, ...], axis: int) -> None:
    for k, (found, extent) in enumerate(zip(mask._dims, shape[axis:], strict=False)):
        if found != extent and not has_dims((found, extent)):
            raise IndexError(
                message(
                    f"boolean index did not match indexed array along axis {axis + k}; size of axis is "
                    f"{extent} but size of corresponding boolean axis is {found}"
                )
            )


def _positions_of(mask: Tensor, layout: Layout, axis: int) -> list[_Advanced]:
    check_mask(mask, layout.shape, axis)
    if mask.ndim and 0 not in mask._dims and (is_traced(mask) or has_dims(layout.shape[axis:][: mask.ndim])):
        return _traced_positions(mask, layout, axis)
    data = plain(mask, "A mask", "constant") if 0 not in mask._dims else np.empty(bounded(mask._dims), bool)
    if mask.ndim == 0:
        return [_Advanced(axis, 1, 0, as_tensor(np.zeros(int(data), INT64)))]
    return [
        _Advanced(k, layout.shape[k], layout.strides[k], as_tensor(positions))
        for k, positions in enumerate(np.nonzero(data), axis)
    ]


def _traced_positions(mask: Tensor, layout: Layout, axis: int) -> list[_Advanced]:
    shape, strides = (part[axis:][: mask.ndim] for part in layout[:2])
    for k, size in enumerate(shape):
        mask = with_length(mask, k, size, "boolean index did not match indexed array", IndexError)
    positions = true_positions(mask.ravel() if mask.ndim > 1 else mask)
    if mask.ndim == 1 or (not has_dims(shape) and strides == tuple(n * strides[-1] for n in dense_strides(shape))):
        return [_Advanced(axis, math.prod(shape), strides[-1], positions)]
    return list(map(_Advanced, range(axis, len(layout.shape)), shape, strides, coordinates(positions, shape)))


def coordinates(positions: Any, shape: Shape) -> tuple[Any, ...]:
    """Where positions in C order lie. Only the first coordinate can be negative or out of range."""
    found = []
    for extent in shape[:0:-1]:
        positions, coordinate = divmod(positions, as_traced(maximum(extent, 1)))
        found.append(coordinate)
    return positions, *found[::-1]
