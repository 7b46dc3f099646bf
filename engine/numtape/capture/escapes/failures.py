"""Errors that Python would raise, as checks that raise them when the compiled code runs.

Some lie on a path that only some calls take. Others would never be met: an op runs only as far as its result is
needed, and none watches the floating-point flags.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from numtape.analysis.bounds import is_checked
from numtape.analysis.demand import checked_lengths
from numtape.analysis.liveness import LoopLiveness
from numtape.array import Tensor, cell_of, compute, new_result, storage_of, stored_form
from numtape.capture.escapes.values import is_traced
from numtape.capture.paths import TraceAgain
from numtape.capture.state import state
from numtape.errors import NeedsPython, Place, Provenance, message, needs_python, user_site
from numtape.ir import SEVERAL, UNBOUNDED, Constant, Graph, Node, Result
from numtape.ops.custom import Callback
from numtape.ops.elementwise import Elementwise, where
from numtape.ops.indexing import Read, Write
from numtape.ops.indices import WrapIndex
from numtape.ops.loop import Loop
from numtape.ops.padding import Pad
from numtape.ops.primitive import Pointwise
from numtape.ops.require import Require
from numtape.tape import Cell, Recorded, Staging, context

#: A result of these that is zero or subnormal is exact.
_NEVER_UNDERFLOW = ("add", "subtract", "where", "maximum", "minimum", "log", "sign", "floor", "ceil", "rint", "trunc")


class Trapped(NeedsPython, FloatingPointError):
    """NumPy may have raised here, under its present `errstate`."""


def check(condition: bool | Tensor, error: BaseException, site: Place | None = None) -> None:
    """Raise the error unless the condition holds: now, if that is known."""
    if is_traced(condition):
        assert state.checks_passed is not None
        text = str(error) if isinstance(error, NeedsPython) else message(str(error), site=site or user_site())
        op = Require(type(error), text)
        state.checks_passed[...] = compute(op, condition, state.checks_passed)
    elif not condition:
        raise error


def if_bound(is_bound: bool | Tensor, name: str) -> Callable[[Any], Any]:
    """Comes before the read of a variable that only some paths bind, and gives the function that takes its value."""
    if is_bound is not True:
        text = f"cannot access local variable {name!r} where it is not associated with a value"
        check(is_bound, UnboundLocalError(text))
    return lambda value: value


def check_bound(is_bound: bool | Tensor, name: str) -> None:
    """For a place that only some paths bind, and whose reads cannot be checked one by one."""
    if is_traced(is_bound):
        check(is_bound, needs_python(f"leaving {name} unbound on this path", "Give it a value before."))


def if_captured(is_bound: bool | Tensor, name: str) -> Callable[[Any], Any]:
    """As `if_bound`, before the use of a nested function that may read the variable."""
    check_bound(is_bound, name)
    return lambda function: function


def keep_failures(outputs: Iterable[Node]) -> None:
    """At the end of a graph with these outputs. Under a `try`, not even a part of an op may be dropped."""
    staging = context.staging
    assert staging is not None
    nodes = list(staging.nodes)
    if any(node.op.may_raise or isinstance(node.op, Loop | Callback) for node in nodes):
        assert state.checks_passed is not None
        storages = (*staging.captured.values(), storage_of(state.checks_passed))
        _keep_the_unneeded(nodes, [*outputs, *(cell.node for cell in storages if cell.node)], bool(state.handlers.open))
    _check_flags(staging)


def fail_by_now() -> None:
    """Before an effect, which Python would not come to after an error."""
    staging = context.staging
    assert staging is not None
    if state.attempt is not None and state.hints is not None and not state.hints.has_inner_effects:
        state.hints.has_inner_effects = True
        raise TraceAgain(message("an effect in a loop or a branch must wait for the checks before it."))
    keep(staging.nodes[staging.checked :])
    _check_flags(staging)
    staging.checked = len(staging.nodes)


def _check_flags(staging: Staging) -> None:
    trapped, staging.trapped = staging.trapped, {}
    with np.errstate(all="ignore"):
        for node, kinds in trapped.items():
            if _is_arithmetic(node):
                state.handlers.were_entered = True  # of two errors, Python knows which comes first
                text = f"{node.op.name} has met a floating-point error that NumPy is set to raise."
                check(~_is_flagged(node, kinds), Trapped(message(text, site=node.site)))


def nodes_of(values: Iterable[Any]) -> list[Node]:
    """Those that the Tensors among these values are read from."""
    assert context.staging is not None
    tensors = [x for x in values if isinstance(x, Tensor)]
    cells = [context.staging.current(cell_of(stored_form(x))) for x in tensors]
    return [cell.node for cell in cells if cell.node is not None]


def keep(nodes: Iterable[Node]) -> None:
    """Have these ops of the present graph raise what they would in Python."""
    for node in list(filter(_may_raise, nodes)):
        _evaluate(node)


def _keep_the_unneeded(nodes: list[Node], outputs: list[Node], keeps_all: bool) -> None:
    """Evaluate each check that the outputs do not need, or need only a part of."""
    needed, whole = set(outputs), set(outputs)
    results: dict[Node, list[Node]] = {}
    for node in reversed(nodes):
        if isinstance(node.op, Result):
            results.setdefault(node.inputs[0], []).append(node)
        if isinstance(node.op, Loop):
            kept = _results_with_checks(node, results.get(node, []), needed)
        else:
            is_run = node in whole or (node in needed and not (isinstance(node.op, Pointwise) and node.size > 1))
            kept = [node] if _may_raise(node) and (keeps_all or not is_run) else []
        for value in kept:
            _evaluate(value)
        if node.op is where and isinstance(node.inputs[0].op, Constant):
            continue  # the optimizer may drop either side
        if kept or node in needed:
            needed.update(node.inputs)
        if kept or node in whole:
            whole.update(_read_whole(node))


def _read_whole(node: Node) -> Sequence[Node]:
    """The operands of which it needs every element."""
    if isinstance(node.op, Read | Write):
        return node.inputs[1:]
    return () if isinstance(node.op, Loop) else node.inputs


def _results_with_checks(node: Node, results: list[Node], needed: set[Node]) -> list[Node]:
    """The unneeded results of a loop without which one of its checks would be pruned."""
    loop = node.op
    assert isinstance(loop, Loop)
    unneeded = [x for x in results if x not in needed and UNBOUNDED not in x.shape]
    if not unneeded or isinstance(node.site, Provenance) or not any(map(_may_raise, loop.region.walk())):
        return []

    def checks_for(wanted: list[Node]) -> int:
        numbers = {x.op.number for x in wanted if isinstance(x.op, Result)}
        pruned = LoopLiveness(loop, [k in numbers for k in range(loop.carried)]).pruned()
        return _count_checks(pruned.region) if wanted else 0

    used, kept = [x for x in results if x in needed], list[Node]()
    found, total = checks_for(used), checks_for(results)
    for result in unneeded:
        if found < total and (more := checks_for([*used, *kept, result])) > found:
            found, kept = more, [*kept, result]
    return kept


def _count_checks(graph: Graph) -> int:
    """Equal ops on equal operands count once, as when several arrays of one length take the same index."""
    first: dict[Node, Node] = {}
    by_expression: dict[tuple[Any, ...], Node] = {}
    for node in graph.walk():
        first[node] = by_expression.setdefault((node.op, *(first.get(x, x) for x in node.inputs)), node)
    return sum(map(_may_raise, by_expression.values()))


def _may_raise(node: Node) -> bool:
    is_watched_call = isinstance(node.op, Callback) and state.handlers.were_entered  # it may be made for its error
    if not (node.op.may_raise or is_watched_call) or isinstance(node.site, Provenance):
        return False
    return is_checked(node) if isinstance(node.op, WrapIndex) else True


def _evaluate(node: Node) -> None:
    assert context.staging is not None
    if node.type is SEVERAL:
        node = next(x for x in context.staging.nodes if isinstance(x.op, Result) and x.inputs[0] is node)
    with np.errstate(all="ignore"):
        value = _tensor(node).astype(np.float64)
        if lengths := checked_lengths(node):
            value = compute(Pad(tuple(lengths)), value, *map(_tensor, lengths.values()))
        total = np.sum(value)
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
        if node.op.name in ("floor_divide", "remainder", "fmod") and "divide" in kinds:
            return np.any(operands[1] == 0)
        if node.op.name == "astype" and floats and "invalid" in kinds:
            return ~np.all(np.abs(floats[0]) < 2.0**63)
        return np.False_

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
