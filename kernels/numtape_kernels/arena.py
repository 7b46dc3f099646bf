"""Places buffers in one block of memory, where those that are not alive together overlap."""

import bisect
from collections.abc import Container, Iterable, Sequence

from numtape_kernels.nest import Buffer, Nest, dense_strides


def _footprint(buffer: Buffer, alignment: int) -> int:
    assert buffer.strides is not None
    shape = buffer.room or buffer.shape
    elements = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, buffer.strides, strict=True))
    return -(-max(elements, 1) * buffer.dtype.itemsize // alignment) * alignment


def make_compact(nests: Iterable[Nest], lasting: Iterable[Buffer], external: Container[Buffer]) -> None:
    """Lay each buffer out for its `room`, unless it is `external` or some nest walks beyond that.

    This comes after scheduling, so that the room changes no result's bits.
    """
    buffers = dict.fromkeys(lasting)
    for nest in nests:
        reach = [0 if axis in nest.limited else extent - 1 for axis, extent in enumerate(nest.extents)]
        for buffer, point in nest.accesses:
            buffers[buffer] = None
            ends = [i.offset + sum(max(step, 0) * reach[axis] for axis, step in i.steps) for i in point]
            if any(room <= end < n for end, room, n in zip(ends, buffer.room or (), buffer.shape, strict=False)):
                buffer.room = None
    for buffer in buffers:
        if buffer in external:
            buffer.room = None
        elif buffer.room:
            buffer.strides = dense_strides(buffer.room, buffer.order)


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
