"""Gives data back to a traced value that depends on no argument, such as the result of a loop over constants."""

from typing import Any

import numpy as np

from numtape.analysis.liveness import Liveness
from numtape.array.convert import cell_of
from numtape.array.internal import is_weak
from numtape.array.tensor import Scalar, Tensor
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.state import state
from numtape.ir import Array, Graph, Input, Node, Result
from numtape.optimize import optimize
from numtape.runtime.compiled import Compiled, native_form
from numtape.tape.cell import Cell, Recorded
from numtape.tape.scopes import Differentiation, context, open_scopes


def data_of(cell: Cell) -> Array | None:
    """None unless the value follows from constants and from arrays outside, which are then guarded by content."""
    staging, node = context.staging, cell.node
    if staging is None or node is None or state.attempt is not None or staging.is_body:
        return None
    whole = staging.graph([cell])
    liveness = Liveness(whole, whole.outputs)
    sources = {x.node: source for source, x in staging.captured.items() if source.born < 0}
    inputs = [x for x in liveness.live if isinstance(x.op, Input)]
    if not all(x in sources for x in inputs) or any(map(_is_differentiated, liveness.live)):
        return None
    arrays = [native_form(sources[x].data) for x in inputs]  # type: ignore[index]
    guard_reachable([sources[x].data for x in inputs])  # type: ignore[index]
    graph: Graph = optimize(liveness.pruned(inputs))
    result = Compiled(graph, [array.strides for array in arrays])(*arrays)[0]
    result.flags.writeable = False  # a write by a library would not reach the trace
    return result


def _is_differentiated(node: Node) -> bool:
    """Whether a differentiation starts at this node, and not merely passes through it."""

    def scopes(x: Node) -> list[Any]:
        return [s for s in x.scopes if s.is_open and isinstance(s, Differentiation)] if isinstance(x, Recorded) else []

    inherited = [scope for operand in node.inputs for scope in scopes(operand)]
    return not isinstance(node.op, Result) and any(scope not in inherited for scope in scopes(node))


def plain_if_possible(value: Any) -> Any:
    """For a library: each Tensor that carries no gradient, and depends on no argument, as read-only data."""
    if type(value) in (list, tuple):
        parts = [plain_if_possible(part) for part in value]
        return value if all(a is b for a, b in zip(parts, value, strict=True)) else type(value)(parts)
    if not isinstance(value, Tensor) or value.dtype.kind == "c":
        return value
    cell = cell_of(value) if context.staging is None else context.staging.current(cell_of(value))
    if cell.data is not None and open_scopes(cell):
        return value
    data = data_of(cell) if cell.data is None else np.asarray(value)
    if data is None:
        return value
    if is_weak(value):
        return data.item()
    return data[()] if isinstance(value, Scalar) else data
