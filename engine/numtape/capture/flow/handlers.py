"""`try` and `with` in rewritten code."""

from collections.abc import Callable
from types import TracebackType
from typing import Any

import numpy as np

from numtape.capture.effects import is_fresh, is_outside, must_not_be_caught, refuse
from numtape.capture.escapes.failures import keep
from numtape.capture.introspection.origins import is_users
from numtape.capture.operations.calls import special_method
from numtape.capture.operations.operators import truth
from numtape.capture.state import state
from numtape.tape import context, left_to_python


class Trying:
    """Around traced code whose exceptions may be caught. If its compiled code raises, Python runs the call."""

    def __enter__(self) -> None:
        self._handlers, self._staging = state.handlers, context.staging
        self._start = len(self._staging.nodes) if self._staging else 0
        self._handlers.open += 1
        self._handlers.were_entered = True

    def __exit__(self, *_: object) -> None:
        self._handlers.open -= 1
        if self._staging is not None and self._staging is context.staging and not self._handlers.open:
            keep(self._staging.nodes[self._start :])


class _Managed(Trying):
    """A context manager that may swallow an exception, or whose methods need hooks."""

    def __init__(self, enter: Callable[[], Any], leave: Callable[..., Any]) -> None:
        self._enter, self._leave = enter, leave

    def __enter__(self) -> Any:
        entered = self._enter()
        if context.staging is not None:
            super().__enter__()
        return entered

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> bool:  # type: ignore[override]
        if context.staging is not None:
            super().__exit__()
        verdict = self._leave(kind, error, traceback)
        return error is not None and not must_not_be_caught(error) and bool(truth(verdict))


def entering(manager: Any) -> Any:
    kind = type(manager)
    if not (hasattr(kind, "__enter__") and hasattr(kind, "__exit__")) or kind is np.errstate:
        return manager
    enter, leave = special_method(manager, "__enter__"), special_method(manager, "__exit__")
    if not (enter and leave):
        if not is_fresh(manager):
            refuse("enters a context manager")
        if is_outside(manager) and (is_users(kind) or kind.__name__ not in ("nullcontext", "suppress")):
            raise left_to_python(f"entering a {kind.__name__} from outside the function", "Enter it outside jit.")
    if enter or leave or (context.staging is not None and kind.__name__ == "suppress"):
        return _Managed(enter or manager.__enter__, leave or manager.__exit__)
    return manager
