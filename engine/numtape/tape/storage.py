"""Reads and writes through views. A write gives the storage a new value on the tape, and changes its data in place."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from numtape.errors import InplaceError, Site, message, unsupported, user_site
from numtape.ir import Array, Op
from numtape.ir.dimensions import has_dims
from numtape.ops.elementwise import where
from numtape.ops.indexing import Read, Write
from numtape.ops.linear import Copy
from numtape.ops.window import Window
from numtape.runtime.devices import CPU, OPENED, DeviceArray, device_of, mixed_error
from numtape.tape.cell import FOREIGN, Cell
from numtape.tape.layout import Layout, c_layout, reading
from numtape.tape.placement import device_for
from numtape.tape.record import apply
from numtape.tape.scopes import BACKWARD, context, escape_error, open_scopes
from numtape.tape.selection import Selection, has_lengths, index_cell, locate
from numtape.tape.staging import SYMBOLS, leak_error
from numtape.tape.versions import Target

#: The elements of a larger array are seldom read twice.
_SHARED_ELEMENTS = 64


def layout_of(storage: Cell) -> Layout:
    return storage.layout or c_layout(storage.type.shape)


def read(storage: Cell, selection: Selection) -> Cell:
    """Without picks, the result shares the storage's memory and its version."""
    layout = layout_of(storage)
    ops = None if selection.picks or (SYMBOLS and has_lengths(layout, selection)) else reading(layout, selection.layout)
    if ops is None:
        (into, op, _), shifts = locate(layout, selection)
        cell = apply(op, _through(into, storage) if into else storage, *shifts)
    else:
        cell = storage
        for step in ops:
            cell = apply(step, cell)
    if cell is not storage and not selection.picks:
        cell.epoch, cell.layout = storage.epoch, selection.layout
    return cell


def read_element(storage: Cell, indices: tuple[int, ...]) -> Cell:
    """One element of a whole storage, at indices that are in range. The result is never written.

    A loop that looks up `theta[0]` on every trip gets the same value each time, and so puts one node on the tape.
    """
    node = storage.node
    # `backward` releases nodes and `no_grad` hides them, so neither may meet a shared one.
    if node is None or BACKWARD in node.scopes or not node.scopes[0].is_open:
        return _element(storage, indices)
    if context.staging or storage.export or storage.type.size > _SHARED_ELEMENTS:
        return _element(storage, indices)
    if storage.elements is None or storage.elements[0] is not storage.epoch or storage.elements[1] is not node:
        storage.elements = storage.epoch, node, {}
    known = storage.elements[2]
    return known.get(indices) or known.setdefault(indices, _element(storage, indices))


def _element(storage: Cell, indices: tuple[int, ...]) -> Cell:
    return apply(_reader(len(indices)), storage, *map(index_cell, indices))


@functools.cache
def _reader(rank: int) -> Read:
    """An element lies at its own indices, whatever the layout. They are operands, so all tapes look alike."""
    return Read(Window((), (0,) * rank, (), tuple(range(rank))))


def write(storage: Cell, selection: Selection, kind: type[Write], value: Cell, mask: Cell | None = None) -> None:
    """`value` has the storage's dtype. It broadcasts to the selection, as does the `mask` of what to overwrite."""
    staging = context.staging
    if staging is None:
        return _write(storage, selection, kind, value, mask)
    if staging.may_write_outside and _is_leaf(storage) and open_scopes(storage):
        raise _leaf_error()  # its stand-in is no leaf
    _write(_target(storage), selection, kind, value, mask)
    return staging.announce(storage)


def replace(storage: Cell, value: Cell, *, is_news: bool = True) -> None:
    """Give the whole storage a value that nothing else holds, such as a loop's result."""
    target = _target(storage)
    _check_writable(target, [value])
    assert target.epoch is not None
    target.epoch = target.epoch.end(user_site())
    target.node, target.data, target.memory = value.node, value.data, None
    if context.staging is not None and is_news:
        context.staging.announce(storage)


def refill(storage: Cell, data: Array, site: Site) -> bool:
    """A short cut for an unrecorded write of a whole storage on the host. It says whether it could be taken."""
    if isinstance(data, DeviceArray) or isinstance(storage.data, DeviceArray):
        return False
    if storage.epoch is None or storage.epoch is FOREIGN or not (storage.node is None or _is_leaf(storage)):
        return False
    materialize(storage)
    layout = layout_of(storage)
    storage.epoch = storage.epoch.end(site, Target(storage.memory, layout, layout.addresses))
    storage.data[...] = data
    return True


