"""Marks the elements of a tangent that do not exist, such as those of tied eigenvectors.

Note: which zeros may absorb.
Forward mode needs only NaN in those elements. In reverse, a program that never reads them must still get its
gradient, and one that does must get NaN. The adjoint's value cannot tell the two apart: the logarithm of a matrix,
`(v * log(w)) @ v.T`, gives `v` an adjoint of exactly zero at the identity, where its gradient is not zero. So the
question is put to the graph instead: which elements of the adjoint could be nonzero, whatever the numbers?
"""

import math
from collections.abc import Sequence

import numpy as np

from numtape.ir import DType, Node
from numtape.ops.arithmetic import add, divide, multiply, negative
from numtape.ops.elementwise import AsType, Elementwise, chain, where
from numtape.ops.indexing import Concatenate, Read, Write
from numtape.ops.linear import BroadcastTo, Reshape, Sum, Transpose, broadcast, fill_value, full
from numtape.ops.matmul import Matmul
from numtape_kernels import scalar

#: How many ops back an adjoint is followed, and how many a product counts for. Beyond, every element is reached.
_DEPTH, _PRODUCT = 24, 10

#: In these ops, operands that are not negative cannot cancel.
_KINDS = (AsType, BroadcastTo, Concatenate, Matmul, Read, Reshape, Sum, Transpose, Write)
_ELEMENTWISE = (add, chain, multiply, where)


class _Undefined(Elementwise):
    def _infer_dtype(self, *dtypes: DType) -> DType:
        return dtypes[1]

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        counts = reach(cotangent)
        return [None, self(operands[0] if counts is None else operands[0] & ~counts.eq(0), cotangent)]


#: `undefined(condition, tangent)` is the tangent, with NaN where the condition holds.
undefined: Elementwise = _Undefined(
    "undefined",
    lambda condition, tangent: np.where(condition, math.nan, tangent),
    lambda condition, tangent: scalar.select(condition, math.nan, tangent),
    [None, lambda out, condition, tangent: lambda t: undefined(condition, t)],
)


def reach(adjoint: Node) -> Node | None:
    """An array that is zero only where indexing or `where` has left `adjoint` so. None if they have done that nowhere.

    It repeats the ops that made the adjoint, with ones in place of every number that is not known to be zero.
    """
    found: dict[Node, Node | None] = {}

    def visit(node: Node, depth: int) -> Node | None:
        # A total may have a term from every step of a long tape, so it is walked without recursion, and for free.
        totals = [node]
        while totals[-1] not in found and (totals[-1].op is add or isinstance(totals[-1].op, Write)):
            totals.append(totals[-1].inputs[0])
        for total in reversed(totals):
            if total not in found:
                found[total] = repeat(total, depth)
        return found[node]

    def repeat(node: Node, depth: int) -> Node | None:
        if fill_value(node) == 0:
            return node
        if node.op in (negative, divide) and depth > 0:
            counts = visit(node.inputs[0], depth - 1)
            return counts and broadcast(counts, node.shape)
        if depth <= 0 or not (isinstance(node.op, _KINDS) or node.op in _ELEMENTWISE):
            return None
        depth -= _PRODUCT if isinstance(node.op, Matmul) else 1
        operands = {x: visit(x, depth) for x in node.inputs if x.type.is_float}
        if not any(operands.values()):
            return None
        return node.op(*[(operands[x] or full(x.type, 1)) if x in operands else x for x in node.inputs])

    return visit(adjoint, _DEPTH)
