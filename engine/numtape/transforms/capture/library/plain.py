"""A call of the function itself, which gets plain data wherever no dependence is lost by that."""

from types import FunctionType, MethodType
from typing import Any

import numpy as np

from numtape.transforms.capture import purity
from numtape.transforms.capture.concrete import plain_if_possible
from numtape.transforms.capture.effects import made, refuse
from numtape.transforms.capture.library.given import Call
from numtape.transforms.capture.origins import Origin, origin
from numtape.transforms.capture.randomness import refuse_a_draw
from numtape.transforms.capture.state import state
from numtape.transforms.capture.unseen import consume
from numtape.transforms.capture.values import use

#: They make a new object, which the body of a loop may then change. So does every class.
_MAKERS = (sorted, iter)
#: Their functions take a Tensor as they take any object.
_GENERIC_MODULES = ("builtins", "copy", "_operator", "types")


def run(call: Call) -> Any:
    function = call.function
    if _is_numtapes(function):
        call.convert(lambda x: x if callable(x) else use(x))  # a transform captures a function by itself
        return made(call.run())
    refuse_a_draw(function, call.values)
    if state.attempt is not None and not purity.is_pure(function, call.kwargs):
        refuse(f"calls {purity.name_of(function)}")
    consume([call.owner, None if isinstance(function, type) else function])
    call.convert(use)
    if call.has_tensors and (getattr(function, "__module__", None) not in _GENERIC_MODULES or function is range):
        call.convert(plain_if_possible)
    _initialize_memory(call)
    return noted(call, call.run())


def _is_numtapes(function: Any) -> bool:
    inner = function.__func__ if isinstance(function, MethodType) else function
    return origin(inner if isinstance(inner, FunctionType | type) else type(inner)) is Origin.NUMTAPE


def _initialize_memory(call: Call) -> None:
    """What memory happened to hold must not become a constant of a graph."""
    is_empty = call.function is np.ndarray and len(call.args) <= 2 and call.kwargs.keys() <= {"shape", "dtype", "order"}
    if is_empty or call.function is np.empty:
        call.function = np.zeros
    elif call.function is np.empty_like:
        call.function = np.zeros_like


def noted(call: Call, result: Any) -> Any:
    if state.attempt is None:
        return result
    is_new = (
        isinstance(call.function, type) or call.is_one_of(_MAKERS) or purity.name_of(call.function).endswith("copy")
    )
    return made(result) if is_new else result
