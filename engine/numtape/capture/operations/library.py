"""A call, from rewritten code, of a function that is not rewritten: NumPy's, Python's, numtape's or any other."""

from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from numtape.array.registry import entry_of
from numtape.array.tensor import Tensor
from numtape.capture.escapes.values import SIMPLE, is_tensor
from numtape.capture.introspection import purity
from numtape.capture.operations import arguments, containers, plain, tables, traced
from numtape.capture.operations.arguments import DISPATCHER, Call, is_numbas_type, writable
from numtape.capture.operations.containers import change
from numtape.capture.overrides.stand_ins import STAND_INS
from numtape.tape.scopes import context
from numtape.tracing.containers import CONTAINERS

__all__ = [
    "DISPATCHER",
    "call",
    "call_ufunc",
    "change",
    "is_numbas_type",
    "makes_from_numbers",
    "needs_no_hook",
    "writable",
]


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(function, "__self__", None)
    if type(owner) is Tensor and function.__name__ not in ("item", "tolist") and _are_simple(args, kwargs):
        return function(*args, **kwargs)
    if context.staging is None and type(owner) is ModuleType and _are_numbers(args, kwargs):
        return function(*args)
    if purity.is_inspection(function) and not (args and is_tensor(args[0])):
        return function(*args, **kwargs)
    given = Call(function, owner, *tables.for_arrays(function, args, kwargs))
    if isinstance(owner, CONTAINERS):
        return containers.call_method(given)
    if containers.only_passes_items_on(given):
        return containers.pass_items_on(given)
    given.normalize()
    lists = [(position, x) for position, x in enumerate(given.args) if type(x) is list]
    arguments.adopt_targets(given)
    given.swap_in_tensors()
    if given.has_tensors and (result := traced.run(given)) is not NotImplemented:
        return result
    result = plain.run(given)
    for position, original in lists if lists and purity.may_change_a_list(function) else ():
        if given.args[position] is not original:  # it got a copy, with other arrays in it
            original[:] = given.args[position]
    return result


# The short cuts, which most calls take.


def call_ufunc(ufunc: np.ufunc, /, *args: Any, **kwargs: Any) -> Any:
    if not kwargs and len(args) == ufunc.nin and SIMPLE.issuperset(map(type, args)):
        return ufunc(*args)
    return call(ufunc, *args, **kwargs)


def needs_no_hook(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether numtape's version of this NumPy function can take the call as it is."""
    is_ours = entry_of(function).real is not None and function not in STAND_INS
    has_tensor = Tensor in map(type, args)
    return is_ours and has_tensor and _are_simple(args, kwargs)


def makes_from_numbers(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """As `np.eye(3)` does."""
    return type(function) is FunctionType and function.__module__ == "numpy" and _are_numbers(args, kwargs)


def _are_simple(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return SIMPLE.issuperset(map(type, (*args, *kwargs.values())))


def _are_numbers(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return not kwargs and {int, float, np.float64}.issuperset(map(type, args))
