"""`jit`: traces a function once for each signature, compiles the graph, and calls the native code."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor, cell_of, holds_complex
from numtape.capture import Capture, call_captured
from numtape.capture.guards.reads import Guard, first_broken
from numtape.capture.paths import Diverged
from numtape.errors import message
from numtape.invocation.lookup import Specializations, signature_parts
from numtape.invocation.specializations import CompiledCall, PythonCall, Rerun, Retrace, Specialization
from numtape.invocation.tape_entries import TapeEntries
from numtape.invocation.trace import Trace
from numtape.ir import Array
from numtape.runtime.traps import traps
from numtape.tape import context, open_scopes
from numtape.tape.effects import Effects
from numtape.tracing.boundary import is_input, passed_on
from numtape.tracing.containers import flatten
from numtape.tracing.signatures import Arguments
from numtape.transforms.transformed import Transformed

_PLAIN_INPUTS = (np.ndarray, float, np.float64, np.float32, np.int64)


def jit(f: Callable[..., Any], dynamic: bool = False) -> "Jitted":
    """`f`, traced once for each signature, optimized, fused and run as native code.

    Arrays and floats are inputs. Their shapes, dtypes and strides belong to the signature, as do
    the values of ints, bools, strings and None. Writes into arguments happen as they do in `f`.
    Python's loops and branches become native ones. Where that cannot be, the code is specialised to the path that
    the arguments take, and another path gets another trace. If a global, a closure variable or an attribute that
    `f` reads has changed, the next call sees that. Each call makes the assignments that `f` makes outside itself.
    A call that does what compiled code cannot, such as writing a file, runs in Python.
    A transform of the result, such as `grad(jit(f))`, is compiled too. When an eager transform or `backward`
    records a call, that is one compiled entry of the tape.

    If `dynamic`, the lengths of the arguments' first axes are inputs too, so a new length needs no new trace.
    """
    if not callable(f):
        raise TypeError(message(f"jit takes a function, not {type(f).__name__}.", "Write jit(f)(x), not jit(f(x))."))
    return Jitted(f, bool(dynamic))


def jit_for_any_shape(f: Callable[..., Any]) -> "Jitted":
    """`jit` for a function of numtape's own that is meant to have many signatures, and so gives no warning."""
    jitted = Jitted(f)
    jitted._specializations.retracing.is_quiet = True
    return jitted


class Jitted(Transformed):
    def __init__(self, function: Callable[..., Any], is_dynamic: bool = False) -> None:
        super().__init__(jit, function, *[True] * is_dynamic)
        self._is_dynamic = is_dynamic
        self._specializations = Specializations(function, _specialized)
        if is_dynamic:
            self._specializations.retracing.for_lengths = (
                "Its code needs that as a Python int. Pad it to a few lengths."
            )
        #: A short cut, for calls whose inputs native code can take as they are.
        self._direct: dict[Hashable, tuple[tuple[Guard, ...], Callable[..., Any], CompiledCall]] = {}
        # One that a transform's function has made would be compiled for a single call.
        self._entries = (
            None if context.transforms else TapeEntries(function, returns_views=False, is_dynamic=is_dynamic)
        )

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if context.transforms:
            return self._recorded(args, kwargs)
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
                key = (self._specializations.signed(structure), *map(_plain_key, leaves))
                is_usual = is_usual and None not in key
                if is_usual and (found := self._direct.get(key)) and not first_broken(found[0]):
                    return found[1](*[np.asarray(leaf) for leaf in leaves if type(leaf) in _PLAIN_INPUTS])
                found = None
            arguments = Arguments((args, kwargs), leaves, structure)
        except Diverged:
            arguments = Arguments((args, kwargs), *flatten((args, kwargs)))
        except Exception as error:
            if found is not None and found[2].leaves_to_python(error):
                return self._in_python(str(error), args, kwargs)
            if found is None or not (isinstance(error, Retrace) or found[2].hints_after(error)):
                raise
            arguments = Arguments((args, kwargs), *flatten((args, kwargs)))
        return self._call(arguments, key if is_usual else None)

    def _call(self, arguments: Arguments, key: object) -> Any:
        """The long way. The `key` is that of the short cut."""
        if context.effects is not None and context.effects.pending:  # to the trace around this call, it was no other
            return self._in_python("", *arguments.given)
        if any(isinstance(leaf, Tensor) and is_input(leaf) and open_scopes(cell_of(leaf)) for leaf in arguments.leaves):
            return self._recorded(*arguments.given)
        outer, run = context.effects, functools.partial(self._run, key)
        try:
            effects = context.effects = Effects()
            try:
                if self._is_dynamic and (free := arguments.with_free_axes()).free_axes:
                    with contextlib.suppress(_NeedsFixedShapes):
                        return self._specializations.call(free, *signature_parts(free), run)
                return self._specializations.call(arguments, *signature_parts(arguments), run)
            except Rerun as rerun:
                reason = str(rerun)
            effects.hand_over()
            return self._in_python(reason, *arguments.given) if reason else self._recorded(*arguments.given)
        finally:
            context.effects = outer

    def _run(self, key: object, chosen: Specialization, arguments: Arguments, arrays: list[Array]) -> Any:
        if isinstance(chosen, PythonCall):
            raise _NeedsFixedShapes if arguments.free_axes else Rerun(chosen.reason)
        if not isinstance(chosen, CompiledCall) or not chosen.can_run(arguments):
            raise Rerun("")
        may_be_direct = key is not None and chosen.is_pure and chosen.is_kept and not chosen.clips_slices
        if may_be_direct and all(map(_is_same_array, filter(is_input, arguments.leaves), arrays)):
            call = _with_lengths(chosen.direct(arrays), arrays[len(arrays) - len(arguments.lengths) :])
            self._specializations.remember(self._direct, key, (chosen.guards, call, chosen))
        try:
            return chosen.run(arguments, arrays)
        except Rerun:
            if arguments.free_axes:
                raise _NeedsFixedShapes from None
            raise

    def _recorded(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a tape or a trace to see."""
        result = NotImplemented if self._entries is None else self._entries.call(args, kwargs)
        return self._in_python("", args, kwargs) if result is NotImplemented else result

    def _in_python(self, reason: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._specializations.retracing.uncompiled(reason) if reason else contextlib.nullcontext():
            return _copied(call_captured(self._function, *args, **kwargs))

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
        return Jitted(call, self._is_dynamic)


class _NeedsFixedShapes(Exception):
    """The code for any length cannot make this call, which has changed nothing so far."""


def _with_lengths(call: Callable[..., Any], lengths: list[Array]) -> Callable[..., Any]:
    return (lambda *arrays: call(*arrays, *lengths)) if lengths else call


def _specialized(arguments: Arguments, capture: Capture, trace: Trace | str) -> Specialization:
    return PythonCall(arguments, capture, trace) if isinstance(trace, str) else CompiledCall(arguments, trace)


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


def _is_writable(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray | Tensor) and not isinstance(leaf, Scalar) and leaf is not np.ma.masked


def _is_same_array(given: Array, native: Array) -> bool:
    return given is native or (
        type(given) in _PLAIN_INPUTS and native.ndim == 0 and np.asarray(given).dtype == native.dtype
    )
