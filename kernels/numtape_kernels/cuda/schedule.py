"""From tasks to launches: gathers bands, joins whatever one block can run, and writes each kernel."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from numtape_kernels.cuda.boxes import MAX_WEIGHT, Band, Box, box_spans, is_small, row_dims
from numtape_kernels.cuda.geometry import power_of_two
from numtape_kernels.cuda.prepare import Item
from numtape_kernels.cuda.scatter import Scatter
from numtape_kernels.cuda.source import STATUS, Home, Setting, Source, times, total
from numtape_kernels.cuda.sweep import TREE_SLOTS, Team, sweep
from numtape_kernels.cuda.task import Task
from numtape_kernels.grouping import cluster, conflict
from numtape_kernels.nest import Buffer, dense_strides
from numtape_kernels.program import Block, Repeat, blocks, leaves, transform_runs

#: A loop saves launches on every trip, which is worth a longer compilation.
_MAX_LOOP_WEIGHT = 4 * MAX_WEIGHT

#: Of the 48 KiB that a block may have, little enough for six blocks to share a multiprocessor.
_SHARED_BYTES = 36 * 1024


class _Group(NamedTuple):
    """What one kernel runs."""

    items: list[Item]
    box: Box

    @property
    def weight(self) -> int:
        return sum(task.weight for task in leaves(self.items))


def schedule(items: Sequence[Item], setting: Setting) -> list[Block[Any]]:
    """Launches, products, host calls, and the loops that are too heavy for one block."""
    return list(_Schedule(items, setting).steps(items))


def _uses(items: Sequence[Item]) -> Counter[Buffer]:
    touched = Counter(buffer for task in leaves(items) for buffer in task.reads | task.writes)
    return touched + Counter(buffer for block in blocks(items) for buffer in block.lasting)


class _Schedule:
    def __init__(self, items: Sequence[Item], setting: Setting) -> None:
        self._setting = setting
        self._uses = _uses(items)
        self._has_checks = any(expr.op == "require" for task in leaves(items) for expr in task.exprs)

    def steps(self, items: Sequence[Item]) -> Iterator[Block[Any]]:
        for part in self._parts(items):
            if isinstance(part, _Group):
                yield from self._kernel(part)
            elif isinstance(part, Scatter):
                yield from part.launches(self._setting)
            else:
                yield part.around(self.steps(part.body))

    def _parts(self, items: Sequence[Item]) -> list[_Group | Block[Task]]:
        def bands(tasks: list[Task]) -> Iterable[_Group]:
            found = cluster(tasks, functools.partial(Band, self._setting))
            return [_Group(list(band.tasks), band.box()) for band in found]

        parts: list[Any] = []
        # Emptied blocks mark the places of the real ones, whose bodies are scheduled later.
        real = (item for item in items if isinstance(item, Block))
        for found in transform_runs([x.around(()) if isinstance(x, Block) else x for x in items], bands):
            part = self._inlined(next(real)) if isinstance(found, Block) else found
            if (
                parts
                and _is_one_block(parts[-1])
                and _is_one_block(part)
                and parts[-1].weight + part.weight <= MAX_WEIGHT
            ):
                parts[-1].items.extend(part.items)
            else:
                parts.append(part)
        return parts

    def _inlined(self, block: Block[Task]) -> Any:
        group = _Group([block], Box())
        is_light = all(is_small(task, self._setting.geometry) for task in leaves(group.items))
        is_light = is_light and all(isinstance(inner, Repeat) for inner in blocks(group.items))
        return (
            group if is_light and group.weight <= _MAX_LOOP_WEIGHT and len(block.lasting) <= MAX_WEIGHT // 4 else block
        )

    def _kernel(self, group: _Group) -> Iterator[Block[Any]]:
        setting, box, tasks = self._setting, group.box, list(leaves(group.items))
        if not tasks:
            return
        widths = [box_spans(box, task, setting) for task in tasks]
        widest = max(
            math.prod(n for axis, n in enumerate(width) if axis not in task.serial)
            for task, width in zip(tasks, widths, strict=True)
        )
        source = Source(setting)
        team = Team(source, box, min(power_of_two(widest), setting.geometry.threads), tasks[0].order)
        if not setting.generic:
            self._share(team, group)
        self._sequence(team, group.items)
        yield source.launch(math.prod(box.counts), team.threads)
        self._uses += _uses(team.sequels)
        yield from self.steps(team.sequels)

    def _share(self, team: Team, group: _Group) -> None:
        """Keep in shared memory what no other kernel touches, smallest first, for as long as there is room."""
        source, box, tasks = team.source, group.box, list(leaves(group.items))
        reduced = dict.fromkeys(store.value.dtype for task in tasks for store in task.stores if task.reduced(store))
        room = _SHARED_BYTES - TREE_SLOTS * team.threads * sum(dtype.itemsize for dtype in reduced)
        accesses = {access.buffer: access for task in tasks for access in task.accesses}
        candidates = []
        for buffer, uses in _uses(group.items).items():
            is_private = uses == self._uses[buffer] > 1 and buffer not in self._setting.external
            dims = row_dims(accesses[buffer], box.extents) if buffer in accesses else ()
            if is_private and dims is not None and buffer.size:
                tile = dict(zip(dims, box.tile, strict=False))
                candidates.append((buffer, dims, [tile.get(dim, n) for dim, n in enumerate(buffer.shape)]))
        for buffer, dims, shape in sorted(candidates, key=lambda candidate: math.prod(candidate[2])):
            room -= math.prod(shape) * buffer.dtype.itemsize + 8  # with any padding
            if room >= 0:
                strides = dense_strides(shape, buffer.order)
                start = total(*(times(team.origin.get(axis, "0"), -strides[dim]) for axis, dim in enumerate(dims)))
                source.shared[buffer] = Home(source.declare("shared", math.prod(shape), buffer.dtype), start, strides)

    def _sequence(self, team: Team, items: Iterable[Item]) -> None:
        unfinished: list[Task] = []
        for item in items:
            if isinstance(item, Task):
                if any(conflict(task, item) for task in unfinished):
                    team.barrier()
                    unfinished = []
                sweep(team, item)
                unfinished.append(item)
            else:
                assert isinstance(item, Repeat)
                self._loop(team, item)
                unfinished = []

    def _loop(self, team: Team, loop: Repeat[Task]) -> None:
        """After a failure no loop starts or goes on by its own test, since its logs and its state may be wrong."""
        source = team.source

        def agreed(stops: list[str]) -> str:
            """All threads must decide alike, and before any changes what they decide by."""
            stops = stops + [f"({source.array(STATUS)}[0] != 0)"] * self._has_checks
            return f"cuda.syncthreads_or(int32({' | '.join(stops)})) != 0" if stops else "False"

        team.barrier()
        trips = source.variable("trips", source.at(loop.trips))
        if self._has_checks:
            source.add(f"{trips} = cuda.selp({agreed([])}, int64(0), {trips})")
        counter = source.variables[loop.counter] = source.name("counter")
        with source.under(f"for {counter}_ in range({trips})"):
            source.add(f"{counter} = int64({counter}_)")
            self._sequence(team, loop.body)
            team.barrier()
            if loop.go_on is not None:
                with source.when(agreed([f"(not {source.at(loop.go_on)})"])):
                    source.add("break")
        team.barrier()


def _is_one_block(part: object) -> bool:
    return isinstance(part, _Group) and not part.box.tile
