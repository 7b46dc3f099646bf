"""Lowers a graph to loop nests: decides which values get a buffer, and which writes happen in place.

Pointwise ops and tiny reductions are inlined into their users. A value is stored when it is costly
and shared, or when a broadcast would compute it many times. Storing errs on the safe side, since
fusion drops the buffer again if producer and users end up in one nest.

Note: the order of sums. How threads share a sum depends on the work of all that is fused with it. A checkpointed loop
runs once without its logs, and once without what only its results need, and both runs must give the bits of the one
run that has it all. So in a loop that fills long logs, or may run again, no sum is cut by the work around it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from numtape.analysis.demand import Demand, Lengths, takes_lengths
from numtape.analysis.work import work
from numtape.ir import Array, Constant, Graph, Node, Result
from numtape.ops.elementwise import Elementwise
from numtape.ops.indexing import Concatenate, Read, Write, checking, limited_axes, shifts_of
from numtape.ops.linear import Reshape, View, fill_value, merges_axes
from numtape.ops.loop import Blank, Loop
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Cut, Pad, Trim
from numtape.ops.primitive import Library, Point, Pointwise, Terms
from numtape.ops.window import Window
from numtape.runtime.calls import host_call, library_call
from numtape.runtime.lengths import FIRST_ROOM, LengthTable
from numtape.runtime.values import TINY, Inlined, Values, locate, usage_of
from numtape_kernels.nest import Access, Buffer, Combine, Nest, Store, dense_strides, identity, is_dense, whole_space
from numtape_kernels.program import Program, Repeat
from numtape_kernels.scalar import INT64

#: The most that a shared value may cost to be computed again by each user. A scalar may cost more,
#: because it is computed outside the user's loops.
_CHEAP = 3
_CHEAP_SCALAR = 30
#: So may one that is too large for the cache, and is computed from smaller ones.
_CHEAP_SPREAD, _UNCACHED = 8, 2**17

#: The most that any inlined value may cost, and the longest chain of them.
_MAX_COST = 150
_MAX_DEPTH = 40
#: A product of so few terms and so many elements takes as long as writing it, so it is written once, with its users.
_THIN, _HUGE = 16, 2**22
#: No nest of a body with so little work is cut into tasks or tiles. With more sums than this, the rows are enough.
_NEVER_CUT, _FEW_SUMS = 4000, 256
#: A loop whose logs take no more bytes is never checkpointed.
_SHORT_LOGS = 2**16


def lower(
    graph: Graph, input_strides: Sequence[tuple[int, ...]], room: int = FIRST_ROOM, *, has_library: bool = True
) -> Program:
    """`input_strides` are in elements. The program's outputs may have other shapes, of the same size.

    `room` is for the values whose bounds are too large to allocate. See `lengths.py`.
    Only the CPU has the library's routines.
    """
    inputs = [Buffer(x.dtype, x.shape, strides) for x, strides in zip(graph.inputs, input_strides, strict=True)]
    constants: dict[Buffer, Array] = {}
    demand = Demand(graph)
    lowering = _Lowering(graph, inputs, inputs, constants, demand, LengthTable(graph, demand, room), has_library)
    outputs: dict[Buffer, None] = {}
    for node in graph.outputs:
        buffer = lowering.values.homes.get(node)
        if buffer is None or buffer in outputs or not lowering.is_temporary(buffer):
            buffer = lowering.values.copy(node)
        buffer.strides = buffer.strides or _result_strides(node, buffer, inputs)
        outputs[buffer] = None
    return Program(tuple(inputs), tuple(outputs), constants, tuple(lowering.values.nests))


def _result_strides(node: Node, buffer: Buffer, inputs: list[Buffer]) -> tuple[int, ...]:
    """C order, unless an input of the same shape is in Fortran order."""
    backwards = dense_strides(buffer.shape, range(len(buffer.shape))[::-1])
    model = next((b for b in inputs if b.shape == buffer.shape == node.shape), None)
    return backwards if model is not None and model.strides == backwards else dense_strides(buffer.shape)


class _Lowering:
    """Lowers one graph or loop body, whose inputs live in `homes`. It may overwrite those that are not `kept`."""

    def __init__(
        self,
        graph: Graph,
        homes: Sequence[Buffer],
        kept: Sequence[Buffer],
        constants: dict[Buffer, Array],
        demand: Demand,
        lengths: LengthTable,
        has_library: bool,
        around: Sequence[Node] = (),
    ) -> None:
        """`around` are the loops that it lies in."""
        self.values = Values(demand, lengths, is_loop_body=bool(around))
        self._demand, self._lengths = demand, lengths
        self._around, self._has_library = around, has_library
        self._has_fixed_order = _may_be_replayed(around) and work(graph.nodes, at_bounds=True) > _NEVER_CUT
        self._has_lengths = any(takes_lengths(node.op) for node in graph.nodes)
        self._usage = usage_of(graph)
        self._kept = dict.fromkeys(kept)
        self._constants = constants
        self._results: dict[Node, list[Node]] = {}
        for node in graph.nodes:
            if isinstance(node.op, Result):
                self._results.setdefault(node.inputs[0], []).append(node)
        for node, home in zip(graph.inputs, homes, strict=True):
            self.values.set_home(node, home)
            self._keep_length(node)
        self._position = 0
        for node in graph.nodes:
            self._lower(node)
            self._keep_length(node)
            self._position += 1

    def is_temporary(self, buffer: Buffer) -> bool:
        return buffer not in self._kept and buffer not in self._constants

    def _keep_length(self, node: Node) -> None:
        """A length gets a buffer that nothing overwrites, since nests read it long after its last user."""
        if node in self._lengths:
            buffer, value = self._lengths.define(node, self.values.element(node, ()))
            self.values.emit((), lambda _: Store(Access(buffer, ()), value), node, {})
            self.values.set_home(node, buffer)
            self._kept[buffer] = None

    def _lower(self, node: Node) -> None:
        op, values = node.op, self.values
        if isinstance(op, Result):
            return  # its loop has given it a home
        if isinstance(op, Loop):
            self._loop(node, op)
        elif node.size == 0:
            values.set_home(node, Buffer(node.dtype, node.shape))
        elif isinstance(op, Constant) and node.shape != ():
            buffer = Buffer(node.dtype, node.shape, dense_strides(node.shape))
            self._constants[buffer] = np.ascontiguousarray(op.data)
            values.set_home(node, buffer)
        elif isinstance(op, Write):
            self._write(node, op)
        elif isinstance(op, Cut | Read) and limited_axes(op):
            self._cut(node)
        elif isinstance(op, Library):
            routine = op.routine(*(x.type for x in node.inputs)) if self._has_library else None
            call = library_call(node, routine, values) if routine else host_call(node, values, self._lengths_read(node))
            values.nests.append(call)
            values.set_home(node, call.result)
        elif isinstance(op, Concatenate):
            self._concatenate(node, op)
        elif isinstance(op, Reshape) and (
            node.inputs[0] in values.homes or merges_axes(op.shape, node.inputs[0].shape)
        ):
            self._reshape(node)
        elif isinstance(op, Pointwise | Constant):
            self._inline_or_store(node, terms=1)
        else:
            self._contract(node)

    def _inline_or_store(self, node: Node, terms: int, *, may_store: bool = True) -> None:
        values, use = self.values, self._usage[node]
        if isinstance(node.op, Read) and values.needs(source := node.inputs[0]).may_fail:
            values.set_home(source, values.copy(source))  # the elements that are not read must be checked too
        parts = [values.needs(operand) for operand in dict.fromkeys(node.inputs)]
        how = Inlined(
            terms * (_cost(node) + sum(part.cost for part in parts)),
            1 + max((part.depth for part in parts), default=0),
            {buffer: None for part in parts for buffer in part.buffers},
            node.size > 1 and (node.op.may_raise or any(part.may_fail for part in parts)),
        )
        values.inline(node, how)
        if not may_store:
            return
        if node.size == 1:
            # Its check must run even if the nest that uses it has no points.
            worth_storing = (use.users > 1 and how.cost > _CHEAP_SCALAR) or (node.op.may_raise and self._has_lengths)
        else:
            wide_reads = sum(buffer.size >= node.size for buffer in how.buffers)
            affordable = _CHEAP_SPREAD if wide_reads == 0 and node.size >= _UNCACHED else _CHEAP
            is_cheap = how.cost <= affordable and wide_reads <= 1
            worth_storing = how.cost > 0 and (use.repeated or (use.users > 1 and not is_cheap))
        if worth_storing or use.last == math.inf or how.cost > _MAX_COST or how.depth > _MAX_DEPTH:
            values.set_home(node, values.copy(node))

    def _cut(self, node: Node) -> None:
        """For a value with lengths of its own. It may be inlined only if nothing reads its padding."""
        values, op, source = self.values, node.op, node.inputs[0]
        hides_padding = self._demand.hides_padding(node)
        if isinstance(op, Cut) and source in values.homes and (hides_padding or isinstance(op, Trim)):
            values.set_home(node, values.homes[source])
            return
        self._inline_or_store(node, terms=1, may_store=hides_padding)
        if not hides_padding:
            is_trim = isinstance(op, Trim)
            buffer = values.buffer_for(node) if is_trim else values.filled(node, op.fill if isinstance(op, Pad) else 0)
            stored = self._demand.read(node) | self._demand.own(node)
            # Its own lengths may exceed those that are read.
            buffer.room = self._lengths.room(node.shape, self._demand.computed(node), stored)
            values.store(node, buffer, stored)
            values.set_home(node, buffer)

    def _reshape(self, node: Node) -> None:
        (source,) = node.inputs
        buffer = self.values.homes.get(source)
        if buffer is None or merges_axes(node.shape, buffer.shape):
            if buffer is None or not _may_be_in_c_order(buffer):
                buffer = self.values.copy(source)
            buffer.strides = dense_strides(buffer.shape)
        self.values.set_home(node, buffer)

    def _contract(self, node: Node) -> None:
        terms, lengths = self.values.terms(node), self._demand.terms.get(node, {})
        is_few = terms.per_element <= (_THIN if isinstance(node.op, Matmul) and node.size >= _HUGE else TINY)
        if is_few and lengths.keys().isdisjoint(terms.combined):
            self._inline_or_store(node, terms.per_element)
            return
        buffer = self.values.filled(node, identity(terms.combine, node.dtype))

        if isinstance(node.op, Matmul) and node.type.is_float and node.op.is_large(*(x.shape for x in node.inputs)):
            self._large_product(node, node.op, buffer, lengths)
        elif self._has_fixed_order and _needs_cutting(node, terms) and not lengths:
            self._sum_alone(node, terms, buffer)
        else:
            self._merge(terms, buffer, node)
        self.values.set_home(node, buffer)

    def _merge(self, terms: Terms, buffer: Buffer, origin: Node, *, is_alone: bool = False) -> None:
        def statement(point: Point) -> Store:
            kept = tuple(index for axis, index in enumerate(point) if axis not in terms.combined)
            return Store(Access(buffer, kept), terms.at(point), terms.combine)

        lengths = self._demand.terms.get(origin, {})
        self.values.emit(
            terms.shape, statement, origin, lengths, has_fixed_order=self._has_fixed_order, is_alone=is_alone
        )

    def _sum_alone(self, node: Node, terms: Terms, buffer: Buffer) -> None:
        """Its nest only loads and adds, so its shape says how threads share it. Many terms go by row first."""
        first, *others = terms.combined
        if others and math.prod(terms.shape) > _UNCACHED:
            kept = [axis for axis in range(len(terms.shape)) if axis not in others]
            rows = Buffer(node.dtype, tuple(terms.shape[axis] for axis in kept), initial=buffer.initial)
            self._merge(terms._replace(combined=tuple(others)), rows, node)
            terms = Terms(rows.shape, (kept.index(first),), "add", lambda point: Access(rows, point).load())
        else:
            for operand in dict.fromkeys(node.inputs):
                if self.values.needs(operand).cost:
                    self.values.set_home(operand, self.values.copy(operand))
        self._merge(terms, buffer, node, is_alone=True)

    def _large_product(self, node: Node, op: Matmul, result: Buffer, lengths: Lengths) -> None:
        letters = op.extents(*(operand.shape for operand in node.inputs))
        extents, point = whole_space(list(letters.values()))
        at = dict(zip(letters, point, strict=True))
        factors = []
        for operand, term in zip(node.inputs, (op.left, op.right), strict=True):
            where = tuple(at[letter] for letter in term)
            factor = self.values.source(operand).at(where)
            spanned = sum(extent > 1 for extent in operand.shape)
            if factor.op != "load" or factor.args or len(factor.attr.axes) < spanned:
                factor = Access(self.values.copy(operand), where).load()
            factors.append(factor)
        store = Store(Access(result, point[: len(node.shape)]), factors[0] * factors[1], "add")
        nest = Nest(extents, (store,), is_product=True, origins=(node,), is_alone=self._has_fixed_order)
        self.values.nests.append(replace(nest, lengths=self._lengths.of_nest(tuple(letters.values()), lengths)))

    def _lengths_read(self, node: Node) -> dict[int, Buffer]:
        read = self._demand.read(node)
        return dict(zip(read, self._lengths.buffers(read.values()), strict=True))

    def _concatenate(self, node: Node, op: Concatenate) -> None:
        buffer = self.values.buffer_for(node)
        lengths = {axis: length for axis, length in self._demand.read(node).items() if axis != op.axis}
        for piece, window in zip(node.inputs, op.windows(node.inputs), strict=True):
            self._fill_window(buffer, node, window, [piece], lengths)
        self.values.set_home(node, buffer)

    def _write(self, node: Node, op: Write) -> None:
        base, *others = node.inputs
        if (fill := fill_value(base)) is not None and 0 not in op.window.shape:
            buffer = self.values.filled(node, fill)
        else:
            buffer = self._overwritable(base, others)
        lengths = self._demand.terms.get(node, self._demand.own(node))
        self._fill_window(buffer, node, op.window, [others[0], *shifts_of(node)], lengths, op.combine)
        self.values.set_home(node, buffer)

    def _fill_window(
        self,
        buffer: Buffer,
        node: Node,
        window: Window,
        operands: Sequence[Node],
        lengths: Lengths,
        combine: Combine | None = None,
    ) -> None:
        def statement(point: Point) -> Store:
            value, *shifts = (self.values.source(operand).broadcast(point) for operand in operands)
            target = locate(buffer, node.shape, window.point_in_source(point, shifts))
            return Store(target, checking(shifts, value, *target.shifts), combine)

        self.values.emit(window.shape, statement, node, lengths)

    def _loop(self, node: Node, op: Loop) -> None:
        values, split = self.values, 1 + op.carried
        trips, counter = values.copy(node.inputs[0]), Buffer(INT64, ())
        state = [self._overwritable(node.inputs[k], node.inputs[1:k] + node.inputs[k + 1 :]) for k in range(1, split)]
        # Only now are their homes final: a carry may have taken over the buffer that one lived in.
        invariants = [values.homes.get(x) or values.copy(x) for x in node.inputs[split:]]
        known = len(self._constants)
        demand, inputs = self._demand.body(node), [counter, *state, *invariants]
        invariants += self._lengths.buffers(demand.lengths())
        region = _without_unread(op, self._demand.carried.get(node, []))
        body = _Lowering(
            region,
            inputs,
            [counter, *invariants],
            self._constants,
            demand,
            self._lengths,
            self._has_library,
            [*self._around, node],
        ).values
        invariants += list(self._constants)[known:]  # the body's constants are filled outside it too
        go_on = body.copy(op.region.outputs[-1]) if op.stops_early else None
        # All the carries move at once, so one that lies in another's buffer is set aside first.
        moves = []
        for output, buffer in zip(region.outputs, state, strict=False):
            if body.homes[output] is not buffer:
                moves.append((output, body.copy(output) if body.homes[output] in state else body.homes[output], buffer))
        for output, source, target in moves:
            body.move(output.shape, source, target, demand.computed(output))
        values.nests.append(
            Repeat(
                tuple(body.nests),
                trips,
                counter,
                go_on,
                tuple(state),
                tuple(invariants),
                op.most_trips,
                op.is_parallel and not moves,
            )
        )
        for result in self._results.get(node, ()):
            assert isinstance(result.op, Result)
            values.set_home(result, state[result.op.number])

    def _overwritable(self, base: Node, operands: Sequence[Node]) -> Buffer:
        """A buffer that holds `base`, and that neither the other `operands` nor any later node needs as it is."""
        values = self.values
        if isinstance(base.op, Blank):
            return values.buffer_for(base)
        buffer = values.homes.get(base)
        if buffer is None or not self.is_temporary(buffer):
            return values.copy(base)

        def is_needed(value: Node) -> bool:
            return self._usage[value].last > self._position or value in operands

        readers = values.readers(buffer, is_needed)
        if any(reader.size > 1 and reader not in values.homes for reader in readers):
            # One element is less to set aside than an array that is computed from it.
            readers = values.readers(buffer, lambda x: is_needed(x) or (x.size == 1 and x not in values.homes))
        values.vacate(buffer, readers)
        return buffer


def _without_unread(loop: Loop, read: Sequence[Lengths | None]) -> Graph:
    """The body, in which a carry stays as it is instead of being filled for nothing."""
    outputs = list(loop.region.outputs)
    for number, lengths in enumerate(read):
        if lengths is None and fill_value(outputs[number]) is not None:
            outputs[number] = loop.carries[number]
    return Graph(loop.region.inputs, loop.region.nodes, outputs)


def _needs_cutting(node: Node, terms: Terms) -> bool:
    """Whether it is a few long sums, which threads can share only in parts."""
    return terms.combine == "add" and node.type.is_float and node.size <= min(_FEW_SUMS, terms.per_element // 4)


def _may_be_replayed(around: Sequence[Node]) -> bool:
    """See the note on the order of sums."""
    forward: list[tuple[Loop, Node]] = []
    for node in around:
        assert isinstance(node.op, Loop)
        if node.op.is_parallel:
            return False
        forward = [] if node.op.is_reverse else [*forward, (node.op, node)]
    logs = sum(x.size * x.dtype.itemsize for _, node in forward for x in node.inputs if isinstance(x.op, Blank))
    nest = [x for loop, _ in forward[:1] for x in (loop, *loop.region.loops())]
    return logs > _SHORT_LOGS or any((x.recomputes and not x.is_independent) or x.most_trips is None for x in nest)


def _may_be_in_c_order(buffer: Buffer) -> bool:
    return buffer.strides is None or is_dense(buffer.shape, buffer.strides)


def _cost(node: Node) -> int:
    """What the node adds to the cost of each element, or of each term."""
    if isinstance(node.op, Elementwise):
        return node.op.cost(*(operand.dtype for operand in node.inputs))
    if isinstance(node.op, View):
        return _CHEAP * any(shift.size > 1 for shift in node.inputs[1:])
    return 1 if node.inputs else 0
