"""A schedule as a table of 64-bit words, which the native driver replays.

    table     releases_gil, stages, stage...
    stage     length, tasks, rows, rows_per_task, rows_per_tile, setup_length, setup call..., call...
    call      kernel's address, arguments, argument...
    argument  base, constant, variable, factor

An argument's value is `bases[base] + constant + variables[variable] * factor`.
"""

import functools
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numtape_kernels.cpu import blas, kernel, loops
from numtape_kernels.cpu.kernel import Argument, Kernel
from numtape_kernels.cpu.loader import Code
from numtape_kernels.cpu.memory import Workspace
from numtape_kernels.cpu.tile import Call, Stage
from numtape_kernels.nest import Buffer, Program


class Header(IntEnum):
    RELEASES_GIL = 0
    STAGES = 1


class StageField(IntEnum):
    LENGTH = 0
    TASKS = 1
    ROWS = 2
    ROWS_PER_TASK = 3
    ROWS_PER_TILE = 4
    SETUP_LENGTH = 5


class Base(IntEnum):
    ZERO = 0
    WORKSPACE = 1
    #: The inputs and then the outputs follow from here.
    FIRST_ARRAY = 2


class Variable(IntEnum):
    FIRST_ROW = 0
    ROW_COUNT = 1
    TASK = 2
    THREAD = 3


CALL_HEADER_WORDS = 2
ARGUMENT_WORDS = 4


@functools.lru_cache(maxsize=2048)
def _compiled(description: Kernel | blas.Product) -> Code:
    write = loops.kernel_module if isinstance(description, Kernel) else blas.kernel_module
    return Code(write(description), "kernel")  # type: ignore[arg-type]


class Table:
    def __init__(
        self,
        program: Program,
        stages: list[Stage],
        workspace: Workspace,
        *,
        generic: bool,
        releases_gil: bool,
    ) -> None:
        #: What the words point to must outlive them.
        self.kernels: dict[Code, None] = {}
        self._constants = program.constants
        self._generic = generic
        self._workspace = workspace
        self._bases = {b: Base.FIRST_ARRAY + i for i, b in enumerate(program.inputs + program.outputs)}
        words = [int(releases_gil), len(stages)]
        for stage in stages:
            setup = [word for call in stage.setup for word in self._call(call, stage)]
            calls = [word for call in stage.calls for word in self._call(call, stage)]
            words.append(len(StageField) + len(setup) + len(calls))
            words += [stage.tasks, stage.rows, stage.rows_per_task, stage.rows_per_tile, len(setup)]
            words += setup + calls
        self.words: NDArray[Any] = np.array(words, np.int64)

    def _call(self, call: Call, stage: Stage) -> list[int]:
        (nest, vector_axis, generic), rows = call
        description: Kernel | blas.Product
        if nest.is_product:
            description, arguments = blas.describe(nest, rows)
        else:
            description, arguments = kernel.describe(nest, vector_axis, rows, generic or self._generic)
        code = _compiled(description)
        self.kernels[code] = None
        words = [code.address("kernel"), len(arguments)]
        for argument in arguments:
            base, offset = self._locate(argument.buffer)
            words += [base, offset + argument.constant, *self._variation(argument, stage)]
        return words

    def _locate(self, buffer: Buffer | None) -> tuple[int, int]:
        if buffer is None:
            return Base.ZERO, 0
        if buffer in self._constants:
            return Base.ZERO, self._constants[buffer].ctypes.data
        if buffer in self._bases:
            return self._bases[buffer], 0
        return Base.WORKSPACE, self._workspace.offsets[buffer]

    def _variation(self, argument: Argument, stage: Stage) -> tuple[Variable, int]:
        buffer = argument.buffer
        if buffer in stage.scratch:
            return Variable.THREAD, self._workspace.scratch_bytes
        if buffer in stage.partials:
            assert buffer is not None and buffer.strides is not None
            return Variable.TASK, buffer.strides[0] * buffer.dtype.itemsize
        if argument.per_row_count:
            return Variable.ROW_COUNT, argument.per_row_count
        return Variable.FIRST_ROW, argument.per_first_row
