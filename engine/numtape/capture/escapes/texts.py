"""Text that holds the digits of a value that is being traced or differentiated.

A trace has no digits, so it leaves the call to Python. Under a gradient the text is fine to print or to keep. But a
number that is read back from it would be a constant. So such text is followed, also through files, and a derivative
that reaches the number is refused.
"""

import numbers
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, compute, mark_weak
from numtape.array.labels import is_container_class
from numtape.capture.introspection import purity
from numtape.capture.state import state
from numtape.errors import TraceEscapeError, message
from numtape.ops.require import Severed
from numtape.tape import context, left_to_python

#: Stands for every file, once another program may have read one with digits.
_ALL_FILES = "*"
_READERS = ("read", "load", "genfromtxt", "fromfile")


def followed(result: object, *sources: object) -> Any:
    """The result of an operation on these values."""
    if context.staging is not None:
        if context.staging.has_shown and state.can_fall_back and state.attempt is None:
            raise refusal()
    elif context.formatted is not None:
        origin, context.formatted = context.formatted, None
        _follow(result, origin)
    elif state.texts and (origin := origin_of(sources)) is not None:
        return _read_back(result, origin)
    return result


def after_call(function: object, result: object, receiver: object, arguments: Sequence[Any]) -> Any:
    """As `followed`, for a library's function, which may write or read a file."""
    if context.staging is not None or not (state.texts or context.formatted is not None):
        return followed(result)
    name, paths = purity.name_of(function), _paths([receiver, *arguments])
    origin = context.formatted if context.formatted is not None else origin_of([receiver, *arguments])
    files = [entry[1] for key in (*paths, _ALL_FILES) if (entry := state.texts.get(key))] if paths else []
    if purity.module_of(function) == "subprocess" or name in ("system", "popen"):
        written = [value for key, (_, value) in state.texts.items() if isinstance(key, str)]
        origin = next(iter(written), None) if origin is None else origin
        paths = [_ALL_FILES]
    elif files and name.startswith(_READERS):
        return _read_back(result, files[0])
    elif not name.startswith(("write", "print", "dump")):
        paths = []
    if origin is None:
        return result
    state.texts |= {path: (path, origin) for path in paths}
    for holder in (receiver, *arguments):
        if hasattr(holder, "getvalue"):
            _follow(holder, origin)
    if context.formatted is not None:
        return followed(result)
    return _read_back(result, origin)


def piece(value: object) -> Any:
    """A part of an f-string."""
    if state.texts and (origin := origin_of([value])) is not None:
        context.formatted = origin
    return value


def refusal() -> Exception:
    return left_to_python("making text of a traced value", "Return the value, or hand it to print as it is.")


def origin_of(values: Iterable[Any]) -> Tensor | None:
    """A value whose digits are in one of these, if there is any."""
    for value in values:
        if type(value) in (list, tuple) and (origin := origin_of(value)) is not None:
            return origin
        if id(value) in state.texts:
            return state.texts[id(value)][1]
    return None


def _paths(values: Iterable[Any]) -> list[str]:
    names = (getattr(x, "name", None) if hasattr(x, "fileno") else x for x in values)
    return [os.path.abspath(x) for x in names if isinstance(x, str | os.PathLike) and id(x) not in state.texts]


def _follow(value: Any, origin: Tensor) -> None:
    if type(value) in (list, tuple):
        for part in value:
            _follow(part, origin)
    elif len(value) > 1 if isinstance(value, str | bytes) else not isinstance(value, numbers.Number | None):
        state.texts[id(value)] = value, origin  # Python shares the texts of one letter


def _read_back(value: Any, origin: Tensor) -> Any:
    """`value`, which was computed from followed text."""
    if type(value) in (list, tuple):
        return type(value)(_read_back(part, origin) for part in value)
    if type(value) is dict:
        return {key: _read_back(part, origin) for key, part in value.items()}
    is_inexact = isinstance(value, numbers.Number) and not isinstance(value, numbers.Integral)
    if not (is_inexact or is_container_class(value.__class__) or getattr(value, "dtype", np.dtype(int)).kind in "fc"):
        _follow(value, origin)
        return value
    text = message(
        "a number is read back from the text of a value that is being differentiated. That cuts its gradient.",
        "Use the value itself. To round it and keep its slope, write x + nt.stop_gradient(np.round(x, n) - x).",
    )
    if not isinstance(value, float | np.floating | np.ndarray):
        state.caught_refusal = state.caught_refusal or TraceEscapeError(text)
        raise TraceEscapeError(text)
    zero = compute(Severed(TraceEscapeError, text), np.sum(origin.real))
    mark_weak(zero)
    return value + zero
