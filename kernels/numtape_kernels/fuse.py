"""Merge nests that cover the same points, and drop the stores that nothing reads afterwards."""

from collections.abc import Sequence
from dataclasses import replace

from numtape_kernels.grouping import cluster, conflict
from numtape_kernels.nest import Access, Buffer, Index, Nest
from numtape_kernels.program import Block, Program, transform_runs

# Beyond these a kernel spills registers and compiles slowly, and gains little from growing.
_MAX_COST = 400
_MAX_STORES = 48

#: Up to this many points, starting a kernel costs as much as running it.
_SMALL = 256


def fuse(program: Program) -> Program:
    merged = transform_runs(program.nests, lambda nests: [group.nest for group in cluster(nests, _Merged)])
    return replace(program, nests=_without_dead_stores(merged, dict.fromkeys(program.outputs)))


class _Merged:
    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        # These keep the buffers whose loads were forwarded, and so only ever grow.
        self.reads = dict(nest.reads)
        self.writes = dict(nest.writes)

    def absorb(self, nest: Nest) -> bool:
        mine = self.nest
        if mine.extents != nest.extents or mine.is_product or nest.is_product:
            return False
        related = conflict(self, nest) or not self.reads.keys().isdisjoint(nest.reads.keys())
        if not (related or nest.points <= _SMALL) or not _meet_pointwise(mine, nest):
            return False
        stored = {store.target: store.value for store in mine.stores}
        forwarded = nest.with_loads(lambda access: stored[access] if access in stored else access.load())
        # Forwarding can change a computed index, and with it which accesses meet.
        if any(access.shifts for access in nest.accesses) and not _meet_pointwise(mine, forwarded):
            return False
        merged = Nest(mine.extents, mine.stores + forwarded.stores, origins=mine.origins + nest.origins)
        if merged.cost > _MAX_COST or len(merged.stores) > _MAX_STORES:
            return False
        self.nest = merged
        self.reads.update(nest.reads)
        self.writes.update(nest.writes)
        return True


def _meet_pointwise(first: Nest, second: Nest) -> bool:
    """Whether each point of `second` depends on the same point of `first` alone."""
    rank = len(first.extents)
    # A scattered store may need C order, which the other nest's best order would break.
    if any(store.target.scattered_axes for store in first.stores + second.stores):
        return False
    for store in first.stores:
        if store.combine and store.target.buffer in second.reads:
            return False
    for writer, other in ((first, second), (second, first)):
        for target, _, _ in writer.stores:
            for access in other.accesses:
                if access.buffer is not target.buffer or _disjoint(access, target, first.extents):
                    continue
                if access != target or not target.is_exclusive(rank):
                    return False
    return True


def _disjoint(a: Access, b: Access, extents: tuple[int, ...]) -> bool:
    """Whether some coordinate is one constant in `a` and another in `b`, and no other can make up for that."""
    pairs = zip(a.point, b.point, strict=True)
    differ = any(i != j and i == Index(i.offset) and j == Index(j.offset) for i, j in pairs)
    return differ and not _may_run_on(a, extents) and not _may_run_on(b, extents)


def _may_run_on(access: Access, extents: tuple[int, ...]) -> bool:
    """Whether an index may pass the end of its dimension, as it does where a reshape has merged axes."""
    return any(
        shift is not None or offset + sum(max(step, 0) * (extents[axis] - 1) for axis, step in steps) >= extent
        for (offset, steps, shift), extent in zip(access.point, access.buffer.shape, strict=True)
    )


def _without_dead_stores(
    items: Sequence[Nest | Block[Nest]], live: dict[Buffer, None]
) -> tuple[Nest | Block[Nest], ...]:
    """`live` holds the buffers that are read afterwards, and gains those that these items read."""
    kept: list[Nest | Block[Nest]] = []
    for item in reversed(items):
        if isinstance(item, Block):
            live.update(dict.fromkeys(item.lasting))
            kept.append(item.around(_without_dead_stores(item.body, live)))
        elif stores := tuple(store for store in item.stores if store.target.buffer in live):
            nest = item if stores == item.stores else replace(item, stores=stores)
            live.update(nest.reads)
            kept.append(nest)
    return tuple(reversed(kept))
