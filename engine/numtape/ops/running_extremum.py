"""What `best = maximum(best, x)` leaves after a whole loop, with the derivative that the loop has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from numtape.ir import Array, Node, Type
from numtape.ops.arithmetic import maximum, minimum
from numtape.ops.cumulative import Cumsum
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.extrema import Extremum
from numtape.ops.guards import speculative
from numtape.ops.linear import Reshape, Sum, Transpose
from numtape.ops.primitive import Expandable
from numtape.ops.transcendental import exp2
from numtape_kernels.scalar import INT64


@dataclass(frozen=True)
class RunningExtremum(Expandable):
    """`running(first, x)` starts from `first`, and meets the elements of `x` along the reduced axes in C order.

    Each tie takes half of the derivative from those before it. In `np.max`, ties share equally instead.
    """

    reduction: Extremum

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"running_{self.reduction.name}"

    def __str__(self) -> str:
        return f"running_{self.reduction}"

    @property
    def pairwise(self) -> Elementwise:
        return maximum if self.reduction.combine == "max" else minimum

    def infer(self, *operands: Type) -> Type:
        first, x = operands
        if self.reduction.infer(x) != first:
            raise TypeError(f"{self} of {x} cannot start from {first}")
        return first

    def evaluate(self, *operands: Array) -> Array:
        first, x = operands
        return self.pairwise.evaluate(first, self.reduction.evaluate(x))

    def expand(self, *operands: Node) -> Node:
        first, x = operands
        return self.pairwise(first, self.reduction(x))

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (first, x), (d_first, d_x) = operands, tangents
        reduction, total = self.reduction, Sum(self.reduction.axes)
        wins, first_wins = reduction.winners(x, reduction.spread(out, x.shape)), reduction.winners(first, out)
        ties = total(AsType(INT64)(wins)) + AsType(INT64)(first_wins) - 1

        def halved(times: Node) -> Node:
            return exp2(-AsType(x.dtype)(times))

        term = None if d_first is None else where(first_wins, d_first, 0) * halved(ties)
        if d_x is None:
            return term
        ties = reduction.spread(ties, x.shape)
        # Only three or more winners differ in their shares, and it takes a loop to find their order.
        alike = where(ties > 1, math.nan, halved(ties))
        shares = speculative(halved(minimum(self._from_here_on(AsType(INT64)(wins)), ties)), alike)
        moved = total(where(wins, d_x, 0) * shares)
        return moved if term is None else term + moved

    def _from_here_on(self, counts: Node) -> Node:
        """For each element, the sum of itself and those that are met later."""
        axes = self.reduction.axes
        kept = [axis for axis in range(len(counts.shape)) if axis not in axes]
        to_end = Transpose((*kept, *axes))
        moved = to_end(counts)
        rows = Reshape((*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :])))(moved)
        return to_end.inverse(Reshape(moved.shape)(Cumsum(reverse=True)(rows)))
