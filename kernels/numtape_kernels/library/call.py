"""How a kernel finds its arrays. Machine code enters it with the address of these words:

    words   the record's address, first position, positions, scratch memory, buffer...
    record  the kernel's address, scratch bytes, tiles, batch axes, where the options start, array..., option...
    array   its buffer, bytes from the buffer's start, axis...
    axis    extent, the buffer with its run-time length or 0, stride in bytes

A buffer in the record is the position of its address among the words. An array has the two axes of an item, and
then those of the batch, the innermost first. Positions count through the batch, and through the tiles of each item.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from numtape_kernels.library.language import Array, compiled, view
from numtape_kernels.library.routine import Phase


class Word(IntEnum):
    RECORD = 0
    FIRST = 1
    COUNT = 2
    SCRATCH = 3
    FIRST_BUFFER = 4


_SCRATCH_BYTES, _TILES, _BATCH_AXES, _OPTIONS, _HEADER = range(1, 6)
_ARRAY_HEADER, _AXIS_WORDS, _ITEM_AXES = 2, 3, 2


class Axis(NamedTuple):
    extent: int
    length: int = 0
    stride: int = 0


class Described(NamedTuple):
    buffer: int
    offset: int
    axes: Sequence[Axis]


def record(kernel: int, phase: Phase, arrays: Sequence[Described]) -> Array:
    words = [word for x in arrays for word in (x.buffer, x.offset, *(word for axis in x.axes for word in axis))]
    header = [kernel, phase.scratch_bytes, phase.tiles or 0, len(arrays[0].axes) - _ITEM_AXES, _HEADER + len(words)]
    options = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in phase.options]
    return np.array([*header, *words, *options], np.int64)


class Call(NamedTuple):
    """A run of `items` neighbours in the batch, from position `first` on, or else one tile of one item."""

    words: Array
    record: Array
    first: int
    items: int
    tile: int
    #: Bytes for this call alone.
    scratch: Array
    #: That of the first operand.
    dtype: Any


@compiled
def option(call: Call, number: int) -> Any:
    return call.record[call.record[_OPTIONS] + number]


@compiled
def matrices(call: Call, number: int, dtype: Any) -> Array:
    """The items of one array. The operands count first, and then the result."""
    address, shape, strides = _items(call.words, call.record, number, call.first)
    return view(address, (call.items, shape[0], shape[1]), strides, dtype)


@compiled
def vectors(call: Call, number: int, dtype: Any) -> Array:
    return matrices(call, number, dtype)[:, :, 0]


@compiled
def _items(words: Array, record: Array, number: int, position: int) -> Any:
    array = _HEADER + number * (_ARRAY_HEADER + _AXIS_WORDS * (_ITEM_AXES + record[_BATCH_AXES]))
    address = words[record[array]] + record[array + 1]
    rows, down = _axis(words, record, array, 0)
    columns, across = _axis(words, record, array, 1)
    for axis in range(_ITEM_AXES, _ITEM_AXES + record[_BATCH_AXES]):
        extent, stride = _axis(words, record, array, axis)
        position, index = divmod(position, extent) if position >= extent else (0, position)
        address += index * stride
    return address, (rows, columns), (_axis(words, record, array, _ITEM_AXES)[1], down, across)


@compiled
def _axis(words: Array, record: Array, array: int, axis: int) -> Any:
    """Its length and its stride."""
    start = array + _ARRAY_HEADER + _AXIS_WORDS * axis
    extent, length = record[start], record[start + 1]
    return max(_words_at(words[length])[0], 0) if length > 0 else extent, record[start + 2]


@compiled
def _words_at(address: int) -> Array:
    return view(address, (2**32,), (8,), np.int64)


@compiled
def positions(address: int) -> Any:
    """The first of those that these words ask for, and their end."""
    words = _words_at(address)
    record = _words_at(words[Word.RECORD.value])
    count = max(record[_TILES], 1)
    for axis in range(_ITEM_AXES, _ITEM_AXES + record[_BATCH_AXES]):
        count *= _axis(words, record, _HEADER, axis)[0]
    first = words[Word.FIRST.value]
    return first, min(first + words[Word.COUNT.value], count)


@compiled
def call_at(address: int, position: int, stop: int, dtype: Any) -> Call:
    words = _words_at(address)
    record = _words_at(words[Word.RECORD.value])
    scratch = view(words[Word.SCRATCH.value], (record[_SCRATCH_BYTES],), (1,), np.uint8)
    tiles = record[_TILES]
    if tiles > 0:
        return Call(words, record, position // tiles, 1, position % tiles, scratch, dtype)
    innermost = _axis(words, record, _HEADER, _ITEM_AXES)[0]
    return Call(words, record, position, min(innermost - position % innermost, stop - position), 0, scratch, dtype)
