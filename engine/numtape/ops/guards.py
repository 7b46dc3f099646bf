"""The ops that keep an infinite or NaN partial out of a derivative. `autodiff/singularities.py` places them."""

import operator
from functools import reduce

import numpy as np

from numtape.ir import Array, DType, Node, constant
from numtape.ops.elementwise import Conditional, Elementwise, where
from numtape.ops.linear import broadcast, fill_value
from numtape.ops.links import Slope, saturating
from numtape.ops.logic import isinf
from numtape.ops.primitive import Expandable
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr


def factor(other: Node, live: Node | None = None, is_scaled: Node | None = None) -> Slope:
    """The slope of a product in one factor, given the other."""
    return Slope(other, live, is_scaled, None if is_ordinary(other) else isinf(other), is_linear=True)


def is_ordinary(node: Node) -> bool:
    """Whether `node` is plainly one finite number other than zero."""
    value = fill_value(node)
    return value is not None and value != 0 and bool(np.isfinite(value))


class _Chain(Elementwise):
    def _infer_dtype(self, *dtypes: DType) -> DType:
        return super()._infer_dtype(*dtypes[:2])


def _chain_with_numpy(a: Array, b: Array, *masks: Array) -> Array:
    return np.where(reduce(operator.and_, masks), a * b, 0) if masks else a * b


def _chain(a: Expr, b: Expr, *masks: Expr) -> Expr:
    return scalar.select(reduce(operator.and_, masks), a * b, 0) if masks else a * b


def _in_first(out: Node, a: Node, b: Node, a_lives: Node | None = None, b_lives: Node | None = None) -> Slope:
    return factor(b, b_lives | ~a_lives, b_lives) if a_lives and b_lives else factor(b)


# Note: the product of a derivative and a partial.
# `chain(a, b)` may go on with a mask for `a`, and then one for `b`. Outside its mask a factor is zero, and absorbs even
# NaN. The derivative is the product rule, in which one such factor goes on absorbing. Differentiating it as a `where`
# would be wrong: a zero that is constant to this derivative may move with the next. So would differentiating it as the
# user's product, whose constant zeros absorb: the slope of `y**3` at `y = cbrt(0)` is no such zero at any order.
chain = _Chain("chain", _chain_with_numpy, _chain, [_in_first, lambda out, a, b, *masks: factor(a, *masks[:1])])

#: `weighted(weight, x)` is their product, in which a weight of zero cancels even an infinity.
weighted = Elementwise(
    "weighted",
    lambda weight, x: np.where(weight == 0, 0, weight * x),
    lambda weight, x: scalar.select(weight.eq(0), 0, weight * x),
    [lambda out, weight, x: x, lambda out, weight, x: Slope(weight, live=weight.ne(0))],
)

#: `flattened(has_overflowed, partial)` is the partial, or zero where the condition holds. Unlike those of a `where`,
#: that zero and its derivatives absorb nothing, since the infinity may have come from a pole further back.
flattened: Elementwise = Conditional(
    "flattened",
    lambda has_overflowed, partial: np.where(has_overflowed, 0, partial),
    lambda has_overflowed, partial: scalar.select(has_overflowed, 0, partial),
    [None, lambda out, has_overflowed, partial: saturating(where(has_overflowed, 0, constant(1, out.dtype)))],
)


class _Speculative(Elementwise, Expandable):
    def expand(self, *operands: Node) -> Node:
        return broadcast(operands[0], self.infer(*(x.type for x in operands)).shape)


#: `speculative(exact, guess)` is the first, which is most often the condition of a guard. With the guess, which is
#: cheaper, a derivative is the same or else not finite. See `optimize/speculation.py`.
speculative = _Speculative("speculative", lambda exact, guess: np.where(True, exact, guess), lambda exact, _: exact, [])

#: Where a derivative is live. For a seed from the caller, that is where it is not zero.
reached = Elementwise("reached", lambda x: x != 0, lambda x: x.ne(0), [], BOOL)

#: Unlike `!=`, it takes NaN for equal to itself, so the optimizer can fold it on one value.
differs = Elementwise(
    "differs", lambda a, b: (a != b) & ((a == a) | (b == b)), lambda a, b: a.ne(b) & (a.eq(a) | b.eq(b)), [], BOOL
)
