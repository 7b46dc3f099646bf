"""Halves the work for a large Gram matrix `x @ x.T`, and for its adjoint `g @ x + g.T @ x`."""

from collections import defaultdict
from typing import NamedTuple

from numtape.analysis.demand import takes_lengths
from numtape.errors import Derived
from numtape.ir import Graph, Node, Rewriter
from numtape.ops.arithmetic import add
from numtape.ops.linalg.matrices import product, transpose
from numtape.ops.linalg.structured import is_worth_cutting, symmetric_product
from numtape.ops.linear import Transpose, zeros
from numtape.ops.matmul import Matmul


class Operand(NamedTuple):
    matrix: Node
    is_flipped: bool

    @staticmethod
    def of(node: Node, is_flipped: bool) -> "Operand":
        return Operand(node.inputs[0], not is_flipped) if _is_transpose(node) else Operand(node, is_flipped)

    def flipped(self) -> "Operand":
        return Operand(self.matrix, not self.is_flipped)

    def value(self, rewriter: Rewriter) -> Node:
        return transpose(rewriter.new[self.matrix]) if self.is_flipped else rewriter.new[self.matrix]


def _is_transpose(node: Node) -> bool:
    return node.op == Transpose((1, 0))


def _operands(node: Node) -> tuple[Operand, Operand] | None:
    """Those of a large product of two matrices, in the order in which `@` would take them."""
    op = node.op
    if not (isinstance(op, Matmul) and node.type.is_float and len(op.left) == len(op.right) == len(op.result) == 2):
        return None
    if len(op.summed) != 1 or not op.is_large(*(x.shape for x in node.inputs)):
        return None
    terms = sorted(zip(node.inputs, (op.left, op.right), strict=True), key=lambda pair: op.result[0] not in pair[1])
    (a, left), (b, right) = terms
    return Operand.of(a, left[0] == op.summed), Operand.of(b, right[1] == op.summed)


def large_products(graph: Graph) -> dict[Node, tuple[Operand, Operand]]:
    """Those outside loops. None if there are run-time lengths, since strips would cover the padding too."""
    if any(takes_lengths(node.op) for node in graph.walk()):
        return {}
    return {node: operands for node in graph.nodes if (operands := _operands(node))}


def users_in(graph: Graph) -> dict[Node, list[Node | None]]:
    """None stands for the caller."""
    users: dict[Node, list[Node | None]] = defaultdict(list, {output: [None] for output in graph.outputs})
    for node in graph.nodes:
        for operand in node.inputs:
            users[operand].append(node)
    return users


def with_symmetry(graph: Graph) -> Graph:
    products = large_products(graph)
    pairs = _pairs(graph, products) if len(products) > 1 else {}
    grams = [
        x
        for x, (a, b) in products.items()
        if a == b.flipped() and is_worth_cutting(x.shape[0], a.matrix.size // x.shape[0])
    ]
    if not pairs and not grams:
        return graph
    rewriter, absorbed = Rewriter(graph), {first for first, _ in pairs.values()}

    def rule(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node in absorbed:
            return zeros(node.type)
        if node not in pairs and node not in grams:
            return None
        factors = [factor.value(rewriter) for factor in products[node]]
        if node not in pairs:
            return symmetric_product(*factors)
        square = pairs[node][1]
        factors[square] = factors[square] + transpose(factors[square])
        return product(*factors)

    return rewriter.run(rule)


def _pairs(graph: Graph, products: dict[Node, tuple[Operand, Operand]]) -> dict[Node, tuple[Node, int]]:
    """The products in an adjoint that differ from an earlier term of their sum only in that one factor is transposed.

    Each comes with that term, and the position of that factor.
    """
    users = users_in(graph)
    waiting: dict[tuple[Node, Operand, Operand], Node] = {}
    pairs = {}
    for node, (a, b) in products.items():
        total, is_flipped = node, False
        while len(users[total]) == 1 and (user := users[total][0]) and _keeps_terms(user, total):
            total, is_flipped = user, is_flipped != _is_transpose(user)
        if not isinstance(node.site, Derived) or total is node:
            continue
        a, b = (b.flipped(), a.flipped()) if is_flipped else (a, b)
        for position, key in enumerate([(total, a.flipped(), b), (total, a, b.flipped())]):
            if key in waiting and node not in pairs:
                pairs[node] = waiting.pop(key), position ^ is_flipped
        if node not in pairs:
            waiting[total, a, b] = node
    return pairs


def _keeps_terms(user: Node, operand: Node) -> bool:
    return _is_transpose(user) or (user.op is add and user.shape == operand.shape)
