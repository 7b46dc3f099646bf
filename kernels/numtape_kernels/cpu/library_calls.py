"""Calls of the library's routines: their tasks, their temporary memory, and their kernels' machine code."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from numtape_kernels import library
from numtape_kernels.cpu import tasks
from numtape_kernels.cpu.kernel import Argument
from numtape_kernels.cpu.loader import Code
from numtape_kernels.cpu.tile import Stage
from numtape_kernels.library import symbols
from numtape_kernels.library.call import Axis, Described, Word, record
from numtape_kernels.library.language import LANES
from numtape_kernels.library.routine import Kernel, Phase, Problem
from numtape_kernels.nest import Buffer, dense_strides, whole_space
from numtape_kernels.program import Block, LibraryCall, View, blocks
from numtape_kernels.scalar import FLOAT64, INT64, DType


class Launch(NamedTuple):
    """One phase. Its kernel's address is the first word of the record, which is its first argument."""

    #: It has no calls. Its rows are the kernel's positions, and its scratch memory is each thread's.
    stage: Stage
    arguments: list[Argument]
    work: int


@dataclass(frozen=True, eq=False)
class Launches(Block[Stage]):
    """What a call comes to on the CPU. Its body is empty."""

    call: LibraryCall[Any]
    launches: list[Launch]
    #: The memory that the phases share, or that those of a single task use.
    temporaries: tuple[Buffer, ...]
    records: dict[Buffer, NDArray[Any]]
    #: What the records point to.
    referents: Sequence[object]

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        return (*self.call.lasting, *self.temporaries)

    @property
    def changed(self) -> tuple[Buffer, ...]:
        return (*self.call.changed, *self.temporaries)


def launched(items: Iterable[Stage | Block[Stage]]) -> list[Stage | Block[Stage]]:
    """The same items with every call planned. The buffers must have their final strides."""
    return [
        _launches(x) if isinstance(x, LibraryCall) else x.around(launched(x.body)) if isinstance(x, Block) else x
        for x in items
    ]


def launches_in(items: Iterable[Stage | Block[Stage]]) -> list[Launch]:
    return [launch for block in blocks(items) if isinstance(block, Launches) for launch in block.launches]


def most_tasks(call: LibraryCall[Any]) -> int:
    """Found without compiling anything."""
    problem = _problem(call)
    return max(_stage(phase, problem).tasks for phase in call.routine.phases(problem))


def _item_axes(call: LibraryCall[Any]) -> list[list[int]]:
    return [[axis % len(view.shape) for axis in axes] for view, axes in zip(call.views, call.routine.axes, strict=True)]


def _batch(call: LibraryCall[Any]) -> list[int]:
    return [n for axis, n in enumerate(call.views[0].shape) if axis not in _item_axes(call)[0]]


def _problem(call: LibraryCall[Any]) -> Problem:
    shapes = (tuple(view.room[axis] for axis in axes) for view, axes in zip(call.views, _item_axes(call), strict=True))
    return Problem(math.prod(_batch(call)), tuple(shapes), call.operands[0].dtype, not any(call.lengths))


