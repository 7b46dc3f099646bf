"""Turns fused nests into tasks, products and sorted scatters, and gives buffers their first contents."""

import math
from collections.abc import Container, Iterable, Iterator
from typing import TypeAlias

from numtape_kernels.arena import make_compact
from numtape_kernels.cuda import product, scatter
from numtape_kernels.cuda.expressions import merge
from numtape_kernels.cuda.geometry import Geometry
from numtape_kernels.cuda.task import Task, fill, is_regular, moving_axes, owned_axes
from numtape_kernels.nest import Access, Buffer, Combine, Nest, Store, dense_strides, identity
from numtape_kernels.program import Block, Program, blocks, leaves
from numtape_kernels.scalar import const

Item: TypeAlias = Task | Block[Task]


def prepare(program: Program, geometry: Geometry, external: Container[Buffer]) -> list[Item]:
    buffers = [access.buffer for nest in leaves(program.nests) for access in nest.accesses]
    lasting = [buffer for block in blocks(program.nests) for buffer in block.lasting]
    for buffer in buffers + lasting:
        if buffer.strides is None:
            buffer.strides = dense_strides(buffer.shape)
    make_compact(leaves(program.nests), lasting, external)
    preparation = _Preparation(geometry)
    return [*preparation.items(program.nests), *preparation.fills(program.outputs)]


class _Preparation:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._started: dict[Buffer, None] = {}

    def items(self, nests: Iterable[Nest | Block[Nest]]) -> Iterator[Item]:
        for nest in nests:
            if isinstance(nest, Block):
                yield from self.fills(nest.lasting)
                yield nest.around(self.items(nest.body))
                continue
            yield from self.fills(nest.reads)
            if nest.is_product and not nest.limited and self._fresh(nest.stores, nest.extents):
                yield from product.steps(nest)
            else:
                yield from self._split(nest)

    def fills(self, buffers: Iterable[Buffer]) -> Iterator[Task]:
        for buffer in buffers:
            if buffer not in self._started and buffer.initial is not None and buffer.size:
                yield fill(buffer)
            self._started[buffer] = None

    def _split(self, nest: Nest) -> Iterator[Item]:
        """Irregular stores go first. The nest never reads their elements, and they see its inputs unchanged."""
        extents, regular = nest.extents, []
        irregular: dict[tuple[Buffer, Combine | None], list[Store]] = {}
        for store in nest.stores:
            rivals = [other.target for other in nest.stores if other.target.buffer is store.target.buffer]
            if _is_simple(store, rivals, extents):
                regular.append(store)
            else:
                irregular.setdefault((store.target.buffer, store.combine), []).append(store)
        for (buffer, _), stores in irregular.items():
            yield from self.fills([buffer])
            yield from self._scattered(Nest(extents, tuple(stores), lengths=nest.lengths))
        if regular:
            distinct = _one_for_each_target(regular)
            fresh = () if nest.limited else self._fresh(distinct, extents)
            yield from self.fills(nest.writes)
            yield Task(extents, distinct, lengths=nest.lengths, fresh=fresh)

    def _scattered(self, nest: Nest) -> Iterator[Item]:
        extents, stores = nest.extents, nest.stores
        if all(store.combine and _is_simple(store, [store.target], extents) for store in stores):
            yield from (
                Task(extents, (store,), lengths=nest.lengths) for store in stores
            )  # they overlap only each other
            return
        targets = [store.target for store in stores]
        owned = [owned_axes(target, targets, extents) for target in targets]
        serial = tuple(axis for axis in range(len(extents)) if not all(axis in found for found in owned))
        task, geometry = Task(extents, stores, lengths=nest.lengths, serial=serial), self._geometry
        length = task.size(serial)
        # Sorting would take the time of a short axis's whole extent.
        if nest.short_axes or length <= geometry.serial or task.points // length >= geometry.blocks * geometry.warp:
            yield task
        elif masked := scatter.as_reduction(nest, geometry):
            yield masked
        else:
            yield from scatter.steps(nest)

    def _fresh(self, stores: tuple[Store, ...], extents: tuple[int, ...]) -> tuple[Buffer, ...]:
        """The buffers that need no fill, because these regular stores define them. They count as started."""
        found = []
        for buffer in dict.fromkeys(store.target.buffer for store in stores):
            own = [store for store in stores if store.target.buffer is buffer]
            covered = sum(math.prod(extents[a] for a in moving_axes(store.target, extents)) for store in own)
            is_new = buffer not in self._started and buffer.initial is not None
            if is_new and covered == buffer.size and all(map(_starts_from_initial, own)):
                self._started[buffer] = None
                found.append(buffer)
        return tuple(found)


def _is_simple(store: Store, rivals: list[Access], extents: tuple[int, ...]) -> bool:
    """Whether each element takes one reduction, or one plain value."""
    covers_all = len(moving_axes(store.target, extents)) == sum(extent > 1 for extent in extents)
    return (covers_all or store.combine is not None) and is_regular(store.target, rivals, extents)


def _starts_from_initial(store: Store) -> bool:
    dtype, initial = store.target.buffer.dtype, store.target.buffer.initial
    return store.combine is None or const(initial, dtype) is const(identity(store.combine, dtype), dtype)


def _one_for_each_target(stores: list[Store]) -> tuple[Store, ...]:
    found: dict[Access, Store] = {}
    for target, value, combine in stores:
        earlier = found.get(target)
        if earlier is None or combine is None:
            found[target] = Store(target, value, combine)
        else:
            assert earlier.combine in (None, combine), "no lowering mixes reductions in one buffer"
            found[target] = earlier._replace(value=merge(combine, earlier.value, value))
    return tuple(found.values())
