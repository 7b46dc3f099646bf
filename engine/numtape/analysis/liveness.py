"""Liveness, result by result, through nested loops. The optimizer and autodiff both prune with it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import TypeAlias

from numtape.ir import Graph, Node, Result, Rewriter
from numtape.ops.loop import Loop


def fixed_point(step: Callable[[list[bool]], Iterable[bool]], start: Iterable[bool]) -> list[bool]:
    """Raise the flags that `step` asks for, until it asks for no more. So it ends within one round a flag."""
    flags = list(start)
    while (raised := [old or new for old, new in zip(flags, step(flags), strict=True)]) != flags:
        flags = raised
    return flags


#: By the loop and its used results. Without it, each level of nesting would double the time.
_Known: TypeAlias = dict[tuple[Loop, tuple[bool, ...]], "LoopLiveness"]


class Liveness:
    """What some outputs of a graph need."""

    def __init__(self, graph: Graph, outputs: Sequence[Node], known: _Known | None = None) -> None:
        known = {} if known is None else known
        self._graph = graph
        self._outputs = outputs
        self.live = dict.fromkeys(outputs)
        self._loops: dict[Node, LoopLiveness] = {}
        used: dict[Node, list[int]] = {}
        for node in reversed(graph.nodes):
            if node not in self.live:
                continue
            needs: Iterable[Node] = node.inputs
            if isinstance(node.op, Result):
                used.setdefault(node.inputs[0], []).append(node.op.number)
            elif isinstance(node.op, Loop):
                key = node.op, tuple(k in used[node] for k in range(node.op.carried))
                loop = self._loops[node] = known[key] = known.get(key) or LoopLiveness(*key, known)
                needs = compress(node.inputs, loop.operands)
            self.live.update(dict.fromkeys(needs))

    def pruned(self, inputs: Iterable[Node]) -> Graph:
        """The graph with only the live nodes, carries and invariants."""
        graph = Graph(inputs, (node for node in self._graph.nodes if node in self.live), self._outputs)
        return Rewriter(graph).run(self._prune) if self._loops else graph

    def _prune(self, node: Node, operands: tuple[Node, ...]) -> Node | None:
        if (loop := self._loops.get(node)) is not None:
            return loop.pruned()(*compress(operands, loop.operands))
        if isinstance(node.op, Result):
            return Result(sum(self._loops[node.inputs[0]].carries[: node.op.number]), node.type)(*operands)
        return None


class LoopLiveness:
    """A carry is live if its result is used, or if it feeds the condition or a live carry, index or not."""

    def __init__(self, loop: Loop, used: Sequence[bool], known: _Known | None = None) -> None:
        self._loop, known = loop, {} if known is None else known

        def read_by(carries: list[bool]) -> list[bool]:
            outputs = loop.region.outputs
            self._body = Liveness(loop.region, [*compress(outputs, carries), *outputs[loop.carried :]], known)
            return [carry in self._body.live for carry in loop.carries]

        # Whoever reverses a while loop needs its count of trips.
        needed = [is_used or (loop.stops_early and k == 0) for k, is_used in enumerate(used)]
        self.carries = fixed_point(read_by, needed)
        self.operands = [True, *self.carries, *(node in self._body.live for node in loop.invariants)]

    def pruned(self) -> Loop:
        region = self._body.pruned(compress(self._loop.region.inputs, self.operands))
        return self._loop.with_region(region, sum(self.carries))
