"""How a reverse loop gets the values of the forward iteration that it is undoing.

In order of preference, a value is:
- read from the outermost loop's result, if it is an element that is never overwritten (see `analysis/dependence.py`);
- computed again, if it depends only on invariants and the counter, and is no inner loop's result;
- restored, if it is an array that the iteration overwrites in small part: the reverse loop carries
  it, and only the overwritten elements are logged. The reverse of an inner loop undoes that loop's writes;
- computed again, if what it is computed from takes no more to keep, and is restored or the op is cheap;
- computed again, if it has run-time lengths, and all that it is computed from is small or has them too;
- logged.

That looks at one value at a time. Once it is known which logs are read, `worth_recomputing` looks at them together: the
stages of a Runge-Kutta step may all follow from its state, for less than it costs to write and read them.
"""

import functools
import math
from collections.abc import Collection, Container, Iterable

from numtape.analysis.accesses import changes, runs_once
from numtape.analysis.bounds import bounds
from numtape.analysis.demand import Demand, Lengths
from numtape.analysis.dependence import FinalReads
from numtape.analysis.flows import ancestors
from numtape.analysis.work import cost, points, vectors, work
from numtape.autodiff.packed_logs import PackedLog
from numtape.ir import UNBOUNDED, Input, Located, Node, Result, Type, emit
from numtape.ops.elementwise import Elementwise
from numtape.ops.indexing import Concatenate, Read, Update, Write, own_lengths
from numtape.ops.indices import Within
from numtape.ops.linear import Reshape
from numtape.ops.loop import INDEX, Loop, bookkeeping_input, input_like
from numtape.ops.primitive import Contraction, Pointwise
from numtape.ops.window import Window

#: The most that one op may cost, in simple instructions, to be computed again from logged values.
_CHEAP = 4

#: A read of fewer elements than this is simply logged, which spares the reverse loop from carrying the array.
_RESTORING = 8
#: Nor is an array restored that the inner loops overwrite this many times, as they do one that they sum into.
_OVERWRITTEN = 3
#: What it costs to write a vector to a long log and read it back, in instructions, and the share of that which
#: computing again must stay under. A value of fewer elements is logged for next to nothing.
_LOGGING, _GAIN, _ARRAY = 12, 0.8, 128
_SHORT_SUM = 4
#: The most elements in a value that is logged with its padding.
_PADDED = 256


