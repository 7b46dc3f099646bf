"""How `jit` makes the calls of one signature: by the native code of a trace, or in Python."""

import functools
import math
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor, new_array, selection_of, storage_of, store_grad
from numtape.array.assign import check_writable
from numtape.capture import Capture
from numtape.capture.escapes.callback_reach import Watch
from numtape.capture.guards.reads import first_broken
from numtape.capture.paths import Decision, Diverged, Hints, Path
from numtape.capture.recipes import Ingredients
from numtape.errors import AnomalyError, Error, Site, UnsupportedError, UnsupportedIndexError, user_site
from numtape.inspection.anomalies import Detector
from numtape.invocation.trace import Computed, Trace, cut_to
from numtape.ir import Array, Input, Node, Type
from numtape.ops.elementwise import where
from numtape.ops.indexing import Write
from numtape.ops.linear import Copy, Reshape, Transpose
from numtape.ops.window import Window
from numtape.optimize import optimize
from numtape.optimize.dead_code import remove_dead_code
from numtape.runtime import compiled
from numtape.runtime.capacity import LogsFull
from numtape.runtime.compiled import native_form
from numtape.runtime.devices import CPU, OPENED, DeviceArray, OnDevices, first_device, on_host
from numtape.tape import BACKWARD, Cell, context, open_scopes
from numtape.tape.placement import device_for
from numtape.tape.staging import leak_error
from numtape.tape.storage import refill
from numtape.tracing.boundary import is_input, overlaps
from numtape.tracing.containers import parts_in, take_apart
from numtape.tracing.signatures import Arguments
from numtape_kernels.cpu.checks import BoundsError

#: With more, one comparison of the whole array is quicker than a copy of each.
_MOST_WINDOWS = 8


def commit(steps: Sequence[Callable[[], object]]) -> None:
    """Take all the steps, even if Ctrl-C comes in between.

    Python handles a signal only where it runs bytecode. This loop has none, so the step that was taken last is the
    one that was interrupted. A step that is written in Python must therefore bear being repeated.
    """
    steps = [*steps, tuple]  # after the last there is nothing to repeat
    pending = iter(steps)
    try:
        deque(map(operator.call, pending), 0)
    except Exception:
        raise
    except BaseException:
        commit(steps[max(len(steps) - operator.length_hint(pending) - 1, 0) :])
        raise


class Footprint:
    """Which elements of an array a graph writes. The others may be another thread's, and must be left alone."""

    def __init__(self, final: Node) -> None:
        self.is_whole = False
        self._windows: list[Window] = []
        self._bits = np.dtype(f"u{final.dtype.itemsize}")
        node, is_rearranged = final, False
        while not self.is_whole and (_is_fixed_write(node) or isinstance(node.op, Copy | Reshape | Transpose)):
            if isinstance(node.op, Write):
                self._windows.append(window := node.op.window)
                self.is_whole = math.prod(window.shape) == node.size and not window.may_repeat
            is_rearranged |= isinstance(node.op, Reshape | Transpose)
            node = node.inputs[0]
        are_known = isinstance(node.op, Input) and not is_rearranged and len(self._windows) <= _MOST_WINDOWS
        #: Whether only a comparison with what the graph was given can tell.
        self.needs_snapshot = not (self.is_whole or are_known)

    def write(self, target: Array, value: Array, snapshot: Array | None) -> None:
        if self.is_whole:
            target[...] = value
        elif snapshot is not None:
            np.copyto(target, value, "unsafe", value.view(self._bits) != snapshot.view(self._bits))
        else:
            for window in self._windows:
                window.view(target)[...] = window.view(value)


def _is_fixed_write(node: Node) -> bool:
    """A masked write puts the old elements back through `where`."""
    return isinstance(node.op, Write) and len(node.inputs) == 2 and node.inputs[1].op is not where


