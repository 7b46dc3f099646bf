"""Looks inside compiled programs, and runs them so that a stray memory access shows."""

import copy

import numpy as np

import numtape as nt
from numtape.runtime.compiled import Compiled
from numtape_kernels.cpu import checks, executable, forks, pool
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


def check_bounds(compiled):
    """Every affine access of every scheduled nest stays inside its buffer."""
    checks.add_checks([copy.copy(stage) for stage in leaves(compiled.executable.stages)])


class _Guarded:
    """A poisoned array with the layout of `model`, between two poisoned zones."""

    def __init__(self, model):
        low, high = checks.span(0, zip(model.strides, model.shape, strict=True)) if model.size else (0, -model.itemsize)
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
    threads = min(pool.num_threads(), forks.most_tasks(compiled.executable.stages))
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
