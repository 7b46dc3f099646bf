"""`jit`: traces a function once for each signature, compiles the graph, and calls the native code."""

import functools
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from numtape.array.assign import check_writable
from numtape.array.complexness import holds_complex
from numtape.array.convert import as_tensor, new_array
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message
from numtape.inspection.anomalies import Detector
from numtape.ir import Array, Type
from numtape.optimize import optimize
from numtape.runtime.compiled import Compiled, native_form
from numtape.runtime.devices import CPU, OPENED, DeviceArray, OnDevices, first_device, form, on_host
from numtape.tape.cell import Cell
from numtape.tape.placement import device_for
from numtape.tape.scopes import BACKWARD, context, open_scopes
from numtape.tape.staging import leak_error
from numtape.transforms.boundary import is_array, overlaps
from numtape.transforms.structure import Structure, flatten
from numtape.transforms.tracing import Computed, Trace, static

_SIGNATURES_KEPT = 256
_PLAIN_INPUTS = (np.ndarray, float, np.float64, np.float32, np.int64)


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, traced once for each signature, optimized, fused and run as native code.

    Arrays and floats are inputs. Their shapes, dtypes and strides belong to the signature, as do
    the values of ints, bools, strings and None. Writes into arguments happen as they do in `f`.
    Inside another transform, on Tensors that require a gradient, and when `f` writes into an
    argument that overlaps another, `f` runs without being compiled.
    """
    if not callable(f):
        raise TypeError(message(f"jit takes a function, not {type(f).__name__}.", "Write jit(f)(x), not jit(f(x))."))
    return functools.update_wrapper(_Jitted(f), f, updated=())


class _Jitted:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._programs: dict[Hashable, _Program] = {}
        #: A short cut, for calls whose inputs native code can take as they are.
        self._direct: dict[Hashable, Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if context.transforms:
            return self._uncompiled(args, kwargs)
        is_usual = context.policy is None and not context.detects_anomalies
        key: Any = tuple([(x.dtype, x.shape, x.strides) if type(x) is np.ndarray else None for x in args])
        if is_usual and not kwargs and (direct := self._direct.get(key)) is not None:
            return direct(*args)

        leaves, structure = flatten((args, kwargs))
        if kwargs or None in key or holds_complex(args):
            key = (structure, *map(_plain_key, leaves))
            if is_usual and (direct := self._direct.get(key)) is not None:
                return direct(*[np.asarray(leaf) for leaf in leaves if type(leaf) in _PLAIN_INPUTS])
        result, direct = self._dispatch(args, kwargs, leaves, structure)
        if direct is not None and is_usual and None not in key:
            self._remember(self._direct, key, direct)
        return result

    def _dispatch(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any], structure: Structure
    ) -> tuple[Any, Callable[..., Any] | None]:
        """The result for any arguments, and a short cut for others like them if there is one."""
        arrays: list[Array] = []
        signature: list[Any] = [structure, context.policy, context.detects_anomalies]
        for leaf in leaves:
            if not is_array(leaf):
                signature.append(static(leaf))
                continue
            tensor = as_tensor(leaf)
            if open_scopes(cell := tensor._cell()):
                return self._uncompiled(args, kwargs), None
            arrays.append(_data(cell))
            signature.append((type(leaf), cell.type, form(arrays[-1]), tensor._layout.strides, tensor._weak))

        program = self._programs.get(tuple(signature))
        if program is None:
            program = _Program(Trace("jit", self._function, leaves, structure))
            self._remember(self._programs, tuple(signature), program)
        if not program.can_run(leaves):
            return self._uncompiled(args, kwargs), None
        is_direct = program.is_pure and all(map(_is_same_array, filter(is_array, leaves), arrays))
        return program.run(leaves, arrays), program.direct(arrays) if is_direct else None

    def _uncompiled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The results are copies here too, so that later writes do the same with or without a transform around."""
        leaves, structure = flatten(self._function(*args, **kwargs))
        return structure.build([np.copy(x) if _is_writable(x) else x for x in leaves])

    def _remember(self, table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
        with self._lock:
            table[key] = value
            if len(table) > _SIGNATURES_KEPT:
                del table[next(iter(table))]


def _plain_key(leaf: Any) -> Any:
    """All that a common kind of leaf adds to the signature. None for any other."""
    kind = type(leaf)
    if kind is np.ndarray:
        return leaf.dtype, leaf.shape, leaf.strides
    return kind if kind in _PLAIN_INPUTS else (kind, leaf) if leaf is None or kind in (int, bool, str) else None


def _is_writable(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | Tensor) and not isinstance(leaf, Scalar)


def _data(cell: Cell) -> Array:
    if cell.data is None:
        raise leak_error(cell)
    return cell.data if isinstance(cell.data, DeviceArray) else native_form(cell.data)


def _is_same_array(given: Array, native: Array) -> bool:
    return given is native or (
        type(given) in _PLAIN_INPUTS and native.ndim == 0 and np.asarray(given).dtype == native.dtype
    )


class _Program:
    """One trace of a function, and its native code."""

    def __init__(self, trace: Trace) -> None:
        graph = optimize(trace.graph)
        self._detector = Detector(trace.graph) if context.detects_anomalies else None
        self.captured = trace.captured
        self._written = trace.written
        self._outputs = trace.outputs
        self._build = trace.structure.builder()
        # A captured Tensor may move in memory, so strides can differ within one signature.
        self._compiled = functools.lru_cache(maxsize=8)(functools.partial(Compiled, graph))
        self._on_device = OnDevices(graph)
        self.is_pure = not (self.captured or self._written)

    def can_run(self, leaves: Sequence[Any]) -> bool:
        """Native code records nothing, and writes each changed argument back whole, when it has finished."""
        for leaf in (leaves[number] for number in self._written):
            if _has_history(leaf) or overlaps(leaf, [*leaves, *map(Tensor, self.captured)]):
                return False
        return not any(map(open_scopes, self.captured))

    def run(self, leaves: Sequence[Any], arrays: list[Array]) -> Any:
        for number in self._written:
            _check_writable(leaves[number])
        arrays = arrays + [_data(cell) for cell in self.captured]
        if self._detector:
            self._detector(*arrays)
        cells = [*(leaf._storage for leaf in leaves if isinstance(leaf, Tensor)), *self.captured] if OPENED else ()
        if device := OPENED and (device_for(cells) or first_device(arrays)):
            results = iter(self._on_device(device, arrays))
        else:
            results = iter(self._compiled(tuple([array.strides for array in arrays]))(*arrays))
        finish = _as_tensor if device or any(isinstance(leaf, Tensor) for leaf in leaves) else _as_plain
        outputs = [finish(next(results), x.is_scalar) if isinstance(x, Computed) else x for x in self._outputs]
        for number, value in zip(self._written, results, strict=True):
            leaves[number][...] = _written(value, leaves[number])
        return self._build(outputs)

    def direct(self, arrays: list[Array]) -> Callable[..., Any]:
        """`run` for a pure function on plain arrays like these, with nothing left to decide."""
        if not all(isinstance(output, Computed) for output in self._outputs):
            return lambda *arrays: self.run((), list(arrays))
        compiled, build = self._compiled(tuple([array.strides for array in arrays])), self._build
        scalars = [number for number, output in enumerate(self._outputs) if output.is_scalar]

        def call(*arrays: Array) -> Any:
            results = compiled(*arrays)
            for number in scalars:
                results[number] = results[number][()]
            return build(results)

        return call


def _has_history(leaf: Any) -> bool:
    """Even under `no_grad`, the elements that a write leaves alone keep their gradient."""
    node = leaf._storage.node if isinstance(leaf, Tensor) else None
    return node is not None and node.leaf is None and BACKWARD in node.scopes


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
