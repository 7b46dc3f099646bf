"""Follows a carried array through the writes of a loop nest, and finds the reads that no later write can meet.

A factorization or a recurrence reads, for the most part, only elements that are finished. The reverse
loop takes those from the loop's result, so that they are neither logged nor restored. A read is final
if the inequalities that would let a later write meet it have no solution.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from numtape.analysis.affine import linear_parts
from numtape.analysis.inequalities import Form, combined, contradict
from numtape.ir import UNBOUNDED, Constant, Graph, Node, Op, Result, Rewriter
from numtape.ops.indexing import Read, Write
from numtape.ops.indices import WrapIndex
from numtape.ops.linear import Copy, Reshape
from numtape.ops.loop import INDEX, Loop, input_like

#: The most pairs of a read and a write to look at for one array.
_MOST_PAIRS = 400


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


class FinalReads:
    """`loop` is a copy of the given one in which each read has an op object of its own, by which it is known.

    So whatever copies that loop again must keep its ops.
    """

    def __init__(self, loop: Loop) -> None:
        #: For the input that stands for each final array, the number of its carry.
        self.arrays: dict[Node, int] = {}
        self._reads: dict[int, tuple[Op, Node]] = {}
        candidates = [k for k, x in enumerate(loop.carries) if x.shape and UNBOUNDED not in x.shape and _chain(loop, k)]
        copy = loop.with_region(_with_own_reads(loop.region)) if candidates else loop
        for number in candidates:
            array = input_like(copy.carries[number])
            for read in _Accesses(copy, number).final_reads():
                self.arrays[array], self._reads[id(read.op)] = number, (read.op, array)
        self.loop = copy if self.arrays else loop

    def array_for(self, node: Node) -> Node | None:
        """The final array that has what this node reads, if one does."""
        found = self._reads.get(id(node.op))
        return None if found is None else found[1]


def _with_own_reads(graph: Graph) -> Graph:
    def own(node: Node, operands: tuple[Node, ...]) -> Node | None:
        return replace(node.op)(*operands) if isinstance(node.op, Read) else None

    return Rewriter(graph, regions=_with_own_reads).run(own)


def _chain(loop: Loop, number: int) -> dict[Node, None]:
    """The nodes that make a carry's next value, if they are all writes, copies and loops of such."""
    return dict.fromkeys(changes(loop, number, _can_be_followed) or ())


def _can_be_followed(nodes: list[Node]) -> bool:
    return runs_once(nodes) and not any(isinstance(node.op, Reshape) for node in nodes)


class _Moment(NamedTuple):
    """A point in the program: the counters of the loops around it, and a position in its text."""

    counters: tuple[object, ...]
    position: int


class _Access(NamedTuple):
    node: Node
    #: For a read, this is when the version that it reads was made.
    moment: _Moment
    #: Along each axis of the array. None where it is not linear in the counters.
    coordinates: list[Form | None]
    #: Forms that are at least zero whenever it happens.
    facts: list[Form]


class _Own:
    """An unknown that has a value of its own at each access, as a counter has. Any other is fixed."""


