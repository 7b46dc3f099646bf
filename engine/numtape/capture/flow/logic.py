"""The expressions that branch, or that would silently take a traced value for an object like any other."""

import operator
from collections.abc import Callable, Mapping
from types import CellType
from typing import Any

import numpy as np

from numtape.array import Tensor, python_kind
from numtape.capture import growing_lists
from numtape.capture.aliasing import argument_copies, array_aliases
from numtape.capture.aliasing.argument_copies import copies
from numtape.capture.effects import is_outside
from numtape.capture.escapes.caches import looking_up
from numtape.capture.escapes.opaque_calls import Opaque, refuse_proxy
from numtape.capture.escapes.queries import guarded_call
from numtape.capture.escapes.values import current, is_traced, python_number, use, use_key, watch_item
from numtape.capture.flow.bodies import Variables
from numtape.capture.flow.branches import traced_branch
from numtape.capture.flow.carries import is_mutable_array
from numtape.capture.introspection.locations import variable
from numtape.capture.introspection.purity import has_hidden_state
from numtape.capture.operations.calls import special_method
from numtape.capture.operations.operators import Operator, binary, truth
from numtape.capture.state import state
from numtape.tape import context


def choose(test: object, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if type(test := truth(test)) is bool:
        return if_true() if test else if_false()
    result = variable(".result", CellType())
    traced_branch(test, Variables.carrying(result), lambda: result.set(if_true()), lambda: result.set(if_false()))
    return result.get()


def both(first: object, second: Callable[[], Any]) -> Any:
    return choose(first, second, lambda: first)


def either(first: object, second: Callable[[], Any]) -> Any:
    return choose(first, lambda: first, second)


def negation(value: object) -> Any:
    return not value if type(value := truth(value)) is bool else ~value


def chained(left: object, *links: tuple[Operator, Callable[[], Any]]) -> Any:
    """`a < b < c`."""
    (op, operand), *rest = links
    right = operand()
    result = binary(op, left, right)
    return both(result, lambda: chained(right, *rest)) if rest else result


def is_in(value: Any, container: object) -> Any:
    if method := special_method(container, "__contains__", value):
        return truth(method(value))
    looking_up(container, value)
    if isinstance(container, dict) and not is_traced(value):
        watch_item(container, use_key(value))
        return value in container
    if isinstance(container, Mapping) and is_outside(container) and has_hidden_state(container):
        return guarded_call(operator.contains, container, use(value))
    container = use(container)
    is_numeric = isinstance(container, np.ndarray) or is_traced(container)
    is_numeric |= isinstance(container, list | tuple | range) and all(type(x) in (int, float) for x in container)
    if is_numeric and (is_traced(value) or is_traced(container)) and np.ndim(value) == 0:
        return python_number(np.any(value == (container if is_traced(container) else np.asarray(container))), bool)
    return use(value) in container


def is_not_in(value: object, container: object) -> Any:
    return negation(is_in(value, container))


def is_same(a: object, b: object) -> Any:
    """`is`. A flag that a loop carries is still True or False, and an array may be the one that it started as."""
    if state.guards is not None and isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        state.guards.pin(a, b)
    flags = [type(x) is bool or python_kind(x) == "b" for x in (a, b)]
    if all(flags):
        return truth(a == b)
    if a is b or a is None or b is None:
        return a is b
    growing_lists.asking_identity(a, b)
    if copies.by_copy and argument_copies.are_identical(a, b):
        return True
    if not (is_mutable_array(a) and is_mutable_array(b)):
        return False
    a, b = current(a), current(b)
    may_be_linked = context.staging is not None and isinstance(a, Tensor) and isinstance(b, Tensor)
    return a is b or (may_be_linked and truth(array_aliases.identity_flag(a, b)))


def is_not_same(a: object, b: object) -> Any:
    return negation(is_same(a, b))


def matching(subject: Any) -> Any:
    """The subject of `match`, whose patterns ask for the class of a Python number."""
    if type(subject) is Opaque:
        refuse_proxy(subject)
    if python_kind(subject):
        return {"b": bool, "i": operator.index}.get(subject.dtype.kind, lambda x: x)(subject)
    return use(subject)
