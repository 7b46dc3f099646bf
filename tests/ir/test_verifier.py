"""The verifier accepts a well-formed graph, and names what is wrong with each kind of malformed one."""

import numpy as np
import pytest

from numtape.ir import INPUT, Graph, Node, Type
from numtape.ir.verify import MalformedGraphError, verify
from numtape.ops.arithmetic import add, negative
from numtape.ops.elementwise import where
from numtape.ops.indexing import Read, Update
from numtape.ops.linear import Reshape, Sum, Transpose
from numtape.ops.window import Window

VECTOR = Type((3,), np.dtype(np.float64))
x = Node(INPUT, (), VECTOR)
longer = Node(INPUT, (), VECTOR._replace(shape=(4,)))
narrow = Node(INPUT, (), VECTOR._replace(dtype=np.dtype(np.float32)))
minus = Node(negative, (x,), VECTOR)
total = Node(add, (x, minus), VECTOR)


def test_a_well_formed_graph_passes():
    assert verify(Graph([x], [minus, total], [total, x, total])) is None


@pytest.mark.parametrize(
    ("graph", "complaint"),
    [
        (Graph([x, x], [], []), "defined twice"),
        (Graph([x], [minus, minus], [minus]), "defined twice"),
        (Graph([x], [total, minus], [total]), "not defined before it"),
        (Graph([], [minus], [minus]), "not defined before it"),
        (Graph([x], [], [minus]), "the result uses"),
        (Graph([x, minus], [], [minus]), "is listed as an input"),
        (Graph([], [x], [x]), "is not listed as an input"),
        (Graph([x], [Node(negative, (x,), longer.type)], []), r"should have the type f64\[3\]"),
        (Graph([x], [Node(negative, (x,), narrow.type)], []), r"should have the type f64\[3\]"),
    ],
)
def test_malformed_structure(graph, complaint):
    with pytest.raises(MalformedGraphError, match=complaint):
        verify(graph)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        (add, (x, longer)),
        (add, (x, narrow)),
        (where, (x, x, x)),
        (Reshape((2, 2)), (x,)),
        (Transpose((1, 0)), (x,)),
        (Sum((1,)), (x,)),
        (Read(Window.slab((3,), [1])), (x,)),
        (Read(Window((3,), (0,), ((0,),), shifted=(0,))), (x, x)),
        (Update(Window.slab((3,))), (x, longer)),
    ],
    ids=str,
)
def test_operands_that_do_not_fit(op, operands):
    with pytest.raises(MalformedGraphError, match="operands that do not fit"):
        verify(Graph([x, longer, narrow], [Node(op, operands, VECTOR)], []))
