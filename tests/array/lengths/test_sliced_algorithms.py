"""Textbook loops whose slices depend on the counter, against the same code in NumPy and in eager mode."""

import numpy as np
import pytest

import numtape as nt

N = 5
_rng = np.random.default_rng(0)
MATRIX = _rng.uniform(-1, 1, (N, N)) + 4 * np.eye(N)
VECTOR = _rng.uniform(0.1, 0.4, N + 2) * (-1) ** np.arange(N + 2)


def each(lower, upper, step, state):
    """`for i in range(lower, upper): step(i, state)`, where the step writes into the state."""

    def body(i, state):
        step(i, state)
        return state

    return nt.fori_loop(lower, upper, body, state)


def cholesky(A):
    def row(i, L):
        def element(j, L):
            L[i, j] = (L[i, j] - L[i, :j] @ L[j, :j]) / L[j, j]

        L = each(0, i, element, L)
        L[i, i] = np.sqrt(L[i, i] - np.dot(L[i, :i], L[i, :i]))
        L[i, i + 1 :] = 0
        return L

    return nt.fori_loop(0, N, row, A @ A.T)


def lu(A):
    def eliminate(k, A):
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])

    return each(0, N, eliminate, A.copy())


def crout_columns(A):
    def column(k, A):
        A[k:, k] -= A[k:, :k] @ A[:k, k]
        A[k, k + 1 :] = (A[k, k + 1 :] - A[k, :k] @ A[:k, k + 1 :]) / A[k, k]

    return each(0, N, column, A.copy())


def forward_substitution(L):
    def solve(i, x):
        x[i] = (x[i] - L[i, :i] @ x[:i]) / L[i, i]

    return each(0, N, solve, L[:, -1].copy())


def back_substitution(U):
    def solve(step, x):
        i = N - 1 - step
        x[i] = (x[i] - U[i, i + 1 :] @ x[i + 1 :]) / U[i, i]

    return each(0, N, solve, U[:, 0].copy())


def durbin(r):
    def step(k, state):
        y, alpha, beta = state
        beta = beta * (1 - alpha * alpha)
        alpha = -(r[k] + np.dot(r[:k][::-1], y[:k])) / beta
        y[:k] += alpha * y[:k][::-1]
        y[k] = alpha
        return y, alpha, beta

    return nt.fori_loop(1, len(r), step, (-r, -r[0], 1.0))[0]


def sparse_products(data):
    """A CSR matrix with an empty row, times a vector, and then its transpose times the result."""
    pointers = np.zeros_like(data, np.int32, shape=5) + np.array([0, 2, 2, 6, 7], np.int32)
    columns = np.zeros_like(data, np.int32) + np.array([0, 2, 0, 1, 2, 2, 1], np.int32)
    x = np.cos(data[:3])

    def row(i, y):
        a, b = pointers[i], pointers[i + 1]
        np.add.at(y, columns[a:b], data[a:b] * (data[a:b] @ x[columns[a:b]]))

    return each(0, 4, row, np.zeros_like(x))


def windows(x):
    def smooth(i, y):
        y[i - 1 : i + 2] += np.tanh(x[i - 1 : i + 2] @ np.array([1.0, -2.0, 0.5])) * y[i - 1 : i + 2][::-1]

    return each(1, len(x) - 1, smooth, x.copy())


def running_statistics(x):
    def step(count, _):
        seen = x[: count + 2]
        return count + 1, np.stack([seen.mean(), seen.std(), np.max(seen), seen.min(), np.linalg.norm(seen), seen[-2]])

    return nt.scan(step, 0, length=len(x) - 1)[1]


def halving(x):
    def step(state):
        n, y = state
        half = n // 2
        y[:half] *= np.exp(y[n - half : n])
        return n - half, y

    return nt.while_loop(lambda state: state[0] > 1, step, (len(x), x.copy()))[1]


def masks(x):
    def step(i, y):
        low = y < 0.05 * i
        y[low] += y[~low].mean()
        y[x > 0] = np.sqrt(x[x > 0]) * y[x > 0] + np.sum(y[low] ** 2)

    return each(0, 3, step, x.copy())


CASES = [
    *((f, MATRIX) for f in (cholesky, lu, crout_columns, forward_substitution, back_substitution)),
    *((f, VECTOR) for f in (durbin, sparse_products, windows, running_statistics, halving, masks)),
]


@pytest.mark.parametrize(("f", "x"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_values_and_two_derivatives(f, x):
    def loss(x):
        return np.sum(np.sin(f(x)))

    def everything(x, v):
        return f(x), *nt.jvp(nt.grad(loss), (x,), (v,))

    v, h = np.cos(np.arange(x.size)).reshape(x.shape), 1e-5
    compiled = nt.jit(everything)
    value, gradient, curvature = found = compiled(x, v)
    for ours, eager in zip(found, everything(x, v), strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-10, atol=1e-12, equal_nan=False)
    np.testing.assert_allclose(np.sum(gradient * v), (loss(x + h * v) - loss(x - h * v)) / (2 * h), rtol=1e-6)
    differences = (compiled(x + h * v, v)[1] - compiled(x - h * v, v)[1]) / (2 * h)
    np.testing.assert_allclose(curvature, differences, rtol=1e-5, atol=1e-7)
    if f is cholesky:
        np.testing.assert_allclose(value, np.linalg.cholesky(x @ x.T), rtol=1e-12)


@pytest.mark.parametrize("f", [cholesky, lu, crout_columns, forward_substitution, back_substitution, durbin])
def test_matching_ranges_need_no_check(f):
    assert nt.trace(f, VECTOR if f is durbin else MATRIX).count("require") == 0


@pytest.mark.parametrize(
    "term",
    [
        lambda x, i: x[i + 1 :] @ np.sin(x[i + 1 :]),
        lambda x, i: x[i + 1 :] @ x[: len(x) - i - 1],
        lambda x, i: x[i + 1 :] @ np.arange(len(x) - i - 1) + x[i:] @ np.arange(len(x) - i),
        lambda x, i: x[:i] @ np.arange(i) + x[i + 1 :] @ np.arange(len(x) - i - 1),
        lambda x, i: np.sum(np.cumsum(x[i + 1 :]) ** 2) + np.argmax(x[i:]) * x[i],
        lambda x, i: np.sum(np.outer(x[i + 1 :], x[i + 1 :] ** 2)[:, ::2]) + x[i + 1 :][0],
    ],
)
def test_the_iterations_of_a_triangle_see_their_slices_in_order(term):
    def f(x):
        total = 0.0
        for i in range(len(x) - 1):
            total += term(x, i)
        return total

    both, x = nt.value_and_grad(f), np.cos(np.arange(30.0) ** 2)
    for ours, eager in zip(nt.jit(both)(x), both(x), strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-11, atol=1e-12, equal_nan=False)
