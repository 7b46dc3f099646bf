"""Proves the iterations of a loop independent, by finding a role for each carry, or says what stands in the way."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numtape.analysis.accesses import Access, Accesses, chain_of
from numtape.analysis.bounds import stays_inside
from numtape.analysis.dependence import MOST_PAIRS, may_meet_later
from numtape.analysis.flows import ancestors
from numtape.analysis.scratch import is_scratch
from numtape.errors import Site
from numtape.ir import UNBOUNDED, Node, Op, Result
from numtape.ops import logic
from numtape.ops.arithmetic import add, maximum, minimum, subtract
from numtape.ops.custom import Ruled
from numtape.ops.elementwise import Elementwise, where
from numtape.ops.extrema import Max, Min
from numtape.ops.indexing import AddAt, Update, Write, shifts_of
from numtape.ops.indices import WrapIndex
from numtape.ops.linear import Reshape, fill_value
from numtape.ops.loop import Loop
from numtape.ops.require import Require
from numtape.ops.running_extremum import RunningExtremum
from numtape.optimize.loops.roles import Accumulator, Common, Role, Running, Scratch, Selection
from numtape_kernels.scalar import BOOL

#: For each comparison, the one with its operands exchanged.
_MIRRORED: dict[Op, Elementwise] = {
    logic.less: logic.greater,
    logic.greater: logic.less,
    logic.less_equal: logic.greater_equal,
    logic.greater_equal: logic.less_equal,
}


class Obstacle(NamedTuple):
    """Why a loop stays as it is. Each `{}` in the text stands for the line of a site."""

    text: str
    sites: tuple[Site | None, ...] = ()


def roles_of(loop: Loop, operands: Sequence[Node]) -> list[Role] | Obstacle:
    if loop.stops_early:
        return Obstacle(
            "the condition at {} decides whether there is another iteration", (loop.region.outputs[-1].site,)
        )
    if call := next((node for node in loop.region.walk() if isinstance(node.op, Ruled)), None):
        return Obstacle("{} calls Python or a custom rule, once for each iteration", (call.site,))
    body = _Body(loop, operands)
    found: dict[int, Role] = {}
    for number in sorted(range(loop.carried), key=lambda number: loop.carries[number].size):  # the quickest first
        if isinstance(role := body.role(number), Obstacle):
            return role
        found[number] = role
    return [found[number] for number in range(loop.carried)]


class _Body:
    def __init__(self, loop: Loop, operands: Sequence[Node]) -> None:
        self._loop, self._operands = loop, operands
        self._users: dict[Node, list[Node]] = {}
        for node in loop.region.nodes:
            for operand in node.inputs:
                self._users.setdefault(operand, []).append(node)
        #: The comparisons of which a selection takes care, each with what it selects by.
        self._selections = dict(self._find_selections())

    def role(self, number: int) -> Role | Obstacle:
        loop = self._loop
        carry, output = loop.carries[number], loop.region.outputs[number]
        if UNBOUNDED in carry.shape:
            return Obstacle("{} fills a log of unknown length", (output.site,))
        if carry not in self._users and carry not in loop.region.outputs:
            return Scratch((output,))
        for combine in (add, logic.bitwise_and) if carry.dtype == BOOL else (add,):
            steps = accumulation(loop, number, combine)
            if steps is not None and not any(isinstance(step.op, AddAt) for step in steps):
                return Accumulator((output,), combine)
            if steps is not None and all(isinstance(x.op, AddAt | Reshape) or x.op in (add, subtract) for x in steps):
                additions = {step: position for step, position in steps.items() if isinstance(step.op, Elementwise)}
                return Common((output,), not additions and self._is_disjoint(number), True, additions)
        if role := self._running(carry, output) or self._selection(number):
            return role
        if carry.shape and chain_of(loop, number):
            return self._array(number)
        reader = self._users.get(carry, [output])[0]
        return Obstacle("{} reads a value that {} has set in the iteration before", (reader.site, _site_of(output)))

    # Arrays

    def _is_disjoint(self, number: int) -> bool:
        if not chain_of(self._loop, number):
            return False
        writes = Accesses(self._loop, number, self._operands).writes
        return len(writes) ** 2 <= MOST_PAIRS and not any(may_meet_later(a, b) for a in writes for b in writes)

    def _array(self, number: int) -> Role | Obstacle:
        loop, terms = self._loop, (self._loop.region.outputs[number],)
        found = Accesses(loop, number, self._operands)
        reads, writes = found.reads, found.writes
        obstacle, is_disjoint = None, True
        if found.others or not writes:
            sites = (found.others or terms)[0].site, _site_of(terms[0])
            obstacle = Obstacle("{} uses the whole of an array that {} writes into", sites)
        elif len(writes) * (len(reads) + len(writes)) > MOST_PAIRS:
            obstacle = Obstacle(
                "{} writes into an array with too many reads and writes to compare", (_site_of(terms[0]),)
            )
        else:
            pairs = [
                *itertools.product(writes, reads),
                *itertools.product(reads, writes),
                *itertools.product(writes, writes),
            ]
            meeting = [pair for pair in pairs if may_meet_later(*pair)]
            is_disjoint = not meeting
            if not all(_keeps_order(*pair, loop) for pair in meeting):
                obstacle = _dependence(*meeting[0])
        if obstacle is None and is_disjoint and all(_has_own_place(x, loop) for x in writes):
            return Common(terms, is_disjoint=True, is_sum=False)
        if is_scratch(loop, number):
            return Scratch(terms)
        if unsafe := next((x for x in writes if not _has_own_place(x, loop)), None):
            return obstacle or Obstacle(
                "{} writes under a condition that keeps its index in range", (unsafe.node.site,)
            )
        return obstacle or Common(terms, is_disjoint=False, is_sum=False)

    # Extremes

    def _is_used_only_by(self, value: Node, *users: Node) -> bool:
        return all(user in users for user in self._users.get(value, ())) and value not in self._loop.region.outputs

    def _is_final(self, output: Node) -> bool:
        """Whether nothing but its own carry takes this value."""
        return output not in self._users and self._loop.region.outputs.count(output) == 1

    def _running(self, carry: Node, output: Node) -> Running | None:
        step, conditions, wanted, steps = output, [], [], [output]
        restarts = output.op is where and output.inputs[0].op is logic.isnan and output.inputs[0].inputs[0] is carry
        if restarts:
            steps += [output.inputs[0], step := output.inputs[2]]
        while not restarts and step.op is where and carry in step.inputs[1:]:
            conditions.append(step.inputs[0])
            wanted.append(step.inputs[2] is carry)
            steps.append(step := step.inputs[1 if wanted[-1] else 2])
        is_nested = isinstance(step.op, RunningExtremum)
        if step.inputs.count(carry) != 1 or not (step.op in (maximum, minimum) or is_nested):
            return None
        term = step.inputs[step.inputs[0] is carry]
        is_private = self._is_final(output) and all(self._is_used_only_by(x, *steps) for x in (carry, *steps[1:]))
        if not is_private or carry in conditions or any(x in steps for x in (term, *conditions)):
            return None
        if isinstance(step.op, RunningExtremum):
            fits = step.inputs[0] is carry and not restarts and not any(x.shape for x in conditions)
            return Running((term, *conditions), step.op.reduction, tuple(wanted)) if fits else None
        if term.shape != carry.shape or (restarts and (carry.shape or output.inputs[1] is not term)):
            return None
        return Running((term, *conditions), Max(()) if step.op is maximum else Min(()), tuple(wanted), restarts)

    def _choice(self, number: int, wanted: bool = True) -> tuple[Node, Node] | None:
        """The condition and the value of `if condition == wanted: carry = value`."""
        carry, output = self._loop.carries[number], self._loop.region.outputs[number]
        if output.op is not where or output.inputs[2 if wanted else 1] is not carry or output.inputs[0].shape:
            return None
        condition, value = output.inputs[0], output.inputs[1 if wanted else 2]
        is_plain = self._is_final(output) and carry not in (condition, value) and value.shape == carry.shape
        return (condition, value) if is_plain else None

    def _find_selections(self) -> Iterator[tuple[Node, tuple[int, Elementwise, list[Node]]]]:
        """Each condition that holds if a key beats the best so far, with the number of that carry, and the terms."""
        loop = self._loop
        for number, best in enumerate(loop.carries):
            if best.shape or not (choice := self._choice(number)):
                continue
            (condition, key), output = choice, loop.region.outputs[number]
            joints = list(ancestors([condition], lambda node: node.op is logic.bitwise_and))
            factors = [x for x in (condition, *(x for joint in joints for x in joint.inputs)) if x not in joints]
            tests = [x for x in factors if x.op in _MIRRORED and x.inputs in ((key, best), (best, key))]
            if len(tests) != 1 or not self._is_used_only_by(best, tests[0], output):
                continue
            chosen = [x for k, x in enumerate(loop.region.outputs) if (c := self._choice(k)) and c[0] is condition]
            inner = (x for x in (*tests, *joints) if x is not condition and best in ancestors([x], bool))
            if self._is_used_only_by(condition, *chosen) and all(self._is_used_only_by(x, *joints) for x in inner):
                mirrored = _MIRRORED[tests[0].op]
                comparison = _MIRRORED[mirrored] if tests[0].inputs[0] is key else mirrored
                if not any(condition in x.inputs[1:] for x in chosen):
                    yield condition, (number, comparison, [*(x for x in factors if x is not tests[0]), key, best])

    def _selection(self, number: int) -> Selection | None:
        is_unread = self._is_used_only_by(self._loop.carries[number], self._loop.region.outputs[number])
        if not (choice := self._choice(number)):
            choice = self._choice(number, wanted=False)
            return Selection(choice[::-1], is_negated=True) if choice and is_unread else None
        condition, value = choice
        best, comparison, terms = self._selections.get(condition, (None, None, [condition]))
        return Selection((value, *terms), comparison) if is_unread or number == best else None


def accumulation(loop: Loop, number: int, combine: Elementwise) -> dict[Node, int] | None:
    """The nodes that take a carry, in inner loops too, each with its position. None unless they only add terms."""
    versions, steps = {loop.carries[number]: None}, dict[Node, int]()
    passing: dict[Node, list[int]] = {}
    for node in loop.region.nodes:
        used = [position for position, operand in enumerate(node.inputs) if operand in versions]
        if isinstance(node.op, Result) and node.op.number in passing.get(node.inputs[0], ()):
            versions[node] = None
        elif isinstance(node.op, Loop) and used:
            inner = (
                accumulation(node.op, used[0] - 1, combine)
                if len(used) == 1 and 0 < used[0] <= node.op.carried
                else None
            )
            if inner is None:
                return None
            steps |= inner
            passing[node] = [used[0] - 1]
        elif used:
            if not _is_step(node, used, combine):
                return None
            versions[node] = None
            steps[node] = used[0]
    return steps if [k for k, x in enumerate(loop.region.outputs) if x in versions] == [number] else None


def _is_step(node: Node, used: list[int], combine: Elementwise) -> bool:
    op, is_sum = node.op, combine is add
    if isinstance(op, Reshape):
        return True
    if node.type != node.inputs[used[0]].type:
        return False
    if op is where:  # a flag may also be set outright
        return used == [1, 2] or (
            node.dtype == BOOL and used in ([1], [2]) and fill_value(node.inputs[3 - used[0]]) == is_sum
        )
    if not is_sum:
        return (op is combine and len(used) == 1) or (isinstance(op, Require) and used == [1])
    if op is add or (op is logic.bitwise_or and node.dtype == BOOL):
        return len(used) == 1
    return (op is subtract or isinstance(op, AddAt)) and used == [0]


def _keeps_order(first: Access, second: Access, loop: Loop) -> bool:
    """Whether `first` still comes first if each statement runs for all the iterations before the next one does."""
    if isinstance(first.node.op, AddAt) and isinstance(second.node.op, AddAt):
        return True
    if first is second:  # a scatter writes in the order of its lanes
        return first.node in loop.region.nodes and _is_scatter(first)
    inner = first.moment.counters[1:2]
    if inner and inner == second.moment.counters[1:2]:
        return False
    # A read has the moment of the write that it follows.
    return (first.moment.position, not isinstance(first.node.op, Write)) < (
        second.moment.position,
        not isinstance(second.node.op, Write),
    )


def _is_scatter(write: Access) -> bool:
    assert isinstance(write.node.op, Write)
    window = write.node.op.window
    is_computed = [write.coordinates[axis] is None for axis in window.shifted]
    return any(is_computed) and not any(step[axis] for step in window.steps for axis in window.shifted)


def _has_own_place(write: Access, loop: Loop) -> bool:
    """A lane that skips a branch writes back what it finds. That must be in its own place, which must exist."""
    if not isinstance(write.node.op, Update) or not _is_in_branch(write.node, loop):
        return True
    is_wrapped = any(isinstance(x.op, WrapIndex) for x in ancestors(shifts_of(write.node), bool))
    return stays_inside(write.node) and not is_wrapped and None not in write.coordinates


def _is_in_branch(node: Node, loop: Loop) -> bool:
    branches = (x.op for x in loop.region.walk() if isinstance(x.op, Loop) and x.op.name == "cond")
    return any(node in branch.region.walk() for branch in branches)


def _dependence(first: Access, second: Access) -> Obstacle:
    def verb(access: Access) -> str:
        return "write" if isinstance(access.node.op, Write) else "read"

    text = f"{{}} may {verb(first)} an element that {{}} {verb(second)}s in a later iteration"
    return Obstacle(text, (first.node.site, second.node.site))


def _site_of(value: Node) -> Site | None:
    """For the result of an inner loop, that of the node which computes it there."""
    while isinstance(value.op, Result) and (region := value.inputs[0].op.region):
        value = region.outputs[value.op.number]
    return value.site
