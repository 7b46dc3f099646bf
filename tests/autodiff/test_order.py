"""Nodes keep the order in which the user ran them, and in which a rule wrote them."""

import textwrap

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu import pool

# Each component is a[j] * b[k] - a[k] * b[j], and the last is undone first. The rule of each product
# writes two that do not depend on each other: that for `a`, and then that for `b`.
CROSS = """
    graph(x0: f64[3], x1: f64[3], x2: f64[3]):
      v0: f64[] = read[1](x0)
      v1: f64[] = read[2](x1)
      v2: f64[] = read[2](x0)
      v3: f64[] = read[1](x1)
      v4: f64[] = read[0](x1)
      v5: f64[] = read[0](x0)
      v6: bool[3] = reached(x2)
      v7: f64[1] = read[0](x2)
      v8: bool[1] = read[0](v6)
      v9: f64[1] = read[1](x2)
      v10: bool[1] = read[1](v6)
      v11: f64[1] = read[2](x2)
      v12: bool[1] = read[2](v6)
      v13: f64[] = reshape[()](v11)
      v14: bool[] = reshape[()](v12)
      v15: f64[] = reshape[()](v9)
      v16: bool[] = reshape[()](v10)
      v17: f64[] = reshape[()](v7)
      v18: bool[] = reshape[()](v8)
      v19: bool[] = speculative(v14, True)
      v20: f64[] = negative(v13)
      v21: f64[] = chain(v20, v4, v19)
      v22: f64[] = chain(v20, v0, v19)
      v23: f64[3] = broadcast_to[(3,)](0.0)
      v24: f64[3] = add_at[0](v23, v22)
      v25: f64[3] = add_at[1](v23, v21)
      v26: f64[] = chain(v13, v3, v19)
      v27: f64[] = chain(v13, v5, v19)
      v28: f64[3] = add_at[1](v24, v27)
      v29: f64[3] = add_at[0](v25, v26)
      v30: bool[] = speculative(v16, True)
      v31: f64[] = negative(v15)
      v32: f64[] = chain(v31, v1, v30)
      v33: f64[] = chain(v31, v5, v30)
      v34: f64[3] = add_at[2](v28, v33)
      v35: f64[3] = add_at[0](v29, v32)
      v36: f64[] = chain(v15, v4, v30)
      v37: f64[] = chain(v15, v2, v30)
      v38: f64[3] = add_at[0](v34, v37)
      v39: f64[3] = add_at[2](v35, v36)
      v40: bool[] = speculative(v18, True)
      v41: f64[] = negative(v17)
      v42: f64[] = chain(v41, v3, v40)
      v43: f64[] = chain(v41, v2, v40)
      v44: f64[3] = add_at[1](v38, v43)
      v45: f64[3] = add_at[2](v39, v42)
      v46: f64[] = chain(v17, v1, v40)
      v47: f64[] = chain(v17, v0, v40)
      v48: f64[3] = add_at[2](v44, v47)
      v49: f64[3] = add_at[1](v45, v46)
      return v49, v48
"""


def cross_gradient(a, b, cotangent):
    return nt.vjp(np.cross, a, b)[1](cotangent)


def names(graph):
    return [node.op.name for node in graph.nodes if node.op.name not in ("copy", "constant")]


def test_the_gradient_of_cross_is_the_same_200_times(monkeypatch):
    monkeypatch.setattr(pool, "_threads", None)
    nt.set_num_threads(8)
    small, large = np.ones((3, 3)), np.random.default_rng(0).normal(size=(3, 30_000, 3))
    compiled = nt.jit(cross_gradient)
    expected = [gradient.tobytes() for gradient in compiled(*large)]
    for _ in range(200):
        assert str(nt.trace(cross_gradient, *small)) == textwrap.dedent(CROSS).strip()
        assert [gradient.tobytes() for gradient in compiled(*large)] == expected
    a, b, cotangent = large
    np.testing.assert_allclose(compiled(*large), [np.cross(b, cotangent), np.cross(cotangent, a)], atol=1e-14)


@pytest.mark.parametrize("optimize", [False, True])
def test_forward_nodes_keep_the_users_order(optimize):
    def f(x):
        first, second, third = np.tan(x), np.exp(x), np.cos(x)
        return third * (second - first)

    assert names(nt.trace(f, np.ones(3), optimize=optimize)) == ["tan", "exp", "cos", "subtract", "multiply"]


def test_adjoints_come_in_the_reverse_of_that_order():
    def f(x):
        first, second, third = np.sin(x), np.sinh(x), np.cosh(x)
        return second + (third + first)

    assert names(nt.trace(nt.grad(f), 1.0)) == ["sinh", "cosh", "add", "cos", "add"]


def test_the_optimizer_only_leaves_nodes_out():
    def f(x, y):
        return np.sum(np.log(x) / np.tanh(y) + np.sqrt(y) * np.cos(x))

    args = nt.value_and_grad(f, (0, 1)), np.ones(3), np.ones(3)
    functions = ("log", "tanh", "sqrt", "cos", "sin", "divide", "sum")
    before, after = (
        [name for name in names(nt.trace(*args, optimize=optimize)) if name in functions] for optimize in (False, True)
    )
    assert after == before
