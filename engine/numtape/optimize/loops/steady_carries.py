"""Simplifies through a loop, to a fixed point.

Every carry is first assumed to stay what it starts as. The body is simplified on that assumption,
and a carry that then comes out changed loses it, until the rest prove one another right. So zeros
that only ever meet other zeros leave the loop, and a zero that turns nonzero late stays in it.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import TypeAlias

from numtape.analysis.bounds import bounds
from numtape.analysis.liveness import fixed_point
from numtape.ir import SEVERAL, Builder, Graph, Input, Node, Op, Result, Type
from numtape.ops.linear import fill_value, full
from numtape.ops.loop import Loop, counter_input, known

#: Adds a node as it is.
Append: TypeAlias = Callable[[Op, tuple[Node, ...], Type], Node]

#: For each loop in a body, the carries that have varied in the earlier rounds over that body, and the same for the
#: loops inside it. They vary in later rounds too. To find them again would take a time exponential in the nesting.
Findings: TypeAlias = dict[Loop, tuple[list[bool], "Findings"]]


def simplify_loop(
    loop: Loop, operands: Sequence[Node], simplifier: Callable[[Findings], Builder], append: Append, findings: Findings
) -> list[Node]:
    """Emit what is left of the loop, and return what stands for each of its results."""
    trips, initial = operands[0], list(operands[1 : 1 + loop.carried])
    trip_bounds = bounds(trips)
    if trip_bounds is not None and trip_bounds[1] <= 0:
        return initial
    limits = [n for n in (loop.most_trips, None if trip_bounds is None else trip_bounds[1]) if n is not None]
    # A while loop's nominal number of trips says nothing about the length of its logs.
    counter = counter_input(min(limits) if limits and not loop.stops_early else loop.most_trips)

    attempts: list[_Body] = []
    guess, inner = findings.get(loop) or (_first_guess(loop), {})

    def changed(varying: list[bool]) -> list[bool]:
        attempts.append(_Body(loop, operands, counter, varying, simplifier(inner)))
        return attempts[-1].changed

    varying = fixed_point(changed, guess)
    findings[loop] = varying, inner
    if not any(varying):
        return initial
    body = attempts[-1]
    op = loop.with_region(body.region, sum(varying))
    node = append(op, (trips, *compress(initial, varying), *body.invariants), SEVERAL)
    numbers = iter(range(op.carried))
    return [
        append(Result(next(numbers), x.type), (node,), x.type) if v else x
        for x, v in zip(initial, varying, strict=True)
    ]


def _first_guess(loop: Loop) -> list[bool]:
    if not loop.is_deep_branch:
        return [False] * loop.carried
    return [after is not before for before, after in zip(loop.carries, loop.region.outputs, strict=False)]


class _Body:
    """The simplified body, if only the `varying` carries change."""

    def __init__(
        self, loop: Loop, operands: Sequence[Node], counter: Node, varying: list[bool], builder: Builder
    ) -> None:
        #: The new input for each value from outside. Two operands that are one value share it.
        self.invariants: dict[Node, Node] = {}
        with builder:
            flags = varying + [False] * len(loop.invariants)
            pairs = zip(loop.region.inputs[1:], operands[1:], flags, strict=True)
            arguments = [inner if varies else self._steady(inner, outer) for inner, outer, varies in pairs]
            outputs = loop.region.inline([counter, *arguments])
        self.changed = [after is not before for before, after in zip(arguments[: loop.carried], outputs, strict=False)]
        inputs = [counter, *compress(loop.carries, varying), *self.invariants.values()]
        self.region = Graph(inputs, builder.nodes, [*compress(outputs, varying), *outputs[loop.carried :]])

    def _steady(self, inner: Node, outer: Node) -> Node:
        # Folding a count of trips into the body would make its kernels differ for every count.
        is_count = known(inner).is_bookkeeping and inner.shape == ()
        if not is_count and (value := fill_value(outer)) is not None:
            return full(outer.type, value)
        if outer not in self.invariants:
            self.invariants[outer] = Node(Input(bounds(outer), known(inner).is_bookkeeping), (), outer.type)
        return self.invariants[outer]
