"""The buffer plan: places temporaries in one workspace, where those not alive together share memory."""

import bisect
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from numtape_kernels.cpu.branches import Fork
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
    offsets, shared_bytes = _place([[ALARM], *moments, [ALARM]])
    scratch_bytes = 0
    for stage in leaves(stages):
        scratch, size = _place([b for b in _buffers(step.nest) if b in stage.scratch] for step, _ in stage.calls)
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


def _footprint(buffer: Buffer) -> int:
    assert buffer.strides is not None
    elements = 1 + sum((extent - 1) * stride for extent, stride in zip(buffer.shape, buffer.strides, strict=True))
    return -(-max(elements, 1) * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT


def _place(timeline: Iterable[Sequence[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """Offsets for buffers that live from the first moment that names them to the last, and the total size."""
    moments = [dict.fromkeys(buffers) for buffers in timeline]
    last = {buffer: moment for moment, buffers in enumerate(moments) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    arena = _Arena()
    for moment, buffers in enumerate(moments):
        for buffer in buffers:
            if buffer not in offsets:
                offsets[buffer] = arena.take(_footprint(buffer))
        for buffer in buffers:
            if last[buffer] == moment:
                arena.release(offsets[buffer], _footprint(buffer))
    return offsets, arena.size


class _Arena:
    """First fit, over a sorted list of gaps."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        for position, (start, end) in enumerate(self._gaps):
            if end - start >= size or end == self.size:
                self._gaps[position : position + 1] = [(start + size, end)] if start + size < end else []
                self.size = max(self.size, start + size)
                return start
        self.size += size
        return self.size - size

    def release(self, start: int, size: int) -> None:
        end = start + size
        position = bisect.bisect(self._gaps, (start, end))
        if position < len(self._gaps) and self._gaps[position][0] == end:
            end = self._gaps.pop(position)[1]
        if position and self._gaps[position - 1][1] == start:
            position -= 1
            start = self._gaps.pop(position)[0]
        self._gaps.insert(position, (start, end))
