"""The buffer plan: places temporaries in one workspace, where those not alive together share memory."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from numtape_kernels.arena import place
from numtape_kernels.cpu.forks import Fork
from numtape_kernels.cpu.signals import ALARM
from numtape_kernels.cpu.tile import Stage
from numtape_kernels.nest import Buffer, Nest
from numtape_kernels.program import Block, leaves

ALIGNMENT = 64


class Workspace(NamedTuple):
    """`shared_bytes` for all threads, followed by `scratch_bytes` for each. Its first word is the call's alarm."""

    offsets: dict[Buffer, int]
    shared_bytes: int
    scratch_bytes: int


def plan(stages: Sequence[Stage | Block[Stage]], external: Container[Buffer]) -> Workspace:
    moments = ([b for b in moment if b not in external] for moment in _timeline(stages))
    offsets, shared_bytes = place([[ALARM], *moments, [ALARM]], ALIGNMENT)
    scratch_bytes = 0
    for stage in leaves(stages):
        moments = ([b for b in _buffers(step.nest) if b in stage.scratch] for step, _ in stage.calls)
        scratch, size = place(moments, ALIGNMENT)
        offsets |= {buffer: shared_bytes + offset for buffer, offset in scratch.items()}
        scratch_bytes = max(scratch_bytes, size)
    return Workspace(offsets, shared_bytes, scratch_bytes)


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
