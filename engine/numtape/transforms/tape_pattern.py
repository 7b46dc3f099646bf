"""The sparsity pattern of what a tape has recorded."""

import functools
import operator
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from numtape.analysis.flows import ancestors
from numtape.analysis.sparsity import patterns
from numtape.capture.escapes.values import use
from numtape.ir import INPUT, Array, Graph, Input, Node
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.selections import without_compaction
from numtape.optimize.simplify import simplify_for_loops
from numtape.runtime.devices import on_host
from numtape.tape import Differentiation, Recorded, Staging, context
from numtape.tape.derivative import Residuals, Tape

_Known = dict[Node, Callable[[], Array]]


def tape_pattern(tape: Tape) -> csr_array:
    """That of its last node by its inputs. It holds wherever the running trace does, and without one for this call."""
    graph, known = _eager_graph(tape) if context.staging is None else _traced_graph(tape, context.staging)
    return patterns(graph, [number < len(tape.inputs) for number in range(len(graph.inputs))], known)[0]


def _traced_graph(tape: Tape, staging: Staging) -> tuple[Graph, _Known]:
    """The tape, with the part of the trace that its indices and constants come from."""
    own, varying = set[Node](tape.nodes), set[Node](tape.inputs)

    def is_followed(node: Node) -> bool:
        """A zero that an outer transform differentiates is no constant."""
        return node in own or not (isinstance(node.op, Input) or node in varying or _is_differentiated(node))

    nodes = sorted(ancestors(tape.nodes[-1:], is_followed), key=operator.attrgetter("sequence"))
    ends = [*tape.inputs, *(x for node in nodes for x in node.inputs if not is_followed(x))]
    inputs = {x: Node(x.op if isinstance(x.op, Input) else INPUT, (), x.type) for x in ends}
    graph = Graph(inputs, nodes, nodes[-1:]).on(list(inputs.values()))
    # Neither pass changes a derivative. The second lets `y[mask] = f(x[mask])` be seen to move nothing.
    graph = without_compaction(remove_dead_code(simplify_for_loops(graph)))
    # Plain integers from outside, such as a mesh, count as part of the program. Other arrays are data.
    outside = {x: cell for cell, x in staging.entries.items() if cell.born < 0 and x.dtype.kind in "iu"}
    return graph, {inputs[x]: functools.partial(_guarded, outside[x].data) for x in inputs if x in outside}


def _is_differentiated(node: Node) -> bool:
    scopes = node.scopes if isinstance(node, Recorded) and node.dtype.kind == "f" else ()
    return any(isinstance(scope, Differentiation) and scope.is_open for scope in scopes)


def _guarded(data: Array) -> Array:
    """Other contents then get another trace."""
    use(data)
    return np.array(data)


def _eager_graph(tape: Tape) -> tuple[Graph, _Known]:
    """A tape has only the tracked values. Of the other operands it has saved the indices, for its derivatives."""
    copies: dict[Node, Node] = {x: x for x in tape.inputs}
    others: list[Node] = []
    known: _Known = {}
    for position, node in enumerate(tape.nodes):
        operands = [copies.get(x) or Node(INPUT, (), x.type) for x in node.inputs]
        others += [copy for x, copy in zip(node.inputs, operands, strict=True) if x not in copies]
        for slot, *_ in node.saved or ():
            if slot >= 0 and operands[slot].dtype.kind in "iu":
                known[operands[slot]] = functools.partial(_saved, tape, position, slot)
        copies[node] = Node(node.op, tuple(operands), node.type, node.site)
    return Graph([*tape.inputs, *others], map(copies.__getitem__, tape.nodes), [copies[tape.nodes[-1]]]), known


def _saved(tape: Tape, position: int, slot: int) -> Array:
    return on_host(Residuals(tape.nodes, [(position, slot)]).data(0))
