"""Sliding products along the last axis. As one op, its derivatives never store a copy of every window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from numtape.ir import Array, Node, Type
from numtape.ir.dimensions import has_dims, positive
from numtape.ops.elementwise import where
from numtape.ops.indexing import Read
from numtape.ops.last_axis import flipped, padded
from numtape.ops.linear import Reshape, Sum, full
from numtape.ops.primitive import Expandable
from numtape.ops.window import Window


@dataclass(frozen=True)
class Correlate(Expandable):
    """`correlate(a, v)[i]` is the sum of `a[i + k - lag] * v[k]` over the `k` that stay inside `a`.

    The result has `count` elements, and uses all of `a`. Both operands have its leading axes, which are a batch.
    """

    lag: int
    count: int
    name = "correlate"

    def infer(self, *operands: Type) -> Type:
        a, v = operands
        if (
            a.dtype != v.dtype
            or a.shape[:-1] != v.shape[:-1]
            or any(n < 0 for n in self._margins(a.shape[-1], v.shape[-1]))
        ):
            raise ValueError(f"{self} does not fit {a} and {v}")
        return Type((*a.shape[:-1], self.count), a.dtype)

    def _margins(self, n: int, width: int) -> tuple[int, int]:
        """How far the windows reach past each end of `a`."""
        before, after = self.lag, self.count + width - 1 - self.lag - n
        # Run-time lengths fit too, but their forms may not show it.
        return (positive(before), positive(after)) if has_dims((before, after)) else (before, after)

    def evaluate(self, *operands: Array) -> Array:
        a, v = operands
        n, width = a.shape[-1], v.shape[-1]
        signal, inside = np.zeros((*a.shape[:-1], self.count + width - 1), a.dtype), slice(self.lag, self.lag + n)
        signal[..., inside] = a
        windows = sliding_window_view(signal, width, -1)
        if np.isfinite(v).all():
            return np.einsum("...ik,...k->...i", windows, np.ascontiguousarray(v))
        # The padding must not meet an infinity.
        counts = np.zeros(signal.shape[-1], bool)
        counts[inside] = True
        return np.einsum("...ik,...ik->...i", windows, np.where(sliding_window_view(counts, width), v[..., None, :], 0))

    def expand(self, *operands: Node) -> Node:
        a, v = operands
        *batch, width = v.shape
        margins = self._margins(a.shape[-1], width)

        def windows(x: Node) -> Node:
            slab = Window.slab((*x.shape[:-1], self.count))
            return Read(Window((*slab.shape, width), slab.starts, (*slab.steps, slab.steps[-1])))(padded(x, *margins))

        terms = windows(a) * Reshape((*batch, 1, width))(v)
        if any(margins):
            terms = where(windows(full(Type(a.shape[-1:], a.dtype), 1)).eq(0), 0, terms)
        return Sum((len(a.shape),))(terms)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        (a, v), (d_a, d_v) = operands, tangents
        first, *rest = (self(x, y) for x, y in ((d_a, v), (a, d_v)) if x is not None and y is not None)
        return sum(rest, first)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        a, v = operands
        n, width = a.shape[-1], v.shape[-1]
        return [
            Correlate(width - 1 - self.lag, n)(cotangent, flipped(v)) if wanted[0] else None,
            Correlate(self.lag, width)(a, cotangent) if wanted[1] else None,
        ]
