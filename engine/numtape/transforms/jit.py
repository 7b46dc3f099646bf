"""`jit`: traces a function once for each signature, compiles the graph, and calls the native code."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from numtape.array.complexness import holds_complex
from numtape.array.convert import as_tensor
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message
from numtape.ir import Array
from numtape.runtime.devices import form
from numtape.tape.scopes import context, open_scopes
from numtape.transforms.boundary import is_input, passed_on
from numtape.transforms.capture import call_captured
from numtape.transforms.capture.outside import Guard, first_broken
from numtape.transforms.label_watch import without_rows
from numtape.transforms.program import Program, data_of
from numtape.transforms.retracing import Retracing
from numtape.transforms.structure import Structure, flatten
from numtape.transforms.tracing import Trace, static
from numtape.transforms.transformed import Transformed

_SIGNATURES_KEPT = 256
_PLAIN_INPUTS = (np.ndarray, float, np.float64, np.float32, np.int64)


def jit(f: Callable[..., Any]) -> "Jitted":
    """`f`, traced once for each signature, optimized, fused and run as native code.

    Arrays and floats are inputs. Their shapes, dtypes and strides belong to the signature, as do
    the values of ints, bools, strings and None. Writes into arguments happen as they do in `f`.
    Python's loops and branches become native ones. If a global, a closure variable or an attribute that
    `f` reads has changed, the next call sees that.
    A transform of the result, such as `grad(jit(f))`, is compiled too. When it is called from a function that an
    eager transform runs, or on Tensors that require a gradient, and when `f` writes into an argument that overlaps
    another, `f` runs without being compiled.
    """
    if not callable(f):
        raise TypeError(message(f"jit takes a function, not {type(f).__name__}.", "Write jit(f)(x), not jit(f(x))."))
    return Jitted(f)


def jit_for_any_shape(f: Callable[..., Any]) -> "Jitted":
    """`jit` for a function of numtape's own that is meant to have many signatures, and so gives no warning."""
    jitted = Jitted(f)
    jitted._retracing.is_quiet = True
    return jitted


class Jitted(Transformed):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(jit, function)
        self._programs: dict[Hashable, Program] = {}
        #: A short cut, for calls whose inputs native code can take as they are.
        self._direct: dict[Hashable, tuple[tuple[Guard, ...], Callable[..., Any]]] = {}
        self._retracing = Retracing(function)
        #: Whether a trace has read the row labels of a pandas argument. From then on they are in the signature.
        self._reads_labels = False
        self._lock = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if context.transforms:
            return _copied(call_captured(self._function, *args, **kwargs))
        is_usual = context.policy is None and not context.detects_anomalies
        forms = []
        for x in args:  # before Python 3.12, a comprehension would cost a twentieth of a small call
            forms.append((x.dtype, x.shape, x.strides) if type(x) is np.ndarray else None)
        key: Any = tuple(forms)
        if is_usual and not kwargs and (found := self._direct.get(key)) and not first_broken(found[0]):
            return found[1](*args)
        leaves, structure = flatten((args, kwargs))
        if kwargs or None in key or holds_complex(args):
            key = (self._signed(structure), *map(_plain_key, leaves))
            if is_usual and (found := self._direct.get(key)) and not first_broken(found[0]):
                return found[1](*[np.asarray(leaf) for leaf in leaves if type(leaf) in _PLAIN_INPUTS])
        program, arrays = self._program(leaves, structure)
        key = (structure, *key[1:]) if self._reads_labels and key and isinstance(key[0], Structure) else key
        if program is None or not program.can_run(leaves):
            return _copied(call_captured(self._function, *args, **kwargs))
        is_direct = program.is_pure and all(map(_is_same_array, filter(is_input, leaves), arrays))
        if is_direct and is_usual and None not in key and program.is_kept:
            self._remember(self._direct, key, (program.guards, program.direct(arrays)))
        return program.run(leaves, arrays)

    def compile(self, *example_args: Any) -> Callable[..., Any]:
        """A function that `numba.njit` code can call, and Python too, on arguments like these.

        They may be arrays, numbers and tuples of them, and so may the results. Shapes and dtypes are
        fixed, and so are the values of Python ints, bools and strings. As in Numba, globals and closure
        variables are frozen, with the contents that they have now.
        """
        from numtape.transforms.for_numba import dispatcher  # Numba is slow to import

        return dispatcher(self, example_args)

    def _around(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """So `grad(jit(f))` is compiled as `jit(grad(f))` is."""
        return Jitted(call)

    def _program(self, leaves: list[Any], structure: Structure) -> tuple[Program | None, list[Array]]:
        """The program for any arguments, and its inputs. None if one of them is being recorded."""
        arrays: list[Array] = []
        parts: list[Any] = []
        for leaf in leaves:
            if not is_input(leaf):
                parts.append(static(leaf))
                continue
            tensor = as_tensor(leaf)
            if open_scopes(cell := tensor._cell()):
                return None, []
            arrays.append(data_of(cell))
            parts.append((type(leaf), cell.type, form(arrays[-1]), tensor._layout.strides, tensor._weak))
        signature = (self._signed(structure), context.policy, context.detects_anomalies, *parts)
        if (program := self._programs.get(signature)) is not None and not first_broken(program.guards):
            return program, arrays
        with self._lock:  # one trace at a time, since a trace may borrow an array from outside
            program = self._programs.get(signature)
            broken = None if program is None else first_broken(program.guards)
            if program is None or broken is not None:
                program = Program(trace := Trace("jit", self._function, leaves, structure))
                if trace.reads_labels:
                    self._reads_labels, signature = True, (structure, *signature[1:])
                # A function that changes what it reads must be traced for every call.
                changed = first_broken(program.guards)
                program.is_kept = changed is None
                if program.is_kept:
                    self._remember(self._programs, signature, program)
                self._retracing.count(structure, parts, changed or broken)
            return program, arrays

    def _signed(self, structure: Structure) -> Structure:
        return structure if self._reads_labels else without_rows(structure)

    def _remember(self, table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
        with self._lock:
            table[key] = value
            if len(table) > _SIGNATURES_KEPT:
                del table[next(iter(table))]


def _copied(result: Any) -> Any:
    """Results that are not compiled are copies too, so that later writes do the same either way."""
    leaves, structure = flatten(result)
    kept = passed_on(leaves, structure)
    return structure.build([np.copy(x) if _is_writable(x) and n not in kept else x for n, x in enumerate(leaves)])


def _plain_key(leaf: Any) -> Any:
    """All that a common kind of leaf adds to the signature. None for any other."""
    kind = type(leaf)
    if kind is np.ndarray:
        return leaf.dtype, leaf.shape, leaf.strides
    return kind if kind in _PLAIN_INPUTS else (kind, leaf) if leaf is None or kind in (int, bool, str) else None


def _is_writable(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | Tensor) and not isinstance(leaf, Scalar)


def _is_same_array(given: Array, native: Array) -> bool:
    return given is native or (
        type(given) in _PLAIN_INPUTS and native.ndim == 0 and np.asarray(given).dtype == native.dtype
    )
