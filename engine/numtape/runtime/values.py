"""Where each value lives while a graph is lowered: in a buffer, or nowhere, to be computed where it is used."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numtape.analysis import demand
from numtape.analysis.demand import Demand
from numtape.ir import Array, Constant, Graph, Node, Shape
from numtape.ops import arithmetic
from numtape.ops.indexing import Concatenate, Write
from numtape.ops.linear import View, reshaped_point
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Cut
from numtape.ops.primitive import Contraction, Point, Pointwise, Source, Terms
from numtape.runtime.lengths import LengthTable
from numtape_kernels import scalar
from numtape_kernels.nest import Access, Buffer, Combine, Index, Nest, Store, identity, whole_space
from numtape_kernels.program import Block
from numtape_kernels.scalar import Expr

#: An axis this short is written out, element by element, instead of being a loop.
TINY = 4
#: In a loop, an array of so few elements is as many scalars, which stay in registers from step to step.
_IN_REGISTERS = 3
_MAX_UNROLLED_COST = 240
_MIN_POINTS_TO_UNROLL = 32

#: Gives the store that a nest makes at a point.
Statement: TypeAlias = Callable[[Point], Store]

_MERGE: dict[Combine, Callable[[Expr, Expr], Expr]] = {
    "add": arithmetic.add.body,
    "max": scalar.maximum,
    "min": scalar.minimum,
}


@dataclass
class Usage:
    #: The position of the last node that takes the value as an operand. Outputs are used for ever.
    last: float = -1
    #: How many ops compute with it, directly or through views.
    users: int = 0
    #: Whether one of them reads some element more than once.
    repeated: bool = False


def usage_of(graph: Graph) -> dict[Node, Usage]:
    usage = {node: Usage() for node in (*graph.inputs, *graph.nodes)}
    for node in graph.outputs:
        usage[node].last = math.inf
        usage[node].users += 1
    for position in reversed(range(len(graph.nodes))):
        node = graph.nodes[position]
        through = usage[node] if isinstance(node.op, View) else Usage(users=1)
        points = _points(node)
        for operand in dict.fromkeys(node.inputs):
            use = usage[operand]
            use.last = max(use.last, position)
            use.users += through.users
            use.repeated |= through.repeated or points > operand.size
    return usage


def _points(node: Node) -> int:
    """How many times the op reads an operand, at least."""
    if isinstance(node.op, Matmul):
        return math.prod(node.op.extents(*(x.shape for x in node.inputs)).values())
    if isinstance(node.op, Write):
        return math.prod(node.op.window.shape)
    return 0 if isinstance(node.op, Concatenate) else node.size


class Inlined(NamedTuple):
    """What it takes to compute one element of a value that has no buffer."""

    cost: int
    depth: int
    buffers: dict[Buffer, None]
    may_fail: bool = False


class Values:
    def __init__(self, demand: Demand, lengths: LengthTable, *, is_loop_body: bool = False) -> None:
        self._demand, self._lengths, self._is_loop_body = demand, lengths, is_loop_body
        self.nests: list[Nest | Block[Nest]] = []
        #: A buffer's shape may be another arrangement, in C order, of its value's shape.
        self.homes: dict[Node, Buffer] = {}
        self.inlined: dict[Node, Inlined] = {}
        #: The values that live in each buffer, or are computed from it.
        self.dependents: dict[Buffer, dict[Node, None]] = {}
        self._elements: dict[tuple[Node, Point], Expr] = {}

    def set_home(self, node: Node, home: Buffer) -> None:
        self.homes[node] = home
        self.inlined.pop(node, None)
        self._elements.clear()  # they may refer to where the value was before
        self.dependents.setdefault(home, {})[node] = None

    def inline(self, node: Node, how: Inlined) -> None:
        self.inlined[node] = how
        for buffer in how.buffers:
            self.dependents.setdefault(buffer, {})[node] = None

    def readers(self, buffer: Buffer, is_needed: Callable[[Node], bool]) -> list[Node]:
        """The needed values that must move for `buffer` to be free. Those computed from them need not."""
        reading: dict[Node, None] = {}
        found = []
        for value in self.dependents[buffer]:
            reads = self.homes[value] is buffer if value in self.homes else any(x in reading for x in value.inputs)
            if reads and is_needed(value):
                found.append(value)
            elif reads:
                reading[value] = None
        return found

    def vacate(self, buffer: Buffer, readers: list[Node]) -> None:
        """Free `buffer`, by storing its `readers` or, if that is more work, by moving all of it."""
        dependents = self.dependents.pop(buffer)
        if any(value in self.homes for value in readers) or sum(value.size for value in readers) > 2 * buffer.size:
            spare = Buffer(buffer.dtype, buffer.shape, buffer.strides, room=buffer.room)
            parts = [
                self._demand.computed(x) if self.homes.get(x) is buffer and x.shape == buffer.shape else {}
                for x in readers
            ]
            self.move(buffer.shape, buffer, spare, parts[0] if parts.count(parts[0]) == len(parts) else {})
            for value in [value for value in dependents if self.homes.get(value) is buffer]:
                self.set_home(value, spare)
        else:
            for value in readers:
                self.set_home(value, self.copy(value))
        for value in dependents:
            if value in self.inlined:
                buffers = {b: None for x in value.inputs for b in self.needs(x).buffers if b is not buffer}
                self.inline(value, self.inlined[value]._replace(buffers=buffers))
        self.dependents[buffer] = {}

    def needs(self, node: Node) -> Inlined:
        return Inlined(0, 0, {self.homes[node]: None}) if node in self.homes else self.inlined[node]

    def element(self, node: Node, point: Point) -> Expr:
        expr = self._elements.get((node, point))
        if expr is None:
            expr = self._elements[node, point] = self._element(node, point)
        return expr

    def _element(self, node: Node, point: Point) -> Expr:
        if node in self.homes:
            return locate(self.homes[node], node.shape, point).load()
        op = node.op
        if isinstance(op, Constant):
            return scalar.const(op.data, node.dtype)
        if isinstance(op, Cut):  # it is inlined only where nothing reads its padding
            return self.element(node.inputs[0], point)
        if isinstance(op, Pointwise):
            return op.element(point, *map(self.source, node.inputs))
        terms, kept = self.terms(node), iter(point)
        if terms.per_element == 0:
            return scalar.const(identity(terms.combine, node.dtype), node.dtype)
        choices = [
            map(Index, range(n)) if axis in terms.combined else [next(kept)] for axis, n in enumerate(terms.shape)
        ]
        return functools.reduce(_MERGE[terms.combine], map(terms.at, itertools.product(*choices)))

    def source(self, node: Node) -> Source:
        return Source(node.shape, functools.partial(self.element, node))

    def terms(self, node: Node) -> Terms:
        assert isinstance(node.op, Contraction), f"{node.op} has no lowering"
        return node.op.terms(*map(self.source, node.inputs))

    def buffer_for(self, node: Node) -> Buffer:
        return Buffer(node.dtype, node.shape, room=self._lengths.room(node.shape, self._demand.computed(node)))

    def filled(self, node: Node, value: Array) -> Buffer:
        """A new buffer for `node`, whose elements start as this value."""
        buffer, lengths = self.buffer_for(node), self._demand.computed(node)
        if lengths:
            self.emit(
                node.shape, lambda point: Store(Access(buffer, point), scalar.const(value, node.dtype)), None, lengths
            )
        else:
            buffer.initial = value
        return buffer

    def copy(self, node: Node) -> Buffer:
        """Compute `node` into a new buffer."""
        buffer = self.buffer_for(node)
        self.store(node, buffer, self._demand.computed(node))
        return buffer

    def store(self, node: Node, buffer: Buffer, lengths: demand.Lengths) -> None:
        origin = None if node in self.homes else node
        self.emit(node.shape, lambda point: Store(Access(buffer, point), self.element(node, point)), origin, lengths)

    def move(self, shape: Shape, source: Buffer, target: Buffer, lengths: demand.Lengths) -> None:
        def statement(point: Point) -> Store:
            return Store(locate(target, shape, point), locate(source, shape, point).load())

        self.emit(shape, statement, None, lengths)

    def emit(
        self, shape: Shape, statement: Statement, origin: Node | None, lengths: demand.Lengths, **options: Any
    ) -> None:
        """Add the nest that makes a store at every point of `shape` within the lengths, to compute `origin`."""
        if 0 in shape:
            return
        extents, point = whole_space(shape)
        origins = () if origin is None else (origin,)
        nest = Nest(
            extents, (statement(point),), origins=origins, lengths=self._lengths.of_nest(shape, lengths), **options
        )
        is_in_registers = self._is_loop_body and 1 < nest.points <= _IN_REGISTERS
        tiny = range(len(shape)) if is_in_registers else _axes_to_unroll(shape, nest)
        if tiny := [axis for axis in tiny if axis not in lengths]:
            rest = tuple(1 if axis in tiny else n for axis, n in enumerate(shape))
            extents, point = whole_space(rest)
            choices = [map(Index, range(n)) if axis in tiny else [point[axis]] for axis, n in enumerate(shape)]
            stores = tuple(map(statement, itertools.product(*choices)))
            nest = Nest(extents, stores, origins=origins, lengths=self._lengths.of_nest(rest, lengths), **options)
        self.nests.append(nest)


def locate(buffer: Buffer, shape: Shape, point: Point) -> Access:
    return Access(buffer, reshaped_point(point, shape, buffer.shape))


def _axes_to_unroll(shape: Shape, nest: Nest) -> list[int]:
    """The tiny axes, such as x, y and z, that would keep a nest from vectorizing or from fusing."""
    rank, target = len(nest.extents), nest.stores[0].target
    runs_flat = all(len(access.axes) in (0, rank) for access in nest.accesses)
    if runs_flat or target.scattered_axes or nest.points < TINY * _MIN_POINTS_TO_UNROLL:
        return []
    tiny, copies = [], 1
    for axis in reversed(range(len(shape))):
        more = copies * shape[axis]
        affordable = more * nest.cost <= _MAX_UNROLLED_COST and nest.points // more >= _MIN_POINTS_TO_UNROLL
        if 1 < shape[axis] <= TINY and more <= TINY**2 and affordable:
            tiny.append(axis)
            copies = more
    return tiny
