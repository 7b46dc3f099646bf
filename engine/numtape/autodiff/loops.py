"""The derivatives of a loop, where the loop is not inside another that is being reversed."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from numtape.analysis.liveness import fixed_point
from numtape.autodiff.checkpoints import in_chunks
from numtape.autodiff.reversal import Reversal
from numtape.autodiff.squares import with_squares
from numtape.autodiff.sweeps import Recall, Total, depending_on, forward, itself, reverse
from numtape.errors import Site
from numtape.ir import Builder, Graph, Located, Node, Rewriter, constant, emit
from numtape.ops.linear import zeros
from numtape.ops.loop import Blank, Loop, input_like
from numtape_kernels import resource_limits
from numtape_kernels.scalar import INT64

#: Logs of this size are never worth a look at the budget.
_SMALL = 2**20
#: How many threads the logs of independent iterations are budgeted for.
_SIDE_BY_SIDE = 8


class _Request(NamedTuple):
    loop: Loop
    operands: list[Node]
    cotangents: list[Node | None]
    wanted: list[bool]
    #: Takes away the adjoint that the operand in a slot has so far.
    total: Callable[[int], Node | None]


class LoopDerivatives:
    """The `LoopRules` of one sweep. A nested one serves the loops that a reverse loop runs again, one at a time."""

    def __init__(self, budget: Callable[[], int] = resource_limits.loop_memory, *, is_nested: bool = False) -> None:
        self._budget, self._is_nested = functools.cache(budget), is_nested
        self._taken = 0

    def forward(self, node: Node, recall: Recall, tangents: list[Node | None]) -> list[Node | None]:
        """One loop that carries the tangents beside the values, for the carries that ever have one."""
        loop, operands = _recalled(node, recall)
        split = 1 + loop.carried
        steady = {x: input_like(x) for x, tangent in zip(loop.invariants, tangents[split:], strict=True) if tangent}
        regions: list[Graph] = []

        def reached(moving: list[bool]) -> list[bool]:
            carried = {x: input_like(x) for x in compress(loop.carries, moving)}
            with Builder() as builder:
                outputs = loop.region.inline(loop.region.inputs)
                nodes, seeds = list(builder.nodes), carried | steady
                found = forward(with_squares(nodes, depending_on(nodes, seeds), itself, itself), seeds, self)
                following = [found.get(x) or zeros(x.type) for x in compress(outputs, moving)]
            inputs = [loop.counter, *loop.carries, *carried.values(), *loop.invariants, *steady.values()]
            regions.append(
                Graph(inputs, builder.nodes, [*outputs[: loop.carried], *following, *outputs[loop.carried :]])
            )
            return [x in found for x in outputs[: loop.carried]]

        guess = [x.type.is_float for x in loop.carries] if loop.is_deep_branch else map(bool, tangents[1:split])
        moving = fixed_point(reached, guess)
        initial = [t or zeros(x.type) for x, t in compress(zip(loop.carries, tangents[1:], strict=False), moving)]
        extended = replace(loop, region=regions[-1], carried=loop.carried + len(initial), extends=loop)
        results = extended.results(*operands[:split], *initial, *operands[split:], *filter(None, tangents[split:]))
        found = iter(results[loop.carried :])
        return [next(found) if moves else None for moves in moving]

    def reverse(
        self, node: Node, recall: Recall, cotangents: list[Node | None], wanted: list[bool], total: Total
    ) -> list[Node | None]:
        loop, operands = _recalled(node, recall)
        request = _Request(loop, operands, cotangents, wanted, lambda slot: total(node.inputs[slot]))
        return self._each_at_once(*request) if loop.is_independent else self._with_logs(request, node.site)

    def _with_logs(self, request: _Request, site: Site | None) -> list[Node | None]:
        """A copy of the loop that also fills the logs, and then the reverse loop that reads them."""
        original, count = request.loop, len(request.operands)
        request, reversal = self._within_budget(request)
        loop, operands, cotangents, _, total = request
        split, logging = 1 + loop.carried, reversal.logging_loop()
        if logging.extends is not None and loop is not original:
            is_cut = len(operands) > count
            extends = None if original.stops_early and is_cut else original
            logging = replace(logging, extends=extends, chunks_of=original if is_cut else None)
        with Located(site):
            blanks = [emit(Blank(log.type)) if log.shape else constant(0, INT64) for log in reversal.kept]
            results = logging.results(*operands[:split], *blanks, *operands[split:])
        records = dict(zip(reversal.kept, results[loop.carried :], strict=True))
        records |= {array: results[number] for array, number in reversal.final_reads.arrays.items()}
        return reversal.emit(operands.__getitem__, results.__getitem__, records, cotangents, total).terms[:count]

    def _within_budget(self, request: _Request) -> tuple[_Request, Reversal]:
        """A loop may take half of the memory that is left. If its logs need more, it is checkpointed until they fit."""

        def reversal_of(request: _Request) -> Reversal:
            inner = LoopDerivatives(lambda: self._left() // 2, is_nested=True)
            return Reversal(request.loop, list(map(bool, request.cotangents)), request.wanted, inner)

        reversal = reversal_of(request)
        while (needed := reversal.fixed_bytes) > _SMALL and needed > (
            room := self._left() // (1 if self._is_nested else 2)
        ):
            attempts = ((x, reversal_of(x)) for x in _cheaper(request, needed, room))
            if (better := next((x for x in attempts if x[1].fixed_bytes < needed), None)) is None:
                break
            request, reversal = better
        self._taken += 0 if self._is_nested else reversal.fixed_bytes
        return request, reversal

    def _left(self) -> int:
        return self._budget() - self._taken

    def _each_at_once(
        self,
        loop: Loop,
        operands: list[Node],
        cotangents: list[Node | None],
        wanted: list[bool],
        total: Callable[[int], Node | None],
    ) -> list[Node | None]:
        """One loop that reverses each independent iteration straight after its forward pass, and so keeps nothing.

        It takes the place of the original, unless its cotangents follow from that one's results.
        """
        split, inputs = 1 + loop.carried, loop.region.inputs
        steady = [slot for slot in range(split, len(inputs)) if wanted[slot]]
        inner = LoopDerivatives(lambda: self._left() // _SIDE_BY_SIDE)
        regions: list[Graph] = []

        def fed(nonzero: list[bool]) -> list[bool]:
            adjoints = {x: input_like(x) for x in (*compress(loop.carries, nonzero), *(inputs[k] for k in steady))}
            with Builder() as builder:
                outputs = loop.region.inline(inputs)
                nodes, ends = list(builder.nodes), dict(zip(loop.carries, outputs, strict=True))
                active = depending_on(nodes, [*compress(inputs, wanted), *adjoints])
                seeds = [(ends.get(x, x), adjoint) for x, adjoint in adjoints.items()]
                found = reverse(with_squares(nodes, active, itself, itself), seeds, inner)
                following = [found.get(x) or zeros(x.type) for x in adjoints]
            taken = [*inputs[:split], *adjoints.values(), *inputs[split:]]
            regions.append(Graph(taken, builder.nodes, [*outputs, *following]))
            return [x in found and x in active for x in loop.carries]

        slots = [*compress(range(1, split), fixed_point(fed, map(bool, cotangents))), *steady]
        both = Loop(regions[-1], loop.carried + len(slots), extends=loop, is_independent=True)
        starts = [(cotangents[k - 1] if k < split else total(k)) or zeros(inputs[k].type) for k in slots]
        results = both.results(*operands[:split], *starts, *operands[split:])
        terms = dict(zip(slots, results[loop.carried :], strict=True))
        return [terms.get(slot) if want else None for slot, want in enumerate(wanted)]


def _recalled(node: Node, recall: Recall) -> tuple[Loop, list[Node]]:
    assert isinstance(node.op, Loop)
    return node.op, [recall(node, slot) for slot in range(len(node.inputs))]


def _cheaper(request: _Request, needed: int, room: int) -> Iterator[_Request]:
    """Forms of a loop that may keep less, the quickest first. It emits their further operands."""
    loop, operands, _, wanted, _ = request
    trips, state = loop.most_trips or 1, loop.state_bytes
    # The states of all the chunks then take as much as the logs of one.
    length = min(max(math.isqrt(state * trips**2 // needed), 2), trips // 2)

    def is_logged(node: Node) -> bool:
        return isinstance(node.op, Loop) and not (node.op.recomputes or node.op.is_independent)

    def again(node: Node, given: tuple[Node, ...]) -> Node | None:
        return replace(node.op, recomputes=True)(*given) if isinstance(node.op, Loop) and is_logged(node) else None

    if any(map(is_logged, loop.region.nodes)) and (length < 2 or needed // trips * length > room):
        yield request._replace(loop=loop.with_region(Rewriter(loop.region).run(again)))
    if length >= 2:
        if loop.stops_early:  # its own run has counted the trips
            operands = [replace(loop, extends=loop).results(*operands)[0], *operands[1:]]
            region = Graph(loop.region.inputs, loop.region.nodes, loop.region.outputs[:-1])
            loop = replace(loop, region=region, stops_early=False)
        outer, given = in_chunks(loop, operands, length)
        yield request._replace(loop=outer, operands=given, wanted=[*wanted, False, False])
