"""The canonical text of a graph."""

import textwrap

import numpy as np

import numtape as nt


def golden(text):
    return textwrap.dedent(text).strip()


def test_a_forward_graph():
    def f(w, x, rows):
        return np.sum(np.tanh(x @ w)[rows, 1:] * 0.5, axis=0), x > 0

    graph = nt.trace(f, np.ones((2, 3), np.float32), np.ones((4, 2), np.float32), np.zeros(5, int))
    assert str(graph) == golden("""
        graph(x0: f32[2,3], x1: f32[4,2], x2: i64[5]):
          v0: f32[4,3] = matmul[ik,kj->ij](x1, x0)
          v1: f32[4,3] = tanh(v0)
          v2: i64[5] = wrap_index[0, 4](x2)
          v3: i64[5,1] = reshape[(5, 1)](v2)
          v4: f32[5,2] = read[s0, 1+i1](v1, v3)
          v5: f32[5,2] = multiply(v4, 0.5)
          v6: f32[2] = sum[(0,)](v5)
          v7: bool[4,2] = greater(x1, 0.0)
          return v6, v7
    """)
    assert repr(graph) == "<Graph: 3 inputs, 10 nodes, 2 outputs>"


def test_a_gradient():
    graph = nt.trace(nt.grad(lambda x: np.sum(np.sin(x[::2]))), np.ones(5))
    assert str(graph) == golden("""
        graph(x0: f64[5]):
          v0: f64[3] = read[2*i0](x0)
          v1: f64[3] = cos(v0)
          v2: f64[5] = broadcast_to[(5,)](0.0)
          v3: f64[5] = add_at[2*i0](v2, v1)
          return v3
    """)


def test_a_long_constant_is_cut_short():
    assert str(nt.trace(lambda x: x + np.arange(10.0), np.ones(()))) == golden("""
        graph(x0: f64[]):
          v0: f64[10] = constant(0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, ...)
          v1: f64[10] = add(x0, v0)
          return v1
    """)
