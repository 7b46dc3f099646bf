"""Marks the elements of a tangent that do not exist, such as those of tied eigenvectors.

Forward mode needs only NaN in those elements. In reverse, a program that never reads them must still get its
gradient, and one that does must get NaN. The adjoint's value cannot tell the two apart: the logarithm of a matrix,
`(v * log(w)) @ v.T`, gives `v` an adjoint of exactly zero at the identity, where its gradient is not zero.
"""

import math
from collections.abc import Sequence

import numpy as np

from numtape.ir import Node
from numtape.ops.elementwise import Conditional, Elementwise
from numtape.ops.guards import reached
from numtape_kernels import scalar


class _Undefined(Conditional):
    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [None, self(operands[0] & reached(cotangent), cotangent)]


#: `undefined(condition, tangent)` is the tangent, with NaN where the condition holds.
undefined: Elementwise = _Undefined(
    "undefined",
    lambda condition, tangent: np.where(condition, math.nan, tangent),
    lambda condition, tangent: scalar.select(condition, math.nan, tangent),
    [None, lambda out, condition, tangent: lambda t: undefined(condition, t)],
)
