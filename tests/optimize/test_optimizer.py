"""What the passes remove, and what they must leave."""

import tracemalloc

import numpy as np
import pytest

import numtape as nt
from numtape.ops import transcendental
from numtape.runtime.eager import _remembered_step
from tests.support.compiler.graph_oracle import interpret

X, Y = np.array([0.5, 1.0, 2.0]), np.array([3.0, -1.0, 0.25])


def ops_of(graph):
    return [node.op.name for node in graph.nodes if node.op.name != "constant"]


def separable(x, y):
    return np.sum(np.exp(x)) + np.sum(np.sin(y))


def test_an_adjoint_that_reaches_no_gradient_is_not_in_the_graph():
    assert ops_of(nt.trace(nt.grad(separable), X, Y)) == ["exp"]
    assert ops_of(nt.trace(nt.grad(separable, 1), X, Y)) == ["cos"]


def test_an_adjoint_that_reaches_no_gradient_is_not_computed_eagerly(monkeypatch):
    calls = []
    monkeypatch.setattr(transcendental.cos, "evaluate", lambda x: calls.append(x) or np.cos(x))
    _remembered_step.cache_clear()
    x = y = np.arange(11.0)
    nt.grad(separable)(x, y)
    nt.grad(lambda x, y: (np.sin(y), np.sum(x))[1], (0, 1))(x, y)
    assert len(calls) == 0
    nt.grad(separable, 1)(x, y)
    _remembered_step.cache_clear()
    assert len(calls) == 1


def test_a_zero_adjoint_is_not_propagated():
    graph = nt.trace(nt.grad(lambda x, y: (np.sin(y) @ y, np.sum(x * x))[1], (0, 1)), X, Y)
    assert not {"sin", "cos", "matmul"} & set(ops_of(graph))
    np.testing.assert_array_equal(interpret(graph, X, Y), [2 * X, np.zeros(3)])


def test_a_zero_adjoint_is_not_allocated_eagerly():
    large = np.ones(200_000)
    _, pullback = nt.vjp(lambda x: (np.sin(x * large), x * x)[1], np.array(3.0))
    tracemalloc.start()
    try:
        (gradient,) = pullback(np.array(1.0))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert gradient == 6
    assert peak < large.nbytes / 4


def test_reads_of_elements_share_one_adjoint_array():
    graph = nt.trace(nt.grad(lambda x: x[0] * x[1] + x[2]), np.ones(100))
    wide = [node.op.name for node in graph.nodes if node.size == 100]
    assert wide == ["broadcast_to", "add_at", "add_at", "add_at"]


def test_unused_values_are_removed():
    def f(x):
        np.cos(x)
        return np.exp(x)

    assert nt.trace(f, X, optimize=False).count("cos") == 1
    assert ops_of(nt.trace(f, X)) == ["exp"]


def test_constants_are_folded():
    def f(x):
        return x * np.exp(np.ones_like(x) + np.ones_like(x))

    graph = nt.trace(f, X)
    assert ops_of(graph) == ["multiply"]
    np.testing.assert_array_equal(interpret(graph, X), [f(X)])


def test_common_subexpressions_are_shared():
    def f(x):
        return np.exp(x + 1) * np.exp(x + 1)

    assert nt.trace(f, X, optimize=False).count("exp") == 2
    assert ops_of(nt.trace(f, X)) == ["add", "exp", "multiply"]


def test_the_two_zeros_are_different_constants():
    plus, minus = nt.jit(lambda x: (x * 0.0, x * -0.0))(X)
    assert not np.signbit(plus).any() and np.signbit(minus).all()


@pytest.mark.parametrize(
    "identity",
    [lambda x: x * 1, lambda x: x / 1, lambda x: np.negative(-x), lambda x: x.T.T, lambda x: x.ravel().reshape(2, 3)],
    ids=["times_one", "over_one", "negated_twice", "transposed_twice", "reshaped_back"],
)
def test_exact_identities_are_removed(identity):
    assert ops_of(nt.trace(identity, np.ones((2, 3)))) == []


def test_a_float_times_zero_stays():
    assert ops_of(nt.trace(lambda x: 0 * x, X)) == ["multiply"]
    np.testing.assert_array_equal(nt.jit(lambda x: 0 * x)(np.array([1, np.inf, np.nan])), [0, np.nan, np.nan])


def test_a_float_plus_zero_stays():
    assert not np.signbit(nt.jit(lambda x: x + 0.0)(np.array(-0.0)))


def test_an_integer_times_zero_goes():
    assert ops_of(nt.trace(lambda n: 0 * n, np.arange(3))) == ["broadcast_to"]


def test_work_is_done_before_a_broadcast():
    graph = nt.trace(lambda x: np.exp(np.broadcast_to(x, (100, 3))), X)
    assert [node.size for node in graph.nodes if node.op.name == "exp"] == [3]


def test_nodes_keep_their_order():
    def f(x, y):
        first, second, third = np.sin(y), np.exp(x), np.tanh(y)
        return third * second + first

    assert ops_of(nt.trace(f, X, Y)) == ["sin", "exp", "tanh", "multiply", "add"]


def test_a_read_finds_its_piece_under_many_concatenations():
    def first_row(x):
        rows = x[None]
        for _ in iter(range(400)):
            rows = np.vstack([rows, np.sin(rows[-1])])
        return 2 * rows[0]

    assert nt.trace(first_row, np.ones(3)).count("concatenate") == 0
