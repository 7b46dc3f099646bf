"""A call of the function itself, which gets plain data wherever no dependence is lost by that."""

import contextlib
import ctypes
import struct
from collections import UserDict
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from numtape.array.escape import OWN_RULE
from numtape.capture.aliasing.adoption import is_tracked
from numtape.capture.effects import is_outside, made, refuse
from numtape.capture.escapes import poison, texts
from numtape.capture.escapes.caches import looking_up
from numtape.capture.escapes.concrete import plain_if_possible
from numtape.capture.escapes.opaque_guards import consume
from numtape.capture.escapes.queries import asked
from numtape.capture.escapes.values import holds, use
from numtape.capture.introspection import purity
from numtape.capture.introspection.origins import Origin, origin
from numtape.capture.introspection.purity import Kind
from numtape.capture.introspection.randomness import refuse_a_draw, refusing_draws
from numtape.capture.operations.arguments import Call
from numtape.capture.state import state
from numtape.errors import Error, UnsupportedTypeError, message
from numtape.tape.scopes import context, left_to_python

#: They make a new object, which the body of a loop may then change. So does every class.
_MAKERS = (sorted, iter)
#: Their functions take a Tensor as they take any object.
_GENERIC_MODULES = ("builtins", "copy", "_operator", "types")
#: Some of their pure-looking functions draw from the global generators.
_MAY_DRAW = ("scipy", "pandas", "sklearn", "xarray")


def run(call: Call) -> Any:
    function = call.function
    if _is_numtapes(function):
        call.convert(lambda x: x if callable(x) else use(x))  # a transform captures a function by itself
        return made(call.run())
    kind = Kind.PURE if context.staging is None else _checked_kind(call)
    if kind is not Kind.READS:
        consume([call.owner, None if isinstance(function, type) else function, *call.values])
    if (
        call.owner is not None
        and call.args
        and isinstance(call.owner, UserDict)
        and purity.name_of(function) in ("get", "setdefault")
    ):
        looking_up(call.owner, call.args[0])
    if state.adoptions:
        poison.check_operand(function if call.owner is None else call.owner)
    call.convert(use)
    is_generic = getattr(function, "__module__", None) in _GENERIC_MODULES or purity.may_change_a_list(function)
    if call.has_tensors and (not is_generic or function is range):
        call.convert(plain_if_possible)
    _initialize_memory(call)
    try:
        result = _result(call, kind)
    except (TypeError, struct.error, ctypes.ArgumentError) as error:
        if isinstance(error, Error) or not _was_handed_a_tensor(call):
            raise
        what = f"{purity.name_of(function)} cannot take a value that numtape is tracking ({error})."
        state.swallowed = state.swallowed or UnsupportedTypeError(message(what, OWN_RULE))
        raise UnsupportedTypeError(message(what, OWN_RULE)) from error
    if state.has_poisoned:
        poison.checked(result)
    return noted(call, texts.after_call(function, result, call.owner, call.values))


def _checked_kind(call: Call) -> Kind:
    """Raises, before the call is made, if the trace could not stand for it."""
    function, name = call.function, purity.name_of(call.function)
    refuse_a_draw(function, call.args, call.kwargs)
    kind = purity.kind_of(function, call.args, call.kwargs)
    if kind is Kind.CHANGES or kind is Kind.UNKNOWN:
        refuse(f"calls {name}")
    if state.outside is None:
        return kind
    receiver = purity.receiver_of(function)
    if kind is Kind.CHANGES and any(map(is_outside, call.values if receiver is None else [receiver])):
        raise left_to_python(f"a call of {name}, which changes an object from outside", "Call it outside jit.")
    if kind is Kind.UNKNOWN:
        raise left_to_python(f"a call of {name}, which may read or change anything", "Call it outside jit.")
    return kind


def _result(call: Call, kind: Kind) -> Any:
    if state.outside is None:
        return call.run()
    may_draw = purity.module_of(call.function).startswith(_MAY_DRAW)
    with refusing_draws(call.function) if may_draw else contextlib.nullcontext():
        return asked(call.function, *call.args, **call.kwargs) if kind is Kind.READS else call.run()


def _was_handed_a_tensor(call: Call) -> bool:
    """Python's own functions raise for a Tensor what they would for an array."""
    is_generic = getattr(call.function, "__module__", None) in (*_GENERIC_MODULES, "itertools", "_functools")
    is_pythons = is_generic or isinstance(call.owner, str | bytes)
    return not is_pythons and holds(call.values, is_tracked)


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
    if state.attempt is None and state.body is None:
        return result
    is_new = (
        isinstance(call.function, type) or call.is_one_of(_MAKERS) or purity.name_of(call.function).endswith("copy")
    )
    return made(result) if is_new else result
