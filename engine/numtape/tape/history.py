"""A tape as a `Graph`, for `Tensor.graph` and for dumps."""

import operator
from collections.abc import Mapping, Sequence

from numtape.analysis.flows import ancestors
from numtape.autodiff.sweeps import itself
from numtape.errors import Derived, user_site
from numtape.inspection import dumps
from numtape.inspection.graphs import DrawableGraph
from numtape.inspection.pass_report import with_sites
from numtape.ir import INPUT, Builder, Constant, Graph, Input, Located, Node
from numtape.optimize import optimize
from numtape.tape.cell import Cell, Recorded
from numtape.tape.plans import Request

_in_order = operator.attrgetter("sequence")


def history(cell: Cell) -> DrawableGraph:
    """All that `cell` was computed from and is still being tracked."""
    output = cell.node or Node(INPUT, (), cell.type)
    nodes = ancestors([output], _is_tracked)
    return DrawableGraph(_closed({}, sorted(nodes, key=_in_order), [output], with_numbers=False)[0])


def _is_tracked(node: Node) -> bool:
    if not isinstance(node, Recorded) or isinstance(node.op, Input) or node.leaf:
        return False
    return any(scope.is_open for scope in node.scopes)


def _closed(
    names: Mapping[Node, str | None], nodes: Sequence[Node], outputs: Sequence[Node], *, with_numbers: bool
) -> tuple[Graph, dict[Node, Node]]:
    """A copy of `nodes` that holds no data, and the copy of each node.

    Its inputs are those with `names`, then the other recorded values that it reads, then the plain ones.
    Plain scalars become constants instead `with_numbers`, if the tape has them.
    """
    new = {node: _input(node, name) for node, name in names.items()}
    inside = dict.fromkeys([*names, *nodes])
    read = dict.fromkeys([*(x for node in nodes for x in node.inputs), *outputs])
    outside = sorted((x for x in read if isinstance(x, Recorded) and x not in inside), key=_in_order)
    new |= {node: _input(node) for node in outside if not isinstance(node.op, Constant)}
    inputs, copies = list(new.values()), []

    def operand(node: Node) -> Node:
        if node in new:
            return new[node]
        if isinstance(node.op, Constant) and (with_numbers or isinstance(node, Recorded)):
            copies.append(Node(node.op, (), node.type, node.site))
            return new.setdefault(node, copies[-1])
        # One placeholder stands for all plain operands of its kind, so each use is an input of its own.
        inputs.append(Node(Input(label="untracked"), (), node.type))
        return inputs[-1]

    for node in nodes:
        new[node] = Node(node.op, tuple(map(operand, node.inputs)), node.type, node.site)
        copies.append(new[node])
    results = list(map(operand, outputs))
    return Graph(inputs, copies, results), new


def _input(node: Node, name: str | None = None) -> Node:
    return Node(Input(label=name or (node.op.label if isinstance(node.op, Input) else None)), (), node.type)


def dump(request: Request, names: Sequence[str]) -> None:
    """Write the tape, the tape with its derivative, and what the optimizer leaves of the two."""
    named = dict.fromkeys(request.inputs) | dict(zip(request.inputs, names, strict=False))
    forward, new = _closed(named, request.nodes, list(filter(None, request.outputs)), with_numbers=True)
    request = request._replace(
        inputs=[new[node] for node in request.inputs],
        nodes=forward.nodes,
        outputs=[None if node is None else new[node] for node in request.outputs],
    )
    seeds = []
    for number, node in request.starts():
        label = request.seed_label(number)
        seeds.append(Node(Input(label=label), (), node.type, Derived(user_site(), label, 0, "seed")))
    with Builder() as builder, Located(Derived(user_site(), "seed", 0)):
        found = request.sweep(seeds, itself)
    swept = Graph([*forward.inputs, *seeds], [*forward.nodes, *builder.nodes], filter(None, found))
    both = request.guarded(swept, seeds)
    name = "backward" if request.mode == "reverse" else "tangent"
    dumps.write({"forward": with_sites(forward), name: with_sites(both), "optimized": optimize(both)})
