"""The reverse of a loop, and the logs that the forward loop must keep for it.

Note: prune first, then keep. The reverse body is written as if every forward value could be had.
Asking for one makes a log, unless it can be computed again (see `memory.py`). The reverse loop is
then pruned, and only the logs that it still reads are filled.

The logs of an inner loop run on through all the iterations of the outer ones, at a position that
the forward loops count up and the reverse loops count down. Logs and positions are the `records`,
together with the final arrays, which reach the inner reverse loops in the same way.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from numtape.analysis.affine import fingerprint
from numtape.analysis.dependence import FinalReads
from numtape.analysis.liveness import LoopLiveness, fixed_point
from numtape.autodiff.memory import Memory
from numtape.autodiff.squares import with_squares
from numtape.autodiff.sweeps import LoopRules, Recall, Total, depending_on, itself, reverse
from numtape.ir import UNBOUNDED, Builder, Graph, Located, Node, Result, Rewriter
from numtape.ops import arithmetic
from numtape.ops.indexing import AddAt, Read, Update
from numtape.ops.indices import Within
from numtape.ops.linear import zeros
from numtape.ops.loop import INDEX, Loop, Reserve, bookkeeping_input, counter_input, input_like
from numtape.ops.padding import Trim
from numtape.ops.window import Window


class _Reversed(NamedTuple):
    #: A term for the adjoint of each operand.
    terms: list[Node | None]
    #: The positions in the logs after the reverse loop.
    positions: dict[Node, Node]
    #: What each restored carry started as, by its number.
    initial: dict[int, Node]


class Reversal:
    """`seeded` flags the results with a cotangent, and `wanted` the operands whose adjoints are asked for.

    `outer` is the reversal of the loop around it, if it is nested.
    """

    def __init__(
        self, loop: Loop, seeded: list[bool], wanted: list[bool], outermost: LoopRules, outer: Reversal | None = None
    ) -> None:
        self._original = loop
        self.final_reads: FinalReads = FinalReads(loop) if outer is None else outer.final_reads
        self.loop = loop = loop.with_region(prepared((loop if outer else self.final_reads.loop).region))
        self.outermost = outermost
        self.is_nested = outer is not None
        self.capacity: int = min((1 if outer is None else outer.capacity) * (loop.most_trips or UNBOUNDED), UNBOUNDED)
        self.position = bookkeeping_input(INDEX)
        self._wanted = wanted
        outputs, steady = (
            loop.region.outputs[: loop.carried],
            list(compress(loop.invariants, wanted[1 + loop.carried :])),
        )

        def reached(moving: list[bool]) -> list[bool]:
            self.active = depending_on(loop.region.nodes, [*compress(loop.carries, moving), *steady])
            return [output in self.active for output in outputs]

        moving = fixed_point(reached, wanted[1 : 1 + loop.carried])

        def fed(nonzero: list[bool]) -> list[bool]:
            self._body = _ReverseBody(self, nonzero, steady)
            return self._body.fed

        self.recomputed: dict[Node, None] = {}
        guess = moving if loop.is_deep_branch else [a and b for a, b in zip(seeded, moving, strict=True)]
        nonzero = fixed_point(fed, guess)
        self._prune()
        if self.capacity > 1 and (recomputed := self._body.memory.worth_recomputing(set(self.kept))):
            self.recomputed = recomputed
            fed(nonzero)
            self._prune()

    def _prune(self) -> None:
        body = self._body
        asked = dict.fromkeys(compress(self.loop.region.inputs, self._wanted))
        results = [carry for node, carry in body.adjoints.items() if node in asked]
        # An outer loop may need the arrays as they were. If it does not, its own pruning drops them.
        results += body.memory.restored.values() if self.is_nested else ()
        liveness = LoopLiveness(body.loop, [carry in results for carry in body.loop.carries])
        self.reverse_loop = liveness.pruned()
        live = dict.fromkeys(self.reverse_loop.region.inputs)
        self.records = [record for record in body.memory.records if record in live]
        #: The records that the forward loop must fill.
        self.kept = [record for record in self.records if record not in self.final_reads.arrays]

    @property
    def fixed_bytes(self) -> int:
        """What the logs of a known length take."""
        return sum(log.size * log.dtype.itemsize for log in self.kept if UNBOUNDED not in log.shape)

    def emit(
        self,
        operand: Callable[[int], Node],
        result: Callable[[int], Node],
        records: dict[Node, Node],
        cotangents: list[Node | None],
        total: Callable[[int], Node | None],
    ) -> _Reversed:
        """Emit the reverse loop, given ways to get the forward loop's operands and results."""
        loop, body = self.loop, self._body
        slot_of = {node: slot for slot, node in enumerate(loop.region.inputs)}
        adjoint_of = {carry: node for node, carry in body.adjoints.items()}
        restored = {carry: node for node, carry in body.memory.restored.items()}
        trips = result(0) if loop.stops_early else operand(0)

        def source(inner: Node) -> Node:
            if inner in adjoint_of:
                slot = slot_of[adjoint_of[inner]]
                if slot <= loop.carried:
                    return cotangents[slot - 1] or _zero_cotangent(loop, adjoint_of[inner], result)
                return total(slot) or zeros(inner.type)
            if inner in restored:
                return result(slot_of[restored[inner]] - 1)
            if inner is body.memory.trips:
                return trips
            return records.get(inner) or operand(slot_of[inner])

        backward = self.reverse_loop
        results = backward.results(trips, *map(source, backward.region.inputs[1:]))
        final = dict(zip(backward.carries, results, strict=True))
        terms = [
            final.get(body.adjoints.get(x, x)) if want else None for x, want in zip(slot_of, self._wanted, strict=True)
        ]
        positions = {record: final[record] for record in self.records if record in final}
        initial = {slot_of[node] - 1: final[carry] for carry, node in restored.items() if carry in final}
        return _Reversed(terms, positions, initial)

    def logging_loop(self, kept: list[Node] | None = None) -> Loop:
        """The forward loop, with the records that are `kept`, by default all, as further carries."""
        loop, memory = self.loop, self._body.memory
        kept = self.kept if kept is None else kept
        state = {record: record for record in kept}
        with Rewriter(loop.region) as body:
            position = self.position if self.is_nested else loop.counter
            is_open_ended = self.capacity == UNBOUNDED and any(
                record in state and value not in memory.packed for value, record in memory.logs.items()
            )
            slot = Reserve(UNBOUNDED)(position) if is_open_ended else position

            def log(value: Node) -> None:
                if (record := memory.logs.get(value)) not in state:
                    return
                assert record is not None
                if (packed := memory.packed.get(value)) is None:
                    state[record] = Update(Window.entry(value.shape))(state[record], body.new[value], slot)
                else:
                    lengths = [body.new[length] for length in packed.lengths.values()]
                    state[record], state[packed.end] = packed.append(state[record], body.new[value], lengths)

            def with_logs(node: Node, operands: tuple[Node, ...]) -> Node | None:
                inner = self._body.inner.get(node)
                return None if inner is None else inner._emit_logging(operands, state)

            for carry in loop.carries:
                if carry not in memory.packed:
                    log(carry)
            for node in loop.region.nodes:
                if (overwritten := memory.overwritten.get(node)) and memory.logs[overwritten] in state:
                    body.copy([overwritten])
                    log(overwritten)
                body.copy([node], with_logs)
                log(node)
            for carry in loop.carries:
                if carry in memory.packed:  # only now are its lengths sure to be there
                    log(carry)
            if self.position in state:
                state[self.position] = position + 1
        outputs = body.outputs
        region = Graph(
            [loop.counter, *loop.carries, *kept, *loop.invariants],
            body.nodes,
            [*outputs[: loop.carried], *state.values(), *outputs[loop.carried :]],
        )
        extends = None if loop.recomputes or self.is_nested else self._original
        return replace(loop, region=region, carried=loop.carried + len(kept), extends=extends)

    def _emit_logging(self, operands: tuple[Node, ...], state: dict[Node, Node]) -> Node:
        """Emit this inner loop's logging form, which advances those of the outer `state` that are its records."""
        kept = [record for record in self.records if record in state]
        logging, split = self.logging_loop(kept), 1 + self.loop.carried
        node = logging(*operands[:split], *(state[record] for record in kept), *operands[split:])
        state.update(zip(kept, logging.pick(node)[self.loop.carried :], strict=True))
        return node


