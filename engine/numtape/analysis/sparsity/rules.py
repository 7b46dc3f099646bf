"""For each family of ops, the vertices of a result from those of its operands."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from numtape.analysis.sparsity.choices import Choices, only
from numtape.analysis.sparsity.dependencies import Dependencies, Vertices
from numtape.ir import UNBOUNDED, Node, Op, Shape
from numtape.ops.cumulative import Sequential
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.fourier import Fourier, Irfft, Rfft
from numtape.ops.indexing import Concatenate
from numtape.ops.length import Length
from numtape.ops.linalg import Cholesky, Slogdet, Solve
from numtape.ops.linalg.banded import SolveBanded
from numtape.ops.linalg.decomposition import Factor
from numtape.ops.linalg.determinant import Det
from numtape.ops.linalg.embedded import ComplexSlogdet
from numtape.ops.linalg.matrix_functions import Gradient
from numtape.ops.linalg.recursion import Recursion
from numtape.ops.linalg.spectral import LeastSquares
from numtape.ops.linalg.sylvester import Sylvester
from numtape.ops.linear import BroadcastTo, Identity, Reduction, Reshape, Transpose
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Cut, corner
from numtape.ops.prod import Prod
from numtape.ops.require import Require, Severed
from numtape.ops.running_extremum import RunningExtremum
from numtape.ops.sorting import Partition, Sort
from numtape.ops.special.evaluated import Evaluated


class Value(NamedTuple):
    #: None unless it is active.
    vertices: Vertices | None = None
    choices: Choices = None


def shape_of(node: Node) -> Shape:
    """That of its vertices. All the entries of a log without a bound share theirs."""
    return tuple(1 if n == UNBOUNDED else n for n in node.shape) if UNBOUNDED in node.shape else node.shape


def vertices_of(value: Value, node: Node) -> Vertices:
    return np.zeros(shape_of(node), int) if value.vertices is None else value.vertices


def _active(operands: tuple[Value, ...]) -> list[Vertices]:
    return [x.vertices for x in operands if x.vertices is not None]


def dense(graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    """Each element of the result depends on all those of the operands, which is never wrong."""
    return np.broadcast_to(graph.joined((), *_active(operands)), shape_of(node))


@functools.singledispatch
def dependence(op: Op, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    return dense(graph, node, *operands)


@dependence.register(Elementwise | Evaluated | AsType | Identity | BroadcastTo | Require | Severed | Length)
def _elementwise(op: Op, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    if op is not where or (condition := operands[0].choices) is None:
        return graph.joined(shape_of(node), *_active(operands))
    sides = zip((condition.any(axis=0), ~condition.all(axis=0)), operands[1:], strict=True)
    return graph.joined(shape_of(node), *(x.vertices * is_taken for is_taken, x in sides if x.vertices is not None))


@dependence.register(Reshape | Transpose | Concatenate)
def _rearranged(op: Op, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    if isinstance(op, Reshape):
        op = Reshape(shape_of(node))
    return op.evaluate(*map(vertices_of, operands, node.inputs))


@dependence.register
def _cut(op: Cut, graph: Dependencies, node: Node, x: Value, *lengths: Value) -> Vertices:
    known = {axis: n for axis, length in zip(op.axes, lengths, strict=True) if (n := only(length.choices)) is not None}
    elements = corner(known, len(node.shape))
    result = np.zeros(shape_of(node), int)
    result[elements] = vertices_of(x, node)[elements]
    return result


@dependence.register(Reduction | RunningExtremum | Prod)
def _reduced(op: Op, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    reduction = op.reduction if isinstance(op, RunningExtremum) else op
    axes = reduction.axes if isinstance(reduction, Reduction) else (-1,)
    *first, terms = map(vertices_of, operands, node.inputs)
    return graph.joined(shape_of(node), *first, graph.pooled(terms, axes).reshape(shape_of(node)))


@dependence.register
def _running(op: Sequential, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    result = graph.new(node.shape)
    for vertices in _active(operands):
        graph.add(result, vertices)
    in_order = result[..., ::-1] if op.reverse else result
    graph.add(in_order[..., 1:], in_order[..., :-1])
    return result


@dependence.register
def _product(op: Matmul, graph: Dependencies, node: Node, left: Value, right: Value) -> Vertices:
    result, extents = graph.new(node.shape), op.extents(*(x.shape for x in node.inputs))
    batch = [x for x in op.result if x in op.left and x in op.right]

    def arranged(array: Vertices, term: str, *groups: list[str]) -> Vertices:
        in_order = array.transpose([term.index(x) for group in groups for x in group])
        return in_order.reshape([math.prod(extents[x] for x in group) for group in groups])

    for (factor, term), (other, other_term) in itertools.permutations([(left, op.left), (right, op.right)]):
        if factor.vertices is None:
            continue
        ours, theirs = ([x for x in op.result if x not in letters] for letters in (other_term, term))
        sources = arranged(factor.vertices, term, batch, list(op.summed), ours)
        dependents = arranged(result, op.result, batch, theirs, ours)
        if (weights := only(other.choices)) is None or weights.all():
            graph.add(dependents, graph.pooled(sources, (1,)))
        else:
            lane, row, position = arranged(weights, other_term, batch, theirs, list(op.summed)).nonzero()
            graph.add(dependents[lane, row], sources[lane, position])
    return result


# The rest are dense along their own axes, and keep the items of a batch apart.


@dependence.register(Solve | Cholesky | Factor | Gradient | LeastSquares | SolveBanded | Sylvester | ComplexSlogdet)
def _matrix_function(op: Op, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    return graph.joined(node.shape, *(graph.pooled(x, (-2, -1)) for x in _active(operands)))


@dependence.register(Det | Slogdet)
def _determinant(op: Op, graph: Dependencies, node: Node, a: Value, *_: Value) -> Vertices:
    return graph.joined(node.shape, graph.pooled(a.vertices, (-2, -1))[..., 0, 0])


@dependence.register(Sort | Partition | Recursion)
def _along_last_axis(op: Op, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
    return graph.joined(node.shape, *(graph.pooled(x, (-1,)) for x in _active(operands)))


@dependence.register
def _spectrum(op: Fourier, graph: Dependencies, node: Node, x: Value) -> Vertices:
    signals = x.vertices if isinstance(op, Rfft) else graph.pooled(x.vertices, (-1,))[..., 0]
    pooled = graph.pooled(signals, (op.axis,))
    return graph.joined(node.shape, pooled if isinstance(op, Irfft) else pooled[..., None])
