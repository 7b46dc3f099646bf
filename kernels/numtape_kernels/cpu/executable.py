"""Compiles a program for the CPU, and runs it."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numtape_kernels.arena import make_compact
from numtape_kernels.cpu import checks, forks, layout, library_calls, memory, pool, rows, tile
from numtape_kernels.cpu.table import Table
from numtape_kernels.fuse import fuse
from numtape_kernels.library.routine import ALIGNMENT
from numtape_kernels.program import Program, blocks, leaves

#: Below this much work a call is over sooner than another Python thread could use the GIL.
_GIL_WORK = 10_000

#: A thread keeps a workspace up to this size between calls, which saves faulting its pages in again.
_KEPT_WORKSPACE_BYTES = 256 * 2**20


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.workspaces: list[NDArray[np.uint8]] = []


_thread = _ThreadState()


class Executable:
    """A compiled program. Compiling it lays out, and may shrink, the program's temporary buffers.

    With `generic`, kernels take their extents and strides as arguments, so programs that differ
    only in their shapes share machine code.
    """

    def __init__(self, program: Program, *, generic: bool = False) -> None:
        fused = fuse(program).nests
        nests = list(leaves(fused))
        external = dict.fromkeys([*program.inputs, *program.outputs, *program.constants])
        stages = tile.stages(layout.lay_out(fused), external.keys())
        scheduled = (nest for stage in leaves(stages) for nest in stage.nests)
        make_compact(scheduled, (x for block in blocks(fused) for x in block.lasting), external)
        self.stages = forks.side_by_side(library_calls.launched(stages))
        if checks.are_checked():
            checks.add_checks(self.stages)
        self.workspace = memory.plan(self.stages, external)
        releases_gil = sum(map(rows.work, nests)) > _GIL_WORK or any(blocks(fused))
        self.table = Table(program, self.stages, self.workspace, generic=generic, releases_gil=releases_gil)
        self._most_tasks = forks.most_tasks(self.stages)
        self._pool = pool.shared_pool()

    def start_workers(self) -> int:
        """Start the workers that it can use. Returns how many threads that makes, the caller included."""
        return self._pool.start_workers(min(pool.num_threads(), self._most_tasks))

    def run(self, *arrays: NDArray[Any]) -> int:
        """Run on the inputs followed by the outputs, and return the flags of any `Failure`.

        The arrays must have the dtypes, shapes and strides of their buffers. That is not checked.
        """
        threads = 1 if self._most_tasks == 1 else self.start_workers()
        size = self.workspace.shared_bytes + threads * self.workspace.scratch_bytes
        # The workspace is on loan for the call, since a signal handler may make another from inside a loop.
        spares = _thread.workspaces
        workspace = spares.pop() if spares else None
        if workspace is None or len(workspace) < size:
            workspace = _new_workspace(size)
        failures = self._pool.run(self.table.words, workspace, *arrays, threads)
        if size <= _KEPT_WORKSPACE_BYTES:
            spares.append(workspace)
        return failures


def _new_workspace(size: int) -> NDArray[np.uint8]:
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :]
