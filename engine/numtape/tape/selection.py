"""What an index selects from a storage, and the window and shifts that reach those elements."""

import functools
import operator
from typing import NamedTuple

import numpy as np

from numtape.ir import Array, Type
from numtape.ops import arithmetic, rounding
from numtape.ops.indexing import Read
from numtape.ops.linear import Reshape
from numtape.ops.loop import INDEX
from numtape.ops.window import Window
from numtape.runtime.devices import on_host
from numtape.tape.cell import Cell
from numtape.tape.layout import Access, Layout, access
from numtape.tape.record import apply
from numtape_kernels.scalar import INT64

#: Adding to it takes a fraction of the time of `np.int64(index)`.
_ZERO = np.int64(0)


class Pick(NamedTuple):
    """An axis along which an index chooses. The index is in range, and broadcasts to the selection."""

    extent: int
    stride: int
    position: Cell


class Selection(NamedTuple):
    """Some elements of a storage: those of `layout`, each moved along every pick."""

    layout: Layout
    picks: tuple[Pick, ...] = ()

    def addresses(self) -> Array:
        """Where each element lies in the storage. The picks must have data."""
        return sum((on_host(pick.position.data) * pick.stride for pick in self.picks), self.layout.addresses())


def index_cell(value: int | Array) -> Cell:
    data = _ZERO + value if type(value) is int else np.int64(value)
    return Cell(Type(data.shape, INT64) if data.ndim else INDEX, data)


def locate(storage: Layout, selection: Selection) -> tuple[Access, list[Cell]]:
    """The access for a selection, and the shifts that its window takes."""
    layout, picks = selection
    found, moves = _picking(storage, layout, *map(_axis, picks))
    if found is None:
        return _by_address(storage, selection)
    return found, [_shift(picks, terms) for terms in moves]


_axis = operator.itemgetter(0, 1)


def _shift(picks: tuple[Pick, ...], terms: list[tuple[int, int]]) -> Cell:
    if len(terms) == 1 and terms[0][1] == 1:
        return picks[terms[0][0]].position
    return _total([_term(picks[number], step) for number, step in terms])


def _term(pick: Pick, step: int) -> tuple[Cell, int]:
    """A pick that moves nothing adds a zero that depends on it, so that its range is still checked."""
    if step:
        return pick.position, step
    return apply(rounding.floor_divide, pick.position, index_cell(pick.extent)), 1


@functools.lru_cache(maxsize=4096)
def _picking(
    storage: Layout, layout: Layout, *picks: tuple[int, int]
) -> tuple[Access | None, list[list[tuple[int, int]]]]:
    """The access, and for each shift the picks that make it up, with their steps."""
    if not picks:
        return access(storage, layout), []
    extents, strides = zip(*picks, strict=True)
    if storage.shape:
        found = access(storage, Layout(extents + layout.shape, strides + layout.strides, layout.offset))
        if found is None:
            return None, []
    else:  # a shift needs an axis
        shape = extents + layout.shape
        found = Access((Reshape((1,)),), Read(Window(shape, (0,), ((0,),) * len(shape))), (Reshape(()),))
    _, starts, steps, _ = found.read.window
    moves = [[(p, steps[p][d]) for p in range(len(picks)) if steps[p][d]] for d in range(len(starts))]
    moves[0] += [(p, 0) for p in range(len(picks)) if not any(steps[p])]
    shifted = tuple(d for d, terms in enumerate(moves) if terms)
    window = Window(layout.shape, starts, steps[len(picks) :], shifted)
    return found._replace(read=Read(window)), [moves[d] for d in shifted]


def _by_address(storage: Layout, selection: Selection) -> tuple[Access, list[Cell]]:
    """Locates any selection, slowly: each element's address is divided into its coordinates."""
    layout, picks = selection
    address = _total([(index_cell(layout.addresses()), 1), *[(pick.position, pick.stride) for pick in picks]])
    counts = {}
    for axis in storage.order:
        if storage.shape[axis] > 1:
            stride = storage.strides[axis]
            count = apply(rounding.floor_divide, address, index_cell(abs(stride)))
            address = _total([(address, 1), (count, -abs(stride))])
            counts[axis] = count if stride > 0 else _total([(index_cell(storage.shape[axis] - 1), 1), (count, -1)])
    still, shifted = (0,) * len(storage.shape), tuple(sorted(counts))
    window = Window(layout.shape, still, (still,) * len(layout.shape), shifted)
    return Access((), Read(window), ()), [counts[axis] for axis in shifted]


def _total(terms: list[tuple[Cell, int]]) -> Cell:
    scaled = [cell if factor == 1 else apply(arithmetic.multiply, cell, index_cell(factor)) for cell, factor in terms]
    return functools.reduce(functools.partial(apply, arithmetic.add), scaled)