def _target(storage: Cell) -> Cell:
    staging = context.staging
    is_own = staging is not None and (staging.may_write_outside or storage.born > staging.born)
    return staging.current(storage) if staging is not None and is_own else storage


def _write(storage: Cell, selection: Selection, kind: type[Write], value: Cell, mask: Cell | None) -> None:
    layout = layout_of(storage)
    (into, reader, back), shifts = locate(layout, selection)
    epoch, site = storage.epoch, user_site(3)
    assert epoch is not None
    op = _writer(reader.window, kind)  # type: ignore[arg-type]
    operands = [value, *shifts] if mask is None else [value, *shifts, mask]
    _check_writable(storage, operands)
    staging = context.staging
    is_staged = False
    for cell in (storage, *operands):
        if cell.data is None and staging is None:
            raise leak_error(cell)
        is_staged |= staging is not None and (cell.data is None or cell.born < staging.born)
    is_staged |= staging is not None and has_dims(selection.layout.shape)
    if not is_staged:
        if OPENED:
            _follow(storage, operands)
        materialize(storage)

    # What is not overwritten keeps its gradient, even if the write itself is made under no_grad.
    is_leaf, was_enabled = _is_leaf(storage), context.grad_enabled
    if not was_enabled:
        value = apply(Copy(), value)
    try:
        context.grad_enabled = not is_leaf
        if mask is not None:
            value = apply(where, mask, value, read(storage, selection))
        base = _through(into, storage)
        storage.epoch = epoch.end(site, None if is_staged else Target(storage.memory, layout, selection.addresses))
        result = _through(back, apply(op, base, value, *shifts, in_place=True, site=site))
    finally:
        context.grad_enabled = was_enabled
    if not is_leaf:
        storage.node = result.node
    if is_staged:
        storage.data = storage.memory = None


def _follow(storage: Cell, operands: Sequence[Cell]) -> None:
    """Move a storage that is not pinned to the device of what is written into it."""
    device = device_for([storage, *operands])
    if device is not None and device_of(storage.data) != device.name:
        if storage.export is not None and storage.export() is not None:
            raise mixed_error(device.name, CPU)
        storage.data, storage.memory = device.copy(storage.data), None


def _check_writable(storage: Cell, operands: Sequence[Cell]) -> None:
    staging = context.staging
    if staging is not None and storage.born < staging.born:
        raise unsupported(
            f"a write inside {staging.name} to a Tensor from outside it",
            "Pass the Tensor as an argument, or return the new value. If it is a layer's running statistic, "
            "call model.eval() first.",
        )
    if _is_leaf(storage):
        if any(map(open_scopes, (storage, *operands))):
            raise _leaf_error()
    elif storage.export and storage.export() is not None and (scopes := sum(map(open_scopes, operands), ())):
        raise escape_error(
            scopes,
            "a tracked value was about to be written into memory that a plain NumPy array shares.",
            "Take that array with np.array(t), which copies, instead of np.asarray(t).",
        )


def _is_leaf(storage: Cell) -> bool:
    return storage.node is not None and storage.node.leaf is not None


def _leaf_error() -> InplaceError:
    return InplaceError(
        message(
            "a Tensor that was made with requires_grad=True cannot be written while gradients are "
            "being recorded, since its .grad would then belong to a value that it no longer holds.",
            "For an optimizer step, write inside `with nt.no_grad():`. Otherwise write to a .copy().",
        )
    )


def _through(ops: Sequence[Op], cell: Cell) -> Cell:
    for op in ops:
        cell = apply(op, cell)
    return cell


@functools.lru_cache(maxsize=4096)
def _writer(window: Window, kind: type[Write]) -> Write:
    """Always the same object, which the tables behind `apply` then find without comparing."""
    return kind(window)


def materialize(storage: Cell) -> None:
    """Make the data lie as the layout says, so that addresses in one are addresses in the other."""
    if storage.memory is not None:
        return
    data, layout = storage.data, layout_of(storage)
    if isinstance(data, DeviceArray):
        storage.memory = data.laid_out(layout.strides, layout.offset, layout.span)
        storage.data = layout.over(storage.memory)
        return
    strides = zip(layout.shape, layout.strides, data.strides, strict=True)
    lies_so = layout.offset == 0 and all(n == 1 or virtual * data.itemsize == real for n, virtual, real in strides)
    if isinstance(data, np.ndarray) and data.flags.writeable and lies_so:
        storage.memory = as_strided(data, (layout.span,), (data.itemsize,))
    else:
        storage.memory = np.zeros(layout.span, storage.type.dtype)
        storage.data = layout.over(storage.memory)
        storage.data[...] = data
