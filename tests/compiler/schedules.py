"""Looks inside compiled programs, and runs them so that a stray memory access shows."""

import numpy as np

import numtape as nt
from numtape.runtime.compiled import Compiled
from numtape_kernels.cpu import executable, pool
from numtape_kernels.program import leaves

#: Every float made of this byte is a NaN, and every integer is -1.
POISON = 0xFF
GUARD_BYTES = 512


def compile_graph(graph, *arrays):
    return Compiled(graph, [np.asarray(array).strides for array in arrays])


def compile_function(f, *arrays):
    return compile_graph(nt.trace(f, *arrays), *arrays)


def nests_of(compiled):
    """The nests that a call runs, in order."""
    return [step.nest for stage in leaves(compiled.executable.stages) for step, _ in stage.setup + stage.calls]


def workspace_bytes(compiled, threads=1):
    workspace = compiled.executable.workspace
    return workspace.shared_bytes + threads * workspace.scratch_bytes


def _span(start, strides, extents):
    """The lowest and the highest position that a strided walk reaches."""
    moves = [stride * (extent - 1) for stride, extent in zip(strides, extents, strict=True)]
    return start + sum(min(move, 0) for move in moves), start + sum(max(move, 0) for move in moves)


def check_bounds(compiled):
    """Every affine access of every scheduled nest stays inside its buffer."""
    for stage in leaves(compiled.executable.stages):
        for step, rows in stage.setup + stage.calls:
            for access in step.nest.accesses:
                if access.shifts:
                    continue
                buffer, walk, extents = access.buffer, access.flat(), list(step.nest.extents)
                if buffer in stage.scratch:
                    extents[rows.axis] = rows.per_tile
                low, high = _span(walk.offset, [n for _, n in walk.steps], [extents[axis] for axis, _ in walk.steps])
                first, last = _span(0, buffer.strides, buffer.shape)
                assert buffer.size and first <= low <= high <= last, f"{access} leaves its buffer"


class _Guarded:
    """A poisoned array with the layout of `model`, between two poisoned zones."""

    def __init__(self, model):
        low, high = _span(0, model.strides, model.shape) if model.size else (0, -model.itemsize)
        self.block = np.full(high - low + model.itemsize + 2 * GUARD_BYTES, POISON, np.uint8)
        self.array = np.ndarray(model.shape, model.dtype, self.block, GUARD_BYTES - low, model.strides)

    def is_intact(self):
        return (self.block[:GUARD_BYTES] == POISON).all() and (self.block[-GUARD_BYTES:] == POISON).all()


def run_guarded(compiled, *arrays):
    """`compiled(*arrays)`, where reading what was never written gives NaN, and a stray write fails."""
    inputs = [_Guarded(np.asarray(array)) for array in arrays]
    for guarded, array in zip(inputs, arrays, strict=True):
        guarded.array[...] = array
    before = [guarded.block.tobytes() for guarded in inputs]
    outputs = [_Guarded(allocate()) for allocate in compiled._version.allocators]
    threads = min(pool.num_threads(), max((stage.tasks for stage in leaves(compiled.executable.stages)), default=1))
    workspace = _Guarded(np.empty(workspace_bytes(compiled, threads), np.uint8))

    kept, executable._thread.workspaces = executable._thread.workspaces, [workspace.array]
    try:
        failed = compiled.executable.run(*(guarded.array for guarded in inputs + outputs))
    finally:
        executable._thread.workspaces = kept
    assert not failed, "a kernel reported a failure"
    assert [guarded.block.tobytes() for guarded in inputs] == before, "an input was written"
    assert all(guarded.is_intact() for guarded in [*outputs, workspace]), "a write left its buffer"
    return [guarded.array for guarded in outputs]
