"""A graph as kernels on a device."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from numtape import optimize as passes
from numtape.errors import message
from numtape.ir import Array, Graph
from numtape.runtime.capacity import bytes_per_entry, grown, next_capacity, with_capacity
from numtape.runtime.compiled import Compiled, native_form
from numtape.runtime.cuda.memory import empty
from numtape.runtime.cuda.scans import with_parallel_scans
from numtape.runtime.diagnosis import likeliest_error
from numtape.runtime.lengths import FIRST_ROOM
from numtape.runtime.lower import lower
from numtape_kernels.cpu.blas_threads import single_threaded
from numtape_kernels.cuda.device import Device, Strided
from numtape_kernels.cuda.executable import Executable
from numtape_kernels.nest import Buffer, dense_strides
from numtape_kernels.program import HostCall, Program, blocks
from numtape_kernels.scalar import Failure

#: An array on the device, or a scalar that stays on the host and is passed by value.
Operand: TypeAlias = Strided | Array
#: The strides of the first kind, and None for the second.
Form: TypeAlias = tuple[int, ...] | None

_announced: dict[str, None] = {}


def form_of(operand: Operand) -> Form:
    return operand.strides if isinstance(operand, Strided) else None


def announce_host_call(name: str) -> None:
    if name not in _announced:
        text = f"{name} has no CUDA kernel, so its operands are copied to the host, and its result back."
        _announced[name] = None
        warnings.warn(message(text), RuntimeWarning, stacklevel=1)


def lowerable(graph: Graph) -> Graph:
    parallel = with_parallel_scans(graph)
    return passes.lowerable(graph if parallel is graph else passes.optimize(parallel), has_threads=False)


def executable(program: Program, device: Device, forms: Sequence[Form], generic: bool) -> Executable:
    by_value = [buffer for buffer, form in zip(program.inputs, forms, strict=True) if form is None]
    return Executable(program, device, generic=generic, by_value=by_value)


class _Version(NamedTuple):
    """The code for one length of the unbounded logs, and one room for run-time lengths."""

    executable: Executable
    outputs: tuple[Buffer, ...]
    capacity: int | None
    room: int


class CompiledOnDevice:
    """Call it on operands with the types of the graph's inputs, and these `forms`."""

    def __init__(self, graph: Graph, device: Device, forms: Sequence[Form], *, generic: bool = False) -> None:
        self._original, self._graph = graph, lowerable(graph)
        self._device, self._forms, self._generic = device, forms, generic
        self._entry_bytes = bytes_per_entry(graph)
        self._version = self._compile(next_capacity(None, self._entry_bytes) if self._entry_bytes else None, FIRST_ROOM)
        steps = blocks(self._version.executable.plan.steps)
        self._host_calls = [step.name for step in steps if isinstance(step, HostCall)]
        for name in self._host_calls:
            announce_host_call(name)

    def _compile(self, capacity: int | None, room: int) -> _Version:
        graph = self._graph if capacity is None else with_capacity(self._graph, capacity)
        program = lower(graph, [form or () for form in self._forms], room, has_library=False)
        return _Version(executable(program, self._device, self._forms, self._generic), program.outputs, capacity, room)

    def __call__(self, *operands: Operand) -> list[Strided]:
        while True:
            code, outputs, capacity, room = self._version
            results = [
                empty(self._device, node.dtype, node.shape, None if _is_in_c_order(buffer) else buffer.strides)
                for node, buffer in zip(self._graph.outputs, outputs, strict=True)
            ]
            with single_threaded() if self._host_calls else contextlib.nullcontext():
                failures = code.run(*operands, *results)
            if not failures:
                return results
            if not failures & (Failure.FULL | Failure.CRAMPED):
                # A kernel says only that something failed. The CPU finds out what, and at which line.
                arrays = [native_form(x.download() if isinstance(x, Strided) else x) for x in operands]
                Compiled(self._original, [array.strides for array in arrays])(*arrays)
                raise likeliest_error(self._graph)
            self._version = self._compile(*grown(failures, capacity, self._entry_bytes, room))


def _is_in_c_order(buffer: Buffer) -> bool:
    """Only then may its shape be another than its value's."""
    return buffer.strides == dense_strides(buffer.shape)
