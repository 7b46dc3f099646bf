"""Slices with traced bounds and selections by traced masks: NumPy's result, or an error."""

import itertools

import numpy as np
import pytest

import numtape as nt
from tests.support.like_python import assert_jit_is_python

X = np.array([0.5, -1.25, 2.0, 0.75, -3.0, 1.5])
A = np.cos(np.arange(24.0)).reshape(4, 6)
BOUNDS = np.random.default_rng(0).integers(-8, 9, (300, 3))


def compiled(source):
    """A function of `x, A, a, b, c`. Statements end with the expression that is its result."""
    *statements, result = source.split("; ")
    scope = {"np": np, "nt": nt}
    exec(f"def f(x, A, a, b, c): {'; '.join([*statements, f'return {result}'])}", scope)
    return scope["f"]


def outcome(f, *bounds):
    x, matrix = X.copy(), A.copy()
    try:
        return f(x, matrix, *bounds), x, matrix
    except (IndexError, ValueError) as error:
        return type(error)


def assert_same(found, expected):
    if isinstance(expected, type) or isinstance(found, type):
        assert found is expected
        return
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-13, atol=1e-14, strict=True)


@pytest.mark.parametrize(
    "source",
    [
        "np.sum(a=np.dot(x[0], b=x[a:b]))",
        "np.expand_dims(x[a:b], (0, -1)).sum(axis=1)",
        "np.stack([x[a:b].sum(), x[a:].prod(), np.sum(x[:b] ** 2), x[a:b].size, x[2:b].sum(), x[a:-2].sum()])",
        "np.stack([x[a:b:-1][c], x[a::-1][0], x[:b:-1][-1]])",
        "np.stack([x[a:b][c:].sum(), x[a:b][1:-1].sum(), x[a:b][::-1][:c].sum(), x[a : a - 1].sum()])",
        "np.stack([x[a:b].max(), x[a:b].argmin(), x[a:b].astype(int).min(), (x[a:b] > 1).max()])",
        "np.stack([np.any(x[a:b] > 1), (x[a:b] > 0).all()])",
        "A[a:b, c:].sum(axis=0)[0] + A.T[a:, :b].sum(axis=1, keepdims=True).T[0, -1]",
        "A[:, a:b] @ x[a:b] + np.sum(A[c:, None, a:b] * x[a:b]) + (A[c:, a:b] @ A.T[a:b]).sum(0)",
        "A[[2, 0, 2], a:b].sum(1) + A[..., a:b].max(axis=0).sum()",
        "np.where(x[a:b] > 0, np.clip(x[a:b], 0, 1), -x[a:b]).sum()",
        "x[a:b] @ x[a:b][::-1] + x[a:b].dot(x[c:])",
        "x[:3].dot(x[a:b])",
        "x[a:b] = 7; A[a:, :c] = x[1]; A[[1, 3], b:] *= 2; 0",
        "x[a:b] = x[a:b][::-1]; A[:c, a:b] += x[a:b]; np.negative(x[c:], out=x[c:]); 0",
        "v = x[a:b]; x *= 2; v += 1; w = v.copy(); v[c:] = 0; w.sum()",
        "x[a:b][c] = 9; 0",
        "np.subtract.at(x, slice(a, b), 2); x[c:].fill(1); 0",
        "x[x > a / 3][b] + x[x > a / 3][::-1][c] + x[x > a / 3].size",
        "A[A > a / 9].max() + A[:, x > b].sum(1) + A[A[:, 0] > c / 9, a:].sum()",
        "m = x > a / 3; A[:, m] += x[m]; A[1, ~m] = x[~m] ** 2; A[A[:, 1] > b / 9, :c] = 0; 0",
        "B = A.reshape(2, 2, 6); B[1, :, x > a] *= x[:2]; B[0, :, x > b].sum(0) + B.T[:, B[..., 0] > 0][c].sum()",
        "x.astype(np.int8)[a:b].sum()",
        "np.concatenate([np.convolve(x[a:], A[0, :b], mode) for mode in ('full', 'same', 'valid')])",
        "np.concatenate([x[a:b:2], x[c::-3], x[a:b:c], A[a:, :b].ravel(), np.roll(x[b:], c)])",
        "x[a::c] = 2 * x[a::c]; A[b::-2, :a:3] = 1; A[np.ix_(A[:, 0] > a / 9, x > b)].sum(0)",
        "i, j = np.nonzero(A > a / 9); np.append(np.cumsum(A[i, j] * j), np.sort(x[b:c]).max(initial=-9))",
        "np.flip(x[a:b]) @ np.fliplr(A[:, a:b])[0] + np.diff(x[c:]).sum() + (A[:, c:] @ x[c:].reshape(-1, 1))[:, 0]",
        "np.einsum('ij,j,i', A[c:, a:b], x[a:b], A[c:, 0]) + np.vdot(x[a:], x[a:]) + np.count_nonzero(x[b:] > 0)",
        "k = (x * 1.7).astype(int); x[k[a:b]] = A[0, a:b]; A[:, k[c:]] -= x[c:]; A[1, k[x > a]] = 3; 0",
        "M = np.outer(x, x[::-1]) + 9 * np.eye(6); np.linalg.solve(M[a:, a:], x[a:]).sum() + np.linalg.det(M[:b, :b])",
        "y, r, rank, s = np.linalg.lstsq((A.T**3)[a:, :b], x[a:]); np.round(y.sum() + r.sum() + rank + s.sum(), 7)",
    ],
)
def test_random_bounds(source):
    f = compiled(source)
    fast, successes = nt.jit(f), 0
    for bounds in BOUNDS:
        expected = outcome(f, *bounds)
        found = outcome(fast, *bounds)
        if isinstance(expected, type):
            assert isinstance(found, type), bounds  # of two mistakes, either may be met first
        else:
            assert_same(found, expected)
            successes += 1
    assert successes > 5


