"""`for` and `while` in a traced function: native if the body can be traced once, and otherwise Python's own."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from types import CellType, FunctionType
from typing import Any

from numtape.array.integers import limits
from numtape.capture import growing_lists
from numtape.capture.effects import SideEffect
from numtape.capture.escapes.values import is_traced
from numtape.capture.flow.bodies import Names, Variables, reason_for
from numtape.capture.flow.branches import either_way
from numtape.capture.flow.logic import negation
from numtape.capture.flow.native import NativeLoop, NothingTraced, Steps
from numtape.capture.flow.sequences import Indexed, sequence_of
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.locations import variable
from numtape.capture.introspection.objects import cells_of
from numtape.capture.operations.operators import elements, truth
from numtape.capture.paths import TraceAgain
from numtape.capture.state import state
from numtape.errors import Error, line_of, unsupported, user_site
from numtape.tape import context
from numtape.tracing.regions import ENDLESS

Step = Callable[[Any], None]

#: A loop of no more steps, such as one over x, y and z, is better unrolled.
_FEW_STEPS = 3
#: How many first steps may run as Python, for the variables to take the types that they then keep.
_PEELED = 2
#: A loop that adds more nodes than this to a trace keeps the user waiting.
_MANY_NODES = 100_000


def _report(outcome: str) -> None:
    """Say, for `explain`, what became of the loop at the user's present line."""
    if state.loops is not None:
        state.loops[user_site()] = outcome


class Unrolling:
    """The context of each step."""

    def __init__(self, why: Exception | str) -> None:
        self.cause = why if isinstance(why, Exception) and not isinstance(why, NothingTraced) else None
        self._is_plain, self._was_plain = state.is_plain or isinstance(why, NothingTraced), state.is_plain
        self._reason = why if isinstance(why, str) else reason_for(why)
        self._start = _trace_size()
        _report(
            "run while tracing, since it touches no traced value"
            if self._is_plain
            else f"unrolled, since {self._reason}"
        )

    def __enter__(self) -> None:
        state.is_plain = self._is_plain

    def __exit__(self, kind: object, *_: object) -> None:
        state.is_plain = self._was_plain
        if kind is None and not state.has_warned and _trace_size() - self._start > _MANY_NODES:
            state.has_warned = True
            text = (
                f"jit is unrolling this loop into more than {_MANY_NODES:,} operations, which is slow to compile, "
                f"since {self._reason}. A loop over a range that keeps its values in arrays is traced only once."
            )
            warnings.warn_explicit(text, RuntimeWarning, *line_of(user_site()))


def _trace_size() -> int:
    return 0 if context.staging is None else len(context.staging.nodes)


def for_loop(iterable: object, names: Names, body: FunctionType) -> None:
    run_loop(iterable, body, Variables.of(names, body))


def run_loop(iterable: object, body: Step, variables: Variables) -> None:
    if (sequence := sequence_of(iterable)) is not None:
        return _counted(sequence, 0, body, variables)
    # After a traced `break` it is run to its end, unless it may have effects and the trace can decide instead.
    is_finite = isinstance(iterable, Sized | zip | enumerate | reversed)
    if state.deciding() and _runs_code(iterable):
        is_finite = False
    unrolling = Unrolling(f"it runs over a {type(iterable).__name__}")
    return _in_python(elements(iterable), body, variables, unrolling, is_finite=is_finite)


def _runs_code(iterable: object) -> bool:
    if isinstance(iterable, zip | enumerate):
        return any(_runs_code(x) for x in iterable.__reduce__()[1] if isinstance(x, Iterator))
    return isinstance(iterable, Iterator) and not hasattr(iterable, "__length_hint__")


def _counted(sequence: Indexed, first: int, body: Step, variables: Variables) -> None:
    """The steps from this position on."""
    stop, left = variables.stop, sequence.length - first if first else sequence.length
    go_on = None if stop is None else lambda: negation(stop.get())
    steps = Steps(left, lambda counter: body(sequence.at(counter + first if first else counter)), go_on)

    def peeled() -> None:
        body(sequence.at(first))
        rest = functools.partial(_counted, sequence, first + 1, body, variables)
        either_way(stop is not None and stop.get(), variables.at_the_end(), _nothing, rest)

    can_peel = first < _PEELED and not sequence.may_grow
    if is_traced(left):
        return _insisting(steps, variables, peeled, can_peel=can_peel)
    outcome: Exception | str = f"it has at most {_FEW_STEPS} steps"
    if left > _FEW_STEPS and _may_try():
        if (failure := attempt_loop(steps, variables)) is None:
            return None
        if can_peel and (_may_pass(failure) or (stop is not None and isinstance(failure, SideEffect))):
            return peeled()
        outcome = failure
    items = elements(sequence.python()) if sequence.may_grow else map(sequence.at, range(first, sequence.length))
    return _in_python(items, body, variables, Unrolling(outcome), is_finite=bool(sequence.length < ENDLESS))


