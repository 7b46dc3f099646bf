"""Follows a carried array through a loop nest, and gives each read and write as linear forms in the counters."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from numtape.analysis.affine import form_of, linear_parts
from numtape.analysis.bounds import bounds
from numtape.analysis.inequalities import ONE, Form, combined, contradict
from numtape.ir import Constant, Node, Result
from numtape.ops.arithmetic import minimum
from numtape.ops.indexing import Read, Write, own_lengths, shifts_of
from numtape.ops.indices import WrapIndex
from numtape.ops.linear import Copy, Reshape, fill_value
from numtape.ops.loop import INDEX, Loop
from numtape.ops.rounding import floor_divide


def changes(loop: Loop, number: int, accepts: Callable[[list[Node]], bool]) -> list[Node] | None:
    """The nodes that turn a carry into its next value, last first. An inner loop is there as its result.

    None unless they only write into it or rename it, and `accepts` holds here and in each inner loop.
    """
    found, node = [], loop.region.outputs[number]
    while isinstance(op := node.op, Write | Copy | Reshape | Result):
        found.append(node)
        node = node.inputs[0]
        if isinstance(op, Result):
            assert isinstance(node.op, Loop)
            if changes(node.op, op.number, accepts) is None:
                return None
            node = node.inputs[1 + op.number]
    return found if node is loop.carries[number] and accepts(found) else None


def runs_once(nodes: list[Node]) -> bool:
    """Whether none is the result of a loop that its derivative runs again, without undoing its writes."""
    loops = [node.inputs[0].op for node in nodes if isinstance(node.op, Result)]
    return not any(isinstance(loop, Loop) and loop.recomputes for loop in loops)


def chain_of(loop: Loop, number: int) -> dict[Node, None]:
    """The nodes that make a carry's next value, if they are all writes, copies and loops of such."""
    return dict.fromkeys(changes(loop, number, _can_be_followed) or ())


def _can_be_followed(nodes: list[Node]) -> bool:
    return runs_once(nodes) and not any(isinstance(node.op, Reshape) for node in nodes)


class Own:
    """An unknown that has a value of its own at each access, as a counter has. Any other is fixed."""


class Moment(NamedTuple):
    """A point in the program: the counters of the loops around it, and a position in its text."""

    counters: tuple[Own, ...]
    position: int


class Access(NamedTuple):
    node: Node
    #: For a read, this is when the version that it reads was made.
    moment: Moment
    #: Along each axis of the array. None where it is not linear in the counters.
    coordinates: list[Form | None]
    #: Forms that are at least zero whenever it happens.
    facts: list[Form]


class _Scope(NamedTuple):
    """What is known inside one body."""

    forms: dict[Node, Form]
    #: The values that are the same throughout the outermost loop.
    fixed: dict[Node, None]
    versions: dict[Node, Moment]
    counters: tuple[Own, ...]
    facts: list[Form]