@pytest.mark.parametrize(
    "source",
    [
        "np.sum(x[a:b] * A[1, c:])",
        "x[a:b] + x[:3]",
        "x[a:b] = x[c:]; 0",
        "x[:a] = x[:b]; 0",
        "k = x.astype(int); np.sum(k[:a] - k[:b])",
        "x[a:b] = A[0, :2]; 0",
        "x[1:4] -= x[a:b]; 0",
        "x[2:3] = x[a:b]; 0",
    ],
)
def test_lengths_are_checked(source, uncompiled):
    f = compiled(source)
    fast, seen = nt.jit(f), set()
    for a, b, c in BOUNDS:
        found, expected = outcome(fast, a, b, c), outcome(f, a, b, c)
        seen.add(found is ValueError)
        assert_same(found, expected)
    assert seen == {False, True}


@pytest.mark.parametrize(("distance", "step"), [(1, 1), (3, 1), (6, 1), (4, 2), (-3, -1), (-5, -2)])
def test_a_slice_of_constant_length_is_cut_short_at_the_ends(distance, step):
    def f(x, A, a):
        x[a : a + distance : step] *= 2
        return A[1:, a : distance + a : step]

    fast = nt.jit(f)
    for a in np.arange(-14, 14):
        assert_same(outcome(fast, a), outcome(f, a))


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("x[a:b].max()", ValueError),
        ("x[x > 9].min()", ValueError),
        ("x[:a][b + 1]", IndexError),
        ("x[x > 0][b + 2]", IndexError),
        ("np.sum(x[:a] + x[:b])", ValueError),
        ("np.sum(x[:a] + (x[:a] + x[:b]))", ValueError),
        ("np.sum(x[:a] + x[:4])", ValueError),
        ("np.sum(x[x > 0] + x[x < 0])", ValueError),
    ],
)
def test_a_check_outlives_the_value_in_a_gradient(source, error):
    f = compiled(source)
    for g in (f, nt.grad(f)):
        with pytest.raises(error):
            nt.jit(g)(X, A, *np.array([3, 2, 0]))


@pytest.mark.parametrize("select", [lambda x, n: x[1:n], lambda x, n: x[np.isfinite(x) & (x > 0)]])
def test_padding_reaches_no_value_or_derivative(select):
    def f(x, s, n):
        v = select(x, n)
        products = v @ np.log(v * s) + np.sum(np.outer(v, v + s) @ (s / v)) + np.sum((v - s) ** 3)
        return products + v.max() * v.var() + np.linalg.norm(v) + np.sum(s**v) + v.prod()

    def derivatives(x, s, n):
        def slope(x, s):
            dx, ds = nt.grad(f, (0, 1))(x, s, n)
            return np.sum(dx**2) + ds

        return (
            *nt.jvp(lambda x, s: f(x, s, n), (x, s), (np.ones_like(x), 1.0)),
            *nt.grad(f, (0, 1))(x, s, n),
            *nt.grad(slope, (0, 1))(x, s),
        )

    x, n = np.array([np.nan, 0.5, 2.0, 1.25, np.inf, 0.0, -np.inf]), np.int64(4)
    for ours, eager in zip(nt.jit(derivatives)(x, 0.7, n), derivatives(x, 0.7, n), strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-11, equal_nan=False)


