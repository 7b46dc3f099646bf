"""Runs independent iterations side by side, as the lanes of array code: all at once, or a strip at a time."""

from collections.abc import Sequence
from typing import TypeAlias

from numtape.batching import Lanes, Value
from numtape.ir import Graph, Node, Type, constant, replace_ops
from numtape.ops.arithmetic import minimum, subtract
from numtape.ops.elementwise import where
from numtape.ops.indexing import AddAt, Update
from numtape.ops.indices import Arange, Within, WrapIndex
from numtape.ops.loop import Blank, Loop, repeat
from numtape.ops.rounding import floor_divide
from numtape.ops.window import Window
from numtape.optimize.dead_code import remove_dead_nodes
from numtape.optimize.loops.counting import checked_line
from numtape.optimize.loops.rewriting import Pass
from numtape.optimize.loops.roles import Accumulator, Common, Role, Running, Scratch, Selection
from numtape_kernels.scalar import BOOL, INT64

#: What each term of the roles is, in all the lanes.
_Terms: TypeAlias = dict[Node, Value]

#: The most iterations whose keys and values are kept for a comparison at the end, unless an operand is as large.
_MOST_STACKED = 2**22


class Iterations:
    """Those of a loop in which each carry has a role. Each public method emits the loop's results."""

    def __init__(self, loop: Loop, operands: Sequence[Node], roles: Sequence[Role]) -> None:
        self._loop, self._roles, self._trips = loop, roles, operands[0]
        self._initial, self._invariants = list(operands[1 : 1 + loop.carried]), operands[1 + loop.carried :]
        self._terms = list({term: None for role in roles for term in role.terms})
        self._additions = {x: k for role in roles if isinstance(role, Common) for x, k in role.additions.items()}
        body = remove_dead_nodes(Graph(loop.region.inputs, loop.region.nodes, self._terms))
        self._body = replace_ops(body, self._additions.__contains__, self._as_write)
        #: Whether they may run in any order, and not only side by side.
        self.commute = all(x.is_sum or x.is_disjoint for x in roles if isinstance(x, Common))

    def _as_write(self, addition: Node, operands: tuple[Node, ...]) -> Node:
        position = self._additions[addition]
        base, term = operands[position], operands[1 - position]
        return AddAt(Window.slab(base.shape))(base, -term if addition.op is subtract else term)

    def at_once(self, count: int) -> list[Node]:
        return self._after(constant(0, INT64), count, self._initial)

    def in_strips(self, count: int, width: int, prepare: Pass, *, recomputes: bool) -> list[Node]:
        """A loop over the whole strips, and then what is left. The winners of all are found only at the end."""
        carries, strips, self._body = self._loop.carries, count // width, prepare(self._body)
        if width == count:
            return self.at_once(count)
        contests = [k for k, role in enumerate(self._roles) if isinstance(role, Running | Selection)]
        entries = [term for k in contests for term in self._roles[k].terms if term not in carries]
        fits = count <= max([_MOST_STACKED, *(x.size for x in self._invariants)])
        is_independent = self.commute and all(fits and not term.shape for term in entries)
        contests, entries = (contests, list(dict.fromkeys(entries))) if is_independent else ([], [])
        split = len(carries)

        def strip(first: Node, size: int, state: Sequence[Node], is_last: Node) -> list[Node]:
            lanes, before = Lanes(size, are_iterations=True), state[:split]
            terms = self._sweep(first, lanes, before)
            after = [x if k in contests else self._leaving(k, x, lanes, terms) for k, x in enumerate(before)]
            for number, role in enumerate(self._roles):
                if isinstance(role, Scratch):  # so that the order of the strips does not matter
                    after[number] = where(is_last, after[number], before[number])
            write = Update(Window.slab((size,))._replace(shifted=(0,)))
            return after + [
                write(stack, lanes.each(terms[x]), first) for stack, x in zip(state[split:], entries, strict=True)
            ]

        state = repeat(
            constant(strips, INT64),
            strips,
            [*self._initial, *(Blank(Type((count,), term.dtype))() for term in entries)],
            lambda counter, *state: strip(counter * width, width, state, counter.eq(strips - 1)),
            is_independent=is_independent,
            recomputes=is_independent and recomputes,
        )
        if count % width:
            state = strip(constant(strips * width, INT64), count % width, state, constant(True, BOOL))
        terms = {x: Value(first, False) for x, first in zip(carries, self._initial, strict=True)}
        terms |= {x: Value(stack, True) for x, stack in zip(entries, state[split:], strict=True)}
        return [
            self._leaving(k, self._initial[k], Lanes(count), terms) if k in contests else state[k] for k in range(split)
        ]

    def in_vectors(self, width: int) -> list[Node]:
        """For trips that vary: as many strips as fit, and then the rest one by one.

        The strips check no index that is linear in the counter. If one is out of range or negative, there are none.
        """
        loop, trips = self._loop, self._trips
        checks = {node: line for node in self._body.nodes if (line := checked_line(node, loop, self._invariants))}
        strips = floor_divide(trips, width)
        for node, (start, slope) in checks.items():
            assert isinstance(node.op, WrapIndex)
            for end in (start, start + slope * (trips - 1)):
                strips = where((end > -1) & (end < node.op.extent) & ~(trips > node.op.extent), strips, 0)
        self._body = replace_ops(self._body, checks.__contains__, lambda _, operands: operands[0])
        most = None if loop.most_trips is None else loop.most_trips // width
        state = repeat(
            strips, most, self._initial, lambda counter, *x: self._after(counter * width, width, x), loop.carries
        )
        done = strips * width

        def step(counter: Node, *carries: Node) -> list[Node]:
            position = Within(0, (loop.most_trips or 2**61) - 1)(done + counter)
            return loop.region.inline([position, *carries, *self._invariants])

        return repeat(minimum(trips, trips - done), loop.most_trips if checks else width - 1, state, step, loop.carries)

    def one_by_one(self, *, recomputes: bool) -> list[Node] | None:
        """The same loop, marked as independent. Each iteration adds its own total to a scalar accumulator."""
        loop, roles = self._loop, self._roles
        if not self.commute or any(isinstance(role, Running | Selection) for role in roles):
            return None

        def step(counter: Node, *carries: Node) -> list[Node]:
            starts = [x.node for x in self._entering(carries)]
            starts = [
                old if old.shape and isinstance(role, Accumulator) else new
                for role, old, new in zip(roles, carries, starts, strict=True)
            ]
            outputs = loop.region.inline([counter, *starts, *self._invariants])
            for number, role in enumerate(roles):
                if isinstance(role, Accumulator) and not carries[number].shape:
                    outputs[number] = role.combine(carries[number], outputs[number])
                elif isinstance(role, Scratch):
                    outputs[number] = where(counter.eq(self._trips - 1), outputs[number], carries[number])
            return outputs

        return repeat(
            self._trips, loop.most_trips, self._initial, step, loop.carries, is_independent=True, recomputes=recomputes
        )

    def _after(self, first: Node, size: int, state: Sequence[Node]) -> list[Node]:
        lanes = Lanes(size, are_iterations=True)
        terms = self._sweep(first, lanes, state)
        return [self._leaving(number, value, lanes, terms) for number, value in enumerate(state)]

    def _sweep(self, first: Node, lanes: Lanes, state: Sequence[Node]) -> _Terms:
        counter = Value(first + Arange(0, 1, lanes.size)(), True)
        found = lanes.sweep(self._body, [counter, *self._entering(state), *(Value(x, False) for x in self._invariants)])
        return dict(zip(self._terms, found, strict=True))

    def _entering(self, state: Sequence[Node]) -> list[Value]:
        """Scratch space starts as it did before the loop, since what others have left there is never read."""
        starts = zip(self._roles, state, self._initial, strict=True)
        return [role.entering(first if isinstance(role, Scratch) else now) for role, now, first in starts]

    def _leaving(self, number: int, before: Node, lanes: Lanes, terms: _Terms) -> Node:
        role = self._roles[number]
        return role.leaving(before, lanes, *map(terms.__getitem__, role.terms))
