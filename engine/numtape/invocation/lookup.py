"""The specializations of one function, by signature, and the search for the one that serves a call."""

import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from numtape.array import DTYPES, as_tensor, cell_of, is_weak, view_layout
from numtape.capture import Capture
from numtape.capture.guards.reads import first_broken
from numtape.capture.paths import Diverged, Hints
from numtape.errors import UnsupportedError
from numtape.invocation.retracing import Retracing
from numtape.invocation.specializations import Rerun, Retrace, Specialization, native_data
from numtape.invocation.trace import Trace, trace_path
from numtape.ir import Array, Type
from numtape.runtime.devices import form
from numtape.runtime.traps import traps
from numtape.tape import c_layout, context
from numtape.tracing.boundary import is_input
from numtape.tracing.containers import Structure
from numtape.tracing.free_lengths import padded_layout
from numtape.tracing.row_labels import without_rows
from numtape.tracing.signatures import Arguments, static_key

_SIGNATURES_KEPT = 256
#: For each signature. A flag from outside that takes turns then needs no new trace.
_SPECIALIZATIONS_KEPT = 2
#: The same for a function that has been specialised to the values of its arguments.
_PATHS_KEPT = 32

#: Makes one from a trace, or from the reason why there is none.
Specializer = Callable[[Arguments, Capture, Trace | str], Specialization]
Runner = Callable[[Specialization, Arguments, list[Array]], Any]


class Specializations:
    def __init__(
        self, function: Callable[..., Any], specialize: Specializer, *, is_differentiated: bool = False
    ) -> None:
        self._function, self._specialize, self._is_differentiated = function, specialize, is_differentiated
        self._by_signature: dict[Hashable, tuple[Specialization, ...]] = {}
        self.retracing = Retracing(function)
        #: Whether a trace has read the row labels of a pandas argument. From then on they are in the signature.
        self._reads_labels = False
        self._lock = threading.RLock()

    def call(self, arguments: Arguments, parts: list[Any], arrays: list[Array], run: Runner) -> Any:
        """Try them in turn, and then a new one, until `run` raises no `Diverged`."""
        signature = (self.signed(arguments.structure), (context.policy, context.detects_anomalies, traps()), *parts)
        tried: list[Specialization] = []
        for is_exact in (False, True):  # the second time, a new trace has not taken its own path
            is_new = False
            while not is_new:
                if (chosen := self._kept(arguments, signature, arrays, tried)) is None:
                    with self._lock:  # one trace at a time, since a trace may borrow an array from outside
                        if is_new := (chosen := self._kept(arguments, signature, arrays, tried)) is None:
                            tried.append(chosen := self._trace(arguments, signature, Hints(is_exact)))
                assert chosen is not None
                try:
                    return self._run(run, chosen, arguments, signature, arrays)
                except Diverged:
                    continue
        raise Rerun("its compiled code does not take the path that it was traced for.")

    def _run(
        self, run: Runner, chosen: Specialization, arguments: Arguments, signature: tuple[Any, ...], arrays: list[Array]
    ) -> Any:
        clips_slices = False
        while True:
            try:
                return run(chosen, arguments, arrays)
            except Retrace as retrace:
                hints = retrace.hints
            with self._lock:
                failed, known, is_first = chosen, chosen.clipping, hints.clips_slices and not clips_slices
                clips_slices = hints.clips_slices = clips_slices or hints.clips_slices
                if is_first and known and known.fits(arguments) and known.may_serve(arrays):
                    chosen = known
                else:
                    chosen = self._trace(arguments, signature, hints)
                    failed.clipping = chosen if is_first and chosen.is_kept else known

    def _kept(
        self, arguments: Arguments, signature: Hashable, arrays: list[Array], tried: list[Specialization]
    ) -> Specialization | None:
        known = self._by_signature.get(signature, ())
        for chosen in known:
            if chosen not in tried:
                tried.append(chosen)
                if chosen.fits(arguments) and chosen.may_serve(arrays, is_alone=len(known) == 1):
                    return chosen
        return None

    def _trace(self, arguments: Arguments, signature: tuple[Any, ...], hints: Hints) -> Specialization:
        known = self._by_signature.get(signature, ())
        cause = known and (first_broken(known[0].guards) or (known[0].path and known[0].path.broken))
        traced = trace_path("jit", self._function, arguments, hints, is_differentiated=self._is_differentiated)
        chosen = self._specialize(arguments, *traced)
        chosen.is_kept &= not hints.keeps_loops  # its sums round otherwise
        if chosen.reads_labels and signature[0] != arguments.structure:
            self._reads_labels, signature, known = True, (arguments.structure, *signature[1:]), ()
        if chosen.is_kept and not hints.clips_slices:
            most = _SPECIALIZATIONS_KEPT if chosen.path is None else _PATHS_KEPT
            self.remember(self._by_signature, signature, (chosen, *known)[:most])
        if not (hints.keeps_loops or hints.clips_slices):
            self.retracing.count(arguments.structure, signature[2:], first_broken(chosen.guards) or cause or None)
        return chosen

    def signed(self, structure: Structure) -> Structure:
        return structure if self._reads_labels or "pandas" not in sys.modules else without_rows(structure)

    def remember(self, table: dict[Hashable, Any], key: Hashable, value: object) -> None:
        with self._lock:
            table[key] = value
            if len(table) > _SIGNATURES_KEPT:
                del table[next(iter(table))]


def signature_parts(arguments: Arguments) -> tuple[list[Any], list[Array]]:
    """What each leaf adds to the signature, and the inputs of native code."""
    arrays: list[Array] = []
    parts: list[Any] = []
    for position, leaf in enumerate(arguments.leaves):
        if axis := arguments.free_axes.get(position):
            data = native_data(cell_of(tensor := as_tensor(leaf)))
            # In any other order, the strides would change with the length.
            arrays.append(np.ascontiguousarray(data) if axis.is_fortran and type(data) is np.ndarray else data)
            parts.append((type(leaf), tensor.dtype, form(arrays[-1]), padded_layout(tensor, axis), axis))
            continue
        if _is_native(leaf):  # a Tensor for it would tell no more
            arrays.append(leaf)
            parts.append((np.ndarray, Type(leaf.shape, leaf.dtype), form(leaf), c_layout(leaf.shape).strides, False))
            continue
        try:
            if not is_input(leaf):
                parts.append(static_key(leaf))
                continue
            tensor = as_tensor(leaf)
        except (TypeError, UnsupportedError) as error:
            raise Rerun(str(error)) from None
        arrays.append(native_data(cell := cell_of(tensor)))
        parts.append((type(leaf), cell.type, form(arrays[-1]), view_layout(tensor).strides, is_weak(tensor)))
    return parts, [*arrays, *map(np.asarray, arguments.lengths)]


def _is_native(leaf: Any) -> bool:
    return type(leaf) is np.ndarray and leaf.flags.carray and leaf.dtype in DTYPES and leaf.ndim > 0
