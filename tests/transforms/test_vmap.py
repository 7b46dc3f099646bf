"""vmap's interface, and how it nests with the other transforms."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numtape as nt
from numtape.array.convert import compute
from numtape.ops.primitive import Primitive
from tests.support.lanes import looped

random = np.random.default_rng(0)
X, W = random.normal(size=(4, 3)), random.normal(size=(3, 3))
both_modes = pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])


def loss(w, x):
    return np.sum(np.tanh(w @ x) ** 2)


@both_modes
def test_axes(wrap):
    a = random.normal(size=(2, 3, 4))
    found = wrap(nt.vmap(lambda a, x: a * x, in_axes=(-1, 0), out_axes=1))(a, X)
    assert type(found) is np.ndarray
    assert_array_equal(found, a.transpose(0, 2, 1) * X)


@both_modes
def test_containers_and_none(wrap):
    class Pair(NamedTuple):
        first: np.ndarray
        second: np.ndarray

    def f(tree, scale, label, *, offset):
        return {"y": tree["w"] @ tree["pair"].first * scale + offset, "w": tree["w"].T, "rest": (1.0, None, label)}

    in_axes, out_axes = [{"w": None, "pair": 0}, None, None], {"y": -1, "w": None, "rest": 0}
    found = wrap(nt.vmap(f, in_axes, out_axes))({"pair": Pair(X, None), "w": W}, 2.0, "a", offset=X[:, 0])
    assert_allclose(found["y"], W @ X.T * 2 + X[:, 0])
    assert_array_equal(found["w"], W.T)
    assert_array_equal(found["rest"][0], np.ones(4), strict=True)
    assert found["rest"][1:] == (None, "a")


def test_the_function_is_called_once_and_the_graph_does_not_grow():
    shapes = []
    nt.vmap(lambda x: shapes.append(x.shape) or x)(np.ones((1000, 3)))
    assert shapes == [(3,)]
    graph = nt.trace(nt.vmap(lambda x: np.cos(W @ x)), np.ones((1000, 3)))
    assert (graph.count("cos"), graph.count("matmul"), graph.loops()) == (1, 1, [])


def test_python_may_branch_on_a_shared_array_that_a_lane_indexes():
    f = nt.vmap(lambda table, i: table[i] if table[0, 0] > -99 else None, (None, 0))
    assert_array_equal(f(W, np.array([2, -3])), W[[2, 0]])


@both_modes
@pytest.mark.parametrize("in_axes", [(0, 0, 0), (None, 0, None), (None, None, 0), (0, None, None)])
def test_writes_at_traced_indices_go_to_copies(wrap, in_axes):
    def f(x, picks, value):
        x[picks] = value * x[:2]
        np.add.at(x, picks, value)
        x[picks[0]] *= x[picks[1]]
        return x

    full = X, np.array([[0, 0], [2, -1], [1, 0], [-3, 2]]), X[:, 1:] + 1
    args = [x.copy() if axis == 0 else x[0].copy() for x, axis in zip(full, in_axes, strict=True)]

    def results(vmap):
        mapped = vmap(f, in_axes)
        return lambda *args: (mapped(*args), *nt.grad(lambda *args: np.sum(mapped(*args) ** 2), (0, 2))(*args))

    for found, expected in zip(wrap(results(nt.vmap))(*args), results(looped)(*args), strict=True):
        assert_allclose(found, expected)
    assert_array_equal(args[0], X if in_axes[0] == 0 else X[0])


def test_slices_and_masks_that_differ_by_lane():
    def f(x, n):
        return np.sum(x[:n] ** 2) + np.sum(x[x > 0])

    assert_allclose(nt.vmap(f)(X, np.arange(4)), looped(f)(X, np.arange(4)))


@both_modes
def test_nests_with_derivatives_and_itself(wrap):
    per_example = looped(nt.grad(loss), (None, 0))(W, X)
    assert_allclose(wrap(nt.vmap(nt.grad(loss), (None, 0)))(W, X), per_example)
    assert_allclose(wrap(nt.grad(lambda w: np.sum(nt.vmap(nt.jit(lambda x: loss(w, x)))(X))))(W), per_example.sum(0))
    tangents = wrap(lambda w: nt.jvp(lambda w: nt.vmap(loss, (None, 0))(w, X), (w,), (W,))[1])(W)
    assert_allclose(tangents, np.sum(per_example * W, (1, 2)))
    assert_allclose(wrap(lambda xs: nt.vmap(lambda a: nt.vmap(lambda b: a @ b)(xs))(xs))(X), X @ X.T)


@both_modes
def test_a_pullback_made_outside(wrap):
    def rows(x):
        pullback = nt.vjp(lambda x: np.sin(W @ x), x)[1]
        return nt.vmap(pullback)(np.eye(3))[0]

    assert_allclose(wrap(rows)(X[0]), np.cos(W @ X[0])[:, None] * W)


def test_perturbations_are_not_confused():
    def outer(x):
        return np.sum(x * nt.vmap(lambda y: nt.grad(lambda z: z + x * y)(y))(np.ones(3)))

    assert nt.grad(outer)(2.0) == 3


def test_backward():
    w, x = nt.tensor(W, requires_grad=True), nt.tensor(X, requires_grad=True)
    nt.vmap(lambda x: loss(w, x))(x).sum().backward()
    expected = looped(nt.grad(loss, (0, 1)), (None, 0))(W, X)
    assert_allclose(w.grad.numpy(), expected[0].sum(0))
    assert_allclose(x.grad.numpy(), expected[1])
    assert type(nt.vmap(np.sum)(nt.tensor(X))) is nt.Tensor


def test_results_have_their_own_memory():
    first, second = nt.vmap(lambda x: (x, x))(X)
    assert not (np.shares_memory(first, X) or np.shares_memory(first, second))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: nt.vmap(np.add)(X, W), ValueError, r"4 along axis 0 of args\[0\], 3 along axis 0 of args\[1\]"),
        (lambda: nt.vmap(np.add)(X, 1.0), ValueError, r"axis 0 for args\[1\], which has 0 dimensions"),
        (lambda: nt.vmap(np.add, (0,))(X, X), ValueError, "does not fit"),
        (lambda: nt.vmap(np.sin, None)(X), ValueError, "no array to map"),
        (lambda: nt.vmap(np.sin, 0, None)(X), ValueError, "depends on a mapped argument"),
        (lambda: nt.vmap(np.sin, 0, 2)(X), ValueError, "out_axes gives axis 2"),
        (lambda: nt.vmap(np.sin, 0.5), TypeError, "only ints and None"),
        (lambda: nt.vmap(lambda x: x.numpy())(X), nt.TraceEscapeError, "vmap is tracing"),
        (lambda: nt.vmap(lambda x, i: x[i])(X, np.arange(4)), IndexError, r"(?s)index 3 .*lambda x, i"),
    ],
)
def test_errors(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_an_op_without_a_rule():
    class Novel(Primitive):
        name = "novel"

        def infer(self, x):
            return x

    with pytest.raises(nt.UnsupportedError, match="novel under vmap"):
        nt.vmap(lambda x: compute(Novel(), x))(X)