def _in_python(
    items: Iterable[Any], body: Step, variables: Variables, unrolling: Unrolling, *, is_finite: bool
) -> None:
    stopped: Any = False
    for item in items:
        growing_lists.check_item(item)
        if stopped is not False and not is_finite:
            raise unrolling.cause or unsupported(
                "leaving a loop over an iterator on a traced condition", "Loop over a range or an array instead."
            )
        with unrolling:  # after a traced `break`, each further step is a branch
            either_way(stopped, variables, _nothing, functools.partial(body, item))
        stopped = variables.stop is not None and truth(variables.stop.get())
        if is_traced(stopped) and not is_finite and (path := state.deciding()):
            stopped = path.is_true(stopped, "it ends a loop that Python runs")
        if stopped is True:
            break


def while_loop(names: Names, test: FunctionType, body: FunctionType) -> None:
    variables = Variables.of(names, test, body)
    stop, cells = variables.stop, cells_of(test)
    named = [variable(name, cells[name]) for name in mentions(test.__code__).assigned if name in cells]  # by `:=`

    def go_on() -> Any:
        if stop is None:
            return truth(test())
        result = variable(".result", CellType(False))
        either_way(stop.get(), Variables.carrying(result, *named), _nothing, lambda: result.set(truth(test())))
        return result.get()

    _while(go_on, 0, body, variables)


def _while(go_on: Callable[[], Any], first: int, body: Callable[[], None], variables: Variables) -> None:
    """The steps from the one with this number on."""

    def peeled() -> None:
        body()
        _while(go_on, step + 1, body, variables)

    unrolling, step = None, first
    while (enters := go_on()) is not False:
        steps = Steps(None, lambda _: body(), go_on, enters)
        if enters is not True:
            return _insisting(steps, variables, peeled, can_peel=step < _PEELED)
        if unrolling is None and _may_try():
            if (failure := attempt_loop(steps, variables)) is None:
                return None
            if step >= _PEELED or not _may_pass(failure):
                unrolling = Unrolling(failure)
        with unrolling or contextlib.nullcontext():
            body()
        step += 1
    return None


def _nothing() -> None:
    pass


def _may_pass(failure: Exception) -> bool:
    """Whether the loop may yet be native, once Python has run a step."""
    return failure.is_guarded if isinstance(failure, SideEffect) else not isinstance(failure, NothingTraced)


def _may_try() -> bool:
    return context.staging is not None and not state.is_plain


def attempt_loop(steps: Steps, variables: Variables, *, can_be_plain: bool = True) -> Exception | None:
    """Make the loop native, or give the reason why not. A mistake of the user's will be met again in Python."""
    loop = NativeLoop(steps, variables, can_be_plain=can_be_plain)
    try:
        loop.run()
    except Exception as error:
        if loop.is_committed or isinstance(error, TraceAgain):
            raise
        return error.with_traceback(None) if can_be_plain else error
    _report("native")
    return None


def _insisting(steps: Steps, variables: Variables, peeled: Callable[[], None], *, can_peel: bool) -> None:
    """Python can run a loop whose length is traced only step by step, each under the condition that there is one."""
    if (error := attempt_loop(steps, variables, can_be_plain=False)) is None:
        return None
    has_a_step: Any = steps.enters if steps.length is None else limits(steps.length)[0] > 0 or steps.length > 0
    if can_peel and _may_pass(error):
        del error  # its frames hold on to the arrays of the failed attempt
        return either_way(has_a_step, variables.at_the_end(), peeled, _nothing)
    if path := state.deciding():
        _report(f"unrolled, since {(reason := reason_for(error))}")
        del error
        return peeled() if has_a_step is True or path.is_true(has_a_step, reason) else None
    if not isinstance(error, Error):
        error.add_note("numtape met this while it traced one step of a loop whose length is traced.")
    raise error
