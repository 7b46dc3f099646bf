"""The derivatives of a loop, where the loop is not inside another that is being reversed."""

from dataclasses import replace
from itertools import compress

from numtape.analysis.liveness import fixed_point
from numtape.autodiff.reversal import Reversal
from numtape.autodiff.squares import with_squares
from numtape.autodiff.sweeps import Recall, Total, depending_on, forward, itself
from numtape.ir import Builder, Graph, Located, Node, constant, emit
from numtape.ops.linear import zeros
from numtape.ops.loop import Blank, Loop, input_like
from numtape_kernels.scalar import INT64


class _Rules:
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
        """A copy of the loop that also fills the logs, and then the reverse loop that reads them."""
        loop, operands = _recalled(node, recall)
        split = 1 + loop.carried
        reversal = Reversal(loop, list(map(bool, cotangents)), wanted, self)
        logging = reversal.logging_loop()
        with Located(node.site):
            blanks = [emit(Blank(log.type)) if log.shape else constant(0, INT64) for log in reversal.kept]
            results = logging.results(*operands[:split], *blanks, *operands[split:])
        records = dict(zip(reversal.kept, results[loop.carried :], strict=True))
        records |= {array: results[number] for array, number in reversal.final_reads.arrays.items()}
        return reversal.emit(
            operands.__getitem__, results.__getitem__, records, cotangents, lambda slot: total(node.inputs[slot])
        ).terms


def _recalled(node: Node, recall: Recall) -> tuple[Loop, list[Node]]:
    assert isinstance(node.op, Loop)
    return node.op, [recall(node, slot) for slot in range(len(node.inputs))]


LOOPS = _Rules()
