"""Finds the matrix products that loops have spelled out, and those in adjoints."""

import string

from numtape.ir import Graph, Node, replace_ops
from numtape.ops.arithmetic import multiply, negative
from numtape.ops.guards import chain
from numtape.ops.linear import Reshape, Sum, Total
from numtape.ops.matmul import Matmul


def as_products(graph: Graph) -> Graph:
    return replace_ops(graph, lambda node: _product(node) is not None, _as_product)


def _terms(total: Node) -> Node:
    (terms,) = total.inputs
    return terms.inputs[0] if terms.op is negative else terms


def _product(node: Node) -> tuple[Matmul, list[tuple[int, ...]]] | None:
    """The op that a sum comes to, and the shapes of its factors. The user's own `np.sum` stays a compensated sum."""
    if not (isinstance(node.op, Sum) and node.type.is_float):
        return None
    terms, is_total = _terms(node), isinstance(node.op, Total)
    if isinstance(terms.op, Matmul) and is_total:
        letters, (left, right) = terms.op.result, (terms.op.left, terms.op.right)
        shapes = [x.shape for x in terms.inputs]
        result = "".join(letter for axis, letter in enumerate(letters) if axis not in node.op.axes)
    elif len(terms.inputs) == 2 and (terms.op is chain or (terms.op is multiply and is_total)):
        letters = string.ascii_letters[: len(terms.shape)]
        spans = [{x: n for x, n in zip(letters[::-1], y.shape[::-1], strict=False) if n != 1} for y in terms.inputs]
        left, right = ("".join(sorted(span, key=letters.index)) for span in spans)
        shapes = [tuple(span[x] for x in term) for span, term in zip(spans, (left, right), strict=True)]
        result = "".join(x for axis, x in enumerate(letters) if axis not in node.op.axes and x in left + right)
    else:
        return None
    product = Matmul(left, right, result)
    is_whole = all(x in result or (x in left and x in right) for x in left + right)
    return (product, shapes) if is_whole and product.is_large(*shapes) else None


def _as_product(node: Node, operands: tuple[Node, ...]) -> Node | None:
    (given,) = operands
    if (found := _product(Node(node.op, operands, node.type))) is None:
        return None  # its terms were such a sum themselves
    product, shapes = found
    factors = (given.inputs[0] if given.op is negative else given).inputs
    total = Reshape(node.shape)(product(*(Reshape(shape)(x) for shape, x in zip(shapes, factors, strict=True))))
    return -total if given.op is negative else total
