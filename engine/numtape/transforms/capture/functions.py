"""The rewritten copy of a user's function."""

import functools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from numtape.tape.scopes import context
from numtape.transforms.capture.origins import HOOKS
from numtape.transforms.capture.outside import cells_of
from numtape.transforms.capture.state import state
from numtape.transforms.capture.syntax.rewrite import Rewritten, rewrite


class _Namespace:
    """Passes a function's globals to `_rewritten`, for a module loader's sake, without being part of the key."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __eq__(self, other: object) -> bool:
        return True

    def __hash__(self) -> int:
        return 0


@functools.lru_cache(maxsize=4096)
def _rewritten(code: CodeType, file: str, is_traced: bool, namespace: _Namespace) -> Rewritten | None:
    names, namespace.names = namespace.names, {}
    if file == "<dynamic-code>":  # cloudpickle, and so joblib, drops the name of a script's file
        code = code.replace(co_filename=names.get("__file__", file))
    return rewrite(code, names, sys.modules[HOOKS], is_traced=is_traced)


def rewritten(function: FunctionType) -> Callable[..., Any] | None:
    """A function with the same globals, closure and defaults that runs the hooks. None without source."""
    code = function.__code__
    found = _rewritten(code, code.co_filename, context.staging is not None, _Namespace(function.__globals__))
    if found is None:
        return None
    if state.outside is not None:
        state.outside.watch_variables(function, found.reads)
    closure = function.__closure__
    if found.code.co_freevars != code.co_freevars:
        cells = cells_of(function)
        closure = tuple(cells[name] for name in found.code.co_freevars)
    copy = FunctionType(found.code, function.__globals__, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy
