"""`jit`: traces a function once for each signature, compiles the graph, and calls the native code."""

import contextlib
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from numtape.array import DTYPES, Scalar, Tensor, as_tensor, cell_of, holds_complex, is_weak, view_layout
from numtape.capture import call_captured
from numtape.capture.guards.reads import Guard, first_broken
from numtape.capture.paths import Diverged, Hints
from numtape.errors import message
from numtape.invocation.retracing import Retracing
from numtape.invocation.specializations import CompiledCall, PythonCall, Rerun, Specialization, native_data
from numtape.invocation.trace import trace_path
from numtape.ir import Array, Type
from numtape.runtime.devices import form
from numtape.runtime.traps import traps
from numtape.tape import c_layout, context, open_scopes, setting
from numtape.tape.effects import Effects
from numtape.tracing.boundary import is_input, passed_on
from numtape.tracing.containers import Structure, flatten
from numtape.tracing.row_labels import without_rows
from numtape.tracing.signatures import Arguments, static_key
from numtape.transforms.transformed import Transformed

_SIGNATURES_KEPT = 256
#: For each signature. A flag from outside that takes turns then needs no new trace.
_SPECIALIZATIONS_KEPT = 2
#: The same for a function that has been specialised to the values of its arguments.
_PATHS_KEPT = 32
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
            arguments = Arguments((args, kwargs), leaves, structure)
        except Diverged:
            arguments = Arguments((args, kwargs), *flatten((args, kwargs)))
        except Exception as error:
            if found is None or not found[2].leaves_to_python(error):
                raise
            return self._in_python(str(error), args, kwargs)
        if context.effects is not None and context.effects.pending:  # to the trace around this call, it was no other
            return _copied(call_captured(self._function, *args, **kwargs))
        with setting("effects", effects := Effects()):
            try:
                return self._call(arguments, key if is_usual else None)
            except Rerun as rerun:
                reason = str(rerun)
            effects.hand_over()
            return self._in_python(reason, args, kwargs)

    def _in_python(self, reason: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._retracing.uncompiled(reason) if reason else contextlib.nullcontext():
            return _copied(call_captured(self._function, *args, **kwargs))

    def _call(self, arguments: Arguments, key: object) -> Any:
        """The long way. The `key` is that of the short cut."""
        parts, arrays = _signature_parts(arguments)
        for chosen in self._candidates(arguments, parts, arrays):
            if isinstance(chosen, PythonCall):
                raise Rerun(chosen.reason)
            if not isinstance(chosen, CompiledCall) or not chosen.can_run(arguments):
                raise Rerun("")
            may_be_direct = key is not None and chosen.is_pure and chosen.is_kept
            if may_be_direct and all(map(_is_same_array, filter(is_input, arguments.leaves), arrays)):
                self._remember(self._direct, key, (chosen.guards, chosen.direct(arrays), chosen))
            with contextlib.suppress(Diverged):
                return chosen.run(arguments, arrays)
        raise Rerun("its compiled code does not take the path that it was traced for.")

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

    def _candidates(self, arguments: Arguments, parts: list[Any], arrays: list[Array]) -> Iterator[Specialization]:
        """Those that may serve this call: the ones that are kept, the latest first, and then new ones."""
        signature = (self._signed(arguments.structure), context.policy, context.detects_anomalies, traps(), *parts)
        for chosen in (tried := self._specializations.get(signature, ())):
            if chosen.fits(arguments) and chosen.may_serve(arrays, is_alone=len(tried) == 1):
                yield chosen
        for is_exact in (False, True):
            with self._lock:  # one trace at a time, since a trace may borrow an array from outside
                known = self._specializations.get(signature, ())
                new = (x for x in known if x not in tried and x.fits(arguments) and x.may_serve(arrays))
                chosen = next(new, None) or self._trace(arguments, signature, Hints(is_exact))
                tried = (*known, chosen)
            yield chosen

    def _trace(self, arguments: Arguments, signature: tuple[Any, ...], hints: Hints) -> Specialization:
        known = self._specializations.get(signature, ())
        cause = known and (first_broken(known[0].guards) or (known[0].path and known[0].path.broken))
        capture, trace = trace_path("jit", self._function, arguments, hints)
        chosen = PythonCall(arguments, capture, trace) if isinstance(trace, str) else CompiledCall(arguments, trace)
        if chosen.reads_labels and signature[0] != arguments.structure:
            self._reads_labels, signature, known = True, (arguments.structure, *signature[1:]), ()
        if chosen.is_kept:
            most = _SPECIALIZATIONS_KEPT if chosen.path is None else _PATHS_KEPT
            self._remember(self._specializations, signature, (chosen, *known)[:most])
        self._retracing.count(arguments.structure, signature[4:], first_broken(chosen.guards) or cause or None)
        return chosen

    def _signed(self, structure: Structure) -> Structure:
        return structure if self._reads_labels or "pandas" not in sys.modules else without_rows(structure)

    def _remember(self, table: dict[Hashable, Any], key: Hashable, value: object) -> None:
        with self._lock:
            table[key] = value
            if len(table) > _SIGNATURES_KEPT:
                del table[next(iter(table))]


def _signature_parts(arguments: Arguments) -> tuple[list[Any], list[Array]]:
    """What each leaf adds to the signature, and the inputs of native code."""
    arrays: list[Array] = []
    parts: list[Any] = []
    for leaf in arguments.leaves:
        if not is_input(leaf):
            parts.append(static_key(leaf))
        elif _is_native(leaf):  # a Tensor for it would tell no more
            arrays.append(leaf)
            parts.append((np.ndarray, Type(leaf.shape, leaf.dtype), form(leaf), c_layout(leaf.shape).strides, False))
        else:
            tensor = as_tensor(leaf)
            if open_scopes(cell := cell_of(tensor)):
                raise Rerun("")
            arrays.append(native_data(cell))
            parts.append((type(leaf), cell.type, form(arrays[-1]), view_layout(tensor).strides, is_weak(tensor)))
    return parts, arrays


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