def test_padding_raises_nothing():
    def f(x, k, n):
        return np.sum(2 ** k[:n]) + np.sum(x[k[:n]]) + np.sum(7 // k[:n])

    k = np.array([2, 1, -50, 0, 99])
    assert nt.jit(f)(X, k, np.int64(2)) == f(X, k, 2)


def test_dtypes_are_numpys():
    def f(x, n):
        v = x[:n]
        return v.mean(), v.var(ddof=1), v.std(), (v * 2.5).sum() / v.size, v @ v, v.astype(np.int8).mean()

    x = X.astype(np.float32)
    for ours, theirs in zip(nt.jit(f)(x, np.uint8(4)), f(x, 4), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)


def test_each_write_counts_one_version():
    def f(x, a):
        y = x.copy()
        y[:a] += 1
        y[a : a + 2] *= 2
        y[y > 0] -= 1
        y[a:][::-1] = 0
        return y.version, y[:a].version

    assert nt.jit(f)(X, np.int64(2)) == (4, 4)


def test_a_slice_keeps_the_bound_that_it_was_taken_with():
    def f(x, n):
        part = x[:n]
        n += 2
        return part.sum() + 10 * x[:n].sum()

    assert nt.jit(f)(X, np.array(2)) == f(X, np.array(2))


def test_a_slice_from_outside_a_loop_is_usable_inside():
    def f(x, n):
        part, chosen = x[:n], x[x > 0]
        return nt.fori_loop(0, part.size, lambda i, s: s + part[i] * (part @ x[:n]) + chosen[::-1].sum(), 0.0)

    for n in np.array([0, 4, -1]):
        np.testing.assert_allclose(nt.jit(nt.grad(f))(X, n), nt.grad(lambda x, n: f(x, n) + 0 * x[0])(X, n), rtol=1e-13)


def test_bounds_that_a_loop_limits():
    """The counter's range narrows the padding, and settles the signs of some bounds."""
    offsets = list(itertools.product((-9, -4, 0, 2), (-5, -1, 3, 7)))

    def f(x):
        def step(i, total):
            parts = [x[i + p : q - i] for p, q in offsets]
            return total * 3 + np.stack([np.sum(v[::-1][1:]) + 7 * v.size + v @ v[::-1] for v in parts])

        return nt.fori_loop(0, 3, step, np.zeros_like(x, shape=len(offsets)))

    np.testing.assert_allclose(nt.jit(f)(X), f(X), rtol=1e-13)


@pytest.mark.parametrize(
    "source",
    [
        *("x[:a]", "{'part': x[x > 0]}", "nt.fori_loop(0, 2, lambda i, c: c, x[:a])"),
        *("np.repeat(x, np.argmax(x))", "x[:a].reshape(2, -1)", "x[:a].argsort()"),
        *("np.concatenate([x, x[:a]])", "np.add.accumulate(x[:a])", "np.sum(x[:a], initial=1)"),
        *("np.exp(x[:a], where=True)", "x[a::2].sum()", "x[::a]", "x[x > 0][1:].sum()", "x[:a][[0, 1]]"),
        *("x[:a][x[:a] > 0, None].sum()", "x[x > 0] = A[0, :4]; 0", "A[:a, x.astype(int)[:a]] = 0; 0"),
        *("A[A[:, 0] > 0, [1]]", "np.linalg.norm(x[:a], -1)", "x[x > 0].argmax()", "A[:a].flat[1::3]"),
    ],
)
def test_one_trace_serves_all_lengths(source):
    f = compiled(source)
    nt.trace(f, X.copy(), A, *np.array([2, 3, 4]))
    assert_jit_is_python(f, (X, A, *np.array([2, 3, 4])), (X[::-1], -A, *np.array([4, 1, 2])))


@pytest.mark.parametrize(
    "source",
    [
        *("list(x[:a])", "bool(x[:a])", "np.asarray(x[:a])", "np.ones(2).__iadd__(x[:a])"),
        "nt.scan(lambda c, _: (c, x[:c]), a, length=2)",
    ],
)
def test_trace_refuses_what_needs_a_fixed_length_and_jit_does_as_python(source, uncompiled):
    f = compiled(source)
    with pytest.raises((nt.UnsupportedError, nt.TraceEscapeError), match=r"\n  at .*\n\w"):
        nt.trace(f, X.copy(), A, *np.array([2, 3, 4]))
    assert_jit_is_python(f, (X, A, *np.array([2, 3, 4])), (X[::-1], -A, *np.array([4, 1, 2])))


@pytest.mark.parametrize(
    "source",
    [
        "y = A[a:b, :c].astype(float, 'C', copy=False); y *= 2; 0",
        "y = A[a:b, 0].ravel(); y += 1; 0",
        "y = x[a:b][::2].ravel(); y += 1; 0",
        "A[a:b, :c].T.ravel('A')",
        "np.array([A[a:b, :c].flags.c_contiguous, A[a:b].flags.f_contiguous])",
    ],
)
def test_the_lengths_decide_whether_an_array_is_contiguous(source, uncompiled):
    f = compiled(source)
    jitted = nt.jit(f)
    for bounds in np.array([[0, 2, 3], [0, 2, 6], [1, 2, 3]]):
        assert_same(outcome(jitted, *bounds), outcome(f, *bounds))


def test_a_conversion_that_numpy_may_skip_loses_no_write(uncompiled):
    def f(x, matrix, a, b, c):
        rows = np.ascontiguousarray(matrix[a:b, :c])
        rows *= 2
        return 0

    jitted = nt.jit(f)
    for bounds in np.array([[0, 2, 3], [0, 2, 6], [1, 2, 3]]):
        assert_same(outcome(jitted, *bounds), outcome(f, *bounds))
