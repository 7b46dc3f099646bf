"""For the functions that behave otherwise, or check their input later, when a value is traced."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from numtape.array.convert import compute
from numtape.array.dispatch import implements, name_of, with_numpy
from numtape.array.keys import is_traced
from numtape.array.registry import Slots
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ops.require import Require
from numtape.tape.scopes import context, open_scopes


def _is_tracked(value: Any) -> bool:
    if not isinstance(value, Tensor):
        return False
    cell = value._cell()
    return bool(open_scopes(cell if context.staging is None else context.staging.current(cell)))


def _holds(test: Callable[[Any], bool], value: Any) -> bool:
    return any(_holds(test, x) for x in value) if type(value) in (list, tuple) else test(value)


def _only_if(
    test: Callable[[Any], bool], function: Any, **slots: Unpack[Slots]
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(ours: Callable[..., Any]) -> Callable[..., Any]:
        @implements(function, **slots)
        @functools.wraps(ours)
        def either(*args: Any, **options: Any) -> Any:
            if _holds(test, (*args, *options.values())):
                return ours(*args, **options)
            return with_numpy(function, name_of(function), args, options)

        return either

    return register


#: Like `implements`, for a result without a derivative. NumPy computes it whenever all the data is there.
when_traced = functools.partial(_only_if, is_traced)

#: Like `implements`, for a function that is left to NumPy unless a value is traced or differentiated.
when_tracked = functools.partial(_only_if, _is_tracked)


def checked(value: Any, condition: Any, text: str) -> Any:
    """`value`. Unless all of `condition` holds, it raises ValueError: at once, or if that is traced when it is used."""
    holds = np.all(condition)
    if is_traced(holds):
        return np.where(compute(Require(ValueError, text), holds, holds), value, False)
    if not holds:
        raise ValueError(message(text))
    return value
