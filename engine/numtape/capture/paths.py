"""Specialisation: where a trace cannot stage a choice, it takes the path of the arguments at hand.

Each such decision leaves a check in the graph. A call that fails one has changed nothing, and gets another trace.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from numtape.array import Scalar, Tensor, cell_of, compute
from numtape.errors import NeedsPython, Place, message, user_site
from numtape.ir import Array, Graph, Node
from numtape.ops.require import Require
from numtape.tape import Cell, Staging, context, setting
from numtape.tape.examples import NoExample, example_of

#: For one line of the user's. With more, as in a long loop, nearly every call would have a path of its own.
MOST_DECISIONS = 32


class Diverged(NeedsPython):
    """The arguments of this call take another path than the one that was compiled."""


class TraceAgain(NeedsPython):
    """The trace has learnt something too late. It is among the `Hints` now."""


@dataclass
class Hints:
    """What earlier tries at tracing one call have shown."""

    #: A decision was so close that compiled code, which rounds its sums otherwise, made it the other way.
    is_exact: bool = False
    #: Something needs the shape of an array whose length is traced.
    fixes_lengths: bool = False
    #: A slice such as `x[i : i + 3]` has reached past an end, and so has no constant length.
    clips_slices: bool = False
    #: A loop or a branch has an effect, which must wait for the checks that come before it.
    has_inner_effects: bool = False
    #: The call fails, and which error comes first shows only if its loops run as they are written.
    keeps_loops: bool = False
    #: The logs of a loop without a bound have outgrown the budget.
    checkpoints_open_loops: bool = False
    #: The lines whose `append` must reach the list itself.
    python_appends: set[Place] = field(default_factory=set)
    #: For a line that appends an unknown number of times, and which of its lists it is, how many items to expect.
    capacities: dict[tuple[Place, int], int] = field(default_factory=dict)


class Decision(NamedTuple):
    site: Place
    #: What was assumed, for people.
    assumption: str
    holds: Node


class Path:
    """The decisions of one trace."""

    def __init__(self, hints: Hints) -> None:
        self.hints = hints
        self.decisions: list[Decision] = []
        #: False if the arguments met an error on the way to a decision. Nothing can then tell where others would go.
        self.is_known = True
        #: It gives whether each decision holds, from the trace's inputs and then the `captured` storages.
        self.graph: Graph | None = None
        self.captured: list[Cell] = []
        self._counts: Counter[Place] = Counter()
        self._values: dict[Node, Array] = {}

    def begin(self, staging: Staging, checks_passed: Tensor) -> None:
        self._staging, self._checks_passed = staging, checks_passed
        staging.decide, staging.fixes_lengths = self.value_of, self.hints.fixes_lengths
        staging.clips_slices = self.hints.clips_slices

    def end(self) -> None:
        whole = self._staging.graph([])
        if self.decisions:
            self.graph = Graph(whole.inputs, whole.nodes, [x.holds for x in self.decisions])
            self.captured = list(self._staging.captured)
        del self._staging, self._checks_passed, self._values

    def can_decide(self) -> bool:
        """Not inside a loop or a branch that is being staged, whose values are not one call's alone."""
        return context.staging is self._staging and self._counts[user_site()] < MOST_DECISIONS

    def is_true(self, condition: Tensor, why: str) -> bool:
        """Decide a condition, for the sake of what depends on it and cannot be staged."""
        answer = bool(self.example(cell_of(condition)))
        self.assume(condition if answer else ~condition, f"the condition is {answer}, since {why}")
        return answer

    def value_of(self, cell: Cell) -> Array | None:
        """Decide the elements of an integer or a bool value. None if that cannot be done."""
        outer = None if cell.type.is_float else self._outside_bodies(cell)
        if outer is None or outer.node is None:
            return None
        with setting("staging", self._staging):
            if outer.node not in self._values and self.can_decide():
                data = self._values[outer.node] = np.array(self.example(outer))
                data.flags.writeable = False
                assumption = f"a value is {data}" if data.ndim == 0 else f"a {cell.type} array has the same elements"
                self.assume(np.all(Tensor(Cell(outer.type, None, outer.node)) == data), assumption)
        return self._values.get(outer.node)

    def _outside_bodies(self, cell: Cell) -> Cell | None:
        """The value that a body's cell stands for, if no step could change it."""
        staging = context.staging
        while staging is not self._staging:
            if staging is None or (outer := staging.outer) is None:
                return None
            source = next((x for x, entry in staging.entries.items() if entry is cell.node and x.epoch is None), None)
            if source is None:
                return None
            staging, cell = outer, outer.current(source)
        return cell

    def example(self, cell: Cell) -> Array:
        """The value for the arguments at hand. Whatever the trace makes of it must be `assume`d."""
        try:
            return example_of(cell, context.staging, is_exact=self.hints.is_exact)
        except NoExample:
            raise
        except Exception as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> NeedsPython:
        """What ends the trace, if the arguments at hand have met an error that others may not."""
        self.is_known = False
        failure = NeedsPython(message(f"these arguments meet an error on their way here: {error!r}"))
        self._staging.escape = self._staging.escape or failure
        return failure

    def assume(self, condition: Tensor, assumption: str) -> None:
        site, holds = user_site(), Scalar(cell_of(condition))
        self._counts[site] += 1
        self.decisions.append(Decision(site, assumption, self._staging.node_of(self._staging.current(cell_of(holds)))))
        text = message(f"jit has assumed that {assumption}.")
        self._checks_passed[...] = compute(Require(Diverged, text), holds, self._checks_passed)
