"""Kernels that skip the part of an axis outside a slice's traced bounds."""

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu import trim


def total(x, a, b):
    return np.sum(np.sin(x[a:b]))


def assigned(x, a, b):
    y = 2 * x
    y[a:b] = np.cos(x[a:b])
    return np.sum(y * y)


def block(x, a, b):
    rows = x[: len(x) // 7 * 7].reshape(-1, 7)
    return np.sum(rows[a // 7 : b // 7, a % 7 :] ** 2)


@pytest.mark.parametrize("size", [23, 1003, 300_001])
@pytest.mark.parametrize("f", [total, assigned, block])
def test_any_bounds(f, size):
    random = np.random.default_rng(size)
    x = random.normal(size=size)
    compiled = nt.jit(nt.value_and_grad(f))
    edges = [(0, size), (0, 0), (size, size), (size - 1, size), (9, 8), (-(2**63), 2**63 - 1)]
    for a, b in edges + random.integers(-size, size + 9, (12, 2)).tolist():
        value, gradient = compiled(x, np.int64(a), np.int64(b))
        np.testing.assert_allclose(value, f(x, a, b), rtol=1e-11)
        np.testing.assert_allclose(gradient, nt.grad(f)(x, a, b), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    ("f", "sides"),
    [
        (total, [False, True]),
        (lambda x, a, b: x[:b] @ x[:b], [False]),
        # Outside the mask this is 0 * x, which may be NaN.
        (lambda x, a, b: np.sum((np.arange(len(x)) < b) * x), []),
    ],
)
def test_which_loops_are_trimmed(monkeypatch, f, sides):
    found, limits = [], trim.limits
    monkeypatch.setattr(trim, "limits", lambda kernel: found.extend(limits(kernel)) or limits(kernel))
    nt.jit(f)(np.ones(517), np.int64(3), np.int64(90))
    assert sorted(limit.is_lower for limit in found) == sides


@pytest.mark.parametrize(("reduce", "worst"), [(np.max, -np.inf), (np.min, np.inf)])
def test_the_padding_takes_no_share_of_an_infinite_tie(reduce, worst):
    value, gradient = nt.jit(nt.value_and_grad(lambda x, n: reduce(x[:n])))(np.array([worst, worst, 3, 4]), np.int64(2))
    assert value == worst
    assert gradient.tolist() == [0.5, 0.5, 0, 0]


def test_rows_of_an_array_that_changes_by_one_element_are_not_logged():
    def factor(a):
        def element(i, j, a):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
            return a

        return np.sum(nt.fori_loop(0, len(a), lambda i, a: nt.fori_loop(0, i, lambda j, a: element(i, j, a), a), a))

    a = 3 * np.eye(30) + np.random.default_rng(0).uniform(size=(30, 30))
    logs = [node for node in nt.trace(nt.grad(factor), a).walk() if node.op.name == "empty"]
    assert 0 < sum(log.size for log in logs) <= 4 * a.size
    np.testing.assert_allclose(nt.jit(nt.grad(factor))(a), nt.grad(factor)(a), rtol=1e-10)


def test_the_gradient_of_a_sparse_product_visits_one_row_at_a_time(monkeypatch):
    def loss(values, x, starts, columns):
        y = np.empty(len(starts) - 1)
        for i in range(len(y)):
            row = slice(starts[i], starts[i + 1])
            y[i] = np.sin(values[row]) @ x[columns[row]]
        return y @ y

    random = np.random.default_rng(0)
    starts = np.sort(random.integers(20_011, size=9))
    args = random.normal(size=20_011), random.normal(size=50), starts, random.integers(50, size=20_011)
    sides, limits = [], trim.limits

    def spy(kernel):
        if 20_011 in kernel.extents and any(write.value.literal is None for write in kernel.writes):
            sides.append(len(limits(kernel)))
        return limits(kernel)

    monkeypatch.setattr(trim, "limits", spy)
    for found, expected in zip(*(f(nt.grad(loss, (0, 1)))(*args) for f in (nt.jit, lambda f: f)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-10)
    *in_loops, whole_gradient = sides  # at the end, one pass checks that it is finite
    assert (set(in_loops), whole_gradient) == ({2}, 0)
