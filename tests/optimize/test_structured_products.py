"""Triangular and symmetric products take about half the multiplications, and give the whole product's result."""

import math

import numpy as np
import pytest
import scipy.linalg

import numtape as nt
from numtape.ops.linalg import primitives, structured
from numtape.ops.matmul import Matmul
from numtape.optimize import lowerable, symmetry

N = 1024


def cubes(f):
    """The multiplications in products and triangular solves, in units of `N**3`."""
    total = 0
    for node in lowerable(nt.trace(f, np.eye(N))).walk():
        if isinstance(node.op, Matmul):
            total += math.prod(node.op.extents(*(x.shape for x in node.inputs)).values())
        elif node.op.name == "trsm":
            total += node.size * node.shape[-2] / 2
    return total / N**3


def summed(f):
    return lambda a: np.sum(np.sin(f(a)))


def masked_products(a):
    b, i = np.cos(a) / 9, np.arange(len(a))
    banded = np.where(abs(i - i[:, None]) > 3, 0, a) @ b
    return np.tril(a @ b, -40) + np.triu(b, 2).T @ a + b @ np.tril(a)[::-1] + banded + np.where(i < 9, a, b @ b)


def gram_matrices(a):
    return np.sin(a @ a.T / 9)[:5, :7] + np.sum(np.cos(np.einsum("ki,kj", a, a) / 9)) + np.sum(a**3)


@pytest.mark.parametrize(
    ("f", "most"),
    [
        (lambda a: a @ a.T, 1.6),  # of 3
        (lambda a: np.dot(a.T, a), 1.6),
        (lambda a: np.tril(a @ np.cos(a)), 1.75),  # of 3
        (lambda a: np.triu(a) @ np.cos(a), 2.2),  # of 3
        (np.linalg.cholesky, 0.45),  # of 2
        (np.linalg.eigvalsh, 0.6),  # of 1
        (lambda a: scipy.linalg.solve_triangular(a, a + 1), 1.6),  # of 2
    ],
)
def test_the_cost_of_a_gradient(f, most):
    assert cubes(nt.value_and_grad(summed(f))) < most


def test_the_users_own_zeros_still_meet_an_infinity():
    b = np.ones((400, 400))
    b[-1] = np.inf
    assert np.isnan(nt.jit(lambda a, b: np.tril(a) @ b)(np.ones((400, 400)), b)[:-1]).all()


def test_a_product_of_run_time_lengths_stays_whole():
    graph = lowerable(nt.trace(lambda a, n: np.sum(np.sin(a[:n] @ a[:n].T)), np.eye(N), np.int64(3)))
    assert graph.count("matmul") == 1


def test_the_users_own_sum_of_products_stays_as_written():
    assert cubes(lambda a: (g := np.sin(a)) @ a + g.T @ a) == 2


@pytest.mark.parametrize(
    "f",
    [
        gram_matrices,
        masked_products,
        np.linalg.cholesky,
        lambda a: np.linalg.cholesky(np.stack([a, 2 * a])),
        np.linalg.eigvalsh,
        lambda a: np.linalg.qr(a).R,
        lambda a: scipy.linalg.lu_factor(a)[0],
        lambda a: scipy.linalg.solve_triangular(a, a + 1, trans=1),
    ],
)
def test_two_derivatives_are_those_of_the_whole_products(f, rng, monkeypatch):
    n = 56
    a, direction = rng.normal(size=(n, n)) / 8 + np.diag(np.linspace(3, 9, n)), rng.normal(size=(n, n))

    def derivatives():
        gradient = nt.grad(summed(f))
        return nt.jit(lambda a: (*nt.jvp(gradient, (a,), (direction,)), nt.jvp(summed(f), (a,), (direction,))[1]))(a)

    with monkeypatch.context() as patch:
        patch.setattr(symmetry, "_pairs", lambda *_: {})
        whole = derivatives()
    monkeypatch.setattr(structured, "_STRIP", 16)
    monkeypatch.setattr(structured, "_FEWEST_TERMS", 8)
    monkeypatch.setattr(primitives, "_WHOLE_ADJOINT", 20)
    for ours, theirs in zip(derivatives(), whole, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9 * np.abs(theirs).max())


@pytest.mark.parametrize("f", [gram_matrices, masked_products, np.linalg.cholesky, np.linalg.eigvalsh])
@pytest.mark.parametrize("transform", [nt.jit, lambda f: f], ids=["jit", "eager"])
def test_a_large_gradient_agrees_with_differences(f, transform, rng):
    a, direction = rng.normal(size=(410, 410)) / 40 + 2 * np.eye(410), rng.normal(size=(410, 410)) / 40
    slope = (summed(f)(a + 1e-5 * direction) - summed(f)(a - 1e-5 * direction)) / 2e-5
    np.testing.assert_allclose(np.sum(transform(nt.grad(summed(f)))(a) * direction), slope, rtol=1e-5)