class Memory:
    """Call it on a value of the forward body, while building the reverse one."""

    def __init__(
        self,
        loop: Loop,
        counter: Node,
        capacity: int,
        position: Node | None,
        final_reads: FinalReads,
        recomputed: Container[Node],
    ) -> None:
        self._final_array = final_reads.array_for
        self._loop, self._recomputed = loop, recomputed
        self._capacity = capacity
        most = loop.most_trips
        self.trips = Node(Input(None if most is None else (0, most), is_bookkeeping=True), (), INDEX)
        self._values = {node: node for node in loop.invariants}
        self._values[loop.counter] = Within(0, (most or 2**61) - 1)(self.trips - 1 - counter)
        #: The log of each logged value.
        self.logs: dict[Node, Node] = {}
        #: Those of them that hold only the elements of a padded value.
        self.packed: dict[Node, PackedLog] = {}
        self._demand = Demand(loop.region)
        #: Every log, position and final array, those of inner loops included, with its value at this point of the body.
        self.records: dict[Node, Node] = {} if position is None else {position: position - 1}
        self._position = self._values[loop.counter] if position is None else self.records[position]
        #: The reverse loop's carry for each forward carry that it restores.
        self.restored: dict[Node, Node] = {}
        #: For each write that can be undone, a read of the elements that it overwrites.
        self.overwritten: dict[Node, Node] = {}
        #: The write, copy or reshape that follows each version of a restored array.
        self._undone_by: dict[Node, Node] = {}
        #: For each inner loop, the numbers of the carries that only its reverse can restore.
        self.rewound: dict[Node, list[int]] = {}
        #: What it takes to have each version of a restored array, in logged elements.
        self._prices: dict[Node, int] = {}
        self._find_restorable()
        self._rewound_from = {inner.inputs[1 + k]: None for inner, numbers in self.rewound.items() for k in numbers}
        self._sources = self._find_sources()

    def __call__(self, value: Node) -> Node:
        pending = [value]
        while pending:
            node = pending[-1]
            missing = [] if node in self._values else [x for x in self._needs(node) if x not in self._values]
            pending += missing
            if not missing and pending.pop() not in self._values:
                self._values[node] = self._obtain(node)
        return self._values[value]

    def adopt(self, records: list[Node]) -> dict[Node, Node]:
        """Take in the records of an inner loop."""
        adopted = {record: record for record in records}
        self.records |= adopted
        return adopted

    def advance(self, positions: dict[Node, Node]) -> None:
        self.records |= positions

    def rewind(self, inner: Node, initial: dict[int, Node]) -> None:
        """Take in what an inner loop's carries started as. One that was needed sooner has been logged."""
        for number in self.rewound.get(inner, ()):
            self._values.setdefault(inner.inputs[1 + number], initial[number])

    def following(self) -> dict[Node, Node]:
        """The next value of each carry that this memory needs."""
        restored = {carry: self(node) for node, carry in self.restored.items()}
        return restored | {record: value for record, value in self.records.items() if record.shape == ()}

    def worth_recomputing(self, kept: Container[Node]) -> dict[Node, None]:
        """Given the logs that are read, the values for another try to compute again. Nothing, if none would gain."""
        logged = [x for x, log in self.logs.items() if log in kept and x in self._sources and x.size >= _ARRAY]
        logged = [x for x in logged if x not in self.packed]
        best, least = dict[Node, None](), _GAIN * _logging_work(logged)
        for dearest in (_LOGGING, math.inf):
            again = ancestors(logged, functools.partial(self._can_repeat, dearest))
            edge = {x: None for node in again for x in self._operands(node) if x not in again}
            sources = {source: None for x in (*edge, *logged) if x not in again for source in self._sources[x]}
            if again and (total := work(again) + _logging_work(sources)) < least:
                best, least = again, total
        return best and best | {x: None for x in self._values if x not in self._sources.get(x, (x,))}

    def _can_repeat(self, dearest: float, node: Node) -> bool:
        """A long sum might round otherwise the second time. An array that is restored is cheap to have already."""
        is_short = isinstance(node.op, Contraction) and points(node) <= _SHORT_SUM * node.size
        is_exact = (is_short or isinstance(node.op, Pointwise | Concatenate | Write)) and cost(node) <= dearest
        return is_exact and bool(self._sources[node]) and not (node in self._prices or node in self._rewound_from)

    def _needs(self, node: Node) -> list[Node]:
        if write := self._undone_by.get(node):
            return [write, *write.inputs[2:]]
        if node in self._sources.get(node, (node,)):
            return list(self._lengths(node).values())
        return self._operands(node)

    def _lengths(self, node: Node) -> Lengths:
        """Those at which a log should stop. Short padding is quicker to log than to skip."""
        own = own_lengths(node) if isinstance(node.op, Read) else {}
        return self._demand.computed(node) | own if node.size > _PADDED and self._capacity > 1 else {}

    def _operands(self, node: Node) -> list[Node]:
        return list(node.inputs[1:] if self._final_array(node) else node.inputs)

    def _obtain(self, node: Node) -> Node:
        if write := self._undone_by.get(node):
            after, *shifts = map(self._values.__getitem__, self._needs(node))
            if not isinstance(write.op, Write):
                return after if after.shape == node.shape else Reshape(node.shape)(after)
            return Update(write.op.window)(after, self._logged(self.overwritten[write]), *shifts)
        if node in self._sources[node]:
            return self._logged(node)
        arrays = [self.records.setdefault(final, final)] if (final := self._final_array(node)) else []
        with Located(node.site):
            return emit(node.op, *arrays, *map(self._values.__getitem__, self._operands(node)))

    def _logged(self, node: Node) -> Node:
        if lengths := self._lengths(node):
            packed = self.packed[node] = PackedLog(node, lengths)
            self.logs[node] = self.records[packed.log] = packed.log
            value, self.records[packed.end] = packed.last([self._values[length] for length in packed.lengths.values()])
            return value
        log = self.logs[node] = bookkeeping_input(Type((self._capacity, *node.shape), node.dtype))
        self.records[log] = log
        return Read(Window.entry(node.shape))(log, self._position)

    def _find_restorable(self) -> None:
        for number, carry in enumerate(self._loop.carries):
            steps = changes(self._loop, number, _keep_most)
            if steps is None or _surely_written(steps) >= _OVERWRITTEN * carry.size:
                continue
            self._values[self._loop.region.outputs[number]] = self.restored[carry] = input_like(carry)
            written = sum(map(_surely_written_by, steps))
            price = min(_RESTORING + 2 * written, carry.size)
            for version in (*steps, carry):
                self._prices[version] = price
                if isinstance(version.op, Result):
                    price = carry.size  # an earlier one is logged whole if it is needed before that loop's reverse
            for change in steps:
                op, (base, *others) = change.op, change.inputs
                if isinstance(op, Result):
                    self.rewound.setdefault(base, []).append(op.number)
                    continue
                self._undone_by[base] = change
                if isinstance(op, Write):
                    type = Type(op.window.shape, carry.dtype)
                    self.overwritten[change] = Node(Read(op.window), (base, *others[1:]), type, change.site)

    def _find_sources(self) -> dict[Node, dict[Node, None]]:
        """For each value, those that must be kept in order to have it. It is its own source if it is logged."""
        loop = self._loop
        sources: dict[Node, dict[Node, None]] = {node: {} for node in (loop.counter, *loop.invariants)}
        sources |= {carry: {carry: None} for carry in loop.carries}
        places = {x for write in self.overwritten for x in write.inputs[2:]}
        for node in loop.region.nodes:
            merged = {source: None for operand in self._operands(node) for source in sources[operand]}
            if self._lengths(node) and not isinstance(node.op, Loop | Result) and UNBOUNDED not in node.shape:
                are_small = all(x.size <= _PADDED or x in self._prices or self._lengths(x) for x in merged)
                is_better = are_small and isinstance(node.op, Pointwise | Concatenate | Write)
            else:
                is_better = _is_computed_again(node, merged, self._prices)
            again = node in self._recomputed or (is_better and node not in self._rewound_from)
            if node in places and any(source in self._prices for source in merged):
                again = False  # restoring the array needs it first
            sources[node] = merged if again else {node: None}
        return sources