def _zero_cotangent(loop: Loop, carry: Node, result: Callable[[int], Node]) -> Node:
    """For a result that nothing uses. If the loop carries its lengths too, the zeros end there."""
    for node in loop.region.nodes:
        if isinstance(node.op, Trim) and node.inputs[0] is carry:
            lengths = [n.inputs[0] if isinstance(n.op, Within) else n for n in node.inputs[1:]]
            if all(n in loop.carries for n in lengths):
                return node.op(zeros(carry.type), *(result(loop.carries.index(n)) for n in lengths))
    return zeros(carry.type)


class _ReverseBody:
    """One attempt at the reverse loop, in which the `nonzero` carries have adjoints. Its sweep's `LoopRules`."""

    def __init__(self, reversal: Reversal, nonzero: list[bool], steady: list[Node]) -> None:
        self._reversal: Reversal = weakref.proxy(reversal)  # it holds this body, and a cycle would hold both graphs
        loop, counter = reversal.loop, counter_input(reversal.loop.most_trips)
        #: The reversal of each loop in the body that keeps logs.
        self.inner: dict[Node, Reversal] = {}
        #: The carry that holds the adjoint of each forward carry, and the sum so far for each invariant.
        self.adjoints = {node: input_like(node) for node in (*compress(loop.carries, nonzero), *steady)}
        pairs = compress(zip(loop.region.outputs, loop.carries, strict=False), nonzero)
        seeds = [(x, self.adjoints[x]) for x in steady] + [(out, self.adjoints[carry]) for out, carry in pairs]
        with Builder() as builder:
            memory = self.memory = Memory(
                loop,
                counter,
                reversal.capacity,
                reversal.position if reversal.is_nested else None,
                reversal.final_reads,
                reversal.recomputed,
            )
            self._unswept = list(loop.region.nodes)
            sweep = with_squares(loop.region.nodes, reversal.active, self._recall, lambda x, k: memory(itself(x, k)))
            found = reverse(sweep, seeds, self)
            self._sweep_to(None)
            following = {carry: found.get(node) or zeros(node.type) for node, carry in self.adjoints.items()}
            following |= memory.following()
        self.fed = [carry in found and carry in reversal.active for carry in loop.carries]
        logs = [record for record in memory.records if record not in following]
        inputs = [counter, *following, memory.trips, *logs, *loop.invariants]
        region = Graph(inputs, builder.nodes, following.values())
        self.loop = Loop(region, len(following), loop.name, is_independent=loop.is_independent, is_reverse=True)

    def _recall(self, node: Node, slot: int) -> Node:
        self._sweep_to(node)
        return self.memory(itself(node, slot))

    def _sweep_to(self, node: Node | None) -> None:
        """Undo the writes of the later inner loops that the sweep has passed over for want of adjoints."""
        while self._unswept and (last := self._unswept[-1]) is not node:
            if last in self.memory.rewound and last not in self.inner:
                assert isinstance(last.op, Loop)
                self.reverse(last, self._recall, [None] * last.op.carried, [False] * len(last.inputs), lambda _: None)
            self._unswept.pop()

    def forward(self, node: Node, recall: Recall, tangents: list[Node | None]) -> list[Node | None]:
        return self._reversal.outermost.forward(node, recall, tangents)

    def reverse(
        self, node: Node, recall: Recall, cotangents: list[Node | None], wanted: list[bool], total: Total
    ) -> list[Node | None]:
        loop, outer, memory = node.op, self._reversal, self.memory
        assert isinstance(loop, Loop)
        self._sweep_to(node)
        if loop.recomputes:
            return outer.outermost.reverse(node, recall, cotangents, wanted, total)
        inner = self.inner[node] = Reversal(loop, list(map(bool, cotangents)), wanted, outer.outermost, outer)
        results = {x.op.number: x for x in outer.loop.region.nodes if isinstance(x.op, Result) and x.inputs[0] is node}
        terms, positions, initial = inner.emit(
            lambda slot: recall(node, slot),
            lambda number: memory(results[number]),
            memory.adopt(inner.records),
            cotangents,
            lambda slot: total(node.inputs[slot]),
        )
        memory.advance(positions)
        memory.rewind(node, initial)
        return terms


