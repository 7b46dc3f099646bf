"""Decides what becomes of a nest of loops, before it is differentiated.

From the inside out, each loop of independent iterations that leaves no loop behind becomes array code, so that its
derivative is array code too. Of the loops that are left, the outermost independent one runs in strips.
"""

from collections.abc import Sequence
from typing import NamedTuple

from numtape.analysis.bounds import bounds, is_checked, known_value
from numtape.analysis.work import likely_trips, step_work
from numtape.errors import Place, place_of
from numtape.ir import Builder, Graph, Node, Op
from numtape.ops.indices import WrapIndex
from numtape.ops.linear import fill_value, zeros
from numtape.ops.loop import Loop
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.loops.branches import with_merges_outside, with_totals_carried
from numtape.optimize.loops.counting import as_counted, checked_line, without_counts
from numtape.optimize.loops.hoisting import hoisted, with_own_indices, with_rows_hoisted
from numtape.optimize.loops.independence import Obstacle, roles_of
from numtape.optimize.loops.lane_use import LaneUse
from numtape.optimize.loops.merging import merge_loops
from numtape.optimize.loops.rewriting import change_loops
from numtape.optimize.loops.roles import Role, Scratch
from numtape.optimize.loops.suffixes import with_suffixes_turned
from numtape.optimize.loops.vectorizing import Iterations
from numtape.optimize.simplify import simplify_for_loops

#: The most elements in one value of a loop that becomes array code all at once, and the most for each of an operand's.
_MOST_AT_ONCE, _OVER_OPERANDS = 2**22, 2
#: The elements in the largest value of a strip: of straight code, and of one with loops, whose state must stay close.
_STRIP, _LOOPING_STRIP = 2**15, 2**11
_WIDEST_LOOPING_STRIP = 128
#: With fewer rows, a matrix product is not much faster than the products with each.
_PRODUCT_ROWS = 32
#: The lanes of a loop whose trips vary, and the bound from which that pays.
_VECTOR, _WORTH_VECTORS = 16, 48
_FEWEST_LANES, _FEWEST_LOOPING_LANES = 4, 16
#: Less work than this is not worth a strip or a thread.
_LITTLE_WORK = 20_000
#: The most elements of scratch space for each instruction of an iteration.
_SCRATCH_FOR_WORK = 8


class Outcome(NamedTuple):
    """What became of a loop, for `explain`."""

    #: How it was vectorized, or else why not.
    vectors: str | Obstacle
    #: The lines of its body.
    places: frozenset[Place | None]
    is_independent: bool


def restructure(graph: Graph, outcomes: dict[Place | None, Outcome]) -> Graph:
    """The graph itself if no loop changes. It adds to the `outcomes`, by the line of each loop."""
    try:
        result = _restructured(start := _cleaned(remove_dead_code(merge_loops(graph))), plan := _Plan())
    except _CheckLost:
        return graph
    outcomes |= plan.outcomes
    return graph if result is start else result


def _restructured(start: Graph, plan: "_Plan") -> Graph:
    result = start
    for change in (without_counts, as_counted, without_counts, plan.at_once):
        result = change_loops(result, change, _cleaned)
    if result is not start:
        result = change_loops(result, _without_dead_starts, _cleaned)
    result = change_loops(result, plan.in_strips, _cleaned, inner_first=False)
    while result is not start and (further := change_loops(result, with_own_indices, _cleaned)) is not result:
        result = further
    return change_loops(result, hoisted, _cleaned)


def checks_in(graph: Graph) -> int:
    """How many of its nodes may raise."""
    return sum(is_checked(x) if isinstance(x.op, WrapIndex) else x.op.may_raise for x in graph.walk())


class _CheckLost(Exception):
    """Array code would drop a value that could raise, as one that is overwritten before it is read."""


def _cleaned(graph: Graph) -> Graph:
    simple = simplify_for_loops(graph)
    pruned = remove_dead_code(simple)
    if checks_in(pruned) < checks_in(simple):
        raise _CheckLost
    return pruned


