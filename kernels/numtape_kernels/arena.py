"""Places buffers in one block of memory, where those that are not alive together overlap."""

import bisect
from collections.abc import Iterable, Sequence

from numtape_kernels.nest import Buffer


def _footprint(buffer: Buffer, alignment: int) -> int:
    assert buffer.strides is not None
    elements = 1 + sum((extent - 1) * stride for extent, stride in zip(buffer.shape, buffer.strides, strict=True))
    return -(-max(elements, 1) * buffer.dtype.itemsize // alignment) * alignment


def place(timeline: Iterable[Sequence[Buffer]], alignment: int) -> tuple[dict[Buffer, int], int]:
    """Offsets for buffers that live from the first moment that names them to the last, and the total size."""
    moments = [dict.fromkeys(buffers) for buffers in timeline]
    last = {buffer: moment for moment, buffers in enumerate(moments) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    arena = _Arena()
    for moment, buffers in enumerate(moments):
        for buffer in buffers:
            if buffer not in offsets:
                offsets[buffer] = arena.take(_footprint(buffer, alignment))
        for buffer in buffers:
            if last[buffer] == moment:
                arena.release(offsets[buffer], _footprint(buffer, alignment))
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
