"""What a traced value is for the arguments at hand. It is computed only when the trace cannot go on without it."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from numtape.analysis.flows import ancestors
from numtape.ir import UNBOUNDED, Array, Constant, Graph, Input, Node, Result
from numtape.ops.loop import input_like
from numtape.optimize import optimize
from numtape.runtime.compiled import Compiled, native_form
from numtape.runtime.devices import on_host
from numtape.runtime.eager import step_for
from numtape.tape.cell import Cell
from numtape.tape.scopes import context
from numtape.tape.staging import Staging

Example = Callable[[], Array]


class NoExample(Exception):
    """The value follows from an input that stands for many, such as the counter of a loop."""


def example_of(cell: Cell, staging: Staging | None, *, is_exact: bool = False) -> Array:
    """The value of a cell in this trace. One that `is_exact` has the bits of compiled code, and takes longer to get."""
    if staging is not None:
        cell = staging.current(cell)
    if cell.data is not None:
        return on_host(cell.data)
    assert staging is not None and cell.node is not None
    known = staging.examples
    needed = sorted(ancestors([cell.node], lambda node: node not in known), key=operator.attrgetter("sequence"))
    captured = {node: storage for storage, node in staging.entries.items()}
    for node in needed:
        if node in captured:
            known[node] = example_of(captured[node], staging.outer, is_exact=is_exact)
        elif node in staging.sources:
            known[node] = on_host(staging.sources[node]())
        elif isinstance(node.op, Input):
            raise NoExample
    needed = [node for node in needed if node not in known]
    if is_exact or any(node.op.region for node in needed):
        _compute_natively(needed, known, keeps_loops=not is_exact)
    else:
        with np.errstate(all="ignore"):
            for node in needed:
                step = step_for(node.op, tuple(x.type for x in node.inputs))
                known[node] = step.run(*map(known.__getitem__, node.inputs))
    return known[cell.node]


def example_from(cell: Cell) -> Example:
    """For the input of a body that is about to be traced, and that first takes this value."""
    return functools.partial(example_of, cell, context.staging)


def _compute_natively(nodes: list[Node], known: dict[Node, Array], *, keeps_loops: bool) -> None:
    """The last of the nodes, and the results of the loops among them, which would be slow to compute again."""
    if not nodes:
        return
    kept = [x for x in nodes[:-1] if keeps_loops and isinstance(x.op, Result) and UNBOUNDED not in x.shape]
    operands = dict.fromkeys(x for node in nodes for x in node.inputs if x in known)
    constants = [x for x in operands if isinstance(x.op, Constant)]
    given = [x for x in operands if not isinstance(x.op, Constant)]
    graph = Graph(given, [*constants, *nodes], [*kept, nodes[-1]]).on(list(map(input_like, given)))
    arrays = [native_form(known[x]) for x in given]
    results = Compiled(optimize(graph), [array.strides for array in arrays])(*arrays)
    known |= {node: result[()] for node, result in zip([*kept, nodes[-1]], results, strict=True)}
