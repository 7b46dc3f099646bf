"""Chooses each nest's vector axis, and lays temporaries out so that this axis is contiguous.

The costliest nest chooses first. An operand that lies the wrong way, and is used many times over,
goes through a packed copy.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numtape_kernels.cpu import product
from numtape_kernels.cpu.kernel import lanes_for
from numtape_kernels.cpu.vector_memory import SHUFFLED_STRIDES
from numtape_kernels.nest import Access, Buffer, Index, Nest, Store, dense_strides, identity, lengths_along
from numtape_kernels.program import Block, Repeat, blocks, leaves, transform_runs
from numtape_kernels.scalar import const

#: How often an element must be used to pay for its packed copy.
_WORTH_PACKING = 8


class Step(NamedTuple):
    nest: Nest
    vector_axis: int
    #: Take extents and strides as arguments: copies and fills gain too little from a kernel of their own.
    generic: bool = False


def lay_out(items: Sequence[Nest | Block[Nest]]) -> list[Step | Block[Step]]:
    """Give every buffer its strides, and return the nests with the packing that they need."""
    nests = list(leaves(items))
    axes: dict[Nest, int] = {}
    runs = dict.fromkeys(nests, 1)
    for loop in (block for block in blocks(items) if isinstance(block, Repeat)):
        runs |= {nest: runs[nest] * loop.likely_trips for nest in leaves(loop.body) if isinstance(nest, Nest)}
    for nest in sorted(nests, key=lambda nest: -nest.points * nest.cost * runs[nest]):
        axes[nest] = product.choose_axes(nest).n if nest.is_product else vector_axis(nest)
        for access in nest.accesses:
            if access.buffer.strides is None and (dim := _dim_along(access, nest, axes[nest])) is not None:
                access.buffer.strides = _with_innermost(access.buffer.shape, dim)
    buffers = [access.buffer for nest in nests for access in nest.accesses]
    for buffer in buffers + [buffer for block in blocks(items) for buffer in block.lasting]:
        if buffer.strides is None:
            buffer.strides = dense_strides(buffer.shape)

    def packed(run: list[Nest]) -> list[Step]:
        packer = _Packer()
        for nest in run:
            packer.add(nest, axes[nest])
        return packer.steps

    return transform_runs(items, packed)


def copy_step(nest: Nest) -> Step:
    """The step for a fill or a copy between buffers that have their strides."""
    return Step(nest, vector_axis(nest), generic=True)


def vector_axis(nest: Nest) -> int:
    return min(reversed(range(len(nest.extents))), key=lambda axis: _time(nest, axis), default=0)


def _time(nest: Nest, axis: int) -> float:
    """An estimate of the instructions that `nest` takes for each point when vectorized along `axis`."""
    rank = len(nest.extents)
    runs_flat = all(len(access.axes) in (0, rank) for access in nest.accesses) and not any(nest.lengths[1:])
    extent = nest.points if runs_flat and axis == rank - 1 else nest.likely_extents[axis]
    lanes = lanes_for(nest, extent)
    per_vector = nest.cost * (2.0 if lanes == lanes_for(nest, None) else 1.0)
    per_run = 4.0
    for access in nest.accesses:
        if axis in access.scattered_axes:
            per_vector += 3 * lanes
        elif _is_strided(access, axis):
            per_lane = 0.5 if _stride(access, axis) in SHUFFLED_STRIDES else 2
            per_vector += per_lane * lanes / (_reuse(access, nest) if _packable(access, nest) else 1)
    for store in nest.stores:
        if axis in store.target.axes:
            per_run += 3 if extent % lanes else 0  # the tail, in pieces
        elif store.target.axes:
            per_run += 12  # folding the lanes
    return (math.ceil(extent / lanes) * per_vector + per_run) / extent


def _stride(access: Access, axis: int) -> int | None:
    """In a buffer whose layout is open, the best that it can be. None if that is a long one."""
    if access.buffer.strides is None:
        moves = [multiple for i in access.point for moved, multiple in i.steps if moved == axis]
        return sum(moves) if len(moves) < 2 else None
    return dict(access.flat().steps).get(axis, 0)


def _is_strided(access: Access, axis: int) -> bool:
    return _stride(access, axis) not in (0, 1)


def _reuse(access: Access, nest: Nest) -> int:
    return nest.points // math.prod(nest.likely_extents[axis] for axis in access.axes)


def _packable(access: Access, nest: Nest) -> bool:
    return not (access.shifts or nest.short_axes) and _reuse(access, nest) >= _WORTH_PACKING


def _dim_along(access: Access, nest: Nest, axis: int) -> int | None:
    """The dimension of the buffer that should be innermost, if this access cares."""
    wanted = product.choose_axes(nest) if nest.is_product else (axis,)
    dims = [dim for dim, i in enumerate(access.point) if any(moved in wanted for moved, _ in i.steps)]
    return dims[-1] if dims else None


def _with_innermost(shape: tuple[int, ...], dim: int) -> tuple[int, ...]:
    return dense_strides(shape, [*(d for d in range(len(shape)) if d != dim), dim])


class _Packer:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._copies: dict[Buffer, dict[object, Buffer]] = {}

    def add(self, nest: Nest, axis: int) -> None:
        def misplaced(access: Access) -> bool:
            if nest.is_product:
                return not product.is_matrix(access, nest, product.choose_axes(nest))
            return _is_strided(access, axis) and _packable(access, nest)

        loads = {access: self._packed(access, nest, axis) for access in nest.loads if misplaced(access)}
        stores, unpacking = [], []
        for store in nest.stores:
            if store.combine and misplaced(store.target):
                target, copy, outside, inside = _repacked(store.target, nest, axis)
                start = const(identity(store.combine, target.buffer.dtype), target.buffer.dtype)
                if copy.lengths:
                    self.steps.append(copy_step(replace(copy, stores=(Store(inside, start),))))
                else:
                    target.buffer.initial = start.literal
                unpacking.append(copy_step(replace(copy, stores=(Store(outside, inside.load(), store.combine),))))
                store = store._replace(target=target)
            stores.append(store)
        packed = replace(nest, stores=tuple(stores)) if unpacking else nest
        if loads:
            packed = packed.with_loads(lambda access: loads.get(access, access).load())
        self.steps += [Step(packed, axis), *unpacking]
        for buffer in nest.writes:
            self._copies.pop(buffer, None)

    def _packed(self, access: Access, nest: Nest, axis: int) -> Access:
        packed, copy, outside, inside = _repacked(access, nest, axis)
        copies = self._copies.setdefault(access.buffer, {})
        buffer = copies.setdefault((outside.point, copy.extents, copy.lengths, packed.buffer.strides), packed.buffer)
        if buffer is packed.buffer:
            self.steps.append(copy_step(replace(copy, stores=(Store(inside, outside.load()),))))
        return Access(buffer, packed.point)


def _repacked(access: Access, nest: Nest, axis: int) -> tuple[Access, Nest, Access, Access]:
    """A new buffer for the elements of `access`.

    Returns the access that replaces it in `nest`, then the copying nest without its stores, and that
    nest's accesses to the old buffer and to the new one.
    """
    axes = access.axes
    extents = tuple(nest.extents[a] for a in axes)
    buffer = Buffer(access.buffer.dtype, extents)
    packed = Access(buffer, tuple(map(Index.counter, axes)))
    dim = _dim_along(packed, nest, axis)
    assert dim is not None
    buffer.strides = _with_innermost(extents, dim)
    renumbered = tuple(i._replace(steps=tuple((axes.index(a), n) for a, n in i.steps)) for i in access.point)
    inside = Access(buffer, tuple(map(Index.counter, range(len(axes)))))
    return (
        packed,
        Nest(extents, (), lengths=lengths_along(nest.lengths, axes)),
        Access(access.buffer, renumbered),
        inside,
    )