# Brings a loop's body into the form that is best to reverse.


def prepared(region: Graph) -> Graph:
    """A copy in which every result of a loop has one node, used or not, so that any can be logged."""
    rewriter = Rewriter(region)
    results: dict[Node, list[Node]] = {}
    reads: dict[Hashable, Node] = {}

    def prepare(node: Node, operands: tuple[Node, ...]) -> Node | None:
        op = node.op
        if isinstance(op, Loop):
            results[node] = op.pick(loop := op(*operands))
            return loop
        if isinstance(op, Result):
            return results[node.inputs[0]][op.number]
        if (place := _place(node)) and (first := reads.setdefault(place, node)) is not node:
            return rewriter.new[first]  # so its adjoints add up in a register, and reach memory once
        if isinstance(op, Update) and (term := _increment(node)) is not None:
            term, value = rewriter.new[term], node.inputs[1]
            with Located(value.site):
                term = -term if value.op is arithmetic.subtract else term
            return AddAt(op.window)(operands[0], term, *operands[2:])
        return None

    return rewriter.run(prepare)


def _place(node: Node) -> Hashable:
    """Equal for two reads of the same elements at computed positions. None for any other node."""
    if not isinstance(node.op, Read) or not node.inputs[1:] or any(shift.size > 1 for shift in node.inputs[1:]):
        return None
    return node.op.window, node.inputs[0], *map(fingerprint, node.inputs[1:])


def _increment(update: Node) -> Node | None:
    """The `t` of `a[i] = a[i] + t` or `a[i] - t`. As an `add_at`, its adjoint leaves the element alone."""
    assert isinstance(update.op, Update)
    (base, value, *shifts), window = update.inputs, update.op.window
    is_sum = value.type.is_float and value.op in (arithmetic.add, arithmetic.subtract)
    if not is_sum or window.may_repeat or any(shift.size > 1 for shift in shifts):
        return None
    old, term = value.inputs
    old = old.inputs[0] if isinstance(old.op, Trim) else old
    is_same = old.op == Read(window) and old.inputs[0] is base
    return term if is_same and list(map(fingerprint, old.inputs[1:])) == list(map(fingerprint, shifts)) else None
