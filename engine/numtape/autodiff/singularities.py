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

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from numtape.autodiff.masks import Mask, as_bools, as_mask, both, mask_of, nonzero
from numtape.autodiff.paths import Mode, Paths
from numtape.errors import Derived, Site
from numtape.ir import INPUT, Builder, Graph, Located, Node, Op, Result, Shape, Type, constant, emit
from numtape.ops import arithmetic
from numtape.ops.correlate import Correlate
from numtape.ops.custom import Custom
from numtape.ops.guards import chain, flattened, reached
from numtape.ops.linalg import Solve
from numtape.ops.linear import broadcast, fill_value, full
from numtape.ops.links import Coefficients, Link, is_coefficients
from numtape.ops.loop import Loop, bookkeeping_input
from numtape.ops.matmul import Matmul
from numtape_kernels.scalar import BOOL

#: In these, an operand that is not a derivative is a factor. In any other op it is a term.
_BILINEAR = (Matmul, Correlate, Solve)


def guarded(graph: Graph, seeds: Mapping[Node, bool], mode: Mode) -> Graph:
    """The derivative that a sweep has emitted, ready to run. Each of its `seeds` says whether it may hold zeros."""
    with Builder() as builder:
        rewriter = _Rewriter(Paths(graph, seeds, mode), seeds, {x: x for x in graph.inputs}, {})
        for seed in graph.inputs:
            rewriter.start(seed)
        rewriter.run(graph.nodes)
    return Graph(graph.inputs, builder.nodes, map(rewriter.new.__getitem__, graph.outputs))


def unguarded(graph: Graph) -> Graph:
    """A derivative without loops, as plain products. If all its results are finite, no guard would have acted."""
    with _Unguarded() as builder:
        outputs = graph.inline(graph.inputs)
    return Graph(graph.inputs, builder.nodes, outputs)


class _Unguarded(Builder):
    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        if isinstance(op, Link):
            return full(op.infer(*(x.type for x in inputs)), -0.0) if op.is_kink else _plain(*inputs[:2])
        if op is reached:
            return full(Type(inputs[0].shape, BOOL), True)
        return inputs[0] if isinstance(op, Coefficients) else super().add(op, inputs)


def _plain(derivative: Node, partial: Node) -> Node:
    return -derivative if partial.shape == () and fill_value(partial) == -1 else derivative * partial


