"""Who is recording in this thread: the open transforms, and the settings that govern the tape."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, Self

from numtape.errors import Error, NeedsPython, TraceEscapeError, message, needs_python
from numtape.tape.cell import Cell, tick

if TYPE_CHECKING:
    from numtape.tape.effects import Effects
    from numtape.tape.staging import Staging


class Scope:
    """One run of a transform. Once it closes, the values that it recorded are no longer its concern."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_open = True
        self.born = tick()
        self.escape: Error | None = None

    def __enter__(self) -> Self:
        context.transforms += 1
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        context.transforms -= 1
        self.is_open = False
        escape, self.escape = self.escape, None
        # NumPy replaces some errors with its own, and a bare `except` hides them all.
        if escape is not None and (error is None or error.__cause__ is escape):
            raise escape from None
        if isinstance(escape, NeedsPython) and isinstance(error, Exception) and not isinstance(error, NeedsPython):
            raise escape from None


class Differentiation(Scope):
    """Tracks the floating-point values that depend on its inputs."""


#: Tracks whatever depends on a Tensor with `requires_grad`. It never closes.
BACKWARD = Differentiation("backward")


class _Context(threading.local):
    transforms = 0
    staging: Staging | None = None
    grad_enabled = True
    policy: str | None = None
    #: Those of the call of `jit` that is running.
    effects: Effects | None = None
    #: Whether a custom rule is running on plain arrays, as part of a derivative.
    is_in_rule = False
    detects_anomalies = False
    #: Whether loops are compiled as they are written, one iteration after the other.
    keeps_loops = False
    #: Whether the derivative of a loop without a bound keeps checkpoints instead of logs.
    checkpoints_open_loops = False
    #: A Tensor that is being differentiated, and has just been made into text. Capture resets it.
    formatted: Any = None


context = _Context()


def open_scopes(cell: Cell) -> tuple[Scope, ...]:
    if cell.node is None:
        return ()
    return tuple(s for s in cell.node.scopes if s.is_open and (s is not BACKWARD or context.grad_enabled))


def escape_error(scopes: tuple[Scope, ...], what: str, remedy: str) -> TraceEscapeError:
    """The error for an escape from these scopes. They raise it again on closing if it was caught."""
    error = TraceEscapeError(message(what, remedy))
    for scope in scopes:
        if scope is not BACKWARD:
            scope.escape = scope.escape or error
    return error


def left_to_python(what: str, remedy: str = "") -> NeedsPython:
    """The error that ends a trace at something that it cannot hold. The trace raises it again if it was caught."""
    error = needs_python(what, remedy)
    if context.staging is not None:
        context.staging.escape = context.staging.escape or error
    return error


@contextlib.contextmanager
def setting(name: str, value: object) -> Iterator[None]:
    before = getattr(context, name)
    setattr(context, name, value)
    try:
        yield
    finally:
        setattr(context, name, before)


def no_grad() -> contextlib.AbstractContextManager[None]:
    """A context, or a decorator, in which nothing is recorded for `Tensor.backward`.

    Transforms such as `grad` still see everything. To cut their gradients, use `stop_gradient`.
    """
    return setting("grad_enabled", False)


def detect_anomaly() -> contextlib.AbstractContextManager[None]:
    """A context, or a decorator, in which the first NaN or infinity that an op computes raises `AnomalyError`.

    The error names the op and its line. For a derivative these are the forward op and the forward line.
    """
    return setting("detects_anomalies", True)


def inplace_policy(policy: Literal["error", "preserve"]) -> contextlib.AbstractContextManager[None]:
    """A context for forward code, which says what happens if a value that its gradient needs is overwritten.

    With "error", the default for `Tensor.backward`, the gradient raises `InplaceError`. With
    "preserve", the default for transforms, the overwritten elements are kept and the gradient is right.
    """
    if policy not in ("error", "preserve"):
        raise ValueError(message(f"there is no in-place policy {policy!r}.", 'Use "error" or "preserve".'))
    return setting("policy", policy)
