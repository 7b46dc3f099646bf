"""A schedule as a table of 64-bit words, which the native driver replays.

    table     releases_gil, length, where BLAS's setting is or 0, (stage | loop | parallel | fork)...
    loop      length, 0, where its trips, counter and go_on are, per_thread, (stage | loop | parallel)...
    parallel  length, tasks, -1, where its counter is, -1, per_thread, (stage | loop)...
    stage     length, tasks, rows, rows_per_task, rows_per_tile, setup_length, setup call..., call...
    fork      length, tasks, 0, where in the fork each task starts and the last ends, (stage | loop)...
    call      kernel's address, arguments, argument...
    argument  base, constant, variable, factor

An argument's value is `bases[base] + constant + variables[variable] * factor`.
"""

import ctypes
import functools
import itertools
import types
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from numtape_kernels.cpu import blas_threads, inline, kernel, loops, product
from numtape_kernels.cpu.forks import Fork
from numtape_kernels.cpu.kernel import Argument, Kernel
from numtape_kernels.cpu.library_calls import Launch, Launches
from numtape_kernels.cpu.llvm import Module
from numtape_kernels.cpu.loader import Code
from numtape_kernels.cpu.memory import Workspace
from numtape_kernels.cpu.tile import Call, Stage
from numtape_kernels.nest import Buffer
from numtape_kernels.program import Block, HostCall, Program, Repeat, blocks
from numtape_kernels.scalar import Failure


class Header(IntEnum):
    RELEASES_GIL = 0
    LENGTH = 1
    BLAS = 2


class StageField(IntEnum):
    LENGTH = 0
    TASKS = 1
    #: Zero in a fork, and -1 in a parallel loop.
    ROWS = 2
    ROWS_PER_TASK = 3
    ROWS_PER_TILE = 4
    SETUP_LENGTH = 5


class LoopField(IntEnum):
    LENGTH = 0
    #: Zero, which tells a loop from a stage.
    TASKS = 1
    TRIPS = 2
    COUNTER = 3
    #: Negative if the loop never stops early.
    GO_ON = 4
    #: How far apart those words lie for different threads.
    PER_THREAD = 5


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

Description: TypeAlias = Kernel | product.Product | inline.Routine | Literal["host"]


@functools.lru_cache(maxsize=2048)
def _compiled(description: Description) -> Code:
    match description:
        case Kernel():
            return Code.of(loops.kernel_module(description), "kernel")
        case product.Product():
            return Code.of(product.kernel_module(description), "kernel")
        case inline.Routine():
            return Code.of(inline.kernel_module(description), "kernel")
        case "host":
            return Code.of(kernel_module(), "kernel")


class Table:
    def __init__(
        self,
        program: Program,
        stages: Sequence[Stage | Block[Stage]],
        workspace: Workspace,
        *,
        generic: bool,
        releases_gil: bool,
    ) -> None:
        #: What the words point to must outlive them.
        self.kernels: dict[Code, None] = {}
        self.callbacks: list[Callback] = []
        self._calls = [x for x in blocks(stages) if isinstance(x, Launches)]
        self._constants = program.constants | {home: x for call in self._calls for home, x in call.records.items()}
        self.uses_blas = any(x.call.routine.uses_lapack for x in self._calls)
        self._generic = generic
        self._workspace = workspace
        self._shared = {b for x in blocks(stages) if isinstance(x, Repeat) and x.is_parallel for b in x.state}
        self._bases = {b: Base.FIRST_ARRAY + i for i, b in enumerate(program.inputs + program.outputs)}
        words = self._sequence(stages)
        setting = blas_threads.setting().address if self.uses_blas else 0
        self.words: NDArray[Any] = np.array(
            [int(releases_gil or self.uses_blas), len(words), setting, *words], np.int64
        )

    def _sequence(self, items: Sequence[Stage | Block[Stage]]) -> list[int]:
        return [word for item in items for word in self._item(item)]

    def _item(self, item: Stage | Block[Stage]) -> list[int]:
        match item:
            case Repeat():
                return self._loop(item)
            case Fork():
                return _fork_words(list(map(self._item, item.body)))
            case Launches():
                return [word for launch in item.launches for word in self._launch(launch)]
            case HostCall():
                self.callbacks.append(Callback(item))
                self.uses_blas = True
                return _stage_words(Stage(), [], self._invocation("host", self.callbacks[-1].arguments, Stage()))
        assert isinstance(item, Stage)
        return self._stage(item)

    def _loop(self, loop: Repeat[Stage]) -> list[int]:
        if inline.is_light(loop):
            return _stage_words(Stage(), [], self._invocation(*inline.describe(loop, self._shared), Stage()))
        body, offsets = self._sequence(loop.body), self._workspace.offsets
        go_on = -1 if loop.go_on is None else offsets[loop.go_on]
        per_thread = self._workspace.scratch_bytes if loop.counter in self._workspace.private else 0
        start = [loop.most_trips or 0, -1] if loop.is_parallel else [0, offsets[loop.trips]]
        return [len(LoopField) + len(body), *start, offsets[loop.counter], go_on, per_thread, *body]

    def _stage(self, stage: Stage) -> list[int]:
        setup, calls = (
            [word for call in part for word in self._call(call, stage)] for part in (stage.setup, stage.calls)
        )
        return _stage_words(stage, setup, calls)

    def _launch(self, launch: Launch) -> list[int]:
        stage, arguments, _ = launch
        assert arguments[0].buffer is not None
        return _stage_words(stage, [], self._call_words(self._constants[arguments[0].buffer][0], arguments, stage))

    def _call(self, call: Call, stage: Stage) -> list[int]:
        (nest, vector_axis, generic), rows = call
        if nest.is_product:
            return self._invocation(*product.describe(nest, rows), stage)
        return self._invocation(*kernel.describe(nest, vector_axis, rows, generic or self._generic), stage)

    def _invocation(self, description: Description, arguments: list[Argument], stage: Stage) -> list[int]:
        code = _compiled(description)
        self.kernels[code] = None
        self.uses_blas |= isinstance(description, product.Product) and description.uses_blas
        return self._call_words(code.address("kernel"), arguments, stage)

    def _call_words(self, address: int, arguments: list[Argument], stage: Stage) -> list[int]:
        words = [address, len(arguments)]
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
        if buffer in stage.scratch or buffer in self._workspace.private:
            return Variable.THREAD, self._workspace.scratch_bytes
        if buffer in stage.partials:
            assert buffer is not None and buffer.strides is not None
            return Variable.TASK, buffer.strides[0] * buffer.dtype.itemsize
        if argument.per_row_count:
            return Variable.ROW_COUNT, argument.per_row_count
        return Variable.FIRST_ROW, argument.per_first_row


