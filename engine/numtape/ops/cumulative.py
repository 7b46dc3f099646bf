"""Running totals along the last axis. Each compiles to one native loop, and rounds in NumPy's order."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from numtape.ir import INPUT, Array, Builder, Graph, Node, Type, constant
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.guards import chain
from numtape.ops.indexing import Read, Update
from numtape.ops.indices import Arange
from numtape.ops.last_axis import picks, shifted
from numtape.ops.linear import Linear, broadcast, full, zeros
from numtape.ops.links import Slope, linked
from numtape.ops.logic import isnan
from numtape.ops.loop import Blank, Loop, counter_input
from numtape.ops.primitive import Expandable
from numtape_kernels.scalar import INT64


class Sequential(Expandable):
    """It walks along the last axis of its operands, which share one shape. The other axes are a batch."""

    #: It starts from the end.
    reverse = False

    def step(self, is_first: Node, carry: Node, *elements: Node) -> tuple[Node, Node]:
        """The next carry, and the result at this position. The first carry is a zero that changes no sum."""
        raise NotImplementedError

    def infer(self, *operands: Type) -> Type:
        if not operands[0].shape or any(x.shape != operands[0].shape for x in operands):
            raise ValueError(f"{self.name} needs operands of one shape with an axis, not {operands}")
        return operands[0]

    def expand(self, *operands: Node) -> Node:
        return self.run(*operands)[1] if operands[0].size else operands[0]

    def run(self, *operands: Node) -> list[Node]:
        """Emit the loop. Gives the last carry, which has a last axis of 1, and all the results."""
        shape, dtype = operands[0].type
        start = full(Type((*shape[:-1], 1), dtype), -0.0)
        loop = _loop(self, tuple(x.type for x in operands))
        return loop.results(constant(shape[-1], INT64), start, Blank(operands[0].type)(), *operands)


# Loops are equal by identity, so only handing out the same one lets the optimizer share them.
@functools.lru_cache(maxsize=256)
def _loop(op: Sequential, types: tuple[Type, ...]) -> Loop:
    shape, dtype = types[0]
    column = picks((*shape[:-1], 1))
    counter = counter_input(shape[-1])
    carry, results, *operands = (Node(INPUT, (), type) for type in (Type(column.shape, dtype), types[0], *types))
    with Builder() as builder:
        position = shape[-1] - 1 - counter if op.reverse else counter
        carried, result = op.step(counter.eq(0), carry, *(Read(column)(x, position) for x in operands))
        outputs = [carried, Update(column)(results, result, position)]
    return Loop(Graph([counter, carry, results, *operands], builder.nodes, outputs), carried=2)


@dataclass(frozen=True)
class Cumsum(Linear, Sequential):
    reverse: bool = False
    name = "cumsum"

    def __str__(self) -> str:
        return self.name + "[reverse]" * self.reverse

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        result, order = np.empty_like(x), np.s_[..., :: -1 if self.reverse else 1]
        np.add.accumulate(x[order], -1, x.dtype, result[order])
        return result

    def step(self, is_first: Node, carry: Node, *elements: Node) -> tuple[Node, Node]:
        total = carry + elements[0]
        return total, total

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return Cumsum(not self.reverse)(cotangent)


@dataclass(frozen=True)
class Recurrence(Sequential):
    """`recurrence(terms, links)` is `y[i] = terms[i] + links[i] * y[i - 1]`, in which any zero factor absorbs.

    In reverse it is its own transpose, `y[i] = terms[i] + links[i + 1] * y[i + 1]`.
    """

    reverse: bool = False
    name = "recurrence"

    def __str__(self) -> str:
        return self.name + "[reverse]" * self.reverse

    def evaluate(self, *operands: Array) -> Array:
        terms, links = operands
        y, flat_links = terms.flatten(), links.ravel()
        linked = np.flatnonzero((links != 0) & (np.arange(links.shape[-1]) > 0)).tolist()
        for i in linked[::-1] if self.reverse else linked:
            source, target = (i, i - 1) if self.reverse else (i - 1, i)
            if y[source]:
                y[target] += flat_links[i] * y[source]
        return y.reshape(terms.shape)

    def step(self, is_first: Node, carry: Node, *elements: Node) -> tuple[Node, Node]:
        term, link = elements
        y = term + (carry if self.reverse else absorbing(link, carry))
        return absorbing(link, y) if self.reverse else y, y

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        d_terms, d_links = tangents
        if d_links is not None and out.size:
            moved = self._times_source(d_links, out, operands[1])
            moved = shifted(moved, 0, reverse=True) if self.reverse else moved
            d_terms = moved if d_terms is None else d_terms + moved
        return None if d_terms is None else self(d_terms, operands[1])

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        d_terms = replace(self, reverse=not self.reverse)(cotangent, operands[1])
        d_links = None
        if wanted[1] and out.size:
            d_links = self._times_source(shifted(d_terms, 0) if self.reverse else d_terms, out, operands[1])
        return [d_terms if wanted[0] else None, d_links]

    def _times_source(self, derivative: Node, out: Node, links: Node) -> Node:
        """Times the element that each link multiplies. If both are zero, only the link absorbs the other's slope."""
        source = out if self.reverse else shifted(out, 0)
        return linked(derivative, Slope(source, live=source.ne(0) | links.eq(0)))


