"""Reads and writes through views. A write gives the storage a new value on the tape, and changes its data in place."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from numtape.errors import InplaceError, message, unsupported, user_site
from numtape.ir import Array, Op, Shape, Type
from numtape.ops import arithmetic
from numtape.ops.indexing import Read, Write
from numtape.ops.linear import Copy
from numtape.ops.window import Window
from numtape.tape.cell import Cell
from numtape.tape.layout import Access, Layout, access, c_layout, reading
from numtape.tape.record import apply
from numtape.tape.scopes import context, escape_error, open_scopes, setting
from numtape.tape.versions import Target
from numtape_kernels.scalar import INT64


class Pick(NamedTuple):
    """An axis along which an index chooses. The index is in range, and broadcasts to the selection."""

    extent: int
    stride: int
    position: Cell


class Selection(NamedTuple):
    """Some elements of a storage: those of `layout`, each moved along every pick."""

    layout: Layout
    picks: tuple[Pick, ...] = ()


def index_cell(value: int) -> Cell:
    return Cell(Type((), INT64), np.int64(value))


def layout_of(storage: Cell) -> Layout:
    return storage.layout or c_layout(storage.type.shape)


def read(storage: Cell, selection: Selection) -> Cell:
    """Without picks, the result shares the storage's memory and its version."""
    if selection.picks:
        (into, window, _), shifts = _locate(storage, selection)
        return apply(Read(window), _through(into, storage), *shifts)
    cell = _through(reading(layout_of(storage), selection.layout), storage)
    if cell is not storage:
        cell.epoch, cell.layout = storage.epoch, selection.layout
    return cell


def write(storage: Cell, selection: Selection, kind: type[Write], value: Cell) -> None:
    """`value` has the storage's dtype, and broadcasts to the selection."""
    (into, window, back), shifts = _locate(storage, selection)
    op, epoch = kind(window), storage.epoch
    assert epoch is not None
    op.infer(Type(_shape_after(into, storage.type), storage.type.dtype), value.type, *(s.type for s in shifts))
    _check_writable(storage, [value, *shifts])
    staging = context.staging
    is_staged = any(cell.data is None or (staging and cell.born < staging.born) for cell in (storage, value, *shifts))
    in_place = not is_staged and _has_memory(storage)
    if not (is_staged or in_place):
        _relocate(storage)

    # What is not overwritten keeps its gradient, even if the write itself is made under no_grad.
    is_leaf = storage.node is not None and storage.node.leaf is not None
    if not context.grad_enabled:
        value = apply(Copy(), value)
    with setting("grad_enabled", not is_leaf):
        base = _through(into, storage)
        target = None
        if in_place:
            target = Target(storage.memory, layout_of(storage), lambda: _addresses(base.data, window, shifts))
        storage.epoch = epoch.end(user_site(), target)
        result = _through(back, apply(op, base, value, *shifts, in_place=True))
    if not is_leaf:
        storage.node = result.node
    if is_staged:
        storage.data = storage.memory = None


def _check_writable(storage: Cell, operands: Sequence[Cell]) -> None:
    staging = context.staging
    if staging is not None and storage.born < staging.born:
        raise unsupported(
            f"a write inside {staging.name} to a Tensor from outside it",
            "Pass the Tensor as an argument, or return the new value.",
        )
    scopes = tuple(scope for cell in operands for scope in open_scopes(cell))
    if storage.node is not None and storage.node.leaf is not None:
        if scopes or open_scopes(storage):
            raise InplaceError(
                message(
                    "a Tensor that was made with requires_grad=True cannot be written while gradients are "
                    "being recorded, since its .grad would then belong to a value that it no longer holds.",
                    "For an optimizer step, write inside `with nt.no_grad():`. Otherwise write to a .copy().",
                )
            )
    elif scopes and storage.export is not None and storage.export() is not None:
        raise escape_error(
            scopes,
            "a tracked value was about to be written into memory that a plain NumPy array shares.",
            "Take that array with np.array(t), which copies, instead of np.asarray(t).",
        )


def _through(ops: Sequence[Op], cell: Cell) -> Cell:
    for op in ops:
        cell = apply(op, cell)
    return cell


def _shape_after(ops: Sequence[Op], type: Type) -> Shape:
    return functools.reduce(lambda before, op: op.infer(before), ops, type).shape


def _locate(storage: Cell, selection: Selection) -> tuple[Access, list[Cell]]:
    layout, picks = selection
    if not picks:
        return access(layout_of(storage), layout), []
    found, moves = _picking(layout_of(storage), layout, tuple([pick[:2] for pick in picks]))
    shifts = []
    for terms in moves:
        scaled = [
            picks[number].position
            if step == 1
            else apply(arithmetic.multiply, picks[number].position, index_cell(step))
            for number, step in terms
        ]
        shifts.append(functools.reduce(functools.partial(apply, arithmetic.add), scaled))
    return found, shifts


@functools.lru_cache(maxsize=4096)
def _picking(
    storage: Layout, layout: Layout, picks: tuple[tuple[int, int], ...]
) -> tuple[Access, list[list[tuple[int, int]]]]:
    """The access for a selection, and for each shift the picks that make it up, with their steps."""
    extents, strides = zip(*picks, strict=True)
    into, window, back = access(storage, Layout(extents + layout.shape, strides + layout.strides, layout.offset))
    moves = [
        [(p, window.steps[p][d]) for p in range(len(picks)) if window.steps[p][d]] for d in range(len(window.starts))
    ]
    # An axis of extent 1 moves nothing, but its index must still be checked.
    if moves:
        moves[0] += [(p, 1) for p, extent in enumerate(extents) if extent == 1]
    shifted = tuple(d for d, terms in enumerate(moves) if terms)
    window = Window(layout.shape, window.starts, window.steps[len(picks) :], shifted)
    return Access(into, window, back), [moves[d] for d in shifted]


def _has_memory(storage: Cell) -> bool:
    """Whether the data lies as the layout says, so that addresses in one are addresses in the other."""
    if storage.memory is None:
        data, layout = storage.data, layout_of(storage)
        strides = zip(layout.shape, layout.strides, data.strides, strict=True)
        lies_so = all(n == 1 or virtual * data.itemsize == real for n, virtual, real in strides)
        if isinstance(data, np.ndarray) and data.flags.writeable and lies_so:
            storage.memory = as_strided(data, (layout.span,), (data.itemsize,))
    return storage.memory is not None


def _relocate(storage: Cell) -> None:
    layout = layout_of(storage)
    storage.memory = np.zeros(layout.span, storage.type.dtype)
    storage.data, old = layout.over(storage.memory), storage.data
    storage.data[...] = old


def _addresses(base: Array, window: Window, shifts: Sequence[Cell]) -> Array:
    coordinates = window.coordinates([shift.data for shift in shifts])
    total = sum(c * (stride // base.itemsize) for c, stride in zip(coordinates, base.strides, strict=True))
    return np.broadcast_to(total, window.shape) if 0 not in window.shape else np.zeros(0, int)
