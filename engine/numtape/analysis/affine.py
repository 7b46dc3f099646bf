"""Integers as affine forms, which show that `4 * i + 4` and `4 * i` are four apart whatever `i` is."""

from collections import Counter
from collections.abc import Hashable

from numtape.analysis.inequalities import Form, combined
from numtape.ir import Constant, Node
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType
from numtape.ops.indices import Within
from numtape.ops.linear import Identity
from numtape_kernels.scalar import INT64

#: How far back these functions look. Stopping early only leaves something unproved.
_DEPTH = 8


def fingerprint(node: Node, depth: int = _DEPTH) -> Hashable:
    """Equal for two values only if the same ops made them from the same values."""
    while isinstance(node.op, Identity):
        node = node.inputs[0]
    if isinstance(node.op, Constant):
        return node.op
    if depth == 0 or not 0 < len(node.inputs) <= 3 or node.op.region is not None:
        return node
    return node.op, *(fingerprint(operand, depth - 1) for operand in node.inputs)


def form_of(node: Node) -> Form:
    """An int64 scalar as a linear form. Its unknowns are the nodes that are no sums of others."""
    terms: Counter[Node] = Counter()
    constant = _add_terms(node, 1, terms, 2 * _DEPTH)
    return combined((1, dict(terms.items())), plus=constant)


def difference(a: Node | int, b: Node | int) -> int | None:
    """`a - b` for int64 scalars, if as affine forms they differ by a constant."""
    terms: Counter[Node] = Counter()
    constant = sum(
        sign * x if isinstance(x, int) else _add_terms(x, sign, terms, _DEPTH) for x, sign in ((a, 1), (b, -1))
    )
    alike: Counter[Hashable] = Counter()
    for node, factor in terms.items():
        alike[fingerprint(node)] += factor
    return None if any(alike.values()) else constant


def _add_terms(node: Node, scale: int, terms: Counter[Node], depth: int) -> int:
    """Add `scale * node` to `terms`, except for its constant part, which is returned."""
    if isinstance(node.op, Constant):
        return scale * int(node.op.data)
    parts = linear_parts(node) if depth else []
    if not parts:
        terms[node] += scale
    return sum(_add_terms(part, scale * factor, terms, depth - 1) for factor, part in parts)


def linear_parts(node: Node) -> list[tuple[int, Node]]:
    """The operands and their factors, if the node is their sum, and otherwise nothing."""
    op, operands = node.op, node.inputs
    if op is arithmetic.add or (isinstance(op, Identity | AsType | Within) and operands[0].dtype == INT64):
        return [(1, operand) for operand in operands]
    if op is arithmetic.subtract:
        return [(1, operands[0]), (-1, operands[1])]
    if op is arithmetic.negative:
        return [(-1, operands[0])]
    if op is arithmetic.multiply:
        for factor, other in (operands, operands[::-1]):
            if isinstance(factor.op, Constant):
                return [(int(factor.op.data), other)]
    return []
