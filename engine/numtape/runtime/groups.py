"""Joins neighbouring ops on large arrays into one, so that the interpreter runs them as fused native code.

The groups follow from the graph alone, so no result depends on what has been compiled before.
"""

import functools
import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from numtape.ir import INPUT, SEVERAL, Array, Builder, Constant, Graph, Node, Op, Result, Rewriter, Type
from numtape.ops.indexing import Concatenate, Write
from numtape.ops.linear import View
from numtape.ops.primitive import Contraction, Pointwise
from numtape.optimize.zeros import is_zero
from numtape.runtime.eager import NUMPY_ELEMENTS, Native, is_large

#: A run this long ends where it seems to start over, so that the trips of a loop share their code.
_LONG = 64
_LONGEST = 128


class _Form(NamedTuple):
    """A graph as plain data. Its values are numbered in order, the inputs first."""

    inputs: tuple[Type, ...]
    nodes: tuple[tuple[Op, tuple[int, ...]], ...]
    outputs: tuple[int, ...]


class Group(Op):
    """Several ops that run as one. Only the interpreter meets it."""

    name = "group"

    def __init__(self, form: _Form) -> None:
        inputs = [Node(INPUT, (), type) for type in form.inputs]
        values = list(inputs)
        with Builder() as builder:
            for op, operands in form.nodes:
                values.append(op(*[values[number] for number in operands]))
        self._native = Native(Graph(inputs, builder.nodes, [values[number] for number in form.outputs]))

    def infer(self, *operands: Type) -> Type:
        return SEVERAL

    def evaluate(self, *operands: Array) -> Array:
        return self._native(*operands)


_group = functools.lru_cache(maxsize=256)(Group)


def grouped(graph: Graph) -> Graph:
    large = set(filter(_is_large, graph.nodes))
    if len(large) < 2:
        return graph
    last_reads, end = _last_reads(graph), 0
    with Rewriter(graph) as rewriter:
        for run, is_group in _runs(graph.nodes, large):
            end += len(run)
            if is_group:
                needed = [node for node in run if last_reads.get(node, -1) >= end]
                _emit_group(run, needed, rewriter)
            else:
                rewriter.copy(run)
    return rewriter.result()


def _is_large(node: Node) -> bool:
    if isinstance(node.op, Write):
        return node.size > NUMPY_ELEMENTS and _fills_most(node)
    return is_large(node.op, tuple([operand.type for operand in node.inputs]), node.type)


def _fills_most(write: Node) -> bool:
    """Whether a write would take a pass over its result even in place."""
    assert isinstance(write.op, Write)
    return 2 * math.prod(write.op.window.shape) > write.size or _source(write.inputs[0]).shape == ()


def _source(node: Node) -> Node:
    while _is_free(node) and node.inputs:
        node = node.inputs[0]
    return node


def _is_free(node: Node) -> bool:
    """Whether NumPy gives this value without touching an element. It is never worth storing."""
    return isinstance(node.op, Constant) or (isinstance(node.op, View) and len(node.inputs) == 1)


def _last_reads(graph: Graph) -> dict[Node, int]:
    """The position of the last node that reads each value, directly or through views."""
    found = dict.fromkeys(graph.outputs, len(graph.nodes))
    for position, node in reversed(list(enumerate(graph.nodes))):
        for operand in node.inputs:
            found[operand] = max(found.get(operand, 0), found.get(node, 0) * _is_free(node), position)
    return found


def _runs(nodes: Sequence[Node], large: Container[Node]) -> Iterator[tuple[list[Node], bool]]:
    """All the nodes in order, in runs, each with whether it is to be a group."""
    run: dict[Node, None] = {}
    for node in nodes:
        first = next(iter(run), node)
        starts_over = len(run) >= _LONG and (node.op, node.type) == (first.op, first.type)
        if run and (starts_over or len(run) == _LONGEST or not _may_join(node, run)):
            yield from _trimmed(list(run), large)
            run = {}
        if (run or node in large) and _may_join(node, run):
            run[node] = None
        else:
            yield [node], False
    yield from _trimmed(list(run), large)


def _may_join(node: Node, run: Container[Node]) -> bool:
    if isinstance(node.op, Write):  # the interpreter writes in place, where a group would copy its input
        return _source(node.inputs[0]) in run or _fills_most(node)
    return isinstance(node.op, Pointwise | Contraction | Concatenate | Constant) and node.op.is_reusable


def _trimmed(run: list[Node], large: Container[Node]) -> Iterator[tuple[list[Node], bool]]:
    """Small ops cost more to compile than they would save, so those at the end stay out."""
    positions = [position for position, node in enumerate(run) if node in large]
    end = positions[-1] + 1 if len(positions) > 1 else 0
    if end:
        yield run[:end], True
    yield run[end:], False


def _emit_group(run: list[Node], needed: list[Node], rewriter: Rewriter) -> None:
    """Constants other than zero are its inputs, so that another number needs no other code."""
    rewriter.copy(node for node in run if isinstance(node.op, Constant))
    inside = dict.fromkeys(node for node in run if not isinstance(node.op, Constant) or is_zero(node))
    inputs = dict.fromkeys(operand for node in inside for operand in node.inputs if operand not in inside)
    outputs = [node for node in needed if not _is_free(node)]
    number = {node: position for position, node in enumerate((*inputs, *inside))}
    form = _Form(
        tuple(node.type for node in inputs),
        tuple((node.op, tuple(number[operand] for operand in node.inputs)) for node in inside),
        tuple(number[node] for node in outputs),
    )
    results = _group(form)(*[rewriter.new[node] for node in inputs])
    rewriter.new |= {node: Result(position, node.type)(results) for position, node in enumerate(outputs)}
    rewriter.copy(node for node in needed if _is_free(node) and node.inputs)
