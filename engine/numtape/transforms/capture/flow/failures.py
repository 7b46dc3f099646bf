"""Errors that Python would raise, and that compiled code would otherwise never meet.

An op runs only as far as its result is needed, and none watches the floating-point flags.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from numtape.array.base import RaggedBase
from numtape.array.convert import as_tensor, new_result
from numtape.array.tensor import Tensor
from numtape.errors import NeedsPython, Provenance, message
from numtape.ir import SEVERAL, UNBOUNDED, Node, Result
from numtape.ops.elementwise import Elementwise
from numtape.ops.indices import WrapIndex
from numtape.ops.loop import Loop
from numtape.optimize.indices import is_checked
from numtape.tape.cell import Cell, Recorded
from numtape.tape.scopes import context
from numtape.transforms.capture.flow.checks import check
from numtape.transforms.capture.state import state

#: A result of these that is zero or subnormal is exact.
_NEVER_UNDERFLOW = ("add", "subtract", "where", "maximum", "minimum", "log", "sign", "floor", "ceil", "rint", "trunc")


class Trapped(NeedsPython, FloatingPointError):
    """NumPy may have raised here, under its present `errstate`."""


def keep_failures(outputs: Iterable[Node]) -> None:
    """At the end of a graph with these outputs. Under a `try`, not even a part of an op may be dropped."""
    staging = context.staging
    assert staging is not None
    nodes, trapped = list(staging.nodes), dict(staging.trapped)
    if state.handlers.open:
        keep(nodes)
    elif any(node.op.may_raise or isinstance(node.op, Loop) for node in nodes):
        needed = {*outputs, *(cell.node for cell in staging.captured.values())}
        if state.all_is_well is not None:
            needed.add(state.all_is_well._storage.node)
        for node in reversed(nodes):
            if node in needed:
                needed.update(node.inputs)
            elif _may_raise(node):
                needed.update(node.inputs)
                _evaluate(node)
    with np.errstate(all="ignore"):
        for node, kinds in trapped.items():
            if _is_arithmetic(node):
                text = f"{node.op.name} has met a floating-point error that NumPy is set to raise."
                check(~_is_flagged(node, kinds), Trapped(message(text, site=node.site)))


def nodes_of(values: Iterable[Any]) -> list[Node]:
    """Those that the Tensors among these values are read from."""
    assert context.staging is not None
    tensors = [getattr(x, "padded", x) for x in values if isinstance(x, Tensor | RaggedBase)]
    cells = [context.staging.current(as_tensor(getattr(x, "_pairs", x))._cell()) for x in tensors]
    return [cell.node for cell in cells if cell.node is not None]


def keep(nodes: Iterable[Node]) -> None:
    """Have these ops of the present graph raise what they would in Python."""
    for node in list(filter(_may_raise, nodes)):
        _evaluate(node)


def _may_raise(node: Node) -> bool:
    if isinstance(node.site, Provenance):
        return False
    if isinstance(node.op, Result) and isinstance(loop := node.inputs[0].op, Loop):
        return UNBOUNDED not in node.shape and _has_checks(loop)
    return is_checked(node) if isinstance(node.op, WrapIndex) else node.op.may_raise


def _has_checks(loop: Loop) -> bool:
    """Apart from those of indices, which its derivative makes too."""
    return any(node.op.may_raise and not isinstance(node.op, WrapIndex) for node in loop.region.walk())


def _evaluate(node: Node) -> None:
    assert context.staging is not None
    if node.type is SEVERAL:
        node = next(x for x in context.staging.nodes if isinstance(x.op, Result) and x.inputs[0] is node)
    with np.errstate(all="ignore"):
        total = np.sum(_tensor(node), dtype=np.float64)
        check(np.isnan(total) | (total == total), AssertionError())  # true, but only once it has been computed


def _tensor(node: Node) -> Any:
    assert isinstance(node, Recorded)
    return new_result(Cell(node.type, None, node))


def _is_arithmetic(node: Node) -> bool:
    """Whether it is the user's, and NumPy would look at the flags after it."""
    is_computed = isinstance(node.op, Elementwise) or node.op.name in ("astype", "sum", "prod", "cumsum", "matmul")
    return is_computed and not isinstance(node.site, Provenance) and node.dtype.kind != "b"


def _is_flagged(node: Node, kinds: tuple[str, ...]) -> Any:
    """True at least if NumPy would report one of these kinds of error."""
    result, operands = _tensor(node), [_tensor(x) for x in node.inputs]
    floats = [x for x in operands if x.dtype.kind == "f"]
    if not node.type.is_float:
        divides = node.op.name in ("floor_divide", "remainder", "fmod") and "divide" in kinds
        casts = node.op.name == "astype" and floats and "invalid" in kinds
        return np.any(operands[1] == 0) if divides else ~np.all(np.abs(floats[0]) < 2.0**63) if casts else np.False_

    def is_new(found: Any, explains: Any) -> Any:
        for operand in floats:
            found = found & ~(explains(operand) if isinstance(node.op, Elementwise) else np.any(explains(operand)))
        return np.any(found)

    flagged: Any = np.False_
    if "invalid" in kinds:
        flagged = flagged | is_new(np.isnan(result), np.isnan)
    if "over" in kinds or "divide" in kinds:
        flagged = flagged | is_new(np.isinf(result), np.isinf)
    if "under" in kinds and node.op.name not in _NEVER_UNDERFLOW:
        flagged = flagged | is_new(np.abs(result) < np.finfo(node.dtype).tiny, lambda x: x == 0)
    return flagged
