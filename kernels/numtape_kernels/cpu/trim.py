"""Finds the part of a loop outside which a kernel changes nothing.

A slice with bounds that are known only at run time arrives as a whole axis and a mask, such as
`position < stop`. If every store is idle where that is false, the loop need not go there. The mask
stays in the body, so the range that runs only has to cover it.
"""

from typing import NamedTuple

from numtape_kernels import scalar
from numtape_kernels.cpu.kernel import Kernel, Stream, Write, roots_of
from numtape_kernels.scalar import Expr


class Limit(NamedTuple):
    """The kernel is idle unless `position < bound`, or if it is a lower limit, unless `bound <= position`."""

    is_lower: bool
    position: Stream
    bound: Expr

    @property
    def loop(self) -> int:
        return self.position.strides.index(1)


def limits(kernel: Kernel) -> list[Limit]:
    exprs = scalar.walk(roots_of(kernel))
    if not any(expr.op == "count" for expr in exprs):
        return []
    # For each expression, conditions without which it is zero.
    support: dict[Expr, list[Expr]] = {}
    for expr in exprs:
        support[expr] = _support(expr, support)
    first, *others = (_activity(write, support) for write in kernel.writes)
    common = [condition for condition in dict.fromkeys(first) if all(condition in other for other in others)]
    return [limit for limit in map(_as_limit, common) if limit is not None]


def _support(expr: Expr, known: dict[Expr, list[Expr]]) -> list[Expr]:
    match expr.op, expr.args:
        case "and", (a, b):
            return known[a] + known[b]
        case "lt" | "le", _:
            return [expr]
        case "select", (condition, a, b) if b.literal == 0:
            return known[condition] + known[a]
        case "ne", (a, b) if b.literal == 0:
            return known[a]
        case "add" | "sub" | "mul" | "or", (a, b):  # one zero factor is not enough, as the other may be infinite
            return [condition for condition in known[a] if condition in known[b]]
        case "neg" | "cast", (a,):
            return known[a]
    return []


def _activity(write: Write, support: dict[Expr, list[Expr]]) -> list[Expr]:
    """Conditions without which a store changes nothing."""
    value = write.value
    if write.combine == "add":
        return support[value]
    if write.combine is None and value.op == "select" and value.args[2] is write.keeps:
        return support[value.args[0]]
    if write.combine is None and value.op in ("add", "sub") and value.args[0] is write.keeps:
        return support[value.args[1]]
    if write.combine is None and value.op == "add" and value.args[1] is write.keeps:
        return support[value.args[0]]
    return []


def _as_limit(condition: Expr) -> Limit | None:
    is_lower = condition.op == "le"
    count, bound = condition.args[::-1] if is_lower else condition.args
    follows_one_loop = count.op == "count" and [stride for stride in count.attr.strides if stride != 0] == [1]
    return Limit(is_lower, count.attr, bound) if follows_one_loop else None