class PathGuard:
    """Tells whether a call's arrays take the path of a trace, by native code for its decisions alone."""

    def __init__(self, path: Path) -> None:
        assert path.graph is not None
        graph, self._captured, self.decisions = remove_dead_code(path.graph), path.captured, path.decisions
        self._compiled = functools.lru_cache(maxsize=8)(lambda strides: compiled.Compiled(optimize(graph), strides))
        #: The decision that the latest call on another path has made otherwise, if that could be found.
        self.broken: Decision | None = None

    def holds(self, arrays: Sequence[Array]) -> bool:
        arrays = [native_form(on_host(x)) for x in (*arrays, *map(native_data, self._captured))]
        answers = self._compiled(tuple([array.strides for array in arrays])).attempt(*arrays)
        if answers is not None and all(answers):
            return True
        self.broken = self.decisions[list(map(bool, answers or [False])).index(False)]
        return False

    def check(self, *arrays: Array) -> None:
        """For the inputs of a whole trace, whose code has failed."""
        if not self.holds(arrays[: len(arrays) - len(self._captured)]):
            raise Diverged("")


class Specialization:
    """How to make the calls that have one signature, for as long as what its trace has assumed holds."""

    reads_labels = True
    #: Whether it may serve later calls.
    is_kept = True
    #: The one for the calls in which a slice of constant length is cut short. It serves no others, whose bits would
    #: then depend on the calls before.
    clipping: "Specialization | None" = None

    def __init__(self, arguments: Arguments, capture: Capture) -> None:
        self.guards, self._identities = capture.guards, capture.identities
        self._statics = arguments.statics()  # which must stay alive
        self.path = PathGuard(capture.path) if capture.path and capture.path.graph else None

    def fits(self, arguments: Arguments) -> bool:
        if first_broken(self.guards):
            return False
        if not self._identities:
            return True
        parts = parts_in(arguments.given)
        return all(identity.holds(parts) for identity in self._identities)

    def may_serve(self, arrays: Sequence[Array], *, is_alone: bool = False) -> bool:
        """Whether the call may be on its path. Compiled code that `is_alone` most likely is, and checks for itself."""
        return self.path is None or (is_alone and not isinstance(self, PythonCall)) or self.path.holds(arrays)


class PythonCall(Specialization):
    """Python runs these calls."""

    def __init__(self, arguments: Arguments, capture: Capture, reason: str) -> None:
        super().__init__(arguments, capture)
        self.reason = reason
        self.is_kept = capture.path is not None and capture.path.is_known