def _stage_words(stage: Stage, setup: list[int], calls: list[int]) -> list[int]:
    sizes = [stage.tasks, stage.rows, stage.rows_per_task, stage.rows_per_tile]
    return [len(StageField) + len(setup) + len(calls), *sizes, len(setup), *setup, *calls]


def _fork_words(tasks: list[list[int]]) -> list[int]:
    starts = list(itertools.accumulate(map(len, tasks), initial=StageField.ROWS + 2 + len(tasks)))
    return [starts[-1], len(tasks), 0, *starts, *itertools.chain(*tasks)]


# A table may call a Python function, on NumPy views of the buffers.


class Callback:
    """What the one kernel of this module calls, with the address of its arguments. The table must keep it alive."""

    def __init__(self, call: HostCall[Any]) -> None:
        self._call = call
        self.arguments = [Argument(id(self)), *(Argument(0, buffer) for buffer in call.lasting)]
        self._words = ctypes.c_uint64 * len(self.arguments)

    def __call__(self, words: int) -> int:
        call = self._call
        addresses = dict(zip(call.lasting, self._words.from_address(words)[1:], strict=True))
        shapes = call.shapes(lambda length: ctypes.c_int64.from_address(addresses[length]).value)
        *operands, result = map(_view, call.arrays, shapes, map(addresses.__getitem__, call.arrays))
        for operand in operands:
            operand.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                result[...] = call.function(*operands)
        except (IndexError, ValueError):
            return Failure.INVALID  # the diagnosis meets it again, and knows the user's line
        return 0


def _view(buffer: Buffer, shape: tuple[int, ...], address: int) -> NDArray[Any]:
    assert buffer.strides is not None
    strides = tuple(stride * buffer.dtype.itemsize for stride in buffer.strides)
    interface = {"data": (address, False), "shape": shape, "strides": strides, "typestr": buffer.dtype.str}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def kernel_module() -> Module:
    """Any other exception stays set, and the driver passes it on as it does one from a signal handler."""
    module = Module()
    f = module.define("kernel", "i64", "ptr")
    (words,) = f.parameters
    state = f.call("i32", "PyGILState_Ensure")
    address = f.call("ptr", "PyLong_FromVoidPtr", words)
    result = f.call("ptr", "PyObject_CallOneArg", words.load("ptr"), address)
    f.call("void", "Py_DecRef", address)
    with f.when(result.to("i64", "ptrtoint").eq(0), rare=True):
        f.call("void", "PyGILState_Release", state)
        f.give(f.word(int(Failure.INTERRUPTED)))
    failures = f.call("i64", "PyLong_AsLongLong", result)
    f.call("void", "Py_DecRef", result)
    f.call("void", "PyGILState_Release", state)
    f.give(failures)
    return module