def absorbing(a: Node, b: Node) -> Node:
    return chain(a, b, a.ne(0), b.ne(0))


_SELECTING = (arithmetic.maximum, arithmetic.minimum, arithmetic.fmax, arithmetic.fmin)


@dataclass(frozen=True)
class Accumulate(Sequential):
    """`accumulate(x)` is `y[i] = combine(y[i - 1], x[i])`. A second operand, of bools, says where it starts afresh.

    Its derivative is the chain rule as a recurrence, so that of a running product divides by nothing.
    """

    combine: Elementwise

    @property
    def name(self) -> str:  # type: ignore[override]
        return "cumprod" if self.combine is arithmetic.multiply else f"{self.combine.name}.accumulate"

    def __str__(self) -> str:
        return self.name

    def evaluate(self, *operands: Array) -> Array:
        x, *starts = operands
        function = self.combine.evaluate
        if not starts and isinstance(function, np.ufunc):
            return function.accumulate(x, -1, x.dtype)
        y, goes_on = x.flatten(), np.broadcast_to(np.arange(x.shape[-1]) > 0, x.shape)
        for i in np.flatnonzero(goes_on & ~starts[0] if starts else goes_on).tolist():
            y[i] = function(y[i - 1], y[i])
        return y.reshape(x.shape)

    def step(self, is_first: Node, carry: Node, *elements: Node) -> tuple[Node, Node]:
        x, *starts = elements
        is_start = is_first | starts[0] if starts else is_first
        # A result that is discarded must not fail, as a negative power of an integer would.
        y = where(is_start, x, self.combine(carry, where(is_start, 1, x)))
        return y, y

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (x, *starts), tangent = operands, tangents[0]
        if tangent is None or not x.size:
            return None
        is_first, before = Arange(0, 1, x.shape[-1])().eq(0), shifted(out, 1)
        is_start = is_first | starts[0] if starts else is_first
        if self.combine in _SELECTING:
            # All that have tied since the result last changed share equally.
            wins, stays = _are_tied(x, out), AsType(x.dtype)(_are_tied(before, out) & ~is_start)
            return Recurrence()(where(wins, tangent, 0), stays) / Recurrence()(AsType(x.dtype)(wins), stays)
        if self.combine is arithmetic.multiply:
            # A factor of zero absorbs the slopes of those before it. Absorbing both ways would lose them all.
            return Recurrence()(where(is_start, tangent, linked(tangent, before)), where(is_start, 0, x))
        still = zeros(x.type)  # with None, the rule would take that operand for a constant
        term, link = (
            broadcast(self.combine.jvp(out, (before, x), given) or still, x.shape)
            for given in ((still, tangent), (full(x.type, 1), still))
        )
        moved = Recurrence()(where(is_start, tangent, term), where(is_start, 0, link))
        # These zeros may not absorb. The sum is NaN from the first that has done so, and otherwise zero.
        return moved + Cumsum()(where(is_start, 0, shifted(moved, 0) * link * 0))


def _are_tied(a: Node, b: Node) -> Node:
    return a.eq(b) | (isnan(a) & isnan(b))
