"""Shares out points among blocks. Each block takes a box, and runs a band of tasks over it, one after another.

A box is cut along the leading axes only, and the tasks of a band have those in common. So a softmax and its
adjoint are one kernel whose boxes are a few rows, and a run of small tasks is one kernel of one block.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numtape_kernels.cuda.geometry import Geometry, ceil_divide, power_of_two
from numtape_kernels.cuda.source import Setting
from numtape_kernels.cuda.task import Task, fastest_first
from numtape_kernels.nest import Access, Buffer, Index, Nest

#: Beyond this a kernel compiles slowly, and one more launch is little beside it.
MAX_WEIGHT = 1200

#: The points for each thread: enough to keep several loads in flight, and few enough to add up plainly.
_FEWEST_POINTS = 4
_MOST_TERMS = 64


class Box(NamedTuple):
    """Along each of the leading axes, which have these `extents`, a block takes a `tile` of points."""

    extents: tuple[int, ...] = ()
    tile: tuple[int, ...] = ()

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(ceil_divide, self.extents, self.tile))


class Band:
    def __init__(self, setting: Setting, task: Task) -> None:
        self._setting = setting
        self.tasks = [task]
        self.reads = dict(task.reads)
        self.writes = dict(task.writes)
        #: How many leading axes number its rows. None for one large task, whose box may be cut along any.
        self.rank = 0 if is_small(task, setting.geometry) else None

    def absorb(self, nest: Nest) -> bool:
        assert isinstance(nest, Task)
        tasks, geometry = [*self.tasks, nest], self._setting.geometry
        if sum(task.weight for task in tasks) > MAX_WEIGHT:
            return False
        if not (self.rank == 0 and is_small(nest, geometry)):
            ranks = range(min(len(task.extents) for task in tasks), 0, -1)
            rank = next((rank for rank in ranks if _has_rows(tasks, rank, geometry)), None)
            if rank is None:
                return False
            self.rank = rank
        self.tasks = tasks
        self.reads |= nest.reads
        self.writes |= nest.writes
        return True

    def box(self) -> Box:
        """It is sized for the likely extents, and then takes the whole of each short axis."""
        tasks = [replace(task, extents=task.likely_extents) for task in self.tasks]
        if self.rank is None:
            box = _any_box(tasks[0], self._setting)
        elif self.rank and all(len(task.extents) == self.rank for task in tasks):
            box = _any_box(Task(tasks[0].extents, sum((task.stores for task in tasks), ())), self._setting)
        else:
            box = _rows(tasks, self.rank, self._setting) if self.rank else Box()
        extents, short = self.tasks[0].extents[: len(box.tile)], self.tasks[0].short_axes
        return Box(extents, tuple(extents[axis] if axis in short else n for axis, n in enumerate(box.tile)))


def is_small(task: Task, geometry: Geometry) -> bool:
    return task.points <= geometry.small


def row_dims(access: Access, rows: Sequence[int]) -> tuple[int, ...] | None:
    """The dimensions that the row axes step along, if that keeps each row to elements of its own."""
    pairs = list(zip(access.point, access.buffer.shape, strict=True))
    wanted = [(Index.counter(axis), extent) for axis, extent in enumerate(rows)]
    return tuple(map(pairs.index, wanted)) if all(pair in pairs for pair in wanted) else None


def _has_rows(tasks: list[Task], rank: int, geometry: Geometry) -> bool:
    """Whether no row of these tasks depends on another, and blocks of rows would keep the card busy."""
    rows = tasks[0].extents[:rank]
    for task in tasks:
        if any(axis < rank for axis in task.short_axes):
            return False
        length = math.prod(task.likely_extents[rank:])
        is_coalesced = length == 1 or task.order[0] >= rank or is_small(task, geometry)
        is_spread = length <= geometry.small or math.prod(rows) >= geometry.blocks // 8
        if task.extents[:rank] != rows or any(axis < rank for axis in task.serial) or not (is_coalesced and is_spread):
            return False
    users: dict[Buffer, list[Task]] = {buffer: [] for task in tasks for buffer in task.writes}
    for task in tasks:
        for buffer in task.reads | task.writes:
            users.get(buffer, []).append(task)
    for buffer, sharing in users.items():
        dims = [row_dims(access, rows) for task in sharing for access in task.accesses if access.buffer is buffer]
        if len(sharing) > 1 and (dims[0] is None or dims.count(dims[0]) < len(dims)):
            return False
    return True


def spans(extents: Sequence[int], setting: Setting) -> list[int]:
    """What a block walks along axes that it has whole. A generic kernel serves all up to a power of two."""
    return [power_of_two(extent) if setting.generic else extent for extent in extents]


def box_spans(box: Box, task: Task, setting: Setting) -> list[int]:
    """What a block is likely to walk along each axis of a task."""
    found = [*box.tile, *spans(task.extents[len(box.tile) :], setting)]
    return [task.likely_extents[axis] if axis in task.short_axes else n for axis, n in enumerate(found)]


def _rows(tasks: list[Task], rank: int, setting: Setting) -> Box:
    geometry, rows = setting.geometry, tasks[0].extents[:rank]
    tile, limits = [1] * rank, spans(rows, setting)
    stores = [(task, store) for task in tasks for store in task.stores if store.target.axes]
    # A reduction across rows leaves a partial result for each block, and those must be few.
    across = [axis for axis in range(rank) if any(axis in task.reduced(store) for task, store in stores)]
    _grow(tile, limits, across[::-1], max(geometry.fan, math.prod(rows) // geometry.blocks))
    length = max(math.prod(task.extents[rank:]) for task in tasks)
    _grow(tile, limits, range(rank)[::-1], ceil_divide(geometry.small // 2, length))
    return Box(rows, tuple(tile))


def _any_box(task: Task, setting: Setting) -> Box:
    geometry, limits = setting.geometry, spans(task.extents, setting)
    tile = [limit if axis in task.serial else 1 for axis, limit in enumerate(limits)]
    points = geometry.threads * (math.prod(tile) if task.serial else _FEWEST_POINTS)
    for access in task.widest:  # each gets whole lines of memory, also where one is transposed
        axis = fastest_first([access], task.extents)[0]
        if math.prod(tile) < points:
            tile[axis] = max(tile[axis], min(limits[axis], geometry.warp))
    if any(map(task.reduced, task.stores)):
        points = max(points, min(task.points // geometry.blocks, geometry.threads * _MOST_TERMS))
    partly = dict.fromkeys(axes for store in task.stores if store.target.axes and (axes := task.reduced(store)))
    reduced = [axis for axis in task.order if any(axis in axes for axes in partly)]
    if task.size(reduced) <= geometry.small:
        points = max(points, task.size(reduced))  # and then no second kernel is needed
    _grow(tile, limits, reduced, points, evenly=len(partly) > 1)
    _grow(tile, limits, task.order, points)
    return Box(task.extents, tuple(tile))


def _grow(tile: list[int], limits: list[int], axes: Sequence[int], points: int, *, evenly: bool = False) -> None:
    while math.prod(tile) < points and (short := [axis for axis in axes if tile[axis] < limits[axis]]):
        axis = min(short, key=tile.__getitem__) if evenly else short[0]
        tile[axis] = min(2 * tile[axis], limits[axis])
