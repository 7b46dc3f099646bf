"""Where a transform calls a function of the user's."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, compute, new_array
from numtape.array.tensor import Tensor
from numtape.errors import Place, unsupported
from numtape.ir import Array
from numtape.ops.require import Require
from numtape.tape.cell import Cell, tick
from numtape.tape.scopes import context
from numtape.transforms.capture.adoption import adopted_since, discard, reals
from numtape.transforms.capture.calls import callee
from numtape.transforms.capture.concrete import data_of
from numtape.transforms.capture.histories import check_item
from numtape.transforms.capture.origins import enter_package, python_function
from numtape.transforms.capture.outside import CONTAINERS, Guard, Outside
from numtape.transforms.capture.state import state
from numtape.transforms.capture.stores import Stores
from numtape.transforms.capture.unseen import consume_imports
from numtape.transforms.capture.values import beside_traced, current, use
from numtape.transforms.structure import flatten


def call_captured(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the rewritten function. No array in the result is plain if a Tensor stands for it."""
    staging = context.staging
    starts_a_body = staging is not state.staging and staging is not None and staging.is_body and not staging.carries
    before = state.staging, state.all_is_well, state.is_plain, state.swallowed
    state.depth, state.swallowed = state.depth + 1, None
    try:
        if starts_a_body:
            state.staging, state.all_is_well, state.is_plain = staging, _true(), False
        _enter_package(function)
        start = tick()
        result = current(callee(function)(*args, **kwargs))
        if state.swallowed is not None:
            raise state.swallowed
        return _leave_body(use(result), start) if starts_a_body else result
    finally:
        state.staging, state.all_is_well, state.is_plain, state.swallowed = before
        _leave()


def call_in_transform(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For the body of a construct, which outside any transform is plain Python."""
    return call_captured(function, *args, **kwargs) if context.transforms else function(*args, **kwargs)


def taking_apart(value: Any, names: Sequence[Any] = ()) -> None:
    """Guard the items or the attributes of `value`, which numtape's own code is about to read."""
    if (outside := state.outside) is None or not outside.has(value):
        return
    parts = value if isinstance(value, CONTAINERS) else getattr(value, "__dict__", ())
    outside.note(parts)
    outside.watch_parts(parts)
    for name in () if parts else names:
        outside.watch_attribute(value, name)


def _enter_package(function: Any) -> None:
    inner = python_function(function) or getattr(function, "__func__", None) or getattr(function, "func", function)
    enter_package(inner if isinstance(inner, type(_true)) else type(inner))


def _leave() -> None:
    state.depth -= 1
    if state.depth == 0:
        state.packages.clear()
        state.caches.clear()
        state.twins.clear()
        for adoption in list(state.adoptions.values()):
            adoption.end()


def _true() -> Tensor:
    return new_array(Cell(as_tensor(True)._storage.type, np.array(True)))


def _leave_body(result: Any, start: int) -> Any:
    """The body of `scan`, say, has no way out but its result."""
    assert context.staging is not None and state.all_is_well is not None
    survivors = adopted_since(start)
    if any(adoption.is_written for adoption in survivors):
        discard(survivors)
        raise unsupported(
            f"a write inside {context.staging.name} to an array from outside it",
            "Pass the array as an argument, or return the new value.",
        )
    discard(survivors)
    if state.all_is_well.version == 0:
        return result
    leaves, structure = flatten(result)
    return structure.build([_checked(x, state.all_is_well) if isinstance(x, Tensor) else x for x in leaves])


def _checked(value: Tensor, all_is_well: Tensor) -> Tensor:
    checked = compute(Require(ValueError, "a check failed"), all_is_well, value)
    checked._weak = value._weak
    return checked


class Watch:
    """What a whole trace turned out to depend on, and to do, beyond its arguments and results."""

    def __init__(self) -> None:
        self.guards: tuple[Guard, ...] = ()
        #: The arrays from outside that it wrote, each with the Tensor that has its final value.
        self.written: list[tuple[Array, Tensor]] = []
        #: Values that must be computed for the sake of the errors that they may raise.
        self.checks: list[Tensor] = []
        self.loops: dict[Place, str] = {}
        self.stores = Stores()

    def result(self, leaf: Any) -> Any:
        """An array from outside that the function returns is read at each call too."""
        check_item(leaf)
        return beside_traced(leaf)


@contextlib.contextmanager
def watching(roots: Sequence[Any]) -> Iterator[Watch]:
    """Around the call that `jit` traces. The `roots` are the function and the arguments that are not arrays."""
    watch, outside, before = Watch(), Outside(), dict(vars(state))
    assert context.staging is not None
    outside.note(list(roots))
    context.staging.data_of = data_of
    vars(state).update(adoptions={}, packages={}, twins={}, caches={}, guarded_effects={})
    vars(state).update(has_warned=False, depth=1, attempt=None, is_plain=False)
    state.outside, state.staging, state.all_is_well, state.loops = outside, context.staging, _true(), watch.loops
    try:
        try:
            yield watch
        finally:
            watch.stores.take_back(outside, context.staging)
        consume_imports(outside)
        for adoption in list(state.adoptions.values()):
            context.staging.current(adoption.storage)
            if adoption.is_outside and adoption.is_written:
                watch.written.append((reals(adoption.owner()), Tensor(adoption.storage)))
                outside.pin_all()  # another array may share memory with this one
        watch.checks = [state.all_is_well] if state.all_is_well.version else []
    finally:
        _leave()
        watch.guards = outside.guards
        vars(state).clear()
        vars(state).update(before)
