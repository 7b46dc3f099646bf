"""Guards for what only a call can find out, such as the contents of a file: each compiled call asks again."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.capture.introspection.objects import is_equal
from numtape.capture.introspection.purity import name_of
from numtape.capture.state import state
from numtape.tape import left_to_python


def guarded_call(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """The result of a call that changes nothing."""
    if (guards := state.guards) is None:
        return function(*args, **kwargs)
    kept = [copy.copy(x) if isinstance(x, np.ndarray | list) else x for x in args]
    ask = functools.partial(_outcome, functools.partial(function, *kept, **kwargs))
    first, second = ask(), ask()
    if not _are_alike(first, second):
        raise left_to_python(f"a call of {name_of(function)}, whose result cannot be checked", "Call it outside.")
    guards.watch(object(), lambda: _are_alike(ask(), first), f"the result of {name_of(function)}")
    result = function(*args, **kwargs) if isinstance(second, _Raised) else second
    if result is first:
        guards.mark_outside(result)
        guards.pin(result)
    return result


class _Raised(tuple[type]):
    pass


def _outcome(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        return _Raised([type(error)])


def _are_alike(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is np.ndarray:
        return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()
    if type(a) is dict:
        return _are_alike(list(a.items()), list(b.items()))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_are_alike, a, b))
    return is_equal(a, b)
