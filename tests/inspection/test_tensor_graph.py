"""The recorded graph behind a Tensor."""

import gc

import numpy as np

import numtape as nt
from numtape.ir import verify
from tests.support.pictures import fills, titles


def test_it_holds_what_led_to_the_tensor_in_the_order_that_it_ran():
    w, x = nt.tensor(np.ones(3), requires_grad=True, name="w"), nt.tensor(np.ones(3), name="x")
    first, _, second = np.sin(w), np.exp(w), np.cos(w)
    graph = np.sum(second * x + first * 2).graph()
    verify(graph)
    assert isinstance(graph, nt.Graph)
    assert [node.op.name for node in graph.nodes] == ["sin", "cos", "multiply", "multiply", "add", "sum"]
    assert titles(graph.to_dot())[:3] == ["w", "x", "untracked"]


def test_two_plain_operands_are_two_inputs():
    w = nt.tensor(1.0, requires_grad=True)
    assert len((w + 1 + 2).graph().inputs) == 3


def test_it_is_the_same_after_backward_under_no_grad_and_without_its_leaves():
    w = nt.tensor(np.ones(3), requires_grad=True, name="w")
    y = np.sin(w)[1:]
    before = y.graph().to_dot()
    y.sum().backward()
    del w
    gc.collect()
    with nt.no_grad():
        assert y.graph().to_dot() == before


def test_a_leaf_and_an_untracked_tensor_have_no_ops():
    w = nt.tensor(np.ones(3), requires_grad=True)
    for tensor in (w, nt.tensor([1.0]) * 2, np.sin(w).detach()):
        verify(graph := tensor.graph())
        assert (len(graph.inputs), graph.nodes, graph.outputs) == (1, (), graph.inputs)


def test_writes_and_derivatives_are_in_it():
    w = nt.tensor(np.ones(3), requires_grad=True)
    y = np.exp(w)
    y[0] = np.sum(nt.grad(lambda x: np.sum(np.sin(x)))(w))
    verify(graph := y.graph())
    assert graph.count("update") == 1
    assert fills(graph.to_dot(), "cos") != fills(graph.to_dot(), "exp")


def test_inside_transforms():
    def f(x):
        y = np.sin(x) * 2
        verify(graph := y.graph())
        counts.append(graph.count("sin"))
        return y

    counts = []
    nt.grad(f)(1.0), nt.jit(nt.grad(f))(1.0)
    assert counts == [1, 1]


def test_a_complex_tensor_shows_its_pairs():
    z = nt.tensor(np.ones(3, complex), requires_grad=True, name="z")
    assert 'label="z\\nf64[3,2]"' in np.exp(z).graph().to_dot()


def test_a_long_tape():
    y = nt.tensor(1.0, requires_grad=True)
    for _ in range(3000):
        y = np.sin(y)
    assert y.graph().count("sin") == 3000 == titles(y.graph().to_dot()).count("sin")
