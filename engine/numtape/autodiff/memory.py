"""How a reverse loop gets the values of the forward iteration that it is undoing.

In order of preference, a value is:
- computed again, if it depends only on invariants and the counter;
- restored, if it is an array that the iteration overwrites in small part: the reverse loop carries
  it, and only the overwritten elements are logged;
- computed again, if that is cheap and what it is computed from is no larger;
- logged.
"""

import math

from numtape.ir import Input, Node, Shape, Type, emit
from numtape.ops.elementwise import Elementwise
from numtape.ops.indexing import Concatenate, Read, Update, Write
from numtape.ops.loop import INDEX, Loop, bookkeeping_input, input_like
from numtape.ops.primitive import Pointwise
from numtape.ops.window import Window

#: The most that one op may cost, in simple instructions, to be computed again from logged values.
_CHEAP = 4


def entry_window(shape: Shape) -> Window:
    """One entry of a log, or one slice of what `scan` takes or stacks. Its shift is the position."""
    rank = len(shape)
    return Window(shape, (0,) * (rank + 1), Window.slab((1, *shape)).steps[1:], (0,))


class Memory:
    """Call it on a value of the forward body, while building the reverse one."""

    def __init__(self, loop: Loop, counter: Node, capacity: int, position: Node | None) -> None:
        self._loop = loop
        self._capacity = capacity
        most = loop.most_trips
        self.trips = Node(Input(None if most is None else (0, most)), (), INDEX)
        self._values = {node: node for node in loop.invariants}
        self._values[loop.counter] = self.trips - 1 - counter
        #: The log of each logged value.
        self.logs: dict[Node, Node] = {}
        #: Every log and position, those of inner loops included, with its value at this point of the body.
        self.records: dict[Node, Node] = {} if position is None else {position: position - 1}
        self._position = self._values[loop.counter] if position is None else self.records[position]
        #: The reverse loop's carry for each forward carry that it restores.
        self.restored: dict[Node, Node] = {}
        #: For each write that can be undone, a read of the elements that it overwrites.
        self.overwritten: dict[Node, Node] = {}
        self._undone_by: dict[Node, Node] = {}
        self._find_restorable()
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

    def following(self) -> dict[Node, Node]:
        """The next value of each carry that this memory needs."""
        restored = {carry: self(node) for node, carry in self.restored.items()}
        return restored | {record: value for record, value in self.records.items() if record.shape == ()}

    def _needs(self, node: Node) -> list[Node]:
        if write := self._undone_by.get(node):
            return [write, *write.inputs[2:]]
        return [] if node in self._sources.get(node, (node,)) else list(node.inputs)

    def _obtain(self, node: Node) -> Node:
        if write := self._undone_by.get(node):
            assert isinstance(write.op, Write)
            after, *shifts = map(self._values.__getitem__, self._needs(node))
            return Update(write.op.window)(after, self._logged(self.overwritten[write]), *shifts)
        if node in self._sources[node]:
            return self._logged(node)
        return emit(node.op, *map(self._values.__getitem__, node.inputs), site=node.site)

    def _logged(self, node: Node) -> Node:
        log = self.logs[node] = bookkeeping_input(Type((self._capacity, *node.shape), node.dtype))
        self.records[log] = log
        return Read(entry_window(node.shape))(log, self._position)

    def _find_restorable(self) -> None:
        for carry, final in zip(self._loop.carries, self._loop.region.outputs, strict=False):
            writes, node = [], final
            while isinstance(node.op, Write):
                writes.append(node)
                node = node.inputs[0]
            reads = [Read(x.op.window) for x in writes if isinstance(x.op, Write)]
            if node is carry and 2 * sum(math.prod(read.window.shape) for read in reads) < carry.size:
                self._values[final] = self.restored[carry] = input_like(carry)
                for write, read in zip(writes, reads, strict=True):
                    base, _, *shifts = write.inputs
                    self._undone_by[base] = write
                    self.overwritten[write] = Node(read, (base, *shifts), Type(read.window.shape, carry.dtype))

    def _find_sources(self) -> dict[Node, dict[Node, None]]:
        """For each value, those that must be kept in order to have it. It is its own source if it is logged."""
        loop = self._loop
        sources: dict[Node, dict[Node, None]] = {node: {} for node in (loop.counter, *loop.invariants)}
        sources |= {carry: {carry: None} for carry in loop.carries}
        for node in loop.region.nodes:
            merged = {source: None for operand in node.inputs for source in sources[operand]}
            op = node.op
            is_cheap = not isinstance(op, Elementwise) or op.cost(*(x.dtype for x in node.inputs)) <= _CHEAP
            is_smaller = sum(source.size for source in merged) <= node.size
            again = not merged or (isinstance(op, Pointwise | Concatenate) and is_cheap and is_smaller)
            sources[node] = merged if again else {node: None}
        return sources
