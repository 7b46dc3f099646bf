"""Keeps code without hooks from reading the plain memory of an array that holds traced values.

That memory has no data. A library's object that holds it, such as a sparse matrix, is refused where it is used. Code
may also reach it in ways that cannot be seen, so it is filled with a NaN of numtape's own, which arithmetic hands on.
"""

import gc
from typing import Any

import numpy as np

from numtape.capture.aliasing.adoption import POISON, Adoption, adoptions
from numtape.capture.introspection.objects import attributes_of, is_constant, owner_of, parts_of
from numtape.capture.introspection.origins import Origin, is_users, origin, users_method
from numtape.capture.state import state
from numtape.errors import TraceEscapeError, message
from numtape.tape import context, left_to_python
from numtape.tracing.containers import CONTAINERS

#: How many of a library's objects, one inside the other, are looked into. A column lies so deep in a DataFrame.
_DEPTH = 5
_ORDERING = ("__lt__", "__le__", "__gt__", "__ge__")


def check_operand(value: object, depth: int = _DEPTH, *, is_inside: bool = False) -> None:
    """`value` is about to be read without hooks. They have replaced the arrays that are near its surface."""
    if isinstance(value, memoryview):
        value, is_inside = value.obj, True
    if isinstance(value, np.ndarray):
        if is_inside and is_poisoned(adoptions.by_owner.get(id(owner_of(value)))):
            raise refusal()
    elif depth and isinstance(value, CONTAINERS):
        for part in parts_of(value):
            check_operand(part, depth - 1, is_inside=is_inside)
    elif depth and _hides_arrays(value):
        for part in [x for _, x in attributes_of(value)] or gc.get_referents(value):
            check_operand(part, depth - 1, is_inside=True)


def _hides_arrays(value: object) -> bool:
    kind = type(value)
    if is_constant(value) or kind.__module__ == "builtins" or origin(kind) is Origin.NUMTAPE:
        return False
    if is_users(kind):  # its own code hands the NaN on, except through a comparison
        return any(users_method(value, name) for name in _ORDERING)
    return not isinstance(value, type) and kind.__module__ not in ("types", "argparse", "functools", "contextlib")


def is_poisoned(adoption: Adoption | None) -> bool:
    return adoption is not None and adoption.is_written


def holds_poison(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(holds_poison, value))
    if not isinstance(value, float | complex | np.inexact) and type(value) is not np.ndarray:
        return False
    array = np.asarray(value)
    if array.dtype.kind not in "fc" or not (is_nan := np.isnan(array.real)).any():
        return False
    bits = array.real[is_nan].astype(np.float32).view(np.uint32)
    return bool(np.any(bits << 1 == POISON.view(np.uint32) << 1))  # whatever its sign


def checked(result: object) -> Any:
    """What code without hooks has computed."""
    is_array = isinstance(result, np.ndarray)
    if holds_poison(result) and not (is_array and id(owner_of(result)) in adoptions.by_owner):
        raise refusal()
    return result


def refusal() -> Exception:
    what = "an array that holds traced values being read by code that numtape cannot follow, such as a library's"
    remedy = "Compute with the array itself, in NumPy. A sparse matrix or a memoryview of it cannot take traced values."
    if context.staging is not None:
        return left_to_python(what, remedy)
    error = TraceEscapeError(message(f"numtape does not support {what}.", remedy))
    state.caught_refusal = state.caught_refusal or error
    return error
