"""The rewriter copies a graph, and changes only what its rule asks for."""

import numpy as np
import pytest

import numtape as nt
from numtape.ir import Rewriter, replace_ops, verify
from numtape.ops.transcendental import cos, sin

X = np.array([0.25, 0.5])


def two_loops(x):
    x = nt.fori_loop(0, 2, lambda i, y: np.sin(y), np.sin(x))
    return nt.fori_loop(0, 2, lambda i, y: np.tanh(y), x)


def to_cosine(node, operands):
    return cos(*operands) if node.op is sin else None


@pytest.fixture
def graph():
    return nt.trace(two_loops, X)


def test_a_plain_copy_has_new_nodes_with_the_same_ops_and_sites(graph):
    copy = Rewriter(graph).run()
    assert str(copy) == str(graph) and set(copy.nodes).isdisjoint(graph.nodes)
    assert [node.site for node in copy.nodes] == [node.site for node in graph.nodes]


def test_a_replacement_takes_the_site_and_the_users_of_its_node(graph):
    copy = Rewriter(graph).run(to_cosine)
    verify(copy)
    assert copy.nodes[0].op is cos and copy.nodes[0].site == graph.nodes[0].site
    np.testing.assert_allclose(copy.evaluate([X])[0], np.tanh(np.tanh(np.sin(np.sin(np.cos(X))))))


def test_a_pass_reaches_the_bodies_of_loops_if_it_names_itself(graph):
    def cosines(graph):
        return Rewriter(graph, regions=cosines).run(to_cosine)

    np.testing.assert_allclose(cosines(graph).evaluate([X])[0], np.tanh(np.tanh(np.cos(np.cos(np.cos(X))))))


def test_replace_ops_leaves_alone_what_has_none(graph):
    copy = replace_ops(graph, lambda node: node.op is sin, to_cosine)
    verify(copy)
    assert (copy.count("sin"), copy.count("cos")) == (0, 2)
    assert [new is old for new, old in zip(copy.loops(), graph.loops(), strict=True)] == [False, True]
    assert replace_ops(copy, lambda node: node.op is sin, to_cosine) is copy