class CompiledCall(Specialization):
    def __init__(self, arguments: Arguments, trace: Trace) -> None:
        super().__init__(arguments, capture := trace.capture)
        graph = optimize(trace.graph)
        self.reads_labels = trace.reads_labels
        self._has_changed_loops, self._has_moved_checks = trace.has_changed_loops, trace.has_moved_checks
        self._has_checkpoints, self.clips_slices = trace.has_checkpoints, trace.clips_slices
        # A library may have changed what the function reads.
        self.is_kept = capture.is_reusable and not first_broken(self.guards)
        self.captured = trace.captured
        self._differentiable = trace.differentiable
        self._written, self._written_outside = trace.written, trace.written_outside
        self._footprints, self._sources = list(map(Footprint, trace.finals)), trace.sources
        self._read_arrays, self._changed = capture.read_arrays, capture.changed
        self._outputs, self._gradients = trace.outputs, trace.gradients
        self._steps, self._stored = capture.steps, trace.stored
        self._build = trace.structure.builder()
        self._detector = Detector(trace.graph) if context.detects_anomalies else None
        # A captured Tensor may move in memory, so strides can differ within one signature.
        self._compiled = functools.lru_cache(maxsize=8)(
            functools.partial(compiled.compile_speculatively, graph, on_failure=self.path.check if self.path else None)
        )
        self._on_device = OnDevices(graph)
        self._watch = Watch(capture.callback_reach, self.guards, self.captured) if capture.callback_reach else None
        has_effects = self._has_effects = bool(self._written or self._written_outside or self._gradients or self._steps)
        #: Whether Python would catch an exception, or leave something behind before it.
        self._minds_errors = has_effects or capture.has_handlers or capture.has_callbacks
        is_steady = all(cell.born < 0 and native_form(cell.data) is cell.data for cell in self.captured)
        #: It writes nothing, reads no Tensor from outside, and cannot tell an argument from its copy.
        self.is_pure = is_steady and not (has_effects or capture.has_callbacks or self._identities)

    def can_run(self, arguments: Arguments) -> bool:
        """Native code records nothing, and makes its changes only when it has finished."""
        leaves = arguments.leaves
        if self._written:
            arrays = [x for x in leaves if not isinstance(x, int | float | np.generic)]
            arrays += [*map(Tensor, self.captured), *self._read_arrays]
            for number in self._written:
                if _has_history(leaves[number]) or overlaps(leaves[number], arrays):
                    return False
        inputs = list(filter(is_input, leaves)) if self._written_outside else []
        if any(_has_history(target) or self._has_alias(target, inputs) for target in self._written_outside):
            return False
        if self._changed and any(id(x) in self._changed and take_apart(x) for x in parts_in(arguments.given)):
            return False
        return not any(map(open_scopes, self._differentiable))

    def leaves_to_python(self, error: Exception) -> bool:
        """Whether a call whose native code has raised this is to be made again. It has changed nothing."""
        if self._needs_clipping(error):
            return False
        return isinstance(error, UnsupportedError) or (_is_pythons(error) and self._minds_errors)

    def _needs_clipping(self, error: Exception) -> bool:
        return isinstance(error, UnsupportedIndexError) and not self.clips_slices

    def hints_after(self, error: Exception) -> Hints | None:
        """Those for another trace, if this error is no last word."""
        if self._needs_clipping(error):
            return Hints(clips_slices=True, checkpoints_open_loops=self._has_checkpoints)
        if isinstance(error, LogsFull):
            return None if self._has_checkpoints else Hints(checkpoints_open_loops=True)
        is_doubtful = self._has_moved_checks and _is_pythons(error) and not self.leaves_to_python(error)
        is_doubtful |= self._has_changed_loops and isinstance(error, AnomalyError)  # it should name the iteration
        return Hints(keeps_loops=True, checkpoints_open_loops=self._has_checkpoints) if is_doubtful else None

    def _has_alias(self, target: object, inputs: list[Any]) -> bool:
        if not isinstance(target, Tensor):
            return overlaps(target, [target, *inputs])
        if (export := storage_of(target).export) is not None and export() is not None:
            return overlaps(target, [*inputs, *map(Tensor, self.captured)])
        return any(isinstance(leaf, Tensor) and storage_of(leaf) is storage_of(target) for leaf in inputs)

    def run(self, arguments: Arguments, arrays: list[Array]) -> Any:
        """Raises `Rerun` if Python must make the call, and `Diverged` if another trace must."""
        leaves = arguments.leaves
        arrays = [*arrays, *map(native_data, self.captured)]
        targets = self._targets(leaves, arrays) if self._footprints else []
        cells = [*(storage_of(leaf) for leaf in leaves if isinstance(leaf, Tensor)), *self.captured] if OPENED else ()
        device = OPENED and (device_for(cells) or first_device(arrays))
        compiled = None if device else self._compiled(tuple([array.strides for array in arrays]))
        before = self._watch.snapshot() if self._watch else []
        try:
            if self._detector:
                self._detector(*arrays)
            results = iter(self._on_device(device, arrays) if compiled is None else compiled(*arrays))  # type: ignore[arg-type]
        except Exception as error:
            if self.path and (device or self._detector):
                self.path.check(*arrays)
            if not isinstance(error, Diverged) and self.leaves_to_python(error):
                raise Rerun(error) from None
            if hints := self.hints_after(error):
                raise Retrace(hints) from None
            raise
        if self._watch:
            self._watch.check(before)
        finish = _as_tensor if device or any(isinstance(leaf, Tensor) for leaf in leaves) else _as_plain
        outputs = [finish(x.take(results), x.is_scalar) if isinstance(x, Computed) else x for x in self._outputs]
        if self._has_effects:
            computed = [finish(next(results), x.is_scalar) for x in self._stored]
            commit(self._effects(arguments, computed, targets, results))
        return self._build(outputs)

    def _targets(self, leaves: list[Any], arrays: list[Array]) -> list[tuple[Any, Array | None]]:
        """What it writes, each with a snapshot if it needs one. That takes its place among the `arrays`."""
        found: list[tuple[Any, Array | None]] = []
        targets = [*map(leaves.__getitem__, self._written), *self._written_outside]
        for target, footprint, source in zip(targets, self._footprints, self._sources, strict=True):
            if isinstance(target, Tensor):
                check_writable(target)
            elif not (isinstance(target, np.ndarray) and target.flags.writeable):
                raise Rerun("the function writes into an argument that is no writable array")
            elif footprint.needs_snapshot:
                arrays[source] = arrays[source].copy("K")
            found.append((target, arrays[source] if footprint.needs_snapshot else None))
        return found

    def _effects(
        self,
        arguments: Arguments,
        computed: list[Any],
        targets: list[tuple[Any, Array | None]],
        results: Iterator[Array],
    ) -> list[Callable[[], Any]]:
        steps: list[Callable[[], Any]] = []
        if self._steps:
            ingredients = Ingredients(parts_in(arguments.given), computed, {})
            steps += [step(ingredients) for step in self._steps]
        for (target, snapshot), footprint in zip(targets, self._footprints, strict=True):
            value = next(results)
            value = cut_to(value, target.shape) if arguments.free_axes and value.size > target.size else value
            if isinstance(target, Tensor):
                steps.append(functools.partial(_overwrite, target, value, user_site()))
            else:
                steps.append(functools.partial(footprint.write, target, on_host(value), snapshot))
        for leaf, is_set in self._gradients:
            gradient = _as_tensor(next(results), False) if is_set else None
            steps.append(functools.partial(store_grad, leaf, gradient))
        return steps

    def direct(self, arrays: list[Array]) -> Callable[..., Any]:
        """`run` for a pure function on plain arrays like these. The caller must ask `leaves_to_python`."""
        if not all(isinstance(output, Computed) for output in self._outputs):
            nothing = Arguments.of()
            return lambda *arrays: self.run(nothing, list(arrays))
        outside, build = self.captured, self._build
        # Python calls a bound method without leaving its interpreter loop, unlike the object itself.
        compiled = self._compiled(tuple([array.strides for array in (*arrays, *map(native_data, outside))]))
        if any(output.limited for output in self._outputs):
            return functools.partial(self._with_lengths, compiled)
        scalars = [number for number, output in enumerate(self._outputs) if output.is_scalar]

        def call(*arrays: Array) -> Any:
            results = compiled(*arrays, *[cell.data for cell in outside]) if outside else compiled(*arrays)
            for number in scalars:
                results[number] = results[number][()]
            return build(results)

        return call

    def _with_lengths(self, compiled: Callable[..., list[Array]], *arrays: Array) -> Any:
        results = iter(compiled(*arrays, *[cell.data for cell in self.captured]))
        return self._build([next(results)[()] if x.is_scalar else x.take(results) for x in self._outputs])


