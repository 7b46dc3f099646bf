"""Runs a function on values without data, to get its graph."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numtape.analysis.flows import reached
from numtape.array import Scalar, Tensor, as_tensor, cell_of, storage_of
from numtape.capture import Capture, call_captured
from numtape.capture.aliasing.array_aliases import links_of
from numtape.capture.escapes.failures import check
from numtape.capture.paths import Hints, TraceAgain
from numtape.errors import Error, TracedShapeError, message, needs_python
from numtape.invocation.traced_backward import TracedGradients
from numtape.ir import Array, Constant, Graph, Node, Rewriter, Shape, Type
from numtape.ir.dimensions import Dim, bounded, has_dims, refuse
from numtape.ops.indexing import Read
from numtape.ops.loop import INDEX
from numtape.ops.window import Window
from numtape.runtime.devices import on_host
from numtape.tape import Cell, Differentiation, Staging, apply, context, duplicate, setting, track
from numtape.tape.examples import example_of
from numtape.tape.lengths import padded
from numtape.tape.symbols import value_of
from numtape.tracing.boundary import as_argument, device_among, is_array, is_input, passed_on, standing_for
from numtape.tracing.carries import Slot
from numtape.tracing.containers import Structure, flatten, parts_in
from numtape.tracing.free_lengths import with_free_axis
from numtape.tracing.row_labels import LabelWatch
from numtape.tracing.signatures import STATIC, Arguments

#: The most elements in the bounds of a result with run-time lengths, which each call allocates.
_LARGEST_RESULT = 2**28


class Trace:
    """The graph takes the array leaves, the lengths of their free axes, and then the `captured` storages.

    It gives the arrays among the `outputs`, each with its run-time lengths, those that are `stored`, the final value
    of each leaf that is `written` and of each array in `written_outside`, the `gradients`, and then any checks.
    """

    @staticmethod
    def of(name: str, function: Callable[..., Any], arguments: Arguments) -> "Trace":
        """One that holds for all values of the arguments."""
        hints = Hints()
        while True:
            with contextlib.suppress(TraceAgain):
                return Trace(name, function, arguments, Capture(hints))

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: Arguments,
        capture: Capture,
        *,
        is_differentiated: bool = False,
    ) -> None:
        """If the graph `is_differentiated` later, the function must behave now as it does under `grad`."""
        labels = LabelWatch(arguments.structure)
        leaves, structure = arguments.leaves, labels.structure
        self.capture = capture
        self.has_checkpoints = context.checkpoints_open_loops
        with Staging(name, writes_back=True) as staging, contextlib.ExitStack() as scopes:
            watcher = scopes.enter_context(Differentiation(name)) if is_differentiated else None
            staging.device = staging.device or device_among(leaves)
            staging.gradients = gradients = TracedGradients(staging)
            tracers = _tracers(staging, arguments, watcher)
            given = [tracers.get(number, leaf) for number, leaf in enumerate(leaves)]
            args, kwargs = copy = structure.build(given)
            with capture.around([function, *arguments.statics()], parts_in(arguments.given), parts_in(copy)):
                outputs, self.structure = flatten(call_captured(function, *args, **kwargs))
                outputs = list(map(capture.result, outputs))
                kept = passed_on(outputs, self.structure, staging.born)
                for tensor in tracers.values():
                    staging.current(storage_of(tensor))  # a write under another name may be overdue
                _check_containers((given, structure), flatten(copy))
                self.written = [number for number, tensor in tracers.items() if tensor.version > 0]
                returned = [leaf for number, leaf in enumerate(outputs) if _is_computed(leaf) and number not in kept]
                finals, storages = [tracers[n] for n in self.written], staging.written()
                set_gradients = [value for value in gradients.assigned.values() if value is not None]
                if is_differentiated:
                    _check_apart(returned, tracers, staging.born)
                capture.finish([*returned, *finals, *set_gradients])
            finals += [*(x.final for x in capture.written), *map(Tensor, storages)]
            results = [x for leaf in returned for x in _with_lengths(cell_of(as_tensor(leaf)))]
            first_final = len(results) + len(capture.stored)
            others = [*capture.stored, *finals, *set_gradients, *capture.checks]
            self.graph = staging.graph([*results, *(padded(cell_of(as_tensor(leaf))) for leaf in others)])
        #: Whether it holds only for the row labels that its arguments have.
        self.reads_labels = labels.finish(self.structure, is_stored=bool(capture.steps))
        self.captured = list(staging.captured)
        #: The captured storages that `backward` could reach from a result.
        self.differentiable = _differentiable(staging, self.graph, gradients.released) + gradients.ends
        self.has_no_grad = bool(staging.unrecorded) or staging.hides_no_grad
        self.loop_outcomes, self.clips_slices = staging.loop_outcomes, staging.clips_slices
        self.has_changed_loops, self.has_moved_checks = staging.has_changed_loops, staging.has_moved_checks
        staging.release()
        #: By their positions, the results that are arguments. And whether any other shares memory that is not its own.
        self.returned_arguments, self.returns_views = _sharing(outputs, tracers, staging.born)
        self.written_outside = [*(x.array for x in capture.written), *(Tensor(x).detach() for x in storages)]
        #: For each leaf or array that it writes, the node of the final value, and the input with the first.
        self.finals = self.graph.outputs[first_final:][: len(finals)]
        inputs: list[object] = [*tracers, *[None] * len(arguments.lengths), *self.captured]
        self.sources = list(map(inputs.index, [*self.written, *(x.source for x in capture.written), *storages]))
        #: The leaves from outside whose `.grad` it sets, each with whether that is a Tensor or else None.
        self.gradients = [(leaf, value is not None) for leaf, value in gradients.assigned.items()]
        self.stored = [_output(name, value) for value in capture.stored]
        objects = [leaf for leaf in leaves if not is_array(leaf)]
        #: For each leaf of the result, its type if the graph computes it, and otherwise the leaf itself.
        self.outputs = [
            leaf if number in kept or any(leaf is x for x in objects) else _output(name, leaf)
            for number, leaf in enumerate(outputs)
        ]

    def frozen(self, is_frozen: Callable[[Cell], bool]) -> Graph:
        """The graph, with these of the captured storages as constants that have their present values."""
        inputs = self.graph.inputs
        sources = zip(self.captured, inputs[len(inputs) - len(self.captured) :], strict=True)
        frozen = {node: storage for storage, node in sources if is_frozen(storage)}
        if not frozen:
            return self.graph
        with Rewriter(Graph((x for x in inputs if x not in frozen), self.graph.nodes, self.graph.outputs)) as rewriter:
            rewriter.new |= {x: Constant(np.array(on_host(storage.data))[()])() for x, storage in frozen.items()}
            rewriter.copy(self.graph.nodes)
        return rewriter.result()


def _tracers(staging: Staging, arguments: Arguments, watcher: Differentiation | None) -> dict[int, Tensor]:
    """By their positions, what stands for the leaves that are inputs."""
    axes, inputs, tracers = arguments.free_axes, {}, {}
    for number, leaf in enumerate(arguments.leaves):
        if is_input(leaf):
            original = as_argument(leaf)
            shape = axes[number].padded(original.shape) if number in axes else original.shape
            cell = staging.input(Type(shape, original.dtype), example=functools.partial(_data_of, leaf))
            inputs[number] = original, track(cell, watcher) if watcher and cell.type.is_float else cell
    lengths = [staging.input(INDEX, example=functools.partial(np.int64, n)) for n in arguments.lengths]
    for number, (original, cell) in inputs.items():
        axis = axes.get(number)
        tracers[number] = (
            with_free_axis(original, axis, cell, lengths[axis.number]) if axis else standing_for(original, cell)
        )
    return tracers


def _data_of(leaf: object) -> Array:
    with setting("staging", None):
        return example_of(cell_of(as_tensor(leaf)), None)


def trace_path(
    name: str, function: Callable[..., Any], arguments: Arguments, hints: Hints, *, is_differentiated: bool = False
) -> tuple[Capture, Trace | str]:
    """The trace for the path that these arguments take, or else the reason why Python must make the call.

    Whatever goes wrong, Python knows best. If the mistake is the program's, it will meet that again.
    """
    while True:
        capture = Capture(hints, can_fall_back=True)
        try:
            with (
                setting("keeps_loops", hints.keeps_loops),
                setting("checkpoints_open_loops", hints.checkpoints_open_loops),
            ):
                return capture, Trace(name, function, arguments, capture, is_differentiated=is_differentiated)
        except TraceAgain:
            pass
        except (MemoryError, Warning):
            raise
        except Exception as error:
            if hints.fixes_lengths or arguments.free_axes or not isinstance(error, TracedShapeError):
                prefix = "" if isinstance(error, Error) else f"tracing it raised {type(error).__name__}: "
                return capture, f"{prefix}{error}"
            hints.fixes_lengths = True


def _sharing(outputs: list[Any], tracers: dict[int, Tensor], born: int) -> tuple[dict[int, int], bool]:
    arrays = {n: x for n, x in enumerate(outputs) if isinstance(x, Tensor) and not isinstance(x, Scalar)}
    arguments = {n: number for n, x in arrays.items() for number, tracer in tracers.items() if x is tracer}
    others = [storage_of(x) for n, x in arrays.items() if n not in arguments]
    is_shared = len(set(others)) < len(others) or not set(others).isdisjoint(map(storage_of, tracers.values()))
    return arguments, is_shared or any(storage.born < born for storage in others)


def _check_apart(results: list[Any], tracers: dict[int, Tensor], born: int) -> None:
    """A traced loop or branch may choose an argument as a result, or one array for two. A tape must then see that."""
    storages = [storage_of(x) for x in results if isinstance(x, Tensor)]
    known = {*storages, *map(storage_of, tracers.values())}
    for storage in storages:
        for other, flag in list(links_of(storage))[1:]:
            if other in known or other.born < born:
                is_apart = False if flag is None or flag is True else ~flag
                check(is_apart, needs_python("a result that may be another array that the caller has"))


def _differentiable(staging: Staging, graph: Graph, released: dict[Node, None]) -> list[Cell]:
    outputs = list(graph.outputs)
    for storage in staging.written():
        if storage.node and storage.node.leaf:  # a leaf takes a value, but never its history
            outputs.remove(staging.node_of(staging.captured[storage]))
    # If the caller's `no_grad` was on, the function's own cannot be told from it.
    found = reached(graph, outputs, staging.unrecorded | released if context.grad_enabled else ())
    return [storage for storage, entry in staging.entries.items() if entry in found]


def _check_containers(before: tuple[list[Any], Structure], after: tuple[list[Any], Structure]) -> None:
    """The function has copies of its arguments' containers, so a change to one would be lost."""
    if before[1] != after[1] or any(map(operator.is_not, before[0], after[0])):
        raise needs_python(
            "a change to a list, dict, dataclass or module that is an argument",
            "Return the new values, or write into the arrays that it holds: state[key][...] = value.",
        )


