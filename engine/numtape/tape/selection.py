"""What an index selects from a storage, and the window and shifts that reach those elements."""

import functools
import operator
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from numtape.ir import Array, Type
from numtape.ir.dimensions import Dim, bounded, has_dims
from numtape.ops import arithmetic, rounding
from numtape.ops.erasure import size_of
from numtape.ops.indexing import Read
from numtape.ops.linear import Reshape
from numtape.ops.loop import INDEX
from numtape.ops.padding import positions
from numtape.ops.window import Window
from numtape.runtime.devices import on_host
from numtape.tape.cell import Cell
from numtape.tape.layout import Access, Layout, access, merged_axes
from numtape.tape.lengths import Symbolic
from numtape.tape.record import apply
from numtape.tape.staging import SYMBOLS
from numtape_kernels.scalar import INT64

#: Adding to it takes a fraction of the time of `np.int64(index)`.
_ZERO = np.int64(0)


class Pick(NamedTuple):
    """An axis along which an index chooses. The index is in range, and broadcasts to the selection."""

    extent: int
    stride: int
    position: Cell
    #: Its axis has a run-time length, and so lies within what the storage or an earlier pick reaches.
    is_inner: bool = False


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


def has_lengths(storage: Layout, selection: Selection) -> bool:
    """Whether run-time lengths have a part in it."""
    return bool(SYMBOLS) and (
        has_dims((*storage.shape, *selection.layout.shape)) or any(pick.is_inner for pick in selection.picks)
    )


def locate(storage: Layout, selection: Selection) -> tuple[Access, list[Cell]]:
    """The access for a selection, and the shifts that its window takes."""
    layout, picks = selection
    if has_lengths(storage, selection):
        return _at_lengths(storage, selection) or _by_address(storage, selection)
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
    _, starts, steps, *_ = found.read.window
    moves = [[(p, steps[p][d]) for p in range(len(picks)) if steps[p][d]] for d in range(len(starts))]
    moves[0] += [(p, 0) for p in range(len(picks)) if not any(steps[p])]
    shifted = tuple(d for d, terms in enumerate(moves) if terms)
    window = Window(layout.shape, starts, steps[len(picks) :], shifted)
    return found._replace(read=Read(window)), [moves[d] for d in shifted]


def _at_lengths(storage: Layout, selection: Selection) -> tuple[Access, list[Cell]] | None:
    """The fixed part of a selection is located as ever. If no pick runs across axes, every other stride follows one."""
    (shape, strides, offset), picks = selection
    room, outer = storage._replace(shape=bounded(storage.shape)), [pick for pick in picks if not pick.is_inner]
    fixed = (*(pick.extent for pick in outer), *(1 if isinstance(n, Dim) else n for n in shape))
    found = access(room, Layout(fixed, (*(pick.stride for pick in outer), *strides), offset))
    if found is None or not storage.shape or (found.into and has_dims(storage.shape)):
        return None
    window, source = found.read.window, merged_axes(room) if found.into else room
    if 0 in fixed:
        return found._replace(read=Read(window._replace(shape=shape, steps=window.steps[len(outer) :]))), []
    if any(sum(map(bool, step)) > 1 for step in window.steps[: len(outer)]):
        return None

    def along(stride: int) -> tuple[int, ...]:
        axis = next((d for d in source.order if source.shape[d] > 1 and abs(source.strides[d]) <= abs(stride)), None)
        return tuple(stride // source.strides[d] if d == axis else 0 for d in range(len(source.shape)))

    steps = zip(shape, strides, window.steps[len(outer) :], strict=True)
    starts, terms = list(window.starts), defaultdict[int, list[tuple[Cell, int]]](list)
    for pick in picks:
        axis, step = next(((d, n) for d, n in enumerate(along(pick.stride)) if n), (0, 0))
        if pick.position.data is not None and pick.position.type == INDEX:
            starts[axis] += step * int(pick.position.data)
        else:
            terms[axis].append(_term(pick, step))
    rows = tuple(along(stride) if isinstance(n, Dim) else step for n, stride, step in steps)
    shifted = tuple(sorted(terms))
    return found._replace(read=Read(Window(shape, tuple(starts), rows, shifted))), [_total(terms[d]) for d in shifted]


def _by_address(storage: Layout, selection: Selection) -> tuple[Access, list[Cell]]:
    """Locates any selection, slowly: each element's address is divided into its coordinates."""
    layout, picks = selection
    storage = storage._replace(shape=bounded(storage.shape))
    address = _total([(_addresses(layout), 1), *[(pick.position, pick.stride) for pick in picks]])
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


def _addresses(layout: Layout) -> Cell:
    if not has_dims(layout.shape):
        return index_cell(layout.addresses())
    with Symbolic() as builder:
        terms = (positions(layout.shape, axis) * stride for axis, stride in enumerate(layout.strides))
        return builder.cell(sum(terms, size_of(layout.offset)))


def _total(terms: list[tuple[Cell, int]]) -> Cell:
    scaled = [cell if factor == 1 else apply(arithmetic.multiply, cell, index_cell(factor)) for cell, factor in terms]
    return functools.reduce(functools.partial(apply, arithmetic.add), scaled)
