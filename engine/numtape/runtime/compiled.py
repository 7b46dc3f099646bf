"""A graph as native code, for inputs with given strides."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from numtape.errors import needs_python, out_of_memory
from numtape.ir import Array, Graph, Node
from numtape.ir.collector import collector_paused
from numtape.optimize import lowerable
from numtape.optimize.forms import forms
from numtape.runtime.capacity import bytes_per_entry, check_fixed_logs, grown, next_capacity, with_capacity
from numtape.runtime.diagnosis import likeliest_error, raise_failure
from numtape.runtime.lengths import FIRST_ROOM, has_vast_values
from numtape.runtime.lower import lower
from numtape_kernels.cpu.checks import BoundsError
from numtape_kernels.cpu.executable import Executable
from numtape_kernels.nest import Buffer, dense_strides
from numtape_kernels.scalar import Failure


def native_form(array: Array) -> Array:
    """`array` as kernels can read it: an ndarray whose strides are whole elements."""
    array = np.asarray(array)
    return array if not any(stride % array.itemsize for stride in array.strides) else array.copy()


class Compiled:
    """Call it on arrays in `native_form`, with the types of the graph's inputs and these `strides` in bytes."""

    def __init__(self, graph: Graph, strides: Sequence[tuple[int, ...]], *, generic: bool = False) -> None:
        self._graph = lowerable(graph)
        self._generic = generic
        self._strides = [
            tuple(stride // node.dtype.itemsize for stride in given)
            for node, given in zip(graph.inputs, strides, strict=True)
        ]
        self._entry_bytes = bytes_per_entry(graph)
        self._version = self._compile(next_capacity(None, self._entry_bytes) if self._entry_bytes else None, FIRST_ROOM)

    @property
    def executable(self) -> Executable:
        return self._version.executable

    def empty_results(self) -> list[Array]:
        return [allocate() for allocate in self._version.allocators]

    @collector_paused()
    def _compile(self, capacity: int | None, room: int) -> "_Version":
        graph = self._graph if capacity is None else with_capacity(self._graph, capacity)
        program = lower(graph, self._strides, room)
        allocators = list(map(_allocator, graph.outputs, program.outputs))
        executable = Executable(program, generic=self._generic)
        check_fixed_logs(self._graph, executable.workspace.shared_bytes + executable.workspace.scratch_bytes)
        return _Version(executable, allocators, graph, capacity, room)

    def __call__(self, *arrays: Array) -> list[Array]:
        if (results := self.attempt(*arrays)) is not None:
            return results
        self.diagnose(*arrays)

    def diagnose(self, *arrays: Array) -> NoReturn:
        """Raise the error of an attempt that has failed."""
        if has_vast_values(self._version.graph):  # NumPy would compute their padding too
            raise needs_python("finding which check has failed among arrays with such large bounds on their lengths")
        with np.errstate(all="ignore"):
            raise_failure(self._version.graph, arrays, _attempts)
        raise likeliest_error(self._version.graph)

    def attempt(self, *arrays: Array) -> list[Array] | None:
        """The results, or None if a check in the graph fails."""
        while True:
            executable, allocators, _, capacity, room = self._version
            try:
                results = [*map(operator.call, allocators)]
                failures = executable.run(*arrays, *results)
            except MemoryError as error:
                raise out_of_memory(error) from None
            if not failures:
                return results
            if failures & Failure.OUT_OF_BOUNDS:
                raise BoundsError
            if not failures & (Failure.FULL | Failure.CRAMPED):
                return None
            self._version = self._compile(*grown(failures, capacity, self._entry_bytes, room))


class _Version(NamedTuple):
    """The code for one length of the unbounded logs, and one room for run-time lengths."""

    executable: Executable
    allocators: list[Callable[[], Array]]
    graph: Graph
    capacity: int | None
    room: int


def _attempts(graph: Graph, examples: Sequence[Array]) -> Callable[..., list[Array] | None]:
    executable, allocators, *_ = Compiled(graph, [array.strides for array in examples])._version

    def attempt(*arrays: Array) -> list[Array] | None:
        results = [allocate() for allocate in allocators]
        return None if executable.run(*arrays, *results) else results

    return attempt


def _allocator(node: Node, buffer: Buffer) -> Callable[[], Array]:
    shape, dtype = node.type
    if buffer.strides == dense_strides(buffer.shape):
        return functools.partial(np.empty, shape, dtype)
    return functools.partial(np.empty, shape, dtype, "F")


def compile_speculatively(
    graph: Graph, strides: Sequence[tuple[int, ...]], on_failure: Callable[..., None] | None = None
) -> Callable[..., list[Array]]:
    """Like `Compiled`, with the fastest form of the graph that is right for a call. Each is compiled when one needs it.

    `on_failure` is given the arrays of a failed attempt first, and may raise an error that is quicker to find.
    """
    every = list(forms(graph))
    compiled = functools.cache(lambda form: Compiled(form.graph(), strides))
    first = compiled(every[0])
    if len(every) == 1 and on_failure is None:
        return first.__call__

    def run(*arrays: Array) -> list[Array]:
        for form in every:
            code = first if form is every[0] else compiled(form)
            results = code.attempt(*arrays)
            if results is not None and (not form.has_witness or math.isfinite(results.pop())):
                return results
            if results is None and on_failure is not None and code is first:
                on_failure(*arrays)
        return code.diagnose(*arrays)

    return run
