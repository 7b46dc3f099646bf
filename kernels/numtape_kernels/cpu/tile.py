"""Cuts bands into tasks for the threads, and tasks into tiles for the cache.

Every size here comes from the shapes alone. Threads only decide who runs a task, so they cannot
change a result.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from numtape_kernels import scalar
from numtape_kernels.cpu import product, tasks
from numtape_kernels.cpu.kernel import Rows, lanes_for
from numtape_kernels.cpu.layout import Step, copy_step
from numtape_kernels.cpu.loops import BLOCK
from numtape_kernels.cpu.rows import Band, ByRow, bands
from numtape_kernels.nest import (
    Access,
    Buffer,
    Combine,
    Index,
    Nest,
    Store,
    dense_strides,
    identity,
    whole_space,
)
from numtape_kernels.program import Block, Repeat, blocks, leaves, transform_runs

_TILE_BYTES = 96 * 1024
#: Ctrl-C is heard between tiles, so one should take no more work than this.
_TILE_WORK = 2**27
_CACHE_LINE = 64
#: From this many elements on, threads share the adding up of the tasks' partial sums.
_SHARED_TOTAL = 4096

Call = tuple[Step, Rows | None]


@dataclass
class Stage:
    """Tasks that may run at once. Each makes the `setup` calls, then the `calls` for each of its tiles."""

    calls: list[Call] = field(default_factory=list)
    setup: list[Call] = field(default_factory=list)
    rows: int = 1
    rows_per_task: int = 1
    rows_per_tile: int = 1
    #: Buffers that hold one tile, of which every thread has its own.
    scratch: dict[Buffer, None] = field(default_factory=dict)
    #: Buffers whose first dimension is the task.
    partials: dict[Buffer, None] = field(default_factory=dict)

    @property
    def tasks(self) -> int:
        return _ceil_div(self.rows, self.rows_per_task)

    @property
    def nests(self) -> list[Nest]:
        return [step.nest for step, _ in self.setup + self.calls]


def stages(steps: list[Step | Block[Step]], external: Iterable[Buffer]) -> list[Stage | Block[Stage]]:
    """Schedule `steps`. Buffers that are not `external` may shrink to one tile."""
    found = transform_runs(steps, bands)
    users = Counter(buffer for band in leaves(found) for buffer in band.reads | band.writes)
    users.update([*external, *(buffer for block in blocks(steps) for buffer in block.lasting)])
    in_tasks: list[Sequence[Band | Block[Band]]] = [
        block.body for block in blocks(found) if isinstance(block, Repeat) and block.is_parallel
    ]
    return transform_runs(found, _Scheduler(users, {band for body in in_tasks for band in leaves(body)}))


class _Scheduler:
    def __init__(self, users: Counter[Buffer], whole: set[Band]) -> None:
        """The bands that stay `whole` are in a task already."""
        self._users, self._whole = users, whole
        self._started: dict[Buffer, None] = {}

    def __call__(self, run: list[Band]) -> list[Stage]:
        self.stages: list[Stage] = []
        for band in run:
            self.add(band)
        return self.stages

    def add(self, band: Band) -> None:
        covered = [
            buffer
            for buffer, role in band.roles.items()
            if buffer in band.writes and isinstance(role, ByRow) and buffer.shape[role.dim] == band.rows
        ]
        scratch = [buffer for buffer in covered if self._users[buffer] == 1]
        is_whole = band in self._whole
        per_task, per_tile = (band.rows, band.rows) if is_whole else _sizes(band, scratch)
        # A buffer may be read and never written, if fusion has dropped its stores.
        unfilled = [b for b in band.writes | band.reads if b.initial is not None and b not in self._started]
        self._started.update(dict.fromkeys(unfilled))
        tiled = per_tile < band.rows
        for buffer in unfilled:
            if not (tiled and buffer in covered):
                self._add_copy(_fill(buffer, buffer.initial), is_whole)
        if not tiled:
            self.stages.append(Stage([(step, None) for step, _ in band.members]))
            return

        stage = Stage(rows=band.rows, rows_per_task=per_task, rows_per_tile=per_tile)
        stage.scratch = dict.fromkeys(scratch)
        reductions = {b: role for b, role in band.roles.items() if isinstance(role, str)}
        partials = {buffer: _partials(buffer, stage.tasks) for buffer in reductions}
        stage.partials = dict.fromkeys(partials.values())
        for buffer, combine in reductions.items():
            stage.setup.append((copy_step(_fill(partials[buffer], identity(combine, buffer.dtype), skip=1)), None))

        def private(target: Access) -> Access:
            own = partials.get(target.buffer)
            return target if own is None else Access(own, (Index(), *target.point))

        def rows_along(axis: int | None) -> Rows:
            assert axis is not None
            return Rows(axis, per_tile, ragged=band.rows % per_tile != 0)

        unfilled = [buffer for buffer in unfilled if buffer in covered]
        for step, axis in band.members:
            for buffer in [buffer for buffer in unfilled if buffer in step.nest.writes]:
                unfilled.remove(buffer)
                fill = _fill(buffer, buffer.initial)
                ((row_axis, _),) = fill.stores[0].target.point[_row_dim(band, buffer)].steps
                stage.calls.append((copy_step(fill), rows_along(row_axis)))
            stage.calls.append((step._replace(nest=step.nest.with_targets(private)), rows_along(axis)))
        for buffer in scratch:
            _shrink(buffer, _row_dim(band, buffer), per_tile)
        self.stages.append(stage)
        for buffer, combine in reductions.items():
            self._add_copy(_total(partials[buffer], buffer, combine), buffer.size < _SHARED_TOTAL)

    def _add_copy(self, nest: Nest, is_whole: bool) -> None:
        (band,) = bands([copy_step(nest)])
        self._whole |= {band} if is_whole else set()
        self._users.update(band.writes.keys() | band.reads.keys())
        self.add(band)


def _sizes(band: Band, scratch: list[Buffer]) -> tuple[int, int]:
    """The rows in a task, and in a tile."""
    rows, quantum = band.rows, 1
    for step, axis in band.members:
        if step.nest.is_product and axis in product.choose_axes(step.nest):
            # The other operand is packed anew for each tile.
            quantum = max(quantum, 64 if rows < 1024 else 128 if rows < 2048 else 256)
        elif axis == step.vector_axis:
            quantum = max(quantum, lanes_for(step.nest, None))
    partial_bytes = sum(b.nbytes for b, role in band.roles.items() if isinstance(role, str))
    count = max(tasks.task_count(band.work, partial_bytes), 2 if band.work > 2 * tasks.TASK_WORK else 1)
    per_task = _round_up(_ceil_div(rows, count), quantum)
    # A nest on one column of a matrix does not touch whole rows of it.
    widest = max(step.nest.points * step.nest.streams for step, _ in band.members) / rows
    by_row = [(b, role.dim) for b, role in band.roles.items() if isinstance(role, ByRow)]
    reached = {x.buffer: _reach(x) for step, _ in band.members for x in step.nest.accesses}
    row_bytes = sum(min(reached[b] / b.shape[dim], widest) * b.dtype.itemsize for b, dim in by_row)
    fits_cache = count == 1 and min(rows * row_bytes, 16 * band.work) <= 2 * _TILE_BYTES
    most_rows = max(_TILE_WORK * rows // max(band.work, 1), quantum)
    if scratch or len(band.members) > 1:
        most_rows = min(most_rows, max(int(_TILE_BYTES / max(row_bytes, 1)), quantum))
    if fits_cache or most_rows >= per_task:
        return per_task, per_task

    tiles = _ceil_div(per_task, most_rows)
    per_tile = _round_up(_ceil_div(per_task, tiles), quantum)
    tiles = _ceil_div(per_task, per_tile)
    if 0 < partial_bytes // 8 < tasks.TASK_WORK // 100:
        # A task adds its tiles' sums plainly, so a long sum takes more tasks to stay accurate.
        tiles = min(tiles, BLOCK)
    return tiles * per_tile, per_tile


def _reach(access: Access) -> int:
    """The size of its buffer, or of one entry if it takes one, as from a log."""
    is_entry = (
        bool(access.point)
        and access.point[0].shift is not None
        and not (access.point[0].steps or access.scattered_axes)
    )
    return access.buffer.size // access.buffer.shape[0] if is_entry else access.buffer.size


def _row_dim(band: Band, buffer: Buffer) -> int:
    role = band.roles[buffer]
    assert isinstance(role, ByRow)
    return role.dim


def _fill(buffer: Buffer, value: object, skip: int = 0) -> Nest:
    """Set every element, or with `skip` those at position 0 of that many leading dimensions."""
    extents, index = whole_space((1,) * skip + buffer.shape[skip:])
    return Nest(extents, (Store(Access(buffer, index), scalar.const(value, buffer.dtype)),))


def _partials(target: Buffer, tasks: int) -> Buffer:
    assert target.strides is not None
    apart = _round_up(target.nbytes, _CACHE_LINE) // target.dtype.itemsize
    return Buffer(target.dtype, (tasks, *target.shape), (apart, *target.strides))


def _total(partials: Buffer, target: Buffer, combine: Combine) -> Nest:
    extents, index = whole_space(partials.shape)
    return Nest(extents, (Store(Access(target, index[1:]), Access(partials, index).load(), combine),))


def _shrink(buffer: Buffer, dim: int, extent: int) -> None:
    buffer.shape = (*buffer.shape[:dim], extent, *buffer.shape[dim + 1 :])
    buffer.strides = dense_strides(buffer.shape, buffer.order)


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _round_up(a: int, multiple: int) -> int:
    return _ceil_div(a, multiple) * multiple
