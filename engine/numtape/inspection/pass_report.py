"""What the optimizer does to each node of a graph."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from numtape import optimize
from numtape.errors import Derived, Site, place_of
from numtape.ir import Constant, Graph, Input, Node, Result, Rewriter
from numtape.ops.linear import Copy, fill_value
from numtape.ops.loop import Loop
from numtape.optimize.loops.merging import merge_loops
from numtape.optimize.simplify import Probe
from numtape.optimize.zeros import is_zero


class Removal(NamedTuple):
    #: The position of the pass in `optimize.PASSES`.
    step: int
    #: "dead" if it reaches no output, "zero" if it gives or adds nothing but zeros, and otherwise "simplified".
    reason: str


class PassReport:
    """`graph` is a copy in which each loop runs once and each node has a site. `optimized` leads back to it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = with_sites(merge_loops(graph))
        self.optimized = _copy(self.graph, lambda node, outer: Probe(place_of(node.site), node))
        self.removals: dict[Node, Removal] = {}
        alive = _probes(self.optimized)
        for step, run in enumerate(optimize.PASSES):
            for probe in alive:
                probe.became = None
            self.optimized = run(self.optimized)
            left = _probes(self.optimized)
            for probe in alive:
                if probe not in left:
                    self.removals[probe.node] = Removal(step, self._reason(probe))
            alive = {probe: None for probe in alive if probe in left}

    def _reason(self, probe: Probe) -> str:
        if probe.became is None:
            return "dead"
        is_op = not isinstance(probe.node.op, Loop)
        return "zero" if is_op and is_zero(probe.became) else "simplified"

    def reasons(self) -> dict[Node, str]:
        """Why each removed node goes, with the constants, carries and results that only such nodes use."""
        reasons = {node: removal.reason for node, removal in self.removals.items()}
        _spread(self.graph, self.graph.outputs, reasons)
        return {node: reason for node, reason in reasons.items() if node not in self.graph.inputs}


def original_node(node: Node) -> Node | None:
    """The node of `PassReport.graph` that a node of the optimized graph stands for."""
    return node.site.node if isinstance(node.site, Probe) else None


def _is_passive(node: Node) -> bool:
    """Whether it computes nothing. Passes make and drop such nodes freely, so their sites say little."""
    return isinstance(node.op, Input | Result | Constant) or fill_value(node) is not None


def _probes(graph: Graph) -> dict[Probe, None]:
    sites = (node.site for node in graph.walk() if not _is_passive(node))
    return {site: None for site in sites if isinstance(site, Probe)}


def _spread(graph: Graph, outputs: Iterable[Node], reasons: dict[Node, str]) -> None:
    needed = dict.fromkeys(outputs)
    used: dict[Node, dict[int, None]] = {}
    for node in reversed((*graph.inputs, *graph.nodes)):
        op = node.op
        if _is_passive(node) and node not in needed:
            reasons[node] = "dead"
        elif isinstance(op, Result):
            used.setdefault(node.inputs[0], {})[op.number] = None
        elif isinstance(op, Loop):
            _spread_through(op, used.get(node, {}), reasons)
            needed |= {x: None for x, inner in zip(node.inputs, op.region.inputs, strict=True) if inner not in reasons}
        elif reasons.get(node, "simplified") == "simplified":
            needed |= dict.fromkeys(node.inputs)


def _spread_through(loop: Loop, used: dict[int, None], reasons: dict[Node, str]) -> None:
    outputs = loop.region.outputs
    # A carry that the body hands on unchanged must not count as its own user.
    kept = [x for k, x in enumerate(outputs) if k in used or k >= loop.carried or x is not loop.carries[k]]
    starts = [loop.carries[k] for k in used]
    _spread(loop.region, [*kept, *starts, loop.counter] if used else kept, reasons)


def with_sites(graph: Graph) -> Graph:
    """`graph` without its plain copies, and with the site of its loop for each node that has none."""
    return _copy(graph, lambda node, outer: node.site or outer)


def _copy(graph: Graph, site_of: Callable[[Node, Site | None], Site | None], outer: Site | None = None) -> Graph:
    """New nodes throughout, since two loops may share a body, and no plain copies."""
    rewriter = Rewriter(graph, inputs=[Node(node.op, (), node.type, node.site) for node in graph.inputs])

    def relocate(node: Node, operands: tuple[Node, ...]) -> Node:
        op, site = node.op, site_of(node, outer)
        if op == Copy() and not (isinstance(node.site, Derived) and node.site.role == "seed"):
            return operands[0]
        rewriter.site = site
        return rewriter.keep(node, operands, op.with_region(_copy(op.region, site_of, site)) if op.region else op)

    return rewriter.run(relocate)
