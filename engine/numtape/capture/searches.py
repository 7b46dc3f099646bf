"""The warning for a loop whose float result depends on differentiated values only through comparisons."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from numtape.array import Tensor, storage_of
from numtape.capture.aliasing.adoption import resolved
from numtape.capture.state import state
from numtape.tape import open_scopes
from numtape.tape.scopes import Scope

T = TypeVar("T")
#: A file, and a line in it.
Line: TypeAlias = tuple[str, int]
#: The line of a function, and the number of a node in it.
Position: TypeAlias = tuple[int, int]

#: With it Python shows each warning once, unless a filter says otherwise.
_SHOWN: dict[Any, Any] = {}


def compared(value: T, comparison: Position) -> T:
    """An operand of a comparison that steers a loop."""
    if isinstance(value, Tensor) and (scopes := open_scopes(storage_of(value))):
        state.steered[sys._getframe(1).f_code.co_filename, comparison] = scopes
    return value


def searched(value: T, comparison: Position, loop: int) -> T:
    """A read of what that comparison has decided, after the loop at this line."""
    file = sys._getframe(1).f_code.co_filename
    if (file, comparison) in state.steered and _is_flat(value):
        for scope in state.steered.pop((file, comparison)):
            state.searches.setdefault(scope, {})[file, loop] = None
    return value


def _is_flat(value: object) -> bool:
    """Whether it is floats without a derivative."""
    value = resolved(value) if isinstance(value, np.ndarray) else value
    if isinstance(value, Tensor):
        return value.dtype.kind == "f" and not open_scopes(storage_of(value))
    return isinstance(value, float | np.floating) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def excuse_searches() -> None:
    """The program has said what the derivative of a plain float is, and so most likely of these."""
    state.searches.clear()


def warn_of_searches(scope: Scope, traced: Iterable[Line] = ()) -> None:
    """Those that an eager run has met in this scope, and these. The other scopes need not tell of them again."""
    for file, line in {**state.searches.pop(scope, {}), **dict.fromkeys(traced)}:
        if (file, line) not in state.known_searches:
            state.known_searches.add((file, line))
            text = (
                f"A float from the loop at {file}:{line} depends on differentiated values only through "
                "comparisons, so its slope is 0. If it solves an equation, give it that one's derivative with "
                "nt.implicit. If it is meant to be constant, say so with nt.stop_gradient."
            )
            warnings.warn_explicit(text, RuntimeWarning, file, line, registry=_SHOWN)
