"""`print`, logging and warnings in a function that `jit` traces."""

import functools
import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor
from numtape.capture.effects import is_outside, refuse
from numtape.capture.escapes.queries import guarded_call
from numtape.capture.escapes.values import current, unpack, use
from numtape.capture.introspection.objects import is_constant
from numtape.capture.state import state
from numtape.tape import left_to_python

_LEVELS = {name: getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error", "critical")}


def traced_print(
    *values: object, sep: str | None = None, end: str | None = None, file: object = None, flush: bool = False
) -> None:
    """Each call prints its own numbers, once its compiled code has succeeded."""
    assert state.journal is not None
    refuse("calls print")
    if file is not None and not is_outside(file):
        raise left_to_python("printing into a file that the function has made")
    state.journal.record(functools.partial(print, sep=sep, end=end, file=file, flush=flush), *map(_as_it_is, values))


def _as_it_is(value: object) -> Any:
    """What prints later as the value would now."""
    value = current(value)
    if is_constant(value) or isinstance(value, Scalar):
        return value
    if isinstance(value, Tensor):
        return value.copy()
    if type(value) is np.ndarray:
        return use(value).copy()
    if type(value) in (list, tuple):
        return type(value)(map(_as_it_is, unpack(value)))
    if type(value) is dict:
        return {key: _as_it_is(part) for key, part in unpack(value).items()}
    raise left_to_python(f"printing a {type(value).__name__}", "Print numbers, arrays and strings.")


def override_for(function: Any) -> Callable[..., Any] | None:
    """For a function of `logging` or `warnings` that may turn out to do nothing that a compiled call must repeat."""
    if function is warnings.simplefilter or function is warnings.filterwarnings:
        return functools.partial(_filter, function)
    if function is warnings.catch_warnings:
        return _catching
    logger = logging.root if getattr(logging, getattr(function, "__name__", ""), None) is function else None
    logger = getattr(function, "__self__", logger)
    if isinstance(logger, logging.Logger) and (level := _LEVELS.get(function.__name__)) is not None:
        return functools.partial(_log, logger, level)
    return None


def _log(logger: logging.Logger, level: int, /, *args: object, **kwargs: object) -> None:
    if guarded_call(logger.isEnabledFor, level):
        refuse("logs a message")
        raise left_to_python("logging a message", "Log outside jit, or raise the logger's level.")


class _Catching(warnings.catch_warnings):
    """Inside one of these, a filter that the function sets does not outlast it."""

    def __enter__(self) -> None:
        state.warning_scopes += 1
        super().__enter__()

    def __exit__(self, *error: Any) -> None:
        state.warning_scopes -= 1
        super().__exit__(*error)


def _catching(**options: Any) -> Any:
    if options.get("record") or options.get("action") == "error":
        raise left_to_python("catching warnings, which it does not give")
    return _Catching(**options)


def _filter(function: Callable[..., None], /, action: str, *args: object, **kwargs: object) -> None:
    if action == "error" or not state.warning_scopes:
        refuse(f"calls {function.__name__}")
        raise left_to_python("this change to the filters of warnings", "Make it outside jit.")
    function(action, *args, **kwargs)
