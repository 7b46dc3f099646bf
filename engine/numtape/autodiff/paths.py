"""What lies along the paths of a derivative, which decides what each link of it needs at a singular point.

"Before" and "after" are in the order of the user's program, whichever way the derivative runs.
"""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from numtape.analysis.flows import Edges, flood, sources_of, users_in
from numtape.ir import Graph, Node, Result
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Read, Write
from numtape.ops.linear import Linear, fill_value
from numtape.ops.links import Link, is_coefficients

Mode: TypeAlias = Literal["forward", "reverse"]


class Paths:
    def __init__(self, graph: Graph, seeds: Iterable[Node], mode: Mode) -> None:
        seeds = list(seeds)
        links = {node: node.op for node in graph.walk() if isinstance(node.op, Link)}
        users = users_in(graph, _is_float_operand)
        #: The derivatives, as opposed to the values that partials are made of.
        self.linear = flood([*seeds, *links], users.__getitem__)
        sources = sources_of({node: users[node] for node in self.linear})
        later, earlier = (users, sources) if mode == "forward" else (sources, users)

        def beyond(nodes: Iterable[Node], edges: Edges) -> dict[Node, None]:
            return flood((neighbour for node in nodes for neighbour in edges[node]), edges.__getitem__)

        self._partners = {link.among: node for node, link in links.items() if link.among}
        self._after_steep = beyond((node for node, link in links.items() if link.is_steep), later)

        self._before_saturation = beyond((node for node, link in links.items() if link.saturates), earlier)
        results = graph.outputs if mode == "forward" else seeds
        shown = results if self._before_saturation else ()
        self._shown = flood(shown, lambda node: earlier[node] if _hands_on_infinity(node) else ())

        self._after_kink = beyond((node for node, link in links.items() if link.is_kink), later)
        self._before_curve = beyond(filter(self._is_curved, self._after_kink), earlier)

    def is_saturated(self, link: Node) -> bool:
        """Whether an infinite result of this link's op can become a finite one later, and need never be shown."""
        return link in self._before_saturation and link not in self._shown

    def is_curved_later(self, link: Node) -> bool:
        return link in self._before_curve

    def is_after_steep(self, link: Node) -> bool:
        return link in self._after_steep

    def heeds_zero_factor(self, link: Node) -> bool:
        """Whether a zero in the other operand of this link's op is to absorb this operand's slope.

        A constant zero does. So may one that is differentiated: if `a` is zero, `a * b` moves as `a` does, however
        steep `b` is. But that holds for one factor at a time, since `sqrt(v) * sqrt(v)` must not lose both slopes.
        """
        op = link.op
        assert isinstance(op, Link)
        if op.among is None or not op.is_linear:  # a divisor's may, since its numerator's never heeds the same zero
            return True
        is_chosen = op.among[1] == 1 or self._partner(op) not in self._after_steep
        return link in self._after_steep and is_chosen and "live" not in op.conditions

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


def _is_float_operand(source: Node, user: Node) -> bool:
    """A link's partial is no derivative, whatever it is made of."""
    return (
        source.type.is_float and user.type.is_float and not (isinstance(user.op, Link) and source is not user.inputs[0])
    )