class Rerun(Exception):
    """Python must make this call, which has changed nothing so far. A reason, if given, is worth a warning."""


class Retrace(Exception):
    """A trace with these hints must make this call, which has changed nothing so far."""

    def __init__(self, hints: Hints) -> None:
        self.hints = hints


def _is_pythons(error: Exception) -> bool:
    return not isinstance(error, Error | MemoryError | BoundsError | Retrace)


def native_data(cell: Cell) -> Array:
    if cell.data is None:
        raise leak_error(cell)
    return cell.data if isinstance(cell.data, DeviceArray) else native_form(cell.data)


def _has_history(leaf: object) -> bool:
    """Even under `no_grad`, the elements that a write leaves alone keep their gradient."""
    node = storage_of(leaf).node if isinstance(leaf, Tensor) else None
    return node is not None and node.leaf is None and BACKWARD in node.scopes


def _is_whole(leaf: object) -> bool:
    return type(leaf) is Tensor and selection_of(leaf) is None


def _overwrite(target: Tensor, value: Array, site: Site) -> None:
    if not (_is_whole(target) and refill(storage_of(target), value, site)):
        target[...] = _written(value, target)


def _written(value: Array, leaf: object) -> Any:
    if not isinstance(value, DeviceArray):
        return value
    return _as_tensor(value, False) if isinstance(leaf, Tensor) and leaf.device != CPU else on_host(value)


def _as_plain(result: Array, is_scalar: bool) -> Array:
    return result[()] if is_scalar else result


def _as_tensor(result: Array, is_scalar: bool) -> Tensor:
    cell = Cell(Type(result.shape, result.dtype), result)
    return Scalar(cell) if is_scalar else new_array(cell)
