"""`jit`: traces a function once for each signature, compiles the graph, and calls the native code."""

import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from numtape.array import DTYPES, Scalar, Tensor, as_tensor, cell_of, holds_complex, is_weak, view_layout
from numtape.capture import Capture, call_captured
from numtape.capture.guards.reads import Guard, first_broken
from numtape.errors import NeedsPython, message
from numtape.invocation.retracing import Retracing
from numtape.invocation.specializations import CompiledCall, PythonCall, Rerun, Specialization, native_data
from numtape.invocation.trace import Trace
from numtape.ir import Array, Type
from numtape.runtime.devices import form
from numtape.runtime.traps import traps
from numtape.tape import c_layout, context, open_scopes
from numtape.tracing.boundary import is_input, passed_on
from numtape.tracing.containers import Structure, flatten
from numtape.tracing.row_labels import without_rows
from numtape.tracing.signatures import Arguments, static_key
from numtape.transforms.transformed import Transformed

_SIGNATURES_KEPT = 256
#: For each signature. A flag from outside that takes turns then needs no new trace.
_SPECIALIZATIONS_KEPT = 2
_PLAIN_INPUTS = (np.ndarray, float, np.float64, np.float32, np.int64)


def jit(f: Callable[..., Any]) -> "Jitted":
    """`f`, traced once for each signature, optimized, fused and run as native code.

    Arrays and floats are inputs. Their shapes, dtypes and strides belong to the signature, as do
    the values of ints, bools, strings and None. Writes into arguments happen as they do in `f`.
    Python's loops and branches become native ones. If a global, a closure variable or an attribute that
    `f` reads has changed, the next call sees that. Each call makes the assignments that `f` makes outside itself.
    A call that does what compiled code cannot, such as drawing random numbers or writing a file, runs in Python.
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
        self._specializations: dict[Hashable, tuple[Specialization, ...]] = {}
        #: A short cut, for calls whose inputs native code can take as they are.
        self._direct: dict[Hashable, tuple[tuple[Guard, ...], Callable[..., Any], CompiledCall]] = {}
        self._retracing = Retracing(function)
        #: Whether a trace has read the row labels of a pandas argument. From then on they are in the signature.
        self._reads_labels = False
        self._lock = threading.RLock()

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if context.transforms:
            return _copied(call_captured(self._function, *args, **kwargs))
        is_usual = context.policy is None and not context.detects_anomalies and not traps()
        forms = []
        for x in args:  # before Python 3.12, a comprehension would cost a twentieth of a small call
            forms.append((x.dtype, x.shape, x.strides) if type(x) is np.ndarray else None)
        key: Any = tuple(forms)
        found = None
        try:
            if is_usual and not kwargs and (found := self._direct.get(key)) and not first_broken(found[0]):
                return found[1](*args)
            found = None
            leaves, structure = flatten((args, kwargs))
            if kwargs or None in key or holds_complex(args):
                key = (self._signed(structure), *map(_plain_key, leaves))
                is_usual = is_usual and None not in key
                if is_usual and (found := self._direct.get(key)) and not first_broken(found[0]):
                    return found[1](*[np.asarray(leaf) for leaf in leaves if type(leaf) in _PLAIN_INPUTS])
                found = None
            return self._call(Arguments((args, kwargs), leaves, structure), key if is_usual else None)
        except Rerun as rerun:
            reason = str(rerun)
        except Exception as error:
            if found is None or not found[2].leaves_to_python(error):
                raise
            reason = str(error)
        with self._retracing.uncompiled(reason):
            return _copied(call_captured(self._function, *args, **kwargs))

    def _call(self, arguments: Arguments, key: object) -> Any:
        """The long way. The `key` is that of the short cut."""
        chosen, arrays = self._specialize(arguments)
        if isinstance(chosen, PythonCall):
            raise Rerun(chosen.reason)
        if not isinstance(chosen, CompiledCall) or not chosen.can_run(arguments):
            args, kwargs = arguments.given
            return _copied(call_captured(self._function, *args, **kwargs))
        may_be_direct = key is not None and chosen.is_pure and chosen.is_kept
        if may_be_direct and all(map(_is_same_array, filter(is_input, arguments.leaves), arrays)):
            self._remember(self._direct, key, (chosen.guards, chosen.direct(arrays), chosen))
        return chosen.run(arguments, arrays)

    def compile(self, *example_args: object) -> Callable[..., Any]:
        """A function that `numba.njit` code can call, and Python too, on arguments like these.

        They may be arrays, numbers and tuples of them, and so may the results. Shapes and dtypes are
        fixed, and so are the values of Python ints, bools and strings. As in Numba, globals and closure
        variables are frozen, with the contents that they have now.
        """
        from numtape.invocation.for_numba import dispatcher  # Numba is slow to import

        return dispatcher(self, example_args)

    def _around(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """So `grad(jit(f))` is compiled as `jit(grad(f))` is."""
        return Jitted(call)

    def _specialize(self, arguments: Arguments) -> tuple[Specialization | None, list[Array]]:
        """The one for these arguments, and the inputs of its native code. None if an argument is being recorded."""
        arrays: list[Array] = []
        parts: list[Any] = []
        for leaf in arguments.leaves:
            if not is_input(leaf):
                parts.append(static_key(leaf))
                continue
            if _is_native(leaf):  # a Tensor for it would tell no more
                arrays.append(leaf)
                parts.append(
                    (np.ndarray, Type(leaf.shape, leaf.dtype), form(leaf), c_layout(leaf.shape).strides, False)
                )
                continue
            tensor = as_tensor(leaf)
            if open_scopes(cell := cell_of(tensor)):
                return None, []
            arrays.append(native_data(cell))
            parts.append((type(leaf), cell.type, form(arrays[-1]), view_layout(tensor).strides, is_weak(tensor)))
        signature = (self._signed(arguments.structure), context.policy, context.detects_anomalies, traps(), *parts)
        for chosen in (tried := self._specializations.get(signature, ())):
            if chosen.fits(arguments):
                return chosen, arrays
        with self._lock:  # one trace at a time, since a trace may borrow an array from outside
            known = self._specializations.get(signature, ())
            for chosen in known:
                if chosen not in tried and chosen.fits(arguments):
                    return chosen, arrays
            broken = first_broken(known[0].guards) if known else None
            chosen = self._trace(arguments)
            if chosen.reads_labels and signature[0] != arguments.structure:
                self._reads_labels, signature, known = True, (arguments.structure, *signature[1:]), ()
            if not isinstance(chosen, CompiledCall) or chosen.is_kept:
                self._remember(self._specializations, signature, (chosen, *known)[:_SPECIALIZATIONS_KEPT])
            self._retracing.count(arguments.structure, parts, first_broken(chosen.guards) or broken)
            return chosen, arrays

    def _trace(self, arguments: Arguments) -> Specialization:
        capture = Capture(can_fall_back=True)
        try:
            return CompiledCall(arguments, Trace("jit", self._function, arguments, capture))
        except NeedsPython as reason:
            return PythonCall(arguments, capture, reason)

    def _signed(self, structure: Structure) -> Structure:
        return structure if self._reads_labels or "pandas" not in sys.modules else without_rows(structure)

    def _remember(self, table: dict[Hashable, Any], key: Hashable, value: object) -> None:
        with self._lock:
            table[key] = value
            if len(table) > _SIGNATURES_KEPT:
                del table[next(iter(table))]


def _copied(result: object) -> Any:
    """Results that are not compiled are copies too, so that later writes do the same either way."""
    leaves, structure = flatten(result)
    kept = passed_on(leaves, structure)
    return structure.build([np.copy(x) if _is_writable(x) and n not in kept else x for n, x in enumerate(leaves)])


def _plain_key(leaf: Any) -> Any:
    """All that a common kind of leaf adds to the signature. None for any other."""
    kind = type(leaf)
    if kind is np.ndarray:
        return leaf.dtype, leaf.shape, leaf.strides
    if kind in _PLAIN_INPUTS:
        return kind
    return (kind, leaf) if leaf is None or kind in (int, bool, str) else None


def _is_native(leaf: object) -> bool:
    return type(leaf) is np.ndarray and leaf.flags.carray and leaf.dtype in DTYPES and leaf.ndim > 0


def _is_writable(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray | Tensor) and not isinstance(leaf, Scalar)


def _is_same_array(given: Array, native: Array) -> bool:
    return given is native or (
        type(given) in _PLAIN_INPUTS and native.ndim == 0 and np.asarray(given).dtype == native.dtype
    )
