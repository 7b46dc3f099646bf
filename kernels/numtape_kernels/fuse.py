"""Merge nests that cover the same points, and drop the stores that nothing reads afterwards."""

from collections.abc import Sequence
from dataclasses import replace

from numtape_kernels import scalar
from numtape_kernels.grouping import cluster, conflict
from numtape_kernels.nest import Access, Buffer, Nest, Store
from numtape_kernels.program import Block, Program, transform_runs
from numtape_kernels.scalar import Expr

# Beyond these a kernel spills registers and compiles slowly, and gains little from growing.
_MAX_COST = 400
_MAX_STORES = 48

#: Up to this many points, starting a kernel costs as much as running it.
_SMALL = 256


def fuse(program: Program) -> Program:
    merged = transform_runs(program.nests, lambda nests: [group.nest for group in cluster(nests, _Merged)])
    return replace(program, nests=_without_dead_stores(merged, dict.fromkeys(program.outputs)))


class _Merged:
    """A nest that grows. Taking another in costs about as much as that other is large."""

    def __init__(self, nest: Nest) -> None:
        self._members: list[Nest] = []
        # These keep the buffers whose loads were forwarded, and so only ever grow.
        self.reads: dict[Buffer, None] = {}
        self.writes: dict[Buffer, None] = {}
        self._exprs: dict[Expr, None] = {}
        self._cost = 0
        self._stored: dict[Access, Expr] = {}
        self._stores: dict[Buffer, list[Store]] = {}
        self._store_count = 0
        self._loads: dict[Buffer, dict[Access, None]] = {}
        # A scattered store may need C order, which another nest's best order would break.
        self._is_closed = nest.is_product or nest.is_alone or _scatters(nest)
        self._add(nest, nest)

    @property
    def nest(self) -> Nest:
        first, *others = self._members
        stores = tuple(store for member in self._members for store in member.stores)
        origins = tuple(origin for member in self._members for origin in member.origins)
        is_fixed = any(member.has_fixed_order for member in self._members)
        return replace(first, stores=stores, origins=origins, has_fixed_order=is_fixed) if others else first

    def absorb(self, nest: Nest) -> bool:
        is_full = self._store_count + len(nest.stores) > _MAX_STORES
        has_same_points = (nest.extents, nest.lengths) == (self._members[0].extents, self._members[0].lengths)
        if self._is_closed or is_full or not has_same_points or nest.is_product or nest.is_alone:
            return False
        related = nest.points <= _SMALL or conflict(self, nest) or not self.reads.keys().isdisjoint(nest.reads.keys())
        if not related or not self._meets_pointwise(nest):
            return False
        forwarded, stored = nest, self._stored
        if any(access in stored for access in nest.loads):
            forwarded = nest.with_loads(lambda access: stored[access] if access in stored else access.load())
            # Forwarding can change a computed index, and with it which accesses meet.
            if any(access.shifts for access in nest.accesses) and not self._meets_pointwise(forwarded):
                return False
        if self._cost + self._added_cost(forwarded) > _MAX_COST:
            return False
        self._add(nest, forwarded)
        return True

    def _new_exprs(self, nest: Nest) -> list[Expr]:
        return scalar.walk(nest.roots, known=self._exprs)

    def _added_cost(self, nest: Nest) -> int:
        return scalar.cost(self._new_exprs(nest)) + len(nest.stores)

    def _add(self, nest: Nest, forwarded: Nest) -> None:
        self._members.append(forwarded)
        self.reads.update(nest.reads)
        self.writes.update(nest.writes)
        self._cost += self._added_cost(forwarded)
        for expr in self._new_exprs(forwarded):
            self._exprs[expr] = None
            if expr.op == "load":
                self._loads.setdefault(expr.attr.buffer, {})[expr.attr] = None
        for store in forwarded.stores:
            self._stored[store.target] = store.value
            self._stores.setdefault(store.target.buffer, []).append(store)
        self._store_count += len(forwarded.stores)

    def _meets_pointwise(self, nest: Nest) -> bool:
        """Whether each point of `nest` depends on the same point of this one alone."""
        if _scatters(nest) or any(store.combine for buffer in nest.reads for store in self._stores.get(buffer, ())):
            return False
        pairs = [(store.target, access) for access in nest.accesses for store in self._stores.get(access.buffer, ())]
        pairs += [(store.target, load) for store in nest.stores for load in self._loads.get(store.target.buffer, ())]
        rank = len(nest.extents)
        return all(a.is_exclusive(rank) if a == b else _disjoint(a, b, nest.extents) for a, b in pairs)


def _scatters(nest: Nest) -> bool:
    return any(store.target.scattered_axes for store in nest.stores)


def _disjoint(a: Access, b: Access, extents: tuple[int, ...]) -> bool:
    """Whether some coordinate is one constant in `a` and another in `b`, and no other can make up for that."""
    differ = any(i.offset != j.offset and i[1:] == j[1:] == ((), None) for i, j in zip(a.point, b.point, strict=True))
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