def _is_computed_again(node: Node, sources: Collection[Node], prices: dict[Node, int]) -> bool:
    op = node.op
    # No log could hold another of unbounded length. Only for such a result does an inner loop run twice.
    if isinstance(op, Loop) or UNBOUNDED in node.shape:
        return True
    if isinstance(op, Result):
        return False
    is_cheap = not isinstance(op, Elementwise) or op.cost(*(x.dtype for x in node.inputs)) <= _CHEAP
    is_cheap |= all(source in prices for source in sources)  # logging it would undo what restoring saves
    is_smaller = sum(prices.get(source, source.size) for source in sources) <= node.size
    return not sources or (isinstance(op, Pointwise | Concatenate) and is_cheap and is_smaller)


def _logging_work(values: Iterable[Node]) -> float:
    return _LOGGING * sum(vectors(x.size) for x in values)


def _surely_written(steps: list[Node]) -> int:
    """How many elements these changes of an array overwrite, at least."""
    total = 0
    for step in steps:
        if isinstance(step.op, Write):
            total += _surely_written_by(step)
        elif isinstance(step.op, Result) and isinstance(loop := step.inputs[0].op, Loop) and not loop.stops_early:
            trips = (bounds(step.inputs[0].inputs[0]) or (0, 0))[0]
            total += max(trips, 0) * _surely_written(changes(loop, step.op.number, bool) or [])
    return total


def _surely_written_by(node: Node) -> int:
    """A run-time length counts as 1. What such a write overwrites is logged for no more than writing it costs."""
    if not isinstance(node.op, Write):
        return 0
    return math.prod(n for axis, n in enumerate(node.op.window.shape) if axis not in node.op.window.limited)


def _keep_most(nodes: list[Node]) -> bool:
    written = sum(map(_surely_written_by, nodes))
    return runs_once(nodes) and all(2 * written < node.size for node in nodes)