class _Accesses:
    def __init__(self, loop: Loop, number: int) -> None:
        self._reads: list[_Access] = []
        self._writes: list[_Access] = []
        self._clock = itertools.count()
        forms: dict[Node, Form] = {x: {x: 1} for x in loop.invariants if x.type == INDEX}
        self._enter(loop, number, None, forms, {}, (), [])

    def final_reads(self) -> Iterator[Node]:
        if len(self._reads) * len(self._writes) <= _MOST_PAIRS:
            yield from (x.node for x in self._reads if not any(_may_overwrite(write, x) for write in self._writes))

    def _enter(
        self,
        loop: Loop,
        number: int | None,
        trips: Form | None,
        forms: dict[Node, Form],
        versions: dict[Node, _Moment],
        counters: tuple[object, ...],
        facts: list[Form],
    ) -> None:
        """Go through a loop's body, in which the array is the carry with this `number`, or is only read."""
        counter = forms[loop.counter] = {_Own(): 1}
        counters = (*counters, *counter)
        most = None if loop.most_trips is None else combined(plus=loop.most_trips)
        limits = [x for x in (trips, most) if x is not None]
        facts = [*facts, counter, *(combined((1, limit), (-1, counter), plus=-1) for limit in limits)]
        chain = {} if number is None else _chain(loop, number)
        if number is not None:
            versions[loop.carries[number]] = _Moment(counters, next(self._clock))
        carried = {x.inputs[0]: x.op.number for x in chain if isinstance(x.op, Result)}
        for node in loop.region.nodes:
            op, source = node.op, versions.get(node.inputs[0]) if node.inputs else None
            if node.type == INDEX and (form := _form(node, forms, facts)) is not None:
                forms[node] = form
            if isinstance(op, Loop) and not op.recomputes and any(x in versions for x in node.inputs):
                steady = list(zip(op.invariants, node.inputs[1 + op.carried :], strict=True))
                inner_forms = {inner: forms[outer] for inner, outer in steady if outer in forms}
                inner_versions = {inner: versions[outer] for inner, outer in steady if outer in versions}
                limit = forms.get(node.inputs[0])
                self._enter(op, carried.get(node), limit, inner_forms, inner_versions, counters, facts)
            elif isinstance(op, Read) and source is not None:
                self._reads.append(_access(node, source, node.inputs[1:], forms, facts))
            elif isinstance(op, Copy) and source is not None:
                versions[node] = source
            elif node in chain:
                versions[node] = _Moment(counters, next(self._clock))
                if isinstance(op, Write):
                    self._writes.append(_access(node, versions[node], node.inputs[2:], forms, facts))


def _form(node: Node, forms: dict[Node, Form], facts: list[Form]) -> Form | None:
    if isinstance(node.op, Constant):
        return combined(plus=int(node.op.data))
    if isinstance(node.op, WrapIndex):
        form = forms.get(node.inputs[0])
        return form if form is not None and contradict([*facts, combined((-1, form), plus=-1)]) else None
    parts = linear_parts(node)
    return combined(*((n, forms[x]) for n, x in parts)) if parts and all(x in forms for _, x in parts) else None


def _access(
    node: Node, moment: _Moment, shifts: tuple[Node, ...], forms: dict[Node, Form], facts: list[Form]
) -> _Access:
    assert isinstance(node.op, Read | Write)
    window = node.op.window
    point: list[Form] = [{_Own(): 1} for _ in window.shape]
    inside = [*point, *(combined((-1, index), plus=n - 1) for index, n in zip(point, window.shape, strict=True))]
    shift_of = {axis: forms.get(shift) for axis, shift in zip(window.shifted, shifts, strict=True)}
    coordinates: list[Form | None] = []
    for axis, start in enumerate(window.starts):
        shift = shift_of.get(axis, {})
        steps = ((step[axis], index) for step, index in zip(window.steps, point, strict=True))
        coordinates.append(None if shift is None else combined((1, shift), *steps, plus=start))
    return _Access(node, moment, coordinates, facts + inside)


def _may_overwrite(write: _Access, read: _Access) -> bool:
    def later(form: Form) -> Form:
        return {(x, "later") if isinstance(x, _Own) else x: multiple for x, multiple in form.items()}

    def equal(a: Form, b: Form) -> list[Form]:
        return [combined((1, a), (-1, b)), combined((-1, a), (1, b))]

    system = [*read.facts, *map(later, write.facts)]
    for ours, theirs in zip(read.coordinates, write.coordinates, strict=True):
        system += [] if ours is None or theirs is None else equal(ours, later(theirs))
    for counter, other in zip(read.moment.counters, write.moment.counters, strict=False):
        if counter is not other:
            break
        now: Form = {counter: 1}
        if not contradict([*system, combined((1, later(now)), (-1, now), plus=-1)]):
            return True
        system += equal(now, later(now))
    return write.moment.position > read.moment.position and not contradict(system)
