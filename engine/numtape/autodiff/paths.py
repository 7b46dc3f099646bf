"""What lies along the paths of a derivative, which decides what each link of it needs at a singular point.

"Before" and "after" are in the order of the user's program, whichever way the derivative runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeAlias

from numtape.ir import Graph, Node, Result
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Read, Write
from numtape.ops.linear import Linear, fill_value
from numtape.ops.links import Link, is_coefficients
from numtape.ops.loop import Loop

Mode: TypeAlias = Literal["forward", "reverse"]
_Edges: TypeAlias = dict[Node, list[Node]]


class Paths:
    def __init__(self, graph: Graph, seeds: Iterable[Node], mode: Mode) -> None:
        seeds = list(seeds)
        links = {node: node.op for node in graph.walk() if isinstance(node.op, Link)}
        users: _Edges = defaultdict(list)
        for source, user in _flows(graph):
            users[source].append(user)
        #: The derivatives, as opposed to the values that partials are made of.
        self.linear = _flood([*seeds, *links], users)
        sources: _Edges = defaultdict(list)
        for source in self.linear:
            for user in users[source]:
                sources[user].append(source)
        later, earlier = (users, sources) if mode == "forward" else (sources, users)

        def beyond(nodes: Iterable[Node], edges: _Edges) -> dict[Node, None]:
            return _flood((neighbour for node in nodes for neighbour in edges[node]), edges)

        self._partners = {link.among: node for node, link in links.items() if link.among}
        self._after_steep = beyond((node for node, link in links.items() if link.is_steep), later)

        self._before_saturation = beyond((node for node, link in links.items() if link.saturates), earlier)
        results = graph.outputs if mode == "forward" else seeds
        self._shown = _flood(results, earlier, _hands_on_infinity) if self._before_saturation else {}

        self._after_kink = beyond((node for node, link in links.items() if link.is_kink), later)
        self._before_curve = beyond(filter(self._is_curved, self._after_kink), earlier)

    def is_saturated(self, link: Node) -> bool:
        """Whether an infinite result of this link's op can become a finite one later, and need never be shown."""
        return link in self._before_saturation and link not in self._shown

    def is_curved_later(self, link: Node) -> bool:
        return link in self._before_curve

    def heeds_zero_factor(self, link: Node) -> bool:
        """Whether a zero in the op's other operand, which is differentiated too, is to absorb this operand's slope.

        If `a` is zero, `a * b` moves as `a` does, however steep `b` is. That holds for one factor at a time:
        `sqrt(v) * sqrt(v)` must not lose both slopes.
        """
        assert isinstance(link.op, Link)
        assert link.op.among is not None
        is_second = link.op.among[1] == 1
        return link in self._after_steep and (is_second or self._partner(link.op) not in self._after_steep)

    def _partner(self, link: Link) -> Node | None:
        return link.among and self._partners.get((link.among[0], 1 - link.among[1]))

    def _is_curved(self, node: Node) -> bool:
        """Whether the op that this node is the derivative of may be nonlinear in what comes from kinks."""
        op = node.op
        if isinstance(op, Link):
            return not op.is_linear or self._partner(op) in self._after_kink
        if isinstance(op, Linear | AsType | Result) or op in (arithmetic.add, arithmetic.subtract, where):
            return False
        factors = [x for x in node.inputs if x.type.is_float and x not in self.linear]
        return not all(is_coefficients(x) or fill_value(x) is not None for x in factors)


def _hands_on_infinity(node: Node) -> bool:
    op = node.op
    return not (op.saturates if isinstance(op, Link) else op is where or isinstance(op, Read | Write))


def _flows(graph: Graph) -> Iterator[tuple[Node, Node]]:
    """Each floating-point value with each that is computed from it. A carry stands for all its values."""
    for node in graph.nodes:
        op = node.op
        pairs: Iterable[tuple[Node, Node]]
        if isinstance(op, Loop):
            yield from _flows(op.region)
            pairs = [
                *zip(node.inputs, op.region.inputs, strict=True),
                *zip(op.region.outputs, op.carries, strict=False),
            ]
        elif isinstance(op, Result):
            loop = node.inputs[0].op
            assert isinstance(loop, Loop)
            pairs = [(loop.carries[op.number], node)]
        else:
            pairs = ((x, node) for x in (node.inputs[:1] if isinstance(op, Link) else node.inputs))
        yield from ((source, user) for source, user in pairs if source.type.is_float and user.type.is_float)


def _flood(starts: Iterable[Node], edges: _Edges, goes_on: Callable[[Node], bool] = bool) -> dict[Node, None]:
    found: dict[Node, None] = {}
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending += edges[node] if goes_on(node) else ()
    return found
