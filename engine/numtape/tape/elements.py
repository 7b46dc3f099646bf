"""Reads of one element of a whole storage, which Python loops make more often than anything else.

A loop that looks up `theta[0]` on every trip gets the same value each time, and so puts one node on
the tape. Which reads are shared follows from the program alone.
"""

import functools

from numtape.ops.indexing import Read
from numtape.ops.window import Window
from numtape.tape.cell import Cell
from numtape.tape.record import apply
from numtape.tape.scopes import BACKWARD, context
from numtape.tape.selection import index_cell

#: The elements of a larger array are seldom read twice.
_SHARED_ELEMENTS = 64


def read_element(storage: Cell, indices: tuple[int, ...]) -> Cell:
    """The indices are in range. The result is never written."""
    node = storage.node
    # `backward` releases nodes and `no_grad` hides them, so neither may meet a shared one.
    if node is None or BACKWARD in node.scopes or not node.scopes[0].is_open:
        return _read(storage, indices)
    if context.staging or storage.export or storage.type.size > _SHARED_ELEMENTS:
        return _read(storage, indices)
    if storage.elements is None or storage.elements[0] is not storage.epoch or storage.elements[1] is not node:
        storage.elements = storage.epoch, node, {}
    known = storage.elements[2]
    return known.get(indices) or known.setdefault(indices, _read(storage, indices))


def _read(storage: Cell, indices: tuple[int, ...]) -> Cell:
    return apply(_reader(len(indices)), storage, *map(index_cell, indices))


@functools.cache
def _reader(rank: int) -> Read:
    """An element lies at its own indices, whatever the layout. They are operands, so all tapes look alike."""
    return Read(Window((), (0,) * rank, (), tuple(range(rank))))