def _output(name: str, leaf: object) -> Any:
    if _is_computed(leaf):
        return Computed(Slot.of(leaf, keeps_order=True))
    if not isinstance(leaf, (*STATIC, float, complex, slice)):
        raise TypeError(
            message(
                f"{name} cannot return a {type(leaf).__name__}, because it could not make a new one for each call.",
                "Return arrays, numbers and strings, in tuples, lists, dicts or dataclasses if you like.",
            )
        )
    return leaf


def _with_lengths(cell: Cell) -> list[Cell]:
    if has_dims(cell.type.shape) and math.prod(bounded(cell.type.shape)) > _LARGEST_RESULT:
        refuse()
    return [padded(cell), *(value_of(size) for size in cell.type.shape if isinstance(size, Dim))]


class Computed:
    def __init__(self, slot: Slot) -> None:
        self.slot, self.is_scalar = slot, slot.is_scalar
        #: The axes with run-time lengths, which the graph gives after the padded array.
        self.limited = [axis for axis, size in enumerate(slot.type.shape) if isinstance(size, Dim)]

    def take(self, results: Iterator[Array]) -> Array:
        array = next(results)
        if not self.limited:
            return array
        lengths = {axis: int(on_host(next(results))) for axis in self.limited}
        return cut_to(array, tuple(lengths.get(axis, n) for axis, n in enumerate(array.shape)))


def cut_to(array: Array, shape: Shape) -> Array:
    """A copy of the elements of a padded array, on its device."""
    if isinstance(array, np.ndarray):
        return array[tuple(map(slice, shape))].copy()
    return duplicate(apply(Read(Window.slab(shape)), Cell(Type(array.shape, array.dtype), array))).data


def _is_computed(leaf: object) -> bool:
    return isinstance(leaf, Tensor | np.ndarray | np.generic) and not isinstance(leaf, str)