class Accesses:
    """Those of one carry, which must have a chain. The loop's `operands` tell how its integers are related."""

    def __init__(self, loop: Loop, number: int, operands: Sequence[Node] = ()) -> None:
        self.reads: list[Access] = []
        self.writes: list[Access] = []
        #: The nodes that use the array in any other way.
        self.others: list[Node] = []
        self._clock = itertools.count()
        outside = dict(zip(loop.region.inputs, operands or loop.region.inputs, strict=True))
        forms = {x: form_of(outside[x]) for x in loop.invariants if x.type == INDEX}
        trips = form_of(operands[0]) if operands else None
        facts = []
        for unknown in {x: None for form in (*forms.values(), trips or {}) for x in form if x != ONE}:
            if isinstance(unknown, Node) and (limits := bounds(unknown)):
                facts += [combined((1, {unknown: 1}), plus=-limits[0]), combined((-1, {unknown: 1}), plus=limits[1])]
        self._enter(loop, number, trips, _Scope(forms, dict.fromkeys(loop.invariants), {}, (), facts))

    def _enter(self, loop: Loop, number: int | None, trips: Form | None, scope: _Scope) -> None:
        """Go through a loop's body, in which the array is the carry with this `number`, or is only read."""
        forms, fixed, versions, counters, facts = scope
        counters = (*counters, Own())
        counter = forms[loop.counter] = {counters[-1]: 1}
        most = None if loop.most_trips is None else combined(plus=loop.most_trips)
        limits = [x for x in (trips, most) if x is not None]
        facts = [*facts, counter, *(combined((1, limit), (-1, counter), plus=-1) for limit in limits)]
        scope = scope._replace(counters=counters, facts=facts)
        chain = {} if number is None else chain_of(loop, number)
        if number is not None:
            versions[loop.carries[number]] = Moment(counters, next(self._clock))
        carried = {x.inputs[0]: x.op.number for x in chain if isinstance(x.op, Result)}
        for node in loop.region.nodes:
            op, source = node.op, versions.get(node.inputs[0]) if node.inputs else None
            if all(operand in fixed for operand in node.inputs):
                fixed[node] = None
            if node.type == INDEX and (form := _form(node, scope)) is not None:
                forms[node] = form
            used = [position for position, operand in enumerate(node.inputs) if operand in versions]
            if isinstance(op, Loop) and not op.recomputes and used:
                self._enter(op, carried.get(node), forms.get(node.inputs[0]), _inside(node, op, scope))
                used = [k for k in used if k <= op.carried and k - 1 != carried.get(node)]
            elif isinstance(op, Read) and source is not None:
                self.reads.append(_access(node, source, scope))
                used.remove(0)
            elif isinstance(op, Copy) and source is not None:
                versions[node] = source
                used.remove(0)
            elif node in chain:
                versions[node] = Moment(counters, next(self._clock))
                if isinstance(op, Write):
                    self.writes.append(_access(node, versions[node], scope))
                    used.remove(0)
            self.others += [node] if used else []
        self.others += [x for k, x in enumerate(loop.region.outputs) if x in versions and k != number]


def _inside(node: Node, loop: Loop, scope: _Scope) -> _Scope:
    steady = list(zip(loop.invariants, node.inputs[1 + loop.carried :], strict=True))
    return scope._replace(
        forms={inner: scope.forms[outer] for inner, outer in steady if outer in scope.forms},
        fixed={inner: None for inner, outer in steady if outer in scope.fixed},
        versions={inner: scope.versions[outer] for inner, outer in steady if outer in scope.versions},
    )


def _form(node: Node, scope: _Scope) -> Form | None:
    """It may bring in an unknown, and add the facts about that."""
    op, forms, facts = node.op, scope.forms, scope.facts
    if isinstance(op, Constant):
        return combined(plus=int(op.data))
    if all(operand in forms for operand in node.inputs):
        given = [forms[operand] for operand in node.inputs]
        if parts := linear_parts(node):
            return combined(*((factor, forms[part]) for factor, part in parts))
        if isinstance(op, WrapIndex) and contradict([*facts, combined((-1, given[0]), plus=-1)]):
            return given[0]
        unknown: Form = {object() if node in scope.fixed else Own(): 1}
        if op is minimum:
            facts += [combined((1, form), (-1, unknown)) for form in given]
            return unknown
        if op is floor_divide and (divisor := int(fill_value(node.inputs[1]) or 0)) > 0:
            rest = combined((1, given[0]), (-divisor, unknown))
            facts += [rest, combined((-1, rest), plus=divisor - 1)]
            return unknown
    return {object(): 1} if node in scope.fixed else None


def _access(node: Node, moment: Moment, scope: _Scope) -> Access:
    assert isinstance(node.op, Read | Write)
    window = node.op.window
    point: list[Form] = [{Own(): 1} for _ in window.shape]
    inside = [*point, *(combined((-1, index), plus=n - 1) for index, n in zip(point, window.shape, strict=True))]
    for axis, length in own_lengths(node).items():
        inside += [combined((1, scope.forms[length]), (-1, point[axis]), plus=-1)] if length in scope.forms else []
    shift_of = {axis: scope.forms.get(shift) for axis, shift in zip(window.shifted, shifts_of(node), strict=True)}
    coordinates: list[Form | None] = []
    for axis, start in enumerate(window.starts):
        shift = shift_of.get(axis, {})
        steps = ((step[axis], index) for step, index in zip(window.steps, point, strict=True))
        coordinates.append(None if shift is None else combined((1, shift), *steps, plus=start))
    return Access(node, moment, coordinates, scope.facts + inside)