def _launches(call: LibraryCall[Any]) -> Launches:
    routine, problem, batch = call.routine, _problem(call), _batch(call)
    views, item_axes = list(call.views), _item_axes(call)
    phases, temporaries = routine.phases(problem), []
    if kept := routine.kept(problem):
        temporaries.append(Buffer(FLOAT64, shape := (*batch, kept), dense_strides(shape)))
        views.append(View(temporaries[0], shape, whole_space(shape)[1], {}))
        item_axes.append([len(batch)])

    buffers = list(dict.fromkeys([*call.lasting, *temporaries]))
    arrays = _described(views, item_axes, {buffer: Word.FIRST_BUFFER + n for n, buffer in enumerate(buffers)})
    stages = [_stage(phase, problem) for phase in phases]
    # Memory that only one task needs is not set aside for every thread.
    alone, each = (
        _scratch(phase for phase, stage in zip(phases, stages, strict=True) if (stage.tasks > 1) == is_shared)
        for is_shared in (False, True)
    )
    launches, records, codes = [], {}, []
    for phase, stage in zip(phases, stages, strict=True):
        if not isinstance(address := phase.kernel, int):
            codes.append(_code(address, problem.dtype, routine.uses_lapack))
            address = codes[-1].address("kernel")
        words = record(address, phase, arrays)
        records[home := Buffer(INT64, words.shape, (1,))] = words
        stage.scratch = {each: None} if stage.tasks > 1 else {}
        positions = Argument(0, per_first_row=1), Argument(0, per_row_count=1)
        scratch = Argument(0, each if stage.tasks > 1 else alone)
        arguments = [Argument(0, home), *positions, scratch, *(Argument(0, buffer) for buffer in buffers)]
        launches.append(Launch(stage, arguments, phase.work * stage.rows if problem.is_fixed else tasks.CLAIM_WORK))
    return Launches((), call, launches, (*temporaries, alone), records, [*phases, *codes])


def _scratch(phases: Iterable[Phase]) -> Buffer:
    return Buffer(INT64, (max((phase.scratch_bytes for phase in phases), default=0) // INT64.itemsize,), (1,))


def _stage(phase: Phase, problem: Problem) -> Stage:
    positions = problem.count * (phase.tiles or 1)
    per_task = -(-positions // tasks.task_count(positions * phase.work)) if problem.is_fixed else positions
    if phase.tiles:
        per_task = 1
    elif phase.fills_lanes:
        per_task = -(-per_task // LANES) * LANES
    return Stage(rows=positions, rows_per_task=per_task, rows_per_tile=per_task)


def _described(views: Sequence[View], item_axes: Sequence[list[int]], numbers: dict[Buffer, int]) -> list[Described]:
    items, batches = [], []
    for view, own in zip(views, item_axes, strict=True):
        lengths = [numbers[view.lengths[k]] if k in view.lengths else 0 for k in range(len(view.shape))]
        axes = list(map(Axis, view.shape, lengths, (stride * view.buffer.dtype.itemsize for stride in view.strides)))
        items.append([*(axes[k] for k in own), Axis(1)][:2])
        batches.append([axis for k, axis in enumerate(axes) if k not in own])
    batches = list(map(list, zip(*_merged(zip(*batches, strict=True)) or [[Axis(1)] * len(views)], strict=True)))
    return [
        Described(numbers[view.buffer], view.offset * view.buffer.dtype.itemsize, [*item, *batch])
        for view, item, batch in zip(views, items, batches, strict=True)
    ]


def _merged(batch: Iterable[Sequence[Axis]]) -> list[Sequence[Axis]]:
    """The axes of the batch, each as every array has it, in as few as can be. The first is the one to run along."""
    merged: list[Sequence[Axis]] = []
    for outer in reversed([axes for axes in batch if axes[0].extent > 1 or axes[0].length]):
        pairs = list(zip(merged[-1], outer, strict=True)) if merged else []
        if pairs and all(y.stride == x.extent * x.stride and not (x.length or y.length) for x, y in pairs):
            merged[-1] = [x._replace(extent=x.extent * y.extent) for x, y in pairs]
        else:
            merged.append(outer)
    return sorted(merged, key=lambda axes: -min(axes[0].extent, LANES))


@functools.cache
def _code(kernel: Kernel, dtype: DType, uses_lapack: bool) -> Code:
    def module() -> Any:
        from numtape_kernels.library.compiler import kernel_module  # slow to import

        return kernel_module(kernel, dtype)

    integers = symbols.fortran_integer_bits() if uses_lapack else None
    source = f"{_sources()} {kernel.__module__}.{kernel.__name__} {dtype} {integers}"
    return Code.cached(source, module, ["kernel"], optimize=True)


@functools.cache
def _sources() -> str:
    """A kernel's key has them in place of its IR, which only Numba could give."""
    return "".join(path.read_text("utf-8") for path in sorted(Path(library.__file__).parent.glob("*.py")))
