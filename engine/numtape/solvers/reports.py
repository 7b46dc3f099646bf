"""How a native solver takes SciPy's arguments, and tells what SciPy would."""

import warnings
from typing import Any

from numtape.array import as_tensor
from numtape.array.escape import is_traced
from numtape.capture.escapes.failures import check
from numtape.capture.state import state
from numtape.errors import line_of, message, needs_python, unsupported, user_site
from numtape.tape import context


def real(value: Any) -> Any:
    return as_tensor(value).astype(float)[()]


def plain_number(value: Any) -> Any:
    """A Python int or bool, unless it is traced."""
    return value if is_traced(value) else as_tensor(value).item()


def require(condition: Any, text: str) -> None:
    check(condition, ValueError(message(text)))


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn_explicit(text, category, *line_of(user_site()))


def has_succeeded(is_right: Any) -> Any:
    """Compiled code leaves a failure to Python, which can report it. One lane of `vmap` cannot go there alone."""
    if is_traced(is_right) and context.staging is not None and state.can_fall_back and not context.staging.is_mapped:
        check(is_right, needs_python("the report of a solver that has failed"))
        return True
    return plain_number(is_right)


class Report(dict[str, Any]):
    """The part of a solver's `infodict` that numtape's version has."""

    def __init__(self, name: str, **entries: Any) -> None:
        super().__init__(entries)
        self._name = name

    def __missing__(self, key: str) -> Any:
        raise unsupported(f"the {key!r} of {self._name} with traced values", f"It has {', '.join(self)}.")