def _without_dead_starts(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """A loop that overwrites all of an array before it reads any does not tie the loop around it to that array."""
    used = {x for user in loop.region.nodes for x in user.inputs}.union(loop.region.outputs)
    starts = list(operands)
    for slot, carry in enumerate(loop.carries if (bounds(operands[0]) or (0, 0))[0] > 0 else (), 1):
        if carry not in used and fill_value(operands[slot]) is None:
            starts[slot] = zeros(carry.type)
    return None if starts == list(operands) else loop.results(*starts)


class _Plan:
    def __init__(self) -> None:
        self.outcomes: dict[Place | None, Outcome] = {}
        self._analyses: dict[Loop, tuple[Loop, list[Role] | Obstacle]] = {}

    def at_once(self, node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
        count = known_value(operands[0])
        if count is None or count < 2 or _inner_loops(loop) or not (found := self._with_roles(node, loop, operands)):
            return None
        loop, roles = found
        lanes = LaneUse(loop, roles)
        if lanes.obstacle or count * lanes.size > max(_MOST_AT_ONCE, *(_OVER_OPERANDS * x.size for x in operands)):
            return None
        self._note(node, loop, "as array code")
        return Iterations(loop, operands, roles).at_once(count)

    def in_strips(self, node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
        if not (found := self._with_roles(node, loop, operands)):
            return None
        loop, roles = found
        iterations, lanes, count = Iterations(loop, operands, roles), LaneUse(loop, roles), known_value(operands[0])
        effort = likely_trips(node) * step_work(loop)
        # A loop around this one would have to log these arrays whole.
        recomputes = sum(x.size for x in loop.carries) * 4 <= effort
        obstacle = lanes.obstacle or self._drawback(loop, lanes, count, effort)
        if obstacle is None and count is None:
            self._note(node, loop, f"{_VECTOR} iterations at a time")
            return iterations.in_vectors(_VECTOR)
        if obstacle is None and count is not None:
            width = _width(count, lanes, loop)
            for inner in _inner_loops(loop):
                self._note(inner, inner.op, "across the iterations of the loop around it", is_independent=False)
            self._note(node, loop, f"in strips of {width} iterations")
            return iterations.in_strips(
                count, width, lambda body: change_loops(body, with_rows_hoisted, _cleaned), recomputes=recomputes
            )
        assert obstacle is not None
        self._note(node, loop, obstacle)
        if count is None or effort < _LITTLE_WORK:
            return None
        region = change_loops(loop.region, self.in_strips, _cleaned, inner_first=False)
        changed = loop if region is loop.region else loop.with_region(region)
        return Iterations(changed, operands, roles).one_by_one(recomputes=recomputes) or changed.results(*operands)

    def _drawback(self, loop: Loop, lanes: LaneUse, count: int | None, effort: int) -> Obstacle | None:
        """Why lanes would not pay, although they are possible."""
        inner = _inner_loops(loop)
        if count is None:
            if inner or lanes.size > 1:
                return Obstacle("its number of iterations varies, and each has work of its own to vectorize")
            if (loop.most_trips or _WORTH_VECTORS) < _WORTH_VECTORS:
                return Obstacle("its number of iterations varies, and is small")
            with Builder():
                gather = next((x for x in lanes.checked_indices if not checked_line(x, loop, loop.invariants)), None)
            if gather is None:
                return None
            return Obstacle("its number of iterations varies, and {} gathers or scatters", (gather.site,))
        if count < _FEWEST_LANES or effort < _LITTLE_WORK // 10:
            return Obstacle("it is too short to gain by that")
        if lanes.size * _FEWEST_LANES > (_STRIP if inner else _MOST_AT_ONCE // 4):
            return Obstacle("each iteration is large array code already")
        for node in inner:
            assert isinstance(node.op, Loop)
            if likely_trips(node) > 64 * count and not isinstance(roles_of(node.op, node.inputs), Obstacle):
                return Obstacle("the longer loop at {} is", (node.site,))
        return None

    def _with_roles(self, node: Node, loop: Loop, operands: Sequence[Node]) -> tuple[Loop, list[Role]] | None:
        """A form of the loop in which each carry has a role, if its iterations are independent."""
        if loop.name != "loop" or loop.recomputes or loop.is_independent:
            return None
        if loop not in self._analyses:
            region = loop.region
            for change in () if loop.stops_early else (with_merges_outside, with_totals_carried):
                region = change_loops(region, change, _cleaned)
            plain = with_suffixes_turned(loop if region is loop.region else loop.with_region(region))
            self._analyses[loop] = plain, _affordable(plain, roles_of(plain, operands))
        loop, roles = self._analyses[loop]
        if isinstance(roles, Obstacle):
            self._note(node, loop, roles, is_independent=False)
            return None
        return loop, roles

    def _note(self, node: Node, loop: Op, vectors: str | Obstacle, *, is_independent: bool = True) -> None:
        assert loop.region is not None
        places = frozenset(place_of(x.site) for x in loop.region.walk() if x.inputs)
        self.outcomes[place_of(node.site)] = Outcome(vectors, places, is_independent)


def _affordable(loop: Loop, roles: list[Role] | Obstacle) -> list[Role] | Obstacle:
    """Each iteration would get a copy of all the scratch space."""
    for carry, role in zip(loop.carries, roles if isinstance(roles, list) else (), strict=False):
        if isinstance(role, Scratch) and carry.size > _SCRATCH_FOR_WORK * step_work(loop):
            return Obstacle("{} uses a small part of a large array as scratch space", (role.terms[0].site,))
    return roles


def _inner_loops(loop: Loop) -> list[Node]:
    return [node for node in loop.region.walk() if isinstance(node.op, Loop) and node.op.name != "cond"]


def _width(count: int, lanes: LaneUse, loop: Loop) -> int:
    """One that leaves nothing over, if there is one near the best, since the rest is compiled on its own."""
    if _inner_loops(loop):
        widest = _FEWEST_LOOPING_LANES if lanes.is_strided else _WIDEST_LOOPING_STRIP
        best = max(min(_LOOPING_STRIP // lanes.size, widest, count // 4), _FEWEST_LOOPING_LANES)
    else:
        best = max(_STRIP // lanes.size, _FEWEST_LANES)
    best = min(max(best, _PRODUCT_ROWS if lanes.has_product else 0), count)
    near = [n for n in range(max(best // 2, 2), min(2 * best, count) + 1) if count % n == 0]
    return min(near, key=lambda n: (n % 8 != 0, abs(n - best)), default=best)
