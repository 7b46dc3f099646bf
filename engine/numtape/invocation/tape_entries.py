"""A call of a `jit` or `numba.njit` function that an eager tape records: one op, compiled forward and backward.

Whatever that op could not stand for, such as an effect outside the function, leaves the call to Python.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numtape.analysis.flows import reached
from numtape.array import Tensor, as_tensor, cell_of, new_result
from numtape.array.escape import plain
from numtape.array.registry import unwraps
from numtape.capture import Capture
from numtape.capture.aliasing.adoption import cannot_be_plain
from numtape.capture.escapes.values import current, holds
from numtape.capture.introspection.origins import is_defined_by_hooks
from numtape.capture.operations.calls import numba_call
from numtape.capture.operations.targets import Items
from numtape.capture.paths import Diverged
from numtape.invocation.lookup import Specializations, signature_parts
from numtape.invocation.programs import ProgramCode, packed
from numtape.invocation.specializations import PythonCall, Rerun, Specialization
from numtape.invocation.trace import Computed, Trace
from numtape.ir import Array, Builder, Graph
from numtape.ops.custom import Ruled
from numtape.ops.padding import corner
from numtape.ops.program import Program
from numtape.ops.require import Require
from numtape.runtime.devices import OPENED
from numtape.tape import BACKWARD, Cell, apply, context, open_scopes
from numtape.tracing.boundary import is_input, overlaps
from numtape.tracing.containers import flatten
from numtape.tracing.free_lengths import FreeAxis
from numtape.tracing.packing import Packing
from numtape.tracing.signatures import Arguments


class TapeEntry(Specialization):
    def __init__(self, arguments: Arguments, trace: Trace, *, returns_views: bool) -> None:
        super().__init__(arguments, trace.capture)
        self._outputs, self._structure, self._written = trace.outputs, trace.structure, trace.written
        self._captured, self._read_arrays = trace.captured, trace.capture.read_arrays
        self._returned_arguments = trace.returned_arguments if returns_views else {}
        graph, count = trace.graph, len(trace.graph.outputs) - len(trace.capture.checks)
        self._packing = Packing([node.type for node in graph.outputs[:count]])
        #: For each result, the positions of the inputs that its derivative can reach.
        found = [reached(graph, [output], ()) for output in graph.outputs[:count]]
        self._sources = [[n for n, x in enumerate(graph.inputs) if x in nodes] for nodes in found]
        joined = packed(Graph(graph.inputs, graph.nodes, graph.outputs[:count]))
        with Builder() as builder:
            (result,) = joined.outputs
            for check in graph.outputs[count:]:
                result = Require(ValueError, "a check failed", covers_derivatives=False)(check, result)
        self._code = ProgramCode(Graph(graph.inputs, [*joined.nodes, *builder.nodes], [result]))
        self._op = Program(self._code)

    def run(self, arguments: Arguments, arrays: list[Array]) -> Any:
        leaves = arguments.leaves
        cells = [_padded(leaf, arguments.free_axes.get(n)) for n, leaf in enumerate(leaves) if is_input(leaf)]
        cells += [*(cell_of(np.int64(length)) for length in arguments.lengths), *self._captured]
        scopes = {scope for cell in cells for scope in open_scopes(cell)}
        if not self._can_run(leaves) or (len(scopes) > 1 and self._code.has_kinks):
            raise Rerun("")
        if self.path and not self.path.holds(arrays):
            raise Diverged("")
        try:
            result = apply(self._op, *cells)
        except MemoryError:
            raise
        except Exception as error:
            raise Rerun("") from error  # Python knows whether it is caught, and what has happened by then
        has_tensors = any(isinstance(leaf, Tensor) for leaf in leaves)
        as_tensors = (any(open_scopes(cells[n]) for n in x) if scopes else has_tensors for x in self._sources)
        values = zip(self._packing.unpack(new_result(result)), as_tensors, strict=True)
        outputs = [_result(x, values) if isinstance(x, Computed) else x for x in self._outputs]
        for number, (value, _) in zip(self._written, values, strict=True):
            Items(leaves[number])[...] = value[: len(leaves[number])] if number in arguments.free_axes else value
        for position, number in self._returned_arguments.items():
            outputs[position] = leaves[number]
        return self._structure.build(outputs)

    def _can_run(self, leaves: list[Any]) -> bool:
        outside = [*self._read_arrays, *(cell.data for cell in self._captured if cell.born < 0)]
        if any(current(array) is not array for array in outside):  # it holds traced values just now
            return False
        others = [*(x for x in leaves if isinstance(x, np.ndarray | Tensor)), *map(Tensor, self._captured), *outside]
        targets = [leaves[number] for number in self._written]
        return all(
            isinstance(x, np.ndarray | Tensor) and x.flags.writeable and not overlaps(x, others) for x in targets
        )


def _padded(leaf: Any, axis: FreeAxis | None) -> Cell:
    if axis is None:
        return cell_of(leaf)
    return cell_of(np.concatenate([leaf, np.zeros((axis.bound - len(leaf), *leaf.shape[1:]), leaf.dtype)]))


def _result(output: Computed, results: Iterator[tuple[Tensor, bool]]) -> Any:
    """From the next value, which comes with whether it is to be a Tensor, and then from its lengths."""
    slot, (value, is_tensor) = output.slot, next(results)
    if output.limited:
        value = value[corner({axis: next(results)[0] for axis in output.limited}, value.ndim)]
    if is_tensor and slot.type.is_float:
        return slot.copy(cell_of(value))
    array = np.array(plain(value, "A constant result", "constant"), order="K")
    if not slot.is_scalar:
        return array
    return array.item() if slot.is_weak else array[()]


def _specialized(arguments: Arguments, capture: Capture, trace: Trace | str, *, returns_views: bool) -> Specialization:
    if isinstance(trace, str):
        return PythonCall(arguments, capture, trace)
    scopes = {scope for cell in trace.captured for scope in open_scopes(cell)}
    results = trace.graph.outputs[: len(trace.graph.outputs) - len(capture.checks)]
    needs_python = (
        bool(capture.steps or capture.has_callbacks or trace.written_outside or trace.gradients or trace.has_no_grad)
        or not capture.is_reusable
        or not any(node.size for node in results)
        or (returns_views and trace.returns_views)
        or any(isinstance(node.op, Ruled) for node in trace.graph.walk())  # a tape calls such rules on plain arrays
        # A value of the transform around it is another one at each call, and a cache of a parameter must miss.
        or bool(scopes - {BACKWARD} or (scopes and capture.path and capture.path.decisions))
    )
    return (
        PythonCall(arguments, capture, "") if needs_python else TapeEntry(arguments, trace, returns_views=returns_views)
    )


class TapeEntries:
    """Those of one function. The results of `jit` are copies, and those of Numba may be views of the arguments."""

    def __init__(self, function: Callable[..., Any], *, returns_views: bool, is_dynamic: bool = False) -> None:
        self._is_dynamic = is_dynamic
        specialize = functools.partial(_specialized, returns_views=returns_views)
        self._table = Specializations(function, specialize, is_differentiated=True)
        self._table.retracing.is_quiet = True

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NotImplemented leaves it to Python."""
        if context.staging is not None or context.detects_anomalies or OPENED:
            return NotImplemented
        given = current((args, kwargs))
        arguments = Arguments(given, *flatten(given))
        choices = [arguments]
        if self._is_dynamic and (free := arguments.with_free_axes()).free_axes:
            choices.insert(0, free)
        for tried in choices:
            with contextlib.suppress(Rerun):
                return self._table.call(tried, *signature_parts(tried), _run)
        return NotImplemented


def _run(chosen: Specialization, arguments: Arguments, arrays: list[Array]) -> Any:
    if not isinstance(chosen, TapeEntry):
        raise Rerun("")
    return chosen.run(arguments, arrays)


@unwraps("numba.core.registry.CPUDispatcher")
def _numbas(dispatcher: Any) -> Callable[..., Any] | None:
    if context.staging is not None or is_defined_by_hooks(dispatcher.py_func):  # which is new at each call
        return None

    def call(*args: object, **kwargs: object) -> Any:
        result = NotImplemented
        if holds(current([*args, *kwargs.values()]), cannot_be_plain):
            if (entries := getattr(dispatcher, "_numtape_entries", None)) is None:  # so that they go when it goes
                entries = dispatcher._numtape_entries = TapeEntries(dispatcher, returns_views=True)
            # As Numba does, it compiles once for all the values of an int.
            result = entries.call(tuple(as_tensor(x) if type(x) is int else x for x in args), kwargs)
        return numba_call(dispatcher, *args, **kwargs) if result is NotImplemented else result

    return call
