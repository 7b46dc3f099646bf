"""One trace of a function under `jit`, and its native code."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array.assign import check_writable
from numtape.array.convert import new_array
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message, user_site
from numtape.inspection.anomalies import Detector
from numtape.ir import Array, Type
from numtape.optimize import optimize
from numtape.runtime.compiled import Compiled, native_form
from numtape.runtime.devices import CPU, OPENED, DeviceArray, OnDevices, first_device, on_host
from numtape.tape.cell import Cell
from numtape.tape.placement import device_for
from numtape.tape.scopes import BACKWARD, context, open_scopes
from numtape.tape.staging import leak_error
from numtape.tape.storage import refill
from numtape.transforms.boundary import is_input, overlaps
from numtape.transforms.capture.stores import put
from numtape.transforms.tracing import Computed, Trace


class Program:
    def __init__(self, trace: Trace) -> None:
        graph = optimize(trace.graph)
        self.guards = trace.guards
        #: Whether it may serve later calls.
        self.is_kept = False
        self.captured = trace.captured
        self._differentiable = trace.differentiable
        self._statics = trace.statics
        self._written, self._written_outside = trace.written, trace.written_outside
        self._outputs, self._gradients = trace.outputs, trace.gradients
        self._stores, self._stored = trace.stores, trace.stored
        self._build = trace.structure.builder()
        self._detector = Detector(trace.graph) if context.detects_anomalies else None
        # A captured Tensor may move in memory, so strides can differ within one signature.
        self._compiled = functools.lru_cache(maxsize=8)(functools.partial(Compiled, graph))
        self._on_device = OnDevices(graph)
        is_steady = all(cell.born < 0 and native_form(cell.data) is cell.data for cell in self.captured)
        #: It writes nothing, and reads no Tensor from outside.
        self.is_pure = is_steady and not (self._written or self._written_outside or self._gradients or self._stores)

    def can_run(self, leaves: Sequence[Any]) -> bool:
        """Native code records nothing, and writes each changed array back whole, when it has finished."""
        for leaf in (leaves[number] for number in self._written):
            if _has_history(leaf) or overlaps(leaf, [*leaves, *map(Tensor, self.captured)]):
                return False
        inputs = list(filter(is_input, leaves)) if self._written_outside else []
        if any(_has_history(target) or self._has_alias(target, inputs) for target in self._written_outside):
            return False
        return not any(map(open_scopes, self._differentiable))

    def _has_alias(self, target: Any, inputs: list[Any]) -> bool:
        if not isinstance(target, Tensor):
            return overlaps(target, [target, *inputs])
        if (export := target._storage.export) is not None and export() is not None:
            return overlaps(target, [*inputs, *map(Tensor, self.captured)])
        return any(isinstance(leaf, Tensor) and leaf._storage is target._storage for leaf in inputs)

    def run(self, leaves: Sequence[Any], arrays: list[Array]) -> Any:
        targets = [*(leaves[number] for number in self._written), *self._written_outside]
        for target in targets:
            _check_writable(target)
        arrays = arrays + [data_of(cell) for cell in self.captured]
        if self._detector:
            self._detector(*arrays)
        cells = [*(leaf._storage for leaf in leaves if isinstance(leaf, Tensor)), *self.captured] if OPENED else ()
        if device := OPENED and (device_for(cells) or first_device(arrays)):
            results = iter(self._on_device(device, arrays))
        else:
            results = iter(self._compiled(tuple([array.strides for array in arrays]))(*arrays))
        finish = _as_tensor if device or any(isinstance(leaf, Tensor) for leaf in leaves) else _as_plain
        outputs = [finish(next(results), x.is_scalar) if isinstance(x, Computed) else x for x in self._outputs]
        put(self._stores, [finish(next(results), x.is_scalar) for x in self._stored])
        site = user_site() if targets else None
        for target, value in zip(targets, results, strict=False):
            if not (site and _is_whole(target) and refill(target._storage, value, site)):
                target[...] = _written(value, target)
        for leaf, is_set in self._gradients:
            leaf._grad = _as_tensor(next(results), False) if is_set else None
        return self._build(outputs)

    def direct(self, arrays: list[Array]) -> Callable[..., Any]:
        """`run` for a pure function on plain arrays like these, with nothing left to decide."""
        if not all(isinstance(output, Computed) for output in self._outputs):
            return lambda *arrays: self.run((), list(arrays))
        outside, build = self.captured, self._build
        # Python calls a bound method without leaving its interpreter loop, unlike the object itself.
        compiled = self._compiled(tuple([array.strides for array in (*arrays, *map(data_of, outside))])).__call__
        scalars = [number for number, output in enumerate(self._outputs) if output.is_scalar]

        def call(*arrays: Array) -> Any:
            results = compiled(*arrays, *[cell.data for cell in outside]) if outside else compiled(*arrays)
            for number in scalars:
                results[number] = results[number][()]
            return build(results)

        return call


def data_of(cell: Cell) -> Array:
    if cell.data is None:
        raise leak_error(cell)
    return cell.data if isinstance(cell.data, DeviceArray) else native_form(cell.data)


def _has_history(leaf: Any) -> bool:
    """Even under `no_grad`, the elements that a write leaves alone keep their gradient."""
    node = leaf._storage.node if isinstance(leaf, Tensor) else None
    return node is not None and node.leaf is None and BACKWARD in node.scopes


def _is_whole(leaf: Any) -> bool:
    return type(leaf) is Tensor and leaf._selection is None


def _check_writable(leaf: Any) -> None:
    if isinstance(leaf, Tensor):
        check_writable(leaf)
    elif not (isinstance(leaf, np.ndarray) and leaf.flags.writeable):
        raise ValueError(
            message(
                "assignment destination is read-only: the function writes into an argument that cannot be written.",
                "Pass a .copy().",
            )
        )


def _written(value: Array, leaf: Any) -> Any:
    if not isinstance(value, DeviceArray):
        return value
    return _as_tensor(value, False) if isinstance(leaf, Tensor) and leaf.device != CPU else on_host(value)


def _as_plain(result: Array, is_scalar: bool) -> Array:
    return result[()] if is_scalar else result


def _as_tensor(result: Array, is_scalar: bool) -> Tensor:
    cell = Cell(Type(result.shape, result.dtype), result)
    return Scalar(cell) if is_scalar else new_array(cell)
