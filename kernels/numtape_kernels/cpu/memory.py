"""The buffer plan: places temporaries in one workspace, where those not alive together share memory."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from numtape_kernels.arena import place
from numtape_kernels.cpu.forks import Fork
from numtape_kernels.cpu.library_calls import launches_in
from numtape_kernels.cpu.signals import ALARM
from numtape_kernels.cpu.tile import Stage
from numtape_kernels.library.routine import ALIGNMENT
from numtape_kernels.nest import Buffer, Nest
from numtape_kernels.program import Block, Repeat, blocks, leaves


class Workspace(NamedTuple):
    """`shared_bytes` for all threads, followed by `scratch_bytes` for each. Its first word is the call's alarm."""

    offsets: dict[Buffer, int]
    shared_bytes: int
    scratch_bytes: int
    #: The buffers of parallel loops, of which every thread has its own.
    private: dict[Buffer, None]


def plan(stages: Sequence[Stage | Block[Stage]], external: Container[Buffer]) -> Workspace:
    in_tasks = [_in_one_task(x) for x in blocks(stages) if isinstance(x, Repeat) and x.is_parallel]
    private = {buffer: None for timeline in in_tasks for moment in timeline for buffer in moment}
    moments = ([b for b in moment if b not in external and b not in private] for moment in _timeline(stages))
    offsets, shared_bytes = place([[ALARM], *moments, [ALARM]], ALIGNMENT)
    in_tiles = [[[b for b in _buffers(step.nest) if b in x.scratch] for step, _ in x.calls] for x in leaves(stages)]
    scratch_bytes = 0
    for timeline in (*in_tasks, *in_tiles):
        scratch, size = place(timeline, ALIGNMENT)
        offsets |= {buffer: shared_bytes + offset for buffer, offset in scratch.items()}
        scratch_bytes = max(scratch_bytes, size)
    # A call of the library may be in a parallel loop, so its scratch memory lies beyond all that.
    of_calls, size = place([list(launch.stage.scratch) for launch in launches_in(stages)], ALIGNMENT)
    offsets |= {buffer: shared_bytes + scratch_bytes + offset for buffer, offset in of_calls.items()}
    return Workspace(offsets, shared_bytes, scratch_bytes + size, private)


def _in_one_task(loop: Repeat[Stage]) -> list[list[Buffer]]:
    outside = dict.fromkeys([*loop.state, *loop.invariants])
    moments = ([buffer for buffer in moment if buffer not in outside] for moment in _timeline(loop.body))
    return [[loop.counter], *moments, [loop.counter]]


def _timeline(stages: Iterable[Stage | Block[Stage]]) -> Iterator[Sequence[Buffer]]:
    """The buffers that all threads share, at each moment in turn."""
    for stage in stages:
        if isinstance(stage, Fork):
            yield [buffer for moment in _timeline(stage.body) for buffer in moment]
            continue
        if isinstance(stage, Block):
            yield from (stage.lasting, *_timeline(stage.body), stage.lasting)
            continue
        moments = [[b for b in _buffers(step.nest) if b not in stage.scratch] for step, _ in stage.setup + stage.calls]
        # Tiles interleave the calls, so whatever they share lives for the whole stage.
        yield from [[buffer for moment in moments for buffer in moment]] if stage.rows > 1 else moments


def _buffers(nest: Nest) -> list[Buffer]:
    return [*nest.reads, *nest.writes]
