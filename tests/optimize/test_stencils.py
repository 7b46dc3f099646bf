"""Runs of additions into overlapping slices become one pass, with the same bits."""

import numpy as np
import pytest

import numtape as nt
from numtape.optimize.stencils import merge_stencils

SHAPES = pytest.mark.parametrize("shape", [(5000,), (70, 81), (31, 33, 35)], ids=["1d", "2d", "3d"])


def neighbours(rank):
    """The interior, and then its shifts along each axis and along the diagonal."""
    offsets = [np.zeros(rank, int), *np.eye(rank, dtype=int), *-np.eye(rank, dtype=int), np.ones(rank, int)]
    return [tuple(slice(1 + int(n), int(n) - 1 or None) for n in offset) for offset in offsets]


def smoothed(u):
    keys, u = neighbours(u.ndim), u.copy()
    u[keys[0]] = np.sin(sum(u[key] / (2 + number) for number, key in enumerate(keys)))
    return u


def assert_same_bits(graph, merged, *arrays):
    for found, expected in zip(merged.evaluate(arrays), graph.evaluate(arrays), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@SHAPES
@pytest.mark.parametrize("run", [smoothed, lambda u: nt.fori_loop(0, 3, lambda _, u: smoothed(u), u)])
def test_the_adjoint_of_a_stencil(shape, run):
    u = np.random.default_rng(0).normal(size=shape)
    gradient = nt.grad(lambda u: np.sum(run(u) ** 2))
    graph = nt.trace(gradient, u)
    merged = merge_stencils(graph)
    assert merged.count("update") > graph.count("update")
    assert_same_bits(graph, merged, u)
    np.testing.assert_allclose(nt.jit(gradient)(u), gradient(u), 0, 1e-13)


@SHAPES
@pytest.mark.parametrize(
    "term", [lambda total, part: part[:1], lambda total, part: total[tuple(map(slice, part.shape))]]
)
def test_terms_that_broadcast_or_read_the_sum_so_far(shape, term):
    def f(u):
        total = np.cos(u)
        for key in neighbours(u.ndim):
            total[key] += 0.5 * term(total, u[key])
        return total

    u = np.random.default_rng(0).normal(size=shape)
    graph = nt.trace(f, u)
    assert_same_bits(graph, merge_stencils(graph), u)
    np.testing.assert_allclose(nt.jit(f)(u), f(u), 0, 1e-12)


def test_slices_that_barely_overlap_are_left_alone():
    graph = nt.trace(nt.grad(lambda u: np.sum(u[:5000] * u[4000:])), np.ones(9000))
    assert str(merge_stencils(graph)) == str(graph)
