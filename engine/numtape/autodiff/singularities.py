"""Turns the links of a derivative into products, and decides what zero times infinity is in each.

Note: which zeros absorb.
A derivative is *dead* where the program is constant along its path: the value was discarded by `where`, a slice or an
overwrite, or multiplied by a constant zero, or the seed is zero. A dead zero absorbs an infinite or NaN partial. A zero
that only happens to be there, as the slope of `y**3` at `y = cbrt(0)`, must not. Masks tell the two apart. They are
ordinary arrays of bools beside the derivatives, so the optimizer folds them, and drops those that no product reads.
Where a derivative is live throughout, there is no mask, and the product is plain.

A value that has overflowed is constant too. If the program goes on to make something finite of it, as `1 / (1 + y)`
does, the infinite partials that led to it are `flattened`. Otherwise they stay, and the derivative shows the overflow.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from numtape.autodiff.masks import Mask, as_bools, both, is_dead, mask_of, nonzero
from numtape.autodiff.paths import Mode, Paths
from numtape.errors import Derived, Site
from numtape.ir import INPUT, Builder, Graph, Located, Node, Op, Result, Rewriter, Shape, Type, constant
from numtape.ops import arithmetic
from numtape.ops.correlate import Correlate
from numtape.ops.custom import Custom
from numtape.ops.elementwise import AsType, where
from numtape.ops.floats import ldexp
from numtape.ops.guards import chain, flattened, reached, speculative
from numtape.ops.linalg import Solve
from numtape.ops.linear import BroadcastTo, Copy, Reshape, Sum, Transpose, broadcast, fill_value, full
from numtape.ops.links import Coefficients, Link, is_coefficients
from numtape.ops.loop import Loop, bookkeeping_input
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Trim
from numtape_kernels.scalar import BOOL

#: The ops that a likely mask passes through.
_LOCAL = (arithmetic.add, arithmetic.subtract, arithmetic.negative, where)
_LOCAL_KINDS = (AsType, BroadcastTo, Copy, Reshape, Sum, Transpose)


def guarded(graph: Graph, seeds: Mapping[Node, bool], mode: Mode) -> Graph:
    """The derivative that a sweep has emitted, ready to run. Each of its `seeds` says whether it may hold zeros."""
    with _Masking(graph, Paths(graph, seeds, mode), seeds, {}) as masking:
        masking.copy_with_masks()
    return masking.result()


class Unguarded(Builder):
    """A sweep in this gives plain products at once. If all its results are finite, no guard would have acted."""

    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        if isinstance(op, Link):
            return full(op.infer(*(x.type for x in inputs)), -0.0) if op.is_kink else chain(*inputs[:2])
        if op is reached:
            return full(Type(inputs[0].shape, BOOL), True)
        return inputs[0] if isinstance(op, Coefficients) else super().add(op, inputs)


class _Masks(NamedTuple):
    exact: Mask = None
    #: The part of it that comes from a `where` nearby. That is cheap, and is how people mean to discard a NaN.
    likely: Mask = None

    def both(self, other: "_Masks") -> "_Masks":
        exact = both(self.exact, other.exact)
        is_exact = self.exact is self.likely and other.exact is other.likely
        return _Masks(exact, exact if is_exact else both(self.likely, other.likely))

    def as_condition(self) -> Node:
        exact = as_bools(self.exact)
        return exact if self.exact is None or self.exact is self.likely else speculative(exact, as_bools(self.likely))


class _Masking(Rewriter):
    """Copies a graph or a loop's body, with a mask beside each derivative."""

    def __init__(self, graph: Graph, paths: Paths, seeds: Mapping[Node, bool], masks: dict[Node, _Masks]) -> None:
        super().__init__(graph)
        self._paths, self._seeds, self._masks = paths, seeds, masks
        #: For each loop, its new results and their masks.
        self._results: dict[Node, list[tuple[Node, Mask]]] = {}

    def copy_with_masks(self) -> None:
        for node in self.graph.inputs:
            self._start(node, node)
        self.copy(self.graph.nodes, self._rewrite)

    def _start(self, node: Node, copy: Node) -> Node:
        if node in self._seeds:
            self._masks[node] = _Masks(reached(copy) if self._seeds[node] else None)
        return copy

    def masks(self, node: Node) -> _Masks:
        """A value that comes from no seed, such as the zeros that start an adjoint, is live where it is not zero."""
        if node in self._masks:
            return self._masks[node]
        mask = nonzero(self.new[node])
        return _Masks(mask, mask if is_dead(mask) else None)

    def _rewrite(self, node: Node, operands: tuple[Node, ...]) -> Node:
        op, linear = node.op, self._paths.linear
        self.site = _as_step(node.site)
        # A loop without derivatives stays the same op, for `merge_loops` to recognise.
        if isinstance(op, Loop) and any(x in linear for x in (*op.region.inputs, *op.region.walk())):
            self._results[node] = self._loop(node, op, operands)
            return node  # only its results are used
        if isinstance(op, Result) and node.inputs[0] in self._results:
            result, mask = self._results[node.inputs[0]][op.number]
            if node in linear:
                self._masks[node] = _Masks(mask)
            return result
        if isinstance(op, Coefficients):
            return operands[0]
        if op is reached and node.inputs[0] in linear:
            return as_bools(self.masks(node.inputs[0]).exact, node.shape)
        if node not in linear or node in self._seeds:
            return self._start(node, self._unchanged(node, operands))
        result, self._masks[node] = self._derivative(node, operands)
        return result

    def _unchanged(self, node: Node, operands: tuple[Node, ...]) -> Node:
        with Located(node.site):
            return self.keep(node, operands)

    def _derivative(self, node: Node, operands: tuple[Node, ...]) -> tuple[Node, _Masks]:
        op, linear = node.op, self._paths.linear
        if isinstance(op, Link):
            return self._link(node, op, operands)
        derivatives = [x for x in node.inputs if x in linear]
        if op is chain:  # in a user's rule that takes a derivative of its own
            a, b, *given = operands
            masks = [self.masks(x) if x in linear else _Masks() for x in node.inputs[:2]]
            first, second = (ours.both(_Masks(theirs, theirs)) for ours, theirs in zip_longest(masks, given))
            return _product(node, first, second, a, b), masks[0].both(masks[1])
        if op is arithmetic.multiply and len(derivatives) == 1:
            derivative, partial = node.inputs if node.inputs[0] in linear else node.inputs[::-1]
            first = self.masks(derivative)
            return _product(node, first, _Masks(), self.new[derivative], self.new[partial]), first
        result = self._unchanged(node, operands)
        if isinstance(op, Custom) or (op in (arithmetic.divide, ldexp) and node.inputs[1] not in linear):
            return result, self.masks(node.inputs[0])
        exact, likely = zip(*(self.masks(x) if self._has_mask(x, op) else _Masks() for x in node.inputs), strict=True)
        mask = mask_of(op, result, exact)
        if not (op in _LOCAL or isinstance(op, _LOCAL_KINDS)):
            return result, _Masks(mask)
        return result, _Masks(mask, mask if likely == exact else mask_of(op, result, likely))

    def _has_mask(self, operand: Node, op: Op) -> bool:
        """A factor has none, unless its zeros are known to be constant."""
        is_factor = isinstance(op, Matmul | Correlate | Solve) and operand not in self._paths.linear
        return operand.type.is_float and (not is_factor or is_coefficients(operand))

    def _link(self, node: Node, link: Link, operands: tuple[Node, ...]) -> tuple[Node, _Masks]:
        paths = self._paths
        partial, live, is_scaled, has_overflowed, *_ = link.slope(operands)
        if link.is_kink:
            nowhere = constant(False, BOOL)
            term = broadcast(partial, node.shape) if paths.is_curved_later(node) else full(node.type, -0.0)
            return term, _Masks(nowhere, nowhere)
        incoming, own = self.masks(node.inputs[0]), _Masks(live, live)
        if is_scaled and paths.heeds_zero_factor(node):
            # Weights of zero are a common way to leave out a root of zero.
            own = own.both(_Masks(is_scaled, is_scaled if link.is_linear and paths.is_after_steep(node) else None))
        if has_overflowed and paths.is_saturated(node):
            partial = flattened(speculative(has_overflowed, constant(False, BOOL)), partial)
        return _product(node, incoming, own, operands[0], partial), incoming.both(own)

    def _loop(self, node: Node, loop: Loop, operands: tuple[Node, ...]) -> list[tuple[Node, Mask]]:
        """Each mask that is not None throughout becomes one more carry or invariant."""
        split, linear = 1 + loop.carried, self._paths.linear
        given = {
            x: self.masks(outer).exact for x, outer in zip(loop.region.inputs, node.inputs, strict=True) if x in linear
        }
        steady = {x: mask for x in loop.invariants if (mask := given.get(x))}
        shapes = {x: mask.shape for x in loop.carries if (mask := given.get(x))}
        if loop.is_deep_branch:
            shapes = {x: x.shape for x in loop.carries if x in linear}
        while True:
            region, needed = self._body(loop, shapes, steady)
            if needed == shapes:
                break
            shapes = needed
        starts = dict(zip(loop.carries, operands[1:], strict=False))
        initial = [_carried(given[x], shape, starts[x]) for x, shape in shapes.items()]
        op = replace(loop, region=region, carried=loop.carried + len(initial))
        with Located(node.site):
            results = op.results(*operands[:split], *initial, *operands[split:], *steady.values())
        masks = dict(zip(shapes, results[loop.carried :], strict=True))
        return [(result, masks.get(carry)) for result, carry in zip(results, loop.carries, strict=False)]

    def _body(self, loop: Loop, shapes: dict[Node, Shape], steady: dict[Node, Node]) -> tuple[Graph, dict[Node, Shape]]:
        """The body if the carries have masks of these shapes, and the shapes that they then need."""
        linear, outputs = self._paths.linear, loop.region.outputs
        carried = {x: bookkeeping_input(Type(shape, BOOL)) for x, shape in shapes.items()}
        fixed = {x: Node(INPUT, (), mask.type) for x, mask in steady.items()}
        masks = {x: _Masks(carried.get(x) or fixed.get(x)) for x in loop.region.inputs if x in linear}
        with _Masking(loop.region, self._paths, {}, masks) as body:
            body.copy_with_masks()
            body.site = None
            after = {
                x: body.masks(output).exact for x, output in zip(loop.carries, outputs, strict=False) if x in linear
            }
            needed = {
                x: np.broadcast_shapes(shapes.get(x, ()), mask.shape if mask else ())
                for x, mask in after.items()
                if mask or x in shapes
            }
            ends = dict(zip(loop.carries, outputs, strict=False))
            following = [_carried(after[x], needed[x], body.new[ends[x]]) for x in shapes]
        results = body.outputs
        inputs = [loop.counter, *loop.carries, *carried.values(), *loop.invariants, *fixed.values()]
        return Graph(inputs, body.nodes, [*results[: loop.carried], *following, *results[loop.carried :]]), needed


def _carried(mask: Mask, shape: Shape, derivative: Node) -> Node:
    """The mask as a loop carries it: with this shape, and filled no further than its derivative is."""
    bools = as_bools(mask, shape)
    is_trimmed = isinstance(derivative.op, Trim) and shape == derivative.shape
    return derivative.op(bools, *derivative.inputs[1:]) if is_trimmed else bools


def _product(node: Node, first: _Masks, second: _Masks, a: Node, b: Node) -> Node:
    """What replaces `node`. Each factor is zero outside its mask."""
    masks = [first, second]
    while masks and masks[-1].exact is None:
        masks.pop()
    conditions = [mask.as_condition() for mask in masks]
    with Located(node.site):
        if not masks and b.shape == () and fill_value(b) == -1:
            return -a
        return broadcast(chain(a, b, *conditions), node.shape)


def _as_step(site: Site | None) -> Site | None:
    """What guards a derivative is not itself one, and `detect_anomaly` passes over it."""
    return replace(site, role="step") if isinstance(site, Derived) and site.role != "step" else site
