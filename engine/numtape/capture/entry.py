"""Where a transform calls a function of the user's."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, compute, is_weak, mark_weak, new_array, storage_of
from numtape.capture import growing_lists
from numtape.capture.aliasing import container_aliases
from numtape.capture.aliasing.adoption import adopted_since, adoptions, discard
from numtape.capture.appends import check_rows
from numtape.capture.escapes import poison
from numtape.capture.escapes.caches import check_forgotten
from numtape.capture.escapes.failures import keep_failures, nodes_of
from numtape.capture.escapes.values import current, use
from numtape.capture.introspection.origins import enter_package, followed, python_function
from numtape.capture.operations import sparse
from numtape.capture.operations.calls import callee
from numtape.capture.state import state
from numtape.errors import unsupported
from numtape.ops.require import Require
from numtape.tape import Cell, context, tick
from numtape.tracing.containers import CONTAINERS, flatten, parts_in


def call_captured(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Call the rewritten function. No array in the result is plain if a Tensor stands for it."""
    staging = context.staging
    starts_a_body = staging is not state.staging and staging is not None and staging.is_body and not staging.carries
    before = state.staging, state.checks_passed, state.is_plain, state.caught_refusal, state.body
    if not state.depth:
        state.steered, state.searches, state.known_searches = {}, {}, set()
    state.depth, state.caught_refusal = state.depth + 1, None
    try:
        if starts_a_body:
            state.staging, state.checks_passed, state.is_plain = staging, passing_flag(), False
            if state.guards is not None:
                state.body = {id(x): x for x in parts_in((args, kwargs))}, getattr(function, "__closure__", None) or ()
        _enter_package(function)
        start, known_rows = tick(), len(state.rows)
        try:
            result = current(callee(function)(*args, **kwargs))
        finally:
            if state.orders and state.depth == 1:
                check_forgotten()
        if adoptions.by_owner:
            result = sparse.lifted(result)
        if state.rows:
            for part in parts_in(result):
                growing_lists.reading(part)
            check_rows(known_rows if starts_a_body else len(state.rows))
        if state.caught_refusal is not None:
            raise state.caught_refusal
        if state.has_poisoned:
            poison.checked([storage_of(x).data if isinstance(x, Tensor) else x for x in flatten(result)[0]])
        return _leave_body(use(result), start) if starts_a_body else result
    finally:
        state.staging, state.checks_passed, state.is_plain, state.caught_refusal, state.body = before
        leave()


def call_in_transform(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """For the body of a construct, which outside any transform is plain Python."""
    return call_captured(function, *args, **kwargs) if context.transforms else function(*args, **kwargs)


def taking_apart(value: object, names: Sequence[Any] = ()) -> None:
    """Guard the items or the attributes of `value`, which numtape's own code is about to read."""
    if (guards := state.guards) is None or not guards.is_outside(value):
        return
    parts = value if isinstance(value, CONTAINERS) else getattr(value, "__dict__", ())
    guards.mark_outside(parts)
    guards.watch_parts(parts)
    if not parts:
        for name in names:
            guards.watch_attribute(value, name)


def _enter_package(function: object) -> None:
    inner = python_function(function) or getattr(function, "__func__", None) or getattr(function, "func", function)
    enter_package(inner if isinstance(inner, FunctionType) else type(inner))


def leave() -> None:
    state.depth -= 1
    if state.depth == 0:
        followed.packages.clear()
        state.caches.clear()
        state.outlines.clear()
        state.seeded.clear()
        container_aliases.groups.by_member.clear()
        state.texts.clear()
        state.has_poisoned, context.formatted = False, None
        for adoption in list(adoptions.by_owner.values()):
            adoption.end()


def passing_flag() -> Tensor:
    return new_array(Cell(storage_of(as_tensor(True)).type, np.array(True)))


def _leave_body(result: object, start: int) -> Any:
    """The body of `scan`, say, has no way out but its result."""
    assert context.staging is not None and state.checks_passed is not None
    survivors = adopted_since(start)
    if any(adoption.is_written for adoption in survivors):
        discard(survivors)
        raise unsupported(
            f"a write inside {context.staging.name} to an array from outside it",
            "Pass the array as an argument, or return the new value.",
        )
    discard(survivors)
    leaves, structure = flatten(result)
    keep_failures(nodes_of(leaves))
    if state.checks_passed.version == 0:
        return result
    return structure.build([_checked(x, state.checks_passed) if isinstance(x, Tensor) else x for x in leaves])


def _checked(value: Tensor, checks_passed: Tensor) -> Tensor:
    return mark_weak(compute(Require(ValueError, "a check failed"), checks_passed, value), is_weak(value))
