"""Errors that only some paths meet, and that are therefore raised when the code runs."""

from collections.abc import Callable
from typing import Any

from numtape.array.convert import compute
from numtape.capture.escapes.values import is_traced
from numtape.capture.state import state
from numtape.errors import NeedsPython, Place, message, needs_python, user_site
from numtape.ops.require import Require


def check(condition: Any, error: BaseException, site: Place | None = None) -> None:
    """Raise the error unless the condition holds: now, if that is known."""
    if is_traced(condition):
        assert state.all_is_well is not None
        text = str(error) if isinstance(error, NeedsPython) else message(str(error), site=site or user_site())
        op = Require(type(error), text)
        state.all_is_well[...] = compute(op, condition, state.all_is_well)
    elif not condition:
        raise error


def if_bound(is_bound: Any, name: str) -> Callable[[Any], Any]:
    """Comes before the read of a variable that only some paths bind, and gives the function that takes its value."""
    if is_bound is not True:
        text = f"cannot access local variable {name!r} where it is not associated with a value"
        check(is_bound, UnboundLocalError(text))
    return lambda value: value


def check_bound(is_bound: Any, name: str) -> None:
    """For a place that only some paths bind, and whose reads cannot be checked one by one."""
    if is_traced(is_bound):
        check(is_bound, needs_python(f"leaving {name} unbound on this path", "Give it a value before."))


def if_captured(is_bound: Any, name: str) -> Callable[[Any], Any]:
    """As `if_bound`, before the use of a nested function that may read the variable."""
    check_bound(is_bound, name)
    return lambda function: function
