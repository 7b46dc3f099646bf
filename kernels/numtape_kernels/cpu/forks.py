"""Runs independent work side by side, where it is heavy and cannot be cut into tasks, as a sequential loop cannot.

Which parts share a fork follows from the program alone. They touch no common buffer except to read it,
so how they interleave shows in no result.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from numtape_kernels.cpu import tasks
from numtape_kernels.cpu.library_calls import Launches, launches_in
from numtape_kernels.cpu.rows import work
from numtape_kernels.cpu.tile import Stage
from numtape_kernels.nest import Buffer
from numtape_kernels.program import Block, HostCall, Repeat, blocks, leaves

Item: TypeAlias = Stage | Block[Stage]


@dataclass(frozen=True, eq=False)
class Fork(Block[Stage]):
    """Each item of its body is a task for one thread."""


def side_by_side(items: Sequence[Item]) -> list[Item]:
    """The same items in waves: what a wave's heavy serial items need, and then a fork of those."""
    heavy: dict[int, list[Item]] = defaultdict(list)
    others: dict[int, list[Item]] = defaultdict(list)
    # For each buffer, the first wave that comes after its last write, and after its last use of any kind.
    written: dict[Buffer, int] = defaultdict(int)
    used: dict[Buffer, int] = defaultdict(int)
    for item in items:
        reads, writes = _touched(item)
        wave = max([0, *(written[buffer] for buffer in reads), *(used[buffer] for buffer in writes)])
        is_heavy = _is_serial(item) and _work([item]) >= 2 * tasks.TASK_WORK
        (heavy if is_heavy else others)[wave].append(item)
        written.update(dict.fromkeys(writes, wave + is_heavy))
        used.update({buffer: max(used[buffer], wave + is_heavy) for buffer in (*reads, *writes)})
    if all(len(wave) == 1 for wave in heavy.values()):
        return list(items)
    ordered: list[Item] = []
    for wave in range(len(heavy) + 1):
        ordered += [*others[wave], *([Fork(tuple(heavy[wave]))] if len(heavy[wave]) > 1 else heavy[wave])]
    return ordered


def most_tasks(items: Sequence[Item]) -> int:
    forks = [len(item.body) for item in items if isinstance(item, Fork)]
    loops = [x.most_trips or 1 for x in blocks(items) if isinstance(x, Repeat) and x.is_parallel]
    stages = [*leaves(items), *(launch.stage for launch in launches_in(items))]
    return max([1, *forks, *loops, *(stage.tasks for stage in stages)])


def _touched(item: Item) -> tuple[Sequence[Buffer], Sequence[Buffer]]:
    if isinstance(item, Block):
        return item.lasting, item.changed
    return [b for nest in item.nests for b in nest.reads], [b for nest in item.nests for b in nest.writes]


def _is_serial(item: Item) -> bool:
    """A host call stays on the caller's thread, which is where its exception must be raised."""
    return most_tasks([item]) == 1 and not any(isinstance(block, HostCall) for block in blocks([item]))


def _work(items: Iterable[Item]) -> int:
    total = 0
    for item in items:
        if isinstance(item, Repeat):
            total += item.likely_trips * _work(item.body)
        elif isinstance(item, Launches):
            total += sum(launch.work for launch in item.launches)
        elif isinstance(item, Stage):
            total += sum(1 + work(nest) for nest in item.nests)
    return total