class _Rewriter:
    """Copies a graph or a loop's body, with a mask beside each derivative."""

    def __init__(
        self, paths: Paths, seeds: Mapping[Node, bool], new: dict[Node, Node], masks: dict[Node, Mask]
    ) -> None:
        self._paths, self._seeds = paths, seeds
        self.new, self._masks = new, masks
        #: For each loop, its new results and their masks.
        self._results: dict[Node, list[tuple[Node, Mask]]] = {}

    def start(self, node: Node) -> None:
        if node in self._seeds:
            self._masks[node] = reached(self.new[node]) if self._seeds[node] else None

    def run(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            with Located(_as_step(node.site)):
                self._rewrite(node)
                self.start(node)

    def mask(self, node: Node) -> Mask:
        """A value that comes from no seed, such as the zeros that start an adjoint, is live where it is not zero."""
        return self._masks[node] if node in self._masks else nonzero(self.new[node])

    def _rewrite(self, node: Node) -> None:
        op, linear = node.op, self._paths.linear
        # A loop without derivatives stays the same op, for `merge_loops` to recognise.
        if isinstance(op, Loop) and any(x in linear for x in (*op.region.inputs, *op.region.walk())):
            self._results[node] = self._loop(node, op)
        elif isinstance(op, Result) and node.inputs[0] in self._results:
            self.new[node], mask = self._results[node.inputs[0]][op.number]
            if node in linear:
                self._masks[node] = mask
        elif isinstance(op, Coefficients):
            self.new[node] = self.new[node.inputs[0]]
        elif op is reached and node.inputs[0] in linear:
            self.new[node] = as_bools(self.mask(node.inputs[0]), node.shape)
        elif node not in linear or node in self._seeds:
            self.new[node] = self._copy(node)
        else:
            self.new[node], self._masks[node] = self._derivative(node)

    def _copy(self, node: Node) -> Node:
        with Located(node.site):
            return emit(node.op, *map(self.new.__getitem__, node.inputs))

    def _derivative(self, node: Node) -> tuple[Node, Mask]:
        op, linear = node.op, self._paths.linear
        if isinstance(op, Link):
            return self._link(node, op)
        if op is chain:  # in a user's rule that takes a derivative of its own
            live, a, b = node.inputs
            mask = both(*(self.mask(x) if x in linear else None for x in (a, b)))
            return self._product(node, both(mask, self.new[live]), self.new[a], self.new[b]), mask
        flags = [x in linear for x in node.inputs]
        if op is arithmetic.multiply and not all(flags):
            derivative, partial = node.inputs if flags[0] else node.inputs[::-1]
            mask = self.mask(derivative)
            return self._product(node, mask, self.new[derivative], self.new[partial]), mask
        result = self._copy(node)
        if op is arithmetic.divide and not flags[1]:
            return result, self.mask(node.inputs[0])
        if isinstance(op, Custom):
            return result, self.mask(node.inputs[0])
        is_bilinear = isinstance(op, _BILINEAR)
        masks = [
            self.mask(x) if x.type.is_float and (x in linear or not is_bilinear or is_coefficients(x)) else None
            for x in node.inputs
        ]
        return result, mask_of(op, result, masks)

    def _link(self, node: Node, link: Link) -> tuple[Node, Mask]:
        derivative, partial, live, has_overflowed = map(self.new.__getitem__, node.inputs)
        if link.is_kink:
            term = broadcast(partial, node.shape) if self._paths.is_curved_later(node) else full(node.type, -0.0)
            return term, constant(False, BOOL)
        mask = self.mask(node.inputs[0])
        if not link.is_tentative or self._paths.heeds_zero_factor(node):
            mask = both(mask, as_mask(live))
        if fill_value(has_overflowed) != 0 and self._paths.is_saturated(node):
            partial = flattened(has_overflowed, partial)
        return self._product(node, mask, derivative, partial), mask

    def _product(self, node: Node, mask: Mask, derivative: Node, partial: Node) -> Node:
        with Located(node.site):
            if mask is None:
                return _plain(derivative, partial)
            return broadcast(chain(mask, derivative, partial), node.shape)

    def _loop(self, node: Node, loop: Loop) -> list[tuple[Node, Mask]]:
        """Each mask that is not None throughout becomes one more carry or invariant."""
        split, linear = 1 + loop.carried, self._paths.linear
        operands = [self.new[x] for x in node.inputs]
        given = {x: self.mask(outer) for x, outer in zip(loop.region.inputs, node.inputs, strict=True) if x in linear}
        steady = {x: mask for x in loop.invariants if (mask := given.get(x))}
        shapes = {x: mask.shape for x in loop.carries if (mask := given.get(x))}
        if loop.is_deep_branch:
            shapes = {x: x.shape for x in loop.carries if x in linear}
        while True:
            region, needed = self._body(loop, shapes, steady)
            if needed == shapes:
                break
            shapes = needed
        initial = [as_bools(given[x], shape) for x, shape in shapes.items()]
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
        masks: dict[Node, Mask] = {x: carried.get(x) or fixed.get(x) for x in loop.region.inputs if x in linear}
        body = _Rewriter(self._paths, {}, {x: x for x in loop.region.inputs}, masks)
        with Builder() as builder:
            body.run(loop.region.nodes)
            after = {x: body.mask(output) for x, output in zip(loop.carries, outputs, strict=False) if x in linear}
            needed = {
                x: np.broadcast_shapes(shapes.get(x, ()), mask.shape if mask else ())
                for x, mask in after.items()
                if mask or x in shapes
            }
            following = [as_bools(after[x], needed[x]) for x in shapes]
        results = [body.new[x] for x in outputs]
        inputs = [loop.counter, *loop.carries, *carried.values(), *loop.invariants, *fixed.values()]
        return Graph(inputs, builder.nodes, [*results[: loop.carried], *following, *results[loop.carried :]]), needed


def _as_step(site: Site | None) -> Site | None:
    """What guards a derivative is not itself one, and `detect_anomaly` passes over it."""
    return replace(site, role="step") if isinstance(site, Derived) and site.role != "step" else site
