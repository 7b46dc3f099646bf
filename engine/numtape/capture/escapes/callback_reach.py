"""What a function that the graph calls can use by another way than its arguments.

It runs in the middle of a compiled call, which has read the world at its start and changes it at its end.
"""

import functools
from collections.abc import Sequence
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from numtape.array import Tensor, storage_of
from numtape.capture.aliasing.adoption import adoptions
from numtape.capture.effects import is_outside
from numtape.capture.guards.reads import Guard
from numtape.capture.introspection.objects import (
    MISSING,
    handed_out,
    is_constant,
    is_equal,
    objects_within,
    owner_of,
    referents,
)
from numtape.capture.introspection.origins import Origin, is_defined_by_hooks, origin
from numtape.capture.introspection.purity import GLOBAL_GENERATOR
from numtape.capture.state import state
from numtape.errors import UnsupportedError, message
from numtape.tape import Cell, context, left_to_python
from numtape.tape.effects import root_of

#: A trace may make one of these, and every call use it, as long as what it holds is older.
_HOLDERS = (tuple, FunctionType, MethodType, BuiltinMethodType, functools.partial)


def check_unchanged(roots: Sequence[object]) -> None:
    """For code that will run before the compiled call has made its changes, and after the trace has ended."""
    changed = {} if state.journal is None else state.journal.owners
    for value in objects_within(roots, _reach):
        if isinstance(value, Tensor):
            is_stale = storage_of(value).data is None or (context.staging and storage_of(value) in _written())
        elif isinstance(value, np.ndarray):
            is_stale = (adoption := adoptions.by_owner.get(id(owner_of(value)))) is not None and adoption.is_written
        elif isinstance(value, FunctionType):
            is_stale = id(value.__globals__) in changed or any(isinstance(x, ModuleType) for x in changed.values())
        else:
            is_stale = id(value) in changed
        if is_stale:
            raise left_to_python(
                "a call of Python that may read a traced value, or what the function has changed, by another way "
                "than its arguments",
                "Pass that as an argument.",
            )


def _reach(value: object) -> list[Any]:
    is_theirs = isinstance(value, FunctionType) and origin(value) in (Origin.NUMTAPE, Origin.LIBRARY)
    return [value.__closure__] if isinstance(value, FunctionType) and is_theirs else referents(value)


def _written() -> list[Cell]:
    assert context.staging is not None
    return root_of(context.staging).written()


def defaults_of(function: FunctionType) -> list[Any]:
    return [function.__defaults__, *(function.__kwdefaults__ or {}).values()]


def check_older(roots: Sequence[object]) -> None:
    """Python would make the function's own objects anew at each call, and a callback may change them."""
    for value in objects_within(roots, _held_by_new):
        is_fixed = is_constant(value) or value is MISSING or isinstance(value, (*_HOLDERS, np.ufunc))
        if not (is_fixed or is_outside(value) or (callable(value) and origin(type(value)) is Origin.LIBRARY)):
            what = "a variable" if isinstance(value, CellType) else f"a {type(value).__name__}"
            raise left_to_python(f"a callback with {what} that the function has made")


def _held_by_new(value: object) -> list[Any]:
    if is_outside(value):
        return []
    if isinstance(value, FunctionType):
        return [*(value.__closure__ or ()), *defaults_of(value)] if is_defined_by_hooks(value) else []
    if isinstance(value, functools.partial):
        return [value.func, value.args, *value.keywords.values()]
    return handed_out(value) if isinstance(value, _HOLDERS) else []


def check_generators(roots: Sequence[object]) -> None:
    """The graph's own draws are in no order with its callbacks, and are undone if Python takes over."""
    if not state.drawn or not roots:
        return
    is_global = id(GLOBAL_GENERATOR._bit_generator) in state.drawn  # any code can reach that one
    for value in objects_within(roots, _reach):
        if id(value) in state.drawn or (is_global and isinstance(value, FunctionType | type)):
            raise left_to_python("a callback that may draw from a generator that the function draws from too")


def changed_error(what: str) -> Exception:
    text = f"a callback has changed {what}. Compiled code cannot see that."
    return UnsupportedError(message(text, "Return the new value from the callback."))


class Watch:
    """Finds out if a call's callbacks have changed what its graph was built on, or reads."""

    def __init__(self, roots: Sequence[object], guards: Sequence[Guard], captured: Sequence[Cell]) -> None:
        owners = {id(owner_of(x)) for x in objects_within(roots, _reach) if isinstance(x, np.ndarray)}
        self._guards = guards
        self._inputs = [x for x in captured if isinstance(x.data, np.ndarray) and id(owner_of(x.data)) in owners]

    def snapshot(self) -> list[Any]:
        return [*(guard.read() for guard in self._guards), *(np.asarray(x.data).tobytes() for x in self._inputs)]

    def check(self, before: list[Any]) -> None:
        subjects = [*(guard.subject for guard in self._guards), *["an array"] * len(self._inputs)]
        for subject, old, new in zip(subjects, before, self.snapshot(), strict=True):
            if not is_equal(old, new):
                raise changed_error(f"{subject}, which the function reads by itself")
