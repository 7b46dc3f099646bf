"""Finds runs of nests that can work through their data a few rows at a time.

Nests form a band when each has an axis, its rows, such that a row of one needs only the same row
of the others. Softmax and its adjoint form one, and so does all the work on a batch of samples.
"""

from typing import NamedTuple, TypeAlias

from numtape_kernels.cpu import product
from numtape_kernels.cpu.layout import Step
from numtape_kernels.grouping import cluster, conflict
from numtape_kernels.nest import Access, Buffer, Combine, Nest

_MAX_MEMBERS = 48
#: The instructions that a kernel's own loop adds to each vector.
_LOOPING = 4

#: A reduction across rows gives each task a private copy of its target. That pays if the target is
#: small, or if each of its elements takes many terms.
_SMALL_TARGET = 256
_MANY_TERMS = 32
_MANY_PRODUCT_TERMS = 512

#: A larger product has rows enough of its own to share out.
_LARGEST_PRODUCT_BYTES = 256 * 1024


class ByRow(NamedTuple):
    """Row `r` of the nest touches only position `offset + r` along the buffer's `dim`."""

    dim: int
    offset: int


#: How a nest uses a buffer: by row, as the target of a reduction across rows, or (None) to read anywhere.
Role: TypeAlias = ByRow | Combine | None


def work(nest: Nest) -> int:
    """About how many vector instructions a nest takes, if a trip to the cache counts as three."""
    itemsize = max(access.buffer.dtype.itemsize for access in nest.accesses)
    return nest.points * (1 if nest.is_product else _LOOPING + nest.cost + 2 * nest.streams) * max(itemsize, 4) // 32


class Band:
    def __init__(self, step: Step, steps: dict[Nest, Step]) -> None:
        self._steps = steps
        self.members: list[tuple[Step, int | None]] = []
        self.roles: dict[Buffer, Role] = {}
        self.reads: dict[Buffer, None] = {}
        self.writes: dict[Buffer, None] = {}
        self.work = 0
        axis, roles = next(iter(_row_axes(step).items()), (None, {}))
        self.rows = 1 if axis is None else step.nest.extents[axis]
        self._add(step, axis, roles)

    def absorb(self, nest: Nest) -> bool:
        is_closed = len(self.members) == _MAX_MEMBERS or nest.is_alone or self.members[0][0].nest.is_alone
        if is_closed or self.rows not in nest.extents:
            return False
        if not conflict(self, nest) and self.reads.keys().isdisjoint(nest.reads.keys()):
            return False
        step = self._steps[nest]
        for rank, (axis, roles) in enumerate(_row_axes(step).items()):
            # A small band must not talk a large nest out of its best axis.
            if rank > 0 and work(nest) > 2 * self.work:
                break
            if nest.extents[axis] == self.rows and self._agrees(nest, roles):
                self._add(step, axis, roles)
                return True
        return False

    def _agrees(self, nest: Nest, roles: dict[Buffer, Role]) -> bool:
        return all(
            isinstance(role, ByRow) and role == self.roles[buffer]
            for buffer, role in roles.items()
            if buffer in self.roles and (buffer in self.writes or buffer in nest.writes)
        )

    def _add(self, step: Step, axis: int | None, roles: dict[Buffer, Role]) -> None:
        self.members.append((step, axis))
        for buffer, role in roles.items():
            self.roles[buffer] = role if self.roles.get(buffer, role) == role else None
        self.reads.update(step.nest.reads)
        self.writes.update(step.nest.writes)
        self.work += work(step.nest)


def bands(steps: list[Step]) -> list[Band]:
    by_nest = {step.nest: step for step in steps}
    return cluster(by_nest, lambda nest: Band(by_nest[nest], by_nest))


def _row_axes(step: Step) -> dict[int, dict[Buffer, Role]]:
    """The axes that can serve as rows, best first, each with the roles that it gives the buffers."""
    nest = step.nest
    if nest.short_axes:
        return {}

    def drawbacks(axis: int) -> tuple[bool, bool]:
        extent = nest.extents[axis]
        if nest.is_product:
            matrix = product.choose_axes(nest)
            return axis == matrix.k, axis in matrix and 8 * extent <= max(nest.extents[a] for a in matrix[:2])
        # Cutting the vector axis shortens the contiguous runs. If it dwarfs the others, it is the best.
        is_vector = axis == step.vector_axis
        return is_vector and extent * extent < 8 * nest.points, not is_vector

    found = {axis: _roles(nest, axis) for axis in sorted(range(len(nest.extents)), key=drawbacks)}
    return {axis: roles for axis, roles in found.items() if roles is not None}


def _roles(nest: Nest, axis: int) -> dict[Buffer, Role] | None:
    roles: dict[Buffer, Role] = {}
    for access in nest.accesses:
        role = _by_row(access, axis, nest.extents[axis])
        roles[access.buffer] = role if roles.get(access.buffer, role) == role else None
    for buffer in nest.writes:
        if roles[buffer] is not None:
            continue
        stores = [store for store in nest.stores if store.target.buffer is buffer]
        combines = [None if axis in store.target.axes else store.combine for store in stores]
        if buffer in nest.reads or None in combines or len(set(combines)) > 1:
            return None
        if nest.has_fixed_order and not nest.is_alone:
            return None
        terms = nest.points * len(combines) // buffer.size
        if buffer.size > _SMALL_TARGET and terms < (_MANY_PRODUCT_TERMS if nest.is_product else _MANY_TERMS):
            return None
        if nest.is_product and buffer.nbytes > _LARGEST_PRODUCT_BYTES:
            return None
        roles[buffer] = combines[0]
    return roles


def _by_row(access: Access, axis: int, rows: int) -> ByRow | None:
    dims = [dim for dim, i in enumerate(access.point) if any(moved == axis for moved, _ in i.steps)]
    if len(dims) != 1:
        return None
    offset, steps, shift = access.point[dims[0]]
    # The index of a reshaped buffer may run on past the end of its dimension.
    inside = 0 <= offset <= access.buffer.shape[dims[0]] - rows
    return ByRow(dims[0], offset) if steps == ((axis, 1),) and shift is None and inside else None
