"""For the functions that behave otherwise, or check their input later, when a value is traced."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from numtape.array.convert import compute
from numtape.array.dispatch import name_of, with_numpy
from numtape.array.escape import current_cell
from numtape.array.keys import is_traced
from numtape.array.registry import F, Implementation, Slots, define, entry_with
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message
from numtape.ops.require import Require
from numtape.tape.scopes import open_scopes

_Value = TypeVar("_Value", bound=ArrayLike)


def is_tracked(value: object) -> bool:
    """Whether it is traced or differentiated."""
    return isinstance(value, Tensor) and bool(open_scopes(current_cell(value)))


def _holds(test: Callable[[object], bool], value: Any) -> bool:
    return any(_holds(test, x) for x in value) if type(value) in (list, tuple) else test(value)


def _only_if(test: Callable[[object], bool], function: Implementation, slots: Mapping[str, object]) -> Callable[[F], F]:
    """Like `implements`, but NumPy makes the call unless some argument passes the test."""

    def decorate(ours: F) -> F:
        @functools.wraps(ours)
        def either(*args: object, **options: object) -> object:
            if _holds(test, (*args, *options.values())):
                return ours(*args, **options)
            return with_numpy(function, name_of(function), args, options)

        define(entry_with(function, either, slots), function)
        return cast(F, either)

    return decorate


def piecewise_constant(function: Implementation, **slots: Unpack[Slots]) -> Callable[[F], F]:
    """Like `implements`, for a result without a derivative. NumPy computes it whenever all the data is there."""
    return _only_if(is_traced, function, {**slots, "is_piecewise_constant": True})


def when_tracked(function: Implementation, **slots: Unpack[Slots]) -> Callable[[F], F]:
    """Like `implements`, for a function that is left to NumPy unless a value is traced or differentiated."""
    return _only_if(is_tracked, function, slots)


def checked(value: _Value, condition: ArrayLike, text: str) -> _Value | Tensor:
    """`value`. Unless all of `condition` holds, it raises ValueError: at once, or if that is traced when it is used."""
    holds = np.all(condition)
    if is_traced(holds):
        return np.where(compute(Require(ValueError, text), holds, holds), value, False)
    if not holds:
        raise ValueError(message(text))
    return value
