"""What the passes of one kernel share: the threads of a block, and where its box lies."""

from collections.abc import Sequence

from numtape_kernels.cuda.boxes import Box
from numtape_kernels.cuda.source import Source, quotient, remainder, times
from numtape_kernels.cuda.task import Task
from numtape_kernels.scalar import DType

#: How many results go through one tree together.
TREE_SLOTS = 4


class Team:
    def __init__(self, source: Source, box: Box, threads: int, order: Sequence[int]) -> None:
        self.source, self.box, self.threads = source, box, threads
        #: The tasks that finish its reductions.
        self.sequels: list[Task] = []
        self._scratch: dict[DType, str] = {}
        self.thread = source.let("t", "int64(cuda.threadIdx.x)") if threads > 1 else "0"
        #: Along each axis that is cut, which box this is, and its first point.
        self.place: dict[int, str] = {}
        self.origin: dict[int, str] = {}
        cut = [axis for axis in order if axis < len(box.tile) and box.counts[axis] > 1]
        rest = source.let("b", "int64(cuda.blockIdx.x)") if cut else ""
        for axis in cut:
            self.place[axis] = rest
            if axis != cut[-1]:
                count = source.number(box.counts[axis])
                self.place[axis], rest = source.let("b", remainder(rest, count)), source.let("b", quotient(rest, count))
            self.origin[axis] = source.let("o", times(self.place[axis], box.tile[axis]))

    def grid(self, width: int) -> tuple[str, str]:
        """This thread's column and row, if the threads stand in rows of this width."""
        if width == self.threads:
            return self.thread, "0"
        return self.source.let("x", remainder(self.thread, width)), self.source.let("y", quotient(self.thread, width))

    def barrier(self) -> None:
        if self.threads > 1:
            self.source.add("cuda.syncthreads()")

    def scratch(self, dtype: DType) -> str:
        if dtype not in self._scratch:
            self._scratch[dtype] = self.source.declare("shared", TREE_SLOTS * self.threads, dtype)
        return self._scratch[dtype]
