"""Lets a graph call Python for the sake of an effect, such as printing or drawing a number, exactly once and in order.

Note: numbered effects. Each effect takes a count from the one before it and hands the next count on. That orders them,
and keeps them from being pruned. A graph may run more than once for one call: when a log fills, after a failed check,
or to recompute what a gradient did not keep. So outcomes are kept by their numbers, and an effect that has happened
gives its outcome again. Effects whose order does not matter, as draws from two generators, have counts of their own.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from numtape.errors import line_of, user_site
from numtape.ir import Constant
from numtape.ops.loop import INDEX
from numtape.tape.cell import Cell
from numtape.tape.scopes import context, setting
from numtape.tape.staging import Staging
from numtape.tape.versions import Epoch

#: The stream of `callback` and `print`.
CALLBACKS = "callbacks"


class Outcome(NamedTuple):
    #: The file and the line of the user's that it comes from.
    line: tuple[str, int]
    #: Gives the result again, or raises the error.
    again: Callable[[], Any]


class Effects:
    """Those of one call."""

    def __init__(self) -> None:
        self.outcomes: defaultdict[Hashable, list[Outcome]] = defaultdict(list)
        #: By stream, what it works on during this call, and how to put that back as it was.
        self.subjects: dict[Hashable, Any] = {}
        self.undoing: list[Callable[[], Any]] = []
        #: The callbacks that compiled code has made, and that Python has yet to come to.
        self.pending: deque[Outcome] = deque()

    def hand_over(self) -> None:
        """Before Python makes the call from its start."""
        self.pending = deque(self.outcomes.pop(CALLBACKS, ()))
        while self.undoing:
            self.undoing.pop()()


def outcome_of(line: tuple[str, int], effect: Callable[[], Any]) -> Outcome:
    try:
        result = effect()
    except Exception as error:
        failure = error

        def fail() -> None:
            raise failure

        return Outcome(line, fail)
    return Outcome(line, lambda: result)


def has_pending() -> bool:
    """Whether Python is making a call again, and has yet to come to effects that the compiled code has had."""
    return context.effects is not None and bool(context.effects.pending)


def in_python(effect: Callable[[], Any]) -> Any:
    """Have an effect, unless the compiled code of this call has had it before it gave up."""
    effects = context.effects
    if effects is None or not effects.pending:
        return effect()
    if effects.pending[0].line == line_of(user_site()):
        return effects.pending.popleft().again()
    with setting("effects", None):  # as one inside a custom rule, it had no number
        return effect()


def root_of(staging: Staging) -> Staging:
    while staging.outer is not None:
        staging = staging.outer
    return staging


def counter_for(stream: Hashable, staging: Staging) -> Cell:
    """The storage with the stream's count, which every region carries."""
    if stream not in staging.counters:
        root = root_of(staging)
        zero = np.int64(0)
        counter = Cell(INDEX, zero) if root.is_body else root.nullary(Constant(zero))
        counter.born, counter.epoch = root.born if root.is_body else root.born + 1, Epoch()
        staging.counters[stream] = counter
    return staging.counters[stream]


def advance(counter: Cell, count: Cell) -> None:
    target = counter if context.staging is None else context.staging.current(counter)
    target.node, target.data = count.node, count.data
