"""Integers that only count. They follow from the counter, so they need no carry and no log."""

from collections.abc import Sequence
from typing import NamedTuple

from numtape.analysis.affine import form_of
from numtape.analysis.bounds import bounds, known_value
from numtape.analysis.flows import ancestors
from numtape.analysis.inequalities import ONE, Form, combined
from numtape.ir import Constant, Graph, Node, constant
from numtape.ops import logic
from numtape.ops.arithmetic import maximum, minimum
from numtape.ops.elementwise import Elementwise
from numtape.ops.indices import Within, WrapIndex
from numtape.ops.loop import INDEX, Loop, repeat
from numtape.ops.rounding import floor_divide
from numtape_kernels.scalar import INT64

#: For each comparison, the sign and the constant that make `left - right` positive exactly where it holds.
_GAPS = {logic.less: (-1, 0), logic.less_equal: (-1, 1), logic.greater: (1, 0), logic.greater_equal: (1, 1)}


class Line(NamedTuple):
    """`start + slope * counter`, where `start` is a value outside the loop."""

    start: Node
    slope: int

    def total(self, count: Node, most: int | None = None) -> Node:
        """Of its values at the first `count` iterations."""
        if not self.slope:
            return self.start * count
        pairs = floor_divide(count, 2) * ((count - 1) | 1)  # the even factor is halved first, so that it fits
        return self.start * count + self.slope * (pairs if most is None else Within(0, most * (most - 1) // 2)(pairs))


def without_counts(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """The loop without the carries that grow by a linear function of the counter, such as `at += 1`."""
    steps: dict[int, Line] = {}
    for number, (carry, output) in enumerate(zip(loop.carries, loop.region.outputs, strict=False)):
        if carry.type == INDEX and loop.name == "loop" and not (loop.stops_early and number == 0):
            step = _line(combined((1, form_of(output)), (-1, {carry: 1})), loop, operands[1 + loop.carried :])
            steps |= {} if step is None else {number: step}
    if not steps:
        return None
    initial, invariants = operands[1 : 1 + loop.carried], operands[1 + loop.carried :]
    kept = [number for number in range(loop.carried) if number not in steps]
    last = None if loop.most_trips is None else loop.most_trips - 1

    def state(count: Node, carries: Sequence[Node], most: int | None = None) -> list[Node]:
        given = dict(zip(kept, carries, strict=True))
        return [given.get(k) or initial[k] + steps[k].total(count, most) for k in range(loop.carried)]

    def body(counter: Node, *carries: Node) -> list[Node]:
        outputs = loop.region.inline([counter, *state(counter, carries, last), *invariants])
        return [output for number, output in enumerate(outputs) if number not in steps]

    like = [loop.carries[k] for k in kept]
    results = repeat(operands[0], loop.most_trips, [initial[k] for k in kept], body, like, **loop.options)
    return state(results[0] - initial[0] if loop.stops_early else maximum(operands[0], 0), results)


def as_counted(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """A loop such as `while i < n: ...; i += 1`, with its number of trips worked out before it starts."""
    go_on = loop.region.outputs[-1]
    if not loop.stops_early or go_on.op not in _GAPS or go_on.inputs[0].type != INDEX:
        return None
    sign, plus = _GAPS[go_on.op]
    left, right = map(form_of, go_on.inputs)
    gap = _line(combined((sign, left), (-sign, right), plus=plus), loop, operands[1 + loop.carried :])
    if gap is None or gap.slope >= 0 or bounds(gap.start) is None:  # without bounds, it might overflow
        return None
    trips = minimum(operands[0], 1 + maximum(floor_divide(gap.start - gap.slope - 1, -gap.slope), 0))
    limits = [n for n in (loop.most_trips, (bounds(trips) or (0, None))[1]) if n is not None]

    def body(counter: Node, *carries: Node) -> list[Node]:
        return loop.region.inline([counter, *carries, *operands[1 + loop.carried :]])[:-1]

    most = max(min(limits), 1) if limits else None
    return repeat(trips, most, operands[1 : 1 + loop.carried], body, loop.carries, recomputes=loop.recomputes)


def checked_line(node: Node, loop: Loop, invariants: Sequence[Node]) -> Line | None:
    """The index that a node of the body checks, if that moves evenly with the counter. It emits the start."""
    if not isinstance(node.op, WrapIndex) or node.shape:
        return None
    line = _line(form_of(node.inputs[0]), loop, invariants)
    return line if line and 0 < abs(line.slope) < 2**16 else None


def _line(form: Form, loop: Loop, invariants: Sequence[Node]) -> Line | None:
    """Emits the start, if all the other unknowns follow from the invariants."""
    unknowns = [x for x in form if isinstance(x, Node) and x is not loop.counter]
    needed = ancestors(unknowns, bool)
    if not all(x in loop.invariants or _is_harmless(x) for x in needed):
        return None
    steady = Graph(loop.invariants, (x for x in loop.region.nodes if x in needed), unknowns)
    values = zip(unknowns, steady.inline(invariants, keeps_sites=False), strict=True)
    start = sum((_folded(value) * form[x] for x, value in values), constant(form.get(ONE, 0), INT64))
    return Line(start, form.get(loop.counter, 0))


def _folded(node: Node) -> Node:
    value = known_value(node)
    return node if value is None else constant(value, INT64)


def _is_harmless(node: Node) -> bool:
    return node.type == INDEX and isinstance(node.op, Constant | Elementwise) and node.op.name != "power"
