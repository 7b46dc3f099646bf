"""The feedback of a linear filter: a system whose matrix is triangular, and constant along each diagonal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numtape.ir import Array, Node, Type
from numtape.ops.indexing import Concatenate, Read
from numtape.ops.linear import Reshape, Sum, zeros
from numtape.ops.primitive import Library
from numtape.ops.window import Window


@dataclass(frozen=True)
class Recursion(Library):
    """`recursion(a, x)` is the `y` for which `sum(a[k] * y[t - k]) == x[t]`, along the last axis."""

    name = "recursion"

    def infer(self, *operands: Type) -> Type:
        a, x = operands
        if a.shape[:-1] != x.shape[:-1]:
            raise ValueError(f"coefficients of shape {a.shape} do not fit samples of shape {x.shape}")
        return x

    def evaluate(self, *operands: Array) -> Array:
        from scipy.signal import lfilter  # slow to import

        a, x = operands
        y = np.empty_like(x)
        if x.size and (a == a.reshape(-1, a.shape[-1])[0]).all():
            y[...] = lfilter([1.0], a.reshape(-1, a.shape[-1])[0], x)
        elif x.size:
            for lane in np.ndindex(x.shape[:-1]):
                y[lane] = lfilter([1.0], a[lane], x[lane]) if a[lane][0] else np.nan
        return y

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        d_a, d_x = tangents
        if out.size == 0:
            return None
        if d_a is not None:
            moved = Sum((len(out.shape) - 1,))(Reshape((*d_a.shape, 1))(d_a) * _delayed(out, d_a.shape[-1]))
            d_x = -moved if d_x is None else d_x - moved
        assert d_x is not None
        return self(operands[0], d_x)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        if out.size == 0:
            return [None, None]
        a = operands[0]
        d_x = _reversed(self(a, _reversed(cotangent)))
        terms = Reshape((*out.shape[:-1], 1, out.shape[-1]))(d_x) * _delayed(out, a.shape[-1])
        return [-Sum((len(out.shape),))(terms) if wanted[0] else None, d_x if wanted[1] else None]


def _reversed(y: Node) -> Node:
    *batch, _ = Window.slab(y.shape).steps
    origin = (0,) * len(batch)
    return Read(Window(y.shape, (*origin, y.shape[-1] - 1), (*batch, (*origin, -1))))(y)


def _delayed(y: Node, count: int) -> Node:
    """Along a new axis before the last, `[k, t]` is `y[t - k]`, or zero before the start."""
    *batch, onward = Window.slab(y.shape).steps
    origin = (0,) * len(batch)
    padded = Concatenate(len(batch))(zeros(Type((*y.shape[:-1], count - 1), y.dtype)), y)
    shape = (*y.shape[:-1], count, y.shape[-1])
    return Read(Window(shape, (*origin, count - 1), (*batch, (*origin, -1), onward)))(padded)
