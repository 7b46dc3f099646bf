"""`for` and `while` in a traced function: native if the body can be traced once, and otherwise Python's own."""

import contextlib
import functools
from collections.abc import Iterator, Sized
from types import FunctionType
from typing import Any

from numtape.errors import Error, unsupported, user_site
from numtape.tape.scopes import context
from numtape.transforms.capture.effects import SideEffect
from numtape.transforms.capture.flow.branches import traced_branch
from numtape.transforms.capture.flow.logic import both, negation
from numtape.transforms.capture.flow.native import NativeLoop, Plain, Steps
from numtape.transforms.capture.flow.region import Variables, truth
from numtape.transforms.capture.flow.sequences import ENDLESS, Sequence, sequence_of
from numtape.transforms.capture.operations import elements
from numtape.transforms.capture.state import state
from numtape.transforms.capture.values import is_traced

#: A loop of no more steps, such as one over x, y and z, is better unrolled.
_FEW_STEPS = 3
#: How many first steps may run as Python, for the variables to take the types that they then keep.
_PEELED = 2


def for_loop(iterable: Any, names: tuple[tuple[str, ...], ...], body: FunctionType) -> None:
    variables, sequence = Variables(names, body), sequence_of(iterable)
    if sequence is not None:
        return _counted(sequence, 0, body, variables)
    _note(f"unrolled, since it runs over a {type(iterable).__name__}")
    is_finite = isinstance(iterable, Sized | zip | enumerate | reversed)
    return _in_python(iter(elements(iterable)), body, variables, is_finite=is_finite)


def _counted(sequence: Sequence, first: int, body: FunctionType, variables: Variables) -> None:
    """The steps from this position on."""
    stop, left = variables.stop, sequence.length - first if first else sequence.length
    go_on = None if stop is None else lambda: negation(stop.get())
    steps = Steps(left, lambda counter: body(sequence.at(counter + first if first else counter)), go_on)
    if is_traced(left):
        return _insisting(steps, variables)
    outcome = None
    if left > _FEW_STEPS and _may_try():
        if (outcome := _attempt(steps, variables)) is None:
            return None
        if first < _PEELED and not isinstance(outcome, Plain | SideEffect):
            body(sequence.at(first))
            rest = functools.partial(_counted, sequence, first + 1, body, variables)
            if stop is None or (stopped := truth(stop.get())) is False:
                return rest()
            return None if stopped is True else traced_branch(stopped, variables, _nothing, rest)
    _note_unrolled(outcome)
    with _after(outcome):
        items = map(sequence.at, range(first, sequence.length))
        return _in_python(items, body, variables, is_finite=sequence.length < ENDLESS, cause=outcome)


def _in_python(
    items: Iterator[Any], body: FunctionType, variables: Variables, *, is_finite: bool, cause: Exception | None = None
) -> None:
    stopped: Any = False
    for item in items:
        if stopped is False:
            body(item)
        elif is_finite:  # each further step is a branch
            traced_branch(stopped, variables, _nothing, functools.partial(body, item))
        else:
            raise cause or unsupported(
                "leaving a loop over an iterator on a traced condition", "Loop over a range or an array instead."
            )
        if variables.stop is not None and (stopped := truth(variables.stop.get())) is True:
            break


def while_loop(names: tuple[tuple[str, ...], ...], test: FunctionType, body: FunctionType) -> None:
    variables = Variables(names, test, body)
    stop = variables.stop

    def go_on() -> Any:
        return truth(test()) if stop is None else both(negation(stop.get()), lambda: truth(test()))

    outcome: Exception | None = None
    step = 0
    while (enters := go_on()) is not False:
        steps = Steps(None, lambda _: body(), go_on, enters)
        if enters is not True:
            return _insisting(steps, variables)
        if step <= _PEELED and not isinstance(outcome, Plain | SideEffect) and _may_try():
            if (outcome := _attempt(steps, variables)) is None:
                return None
            _note_unrolled(outcome)
        with _after(outcome):
            body()
        step += 1
    return None


def _nothing() -> None:
    pass


def _may_try() -> bool:
    return context.staging is not None and not state.is_plain


def _attempt(steps: Steps, variables: Variables) -> Exception | None:
    """Make the loop native, or give the reason why not. A mistake of the user's will be met again in Python."""
    loop = NativeLoop(steps, variables)
    try:
        loop.run()
    except Exception as error:
        if loop.is_committed:
            raise
        return error.with_traceback(None)
    _note("native")
    return None


def _insisting(steps: Steps, variables: Variables) -> None:
    """Python cannot run a loop whose length is traced."""
    try:
        NativeLoop(steps, variables, can_be_plain=False).run()
    except Exception as error:
        if not isinstance(error, Error):
            error.add_note("numtape met this while it traced one step of a loop whose length is traced.")
        raise
    _note("native")


@contextlib.contextmanager
def _after(outcome: Exception | None) -> Iterator[None]:
    before, state.is_plain = state.is_plain, state.is_plain or isinstance(outcome, Plain)
    try:
        yield
    finally:
        state.is_plain = before


def _note_unrolled(outcome: Exception | None) -> None:
    if isinstance(outcome, Plain) or state.is_plain:
        _note("run while tracing, since it touches no traced value")
    elif outcome is None:
        _note(f"unrolled, since it has at most {_FEW_STEPS} steps")
    else:
        _note(f"unrolled, since {getattr(outcome, 'reason', None) or _headline(outcome)}")


def _headline(error: Exception) -> str:
    return " ".join(line.strip() for line in f"tracing a step raised {type(error).__name__}: {error}".split("\n")[:2])


def _note(outcome: str) -> None:
    if state.loops is not None:
        state.loops[user_site()] = outcome
