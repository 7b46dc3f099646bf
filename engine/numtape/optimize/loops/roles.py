"""What the iterations of a loop do with each carry, if they can do without each other's results.

A role says what its carry enters the iterations as, when these run side by side as lanes. From the `terms` that they
compute, it then makes what the loop would have left.
"""

import functools
import operator
from dataclasses import dataclass, field, replace

from numtape.batching import Lanes, Value
from numtape.ir import Node, Type
from numtape.ops import arithmetic, logic
from numtape.ops.elementwise import Elementwise, where
from numtape.ops.extrema import Extremum, Max, Min
from numtape.ops.indexing import Read
from numtape.ops.indices import Arange
from numtape.ops.linear import Total, full
from numtape.ops.running_extremum import RunningExtremum
from numtape.ops.window import Window
from numtape_kernels.nest import identity
from numtape_kernels.scalar import BOOL


@dataclass(frozen=True)
class Role:
    #: Nodes of the loop's body.
    terms: tuple[Node, ...]

    def entering(self, initial: Node) -> Value:
        return Value(initial, False)

    def leaving(self, initial: Node, lanes: Lanes, *terms: Value) -> Node:
        raise NotImplementedError


@dataclass(frozen=True)
class Accumulator(Role):
    """It is only added to, or for bools only and-ed. Each lane starts from nothing."""

    combine: Elementwise

    def neutral(self, type: Type) -> Node:
        return full(type, -0.0 if self.combine is arithmetic.add else True)

    def total(self, stacked: Node) -> Node:
        return (Total((0,)) if self.combine is arithmetic.add else Min((0,)))(stacked)

    def entering(self, initial: Node) -> Value:
        return Value(self.neutral(initial.type), False)

    def leaving(self, initial: Node, lanes: Lanes, *terms: Value) -> Node:
        return self.combine(initial, self.total(lanes.each(terms[0])))


@dataclass(frozen=True)
class Common(Role):
    """One array for all the lanes, whose reads and writes meet as those of the iterations would."""

    #: No element that one iteration writes is touched by another.
    is_disjoint: bool
    #: Nothing but additions changes it, and nothing reads it.
    is_sum: bool
    #: The nodes that add to the whole of it, each with the position at which it takes the array.
    additions: dict[Node, int] = field(default_factory=dict)

    def entering(self, initial: Node) -> Value:
        return Value(initial, False, is_common=True)

    def leaving(self, initial: Node, lanes: Lanes, *terms: Value) -> Node:
        return terms[0].node


@dataclass(frozen=True)
class Scratch(Role):
    """No iteration sees what another has put there. Each lane has its own, and the last one's remains."""

    def leaving(self, initial: Node, lanes: Lanes, *terms: Value) -> Node:
        (value,) = terms
        return _last(value.node) if value.is_batched else value.node


@dataclass(frozen=True)
class Running(Role):
    """A maximum or a minimum so far. Its terms are the new values, and then the conditions on which they count."""

    #: Over the axes of one lane's values.
    reduction: Extremum
    #: What each condition must be.
    wanted: tuple[bool, ...] = ()
    #: As in Python's `max(new, best)`, a NaN takes the place of what came before, and the next value takes its place.
    restarts: bool = False

    def leaving(self, initial: Node, lanes: Lanes, *terms: Value) -> Node:
        values = lanes.each(terms[0])
        reduction = replace(self.reduction, axes=(0, *(axis + 1 for axis in self.reduction.axes)))
        worst = identity(reduction.combine, initial.dtype)
        for condition, wanted in zip(terms[1:], self.wanted, strict=True):
            holds = condition.aligned(terms[0].shape)
            values = where(holds, values, worst) if wanted else where(holds, worst, values)
        if not self.restarts:
            return RunningExtremum(reduction)(initial, values)
        position = Arange(0, 1, lanes.size)()
        restart = Max((0,))(where(logic.isnan(values), position, -1))
        first = where((restart > -1) | logic.isnan(initial), worst, initial)
        best = RunningExtremum(reduction)(first, where(position > restart, values, worst))
        return where(restart.eq(lanes.size - 1), _last(values), best)


@dataclass(frozen=True)
class Selection(Role):
    """`if key > best and ...: best, other = key, value`. Only the iteration that wins in the end has any effect.

    Its terms are the value and the conditions. With a comparison, the key and the carry `best` follow.
    """

    comparison: Elementwise | None = None
    #: Its one condition must be false.
    is_negated: bool = False

    def leaving(self, initial: Node, lanes: Lanes, *terms: Value) -> Node:
        values, position, size = lanes.each(terms[0]), Arange(0, 1, lanes.size)(), lanes.size
        conditions = map(lanes.each, terms[1:-2] if self.comparison else terms[1:])
        wins = functools.reduce(operator.and_, conditions, full(Type((size,), BOOL), True))
        wins = ~wins if self.is_negated else wins
        if self.comparison:
            keys = lanes.each(terms[-2])
            extreme = Max((0,)) if self.comparison in (logic.greater, logic.greater_equal) else Min((0,))
            wins &= keys.eq(extreme(where(wins & keys.eq(keys), keys, identity(extreme.combine, keys.dtype))))
        if self.comparison in (logic.greater, logic.less):
            winner = Min((0,))(where(wins, position, size))
        else:
            winner = Max((0,))(where(wins, position, -1))
        lane = arithmetic.maximum(arithmetic.minimum(winner, size - 1), 0)
        is_taken = lane.eq(winner)
        if self.comparison:
            is_taken &= self.comparison(Read(Window.entry(()))(keys, lane), terms[-1].node)
        return where(is_taken, Read(Window.entry(values.shape[1:]))(values, lane), initial)


def _last(values: Node) -> Node:
    count, *shape = values.shape
    return Read(Window.entry(tuple(shape))._replace(starts=(count - 1, *[0] * len(shape)), shifted=()))(values)
