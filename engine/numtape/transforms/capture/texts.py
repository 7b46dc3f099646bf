"""Text that holds the digits of a value that is being traced or differentiated.

A trace has no digits, so it leaves the call to Python. Under a gradient the text is fine to print or to keep. But a
number that is read back from it would be a constant, so such text is followed, and that is refused.
"""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from numtape.errors import TraceEscapeError, message
from numtape.tape.scopes import context, left_to_python
from numtape.transforms.capture.state import state


def followed(result: Any, *sources: Any, receiver: Any = None) -> Any:
    """The result of an operation on these values. If it is a method of a file, say, that is the `receiver`."""
    if context.staging is not None:
        if context.staging.has_shown and state.can_fall_back and state.attempt is None:
            raise refusal()
    elif context.has_formatted or (state.texts and _any_followed((*sources, receiver))):
        has_formatted, context.has_formatted = context.has_formatted, False
        if not has_formatted and _holds_floats(result):
            raise _escape()
        _follow(result)
        if hasattr(receiver, "getvalue"):
            _follow(receiver)
    return result


def piece(value: Any) -> Any:
    """A part of an f-string."""
    if state.texts and _any_followed([value]):
        context.has_formatted = True
    return value


def refusal() -> Exception:
    return left_to_python("making text of a traced value", "Return the value, or hand it to print as it is.")


def _any_followed(values: Iterable[Any]) -> bool:
    return any(_any_followed(x) if type(x) in (list, tuple) else id(x) in state.texts for x in values)


def _follow(value: Any) -> None:
    if type(value) in (list, tuple):
        for part in value:
            _follow(part)
    elif len(value) > 1 if isinstance(value, str | bytes) else not isinstance(value, numbers.Number | None):
        state.texts[id(value)] = value  # Python shares the texts of one letter


def _holds_floats(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_floats, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fc"
    return isinstance(value, numbers.Number) and not isinstance(value, numbers.Integral)


def _escape() -> Exception:
    error = TraceEscapeError(
        message(
            "a number is read back from the text of a value that is being differentiated. That cuts its gradient.",
            "Use the value itself. To round it and keep its slope, write x + nt.stop_gradient(np.round(x, n) - x).",
        )
    )
    state.swallowed = state.swallowed or error
    return error
