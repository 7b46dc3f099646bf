"""`print`, logging and warnings in a function that `jit` traces."""

import functools
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.capture.effects import is_outside, refuse
from numtape.capture.escapes.callbacks import ordered_call
from numtape.capture.escapes.lazy_texts import has_known_text
from numtape.capture.escapes.opaque_calls import Recipe
from numtape.capture.escapes.queries import guarded_call
from numtape.capture.escapes.values import use
from numtape.capture.state import state
from numtape.errors import line_of, user_site
from numtape.ir import Array
from numtape.tape import context, left_to_python
from numtape.tape.effects import Effects, Outcome, outcome_of
from numtape.tracing.outlines import Outline

_LEVELS = {name: getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error", "critical")}
#: These follow from the code and its types. Others may follow from values, and compiled code does not give them.
_SEEN_BY_TRACES = (DeprecationWarning, FutureWarning, np.exceptions.ComplexWarning)


def traced_print(*values: object, **options: Any) -> None:
    """Each call prints its own numbers, when its compiled code comes to this point."""
    assert context.staging is not None
    if state.path is None or context.staging.is_mapped:
        raise left_to_python(f"print inside {context.staging.name}")
    if (file := options.pop("file", None)) is not None and not is_outside(file):
        raise left_to_python("printing into a file that the function has made")
    values = use(values)
    if others := [x for x in (*values, *options.values()) if not has_known_text(x)]:
        raise left_to_python(f"printing a {type(others[0]).__name__}", "Print numbers, arrays and strings.")
    recipe, line = Recipe(functools.partial(print, file=file), values, options), line_of(user_site())

    def happen(effects: Effects, arrays: Sequence[Array]) -> Outcome:
        return outcome_of(line, lambda: recipe(*arrays))

    ordered_call(happen, recipe.operands, Outline.of(())[0], name="print")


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
    category = next((x for x in (*args, *kwargs.values()) if isinstance(x, type)), Warning)
    if (action == "error" and not issubclass(category, _SEEN_BY_TRACES)) or not state.warning_scopes:
        refuse(f"calls {function.__name__}")
        raise left_to_python("this change to the filters of warnings", "Make it outside jit.")
    function(action, *args, **kwargs)
