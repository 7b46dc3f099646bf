"""Each construct against plain Python: values, and derivatives to third order."""

import collections
import itertools

import numpy as np
import pytest

import numtape as nt
from tests.support.loops import plain
from tests.support.loops.harness import assert_close, interpret

X = np.array([0.3, -0.8, 0.5])
MODES = pytest.mark.parametrize("mode", [lambda f: f, nt.jit], ids=["eager", "jit"])


def scan(control, step, x):
    last, ys = control.scan(lambda c, w: (step(c) * w, c[0] * w), x, np.cos(x))
    return last + ys


def fori(control, step, x):
    return control.fori_loop(1, 3, lambda i, c: step(c) + x / i, x)


def chunked(control, step, x):
    return control.fori_loop(0, 3, lambda i, c: step(c) * np.cos(x * i), x, checkpoint=True)


def while_(control, step, x):
    return control.while_loop(lambda c: c[0] < 1.6, lambda c: (c[0] + 1 + np.sin(x[0]) / 4, step(c[1])), (0.0, x))[1]


def cond(control, step, x):
    return control.cond(x[0] > 0.1, step, lambda c: step(-c) * x, x)


def checkpoint(control, step, x):
    return control.checkpoint(step)(x) + x


CONSTRUCTS = scan, fori, chunked, while_, cond, checkpoint


def nest(control, *constructs):
    def innermost(c):
        c = c.copy()
        c[1] = c[0] * c[2]
        return np.sin(c + 0.4)

    step = innermost
    for construct in reversed(constructs):
        step = lambda x, construct=construct, step=step: construct(control, step, x)  # noqa: E731
    return lambda x: np.sum(step(x) ** 2)


def reverse(f):
    return lambda x: nt.grad(f)(x) @ np.array([1.0, -0.5, 0.25])


def forward(f):
    return lambda x: nt.jvp(f, (x,), (np.array([0.5, 1.0, -1.0]),))[1]


def slope(f, x, direction, h=1e-4):
    return (8 * (f(x + h * direction) - f(x - h * direction)) - f(x + 2 * h * direction) + f(x - 2 * h * direction)) / (
        12 * h
    )


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(CONSTRUCTS, repeat=2)))
@pytest.mark.slow
def test_every_nesting(outer, inner):
    f, reference = nest(nt, outer, inner), nest(plain, outer, inner)
    assert_close(f(X), reference(X))
    expected = nt.value_and_grad(reference)(X)
    assert_close(nt.value_and_grad(f)(X), expected)
    assert_close(nt.jit(nt.value_and_grad(f))(X), expected)
    assert_close(interpret(nt.trace(reverse(reverse(f)), X), X, capacity=30), reverse(reverse(reference))(X))


@pytest.mark.parametrize("construct", CONSTRUCTS)
@pytest.mark.slow
def test_third_derivatives(construct):
    f = nest(nt, construct)
    for modes in ([reverse] * 3, [forward] * 3, [reverse, forward, reverse], [forward, reverse, forward]):
        derived, reference = f, nest(plain, construct)
        for mode in modes:
            derived, reference = mode(derived), mode(reference)
        if forward not in modes:
            assert_close(derived(X), reference(X), "eager")
            assert_close(nt.jit(derived)(X), reference(X), "jit")
        else:
            assert_close(interpret(nt.trace(derived, X), X, capacity=10), reference(X), str(modes))


@pytest.mark.parametrize("construct", CONSTRUCTS)
@pytest.mark.slow
def test_eager_derivatives_against_finite_differences(construct):
    f, direction = nest(nt, construct), np.array([0.5, 1.0, -1.0])
    for _ in range(3):
        expected = slope(nt.jit(f) if construct in (chunked, checkpoint) else f, X, direction)
        np.testing.assert_allclose([nt.grad(f)(X) @ direction, forward(f)(X)], expected, rtol=1e-8)
        f = reverse(f)


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_backward(construct):
    x = nt.tensor(X, requires_grad=True)
    nest(nt, construct)(x).backward()
    assert_close(x.grad, nt.grad(nest(plain, construct))(X))


def agree(mode, f, *args):
    """`f(control, x, ...)` has the value and the gradient that plain Python gives it."""
    actual = mode(nt.value_and_grad(lambda *args: f(nt, *args)))(*args)
    assert_close(actual, nt.value_and_grad(lambda *args: f(plain, *args))(*args))


@MODES
@pytest.mark.parametrize("checkpoint", [False, True])
def test_traced_bounds(mode, checkpoint):
    def f(control, x, lower, upper):
        return np.sum(control.fori_loop(lower, upper, lambda i, c: c + np.sin(c + i) / 4, x, checkpoint))

    for bounds in ((2, 13), (-3, 1), (4, 4), (5, 2)):
        agree(mode, f, X, *map(np.array, bounds))


@MODES
def test_triangular_bounds(mode):
    def substitute(control, a):
        def row(i, x):
            x[i] = control.fori_loop(0, i, lambda j, rest: rest - a[i, j] * x[j], x[i]) / a[i, i]
            return x

        return np.sum(control.fori_loop(0, 6, row, np.ones_like(a[0])))

    a = np.tril(np.random.default_rng(0).normal(size=(6, 6))) + 3 * np.eye(6)
    assert_close(mode(lambda a: substitute(nt, a))(a), np.linalg.solve(a, np.ones(6)).sum())
    agree(mode, substitute, a)


@MODES
def test_containers(mode):
    def f(control, x):
        def step(carry, item):
            (p, q), nothing = carry["pair"], carry["nothing"]
            return {"pair": [q * item["w"], p + item["rows"][0]], "nothing": nothing}, (p, None, {"q": q @ q})

        xs = {"w": x, "rows": (np.outer(x, x),)}
        carry, (ps, nothing, qs) = control.scan(step, {"pair": [x, x**2], "nothing": None}, xs)
        assert nothing is None and carry["nothing"] is None
        return np.sum(carry["pair"][0] * ps) + np.sum(qs["q"])

    agree(mode, f, X)
    State = collections.namedtuple("State", "x n")
    result = mode(lambda x: nt.fori_loop(0, 3, lambda i, s: State(2 * s.x, s.n + i), State(x, 0)))(X)
    assert type(result) is State
    assert_close(result, State(8 * X, 3))


@MODES
def test_a_weak_carry_takes_the_type_that_the_body_gives_it(mode):
    def f(x):
        total, ys = nt.scan(lambda c, item: (c + item, c), 0, x)
        return total, ys, nt.fori_loop(0, 2, lambda _, c: c + x, 1.0), nt.fori_loop(0, 3, lambda _, c: c + 0.5, 0)

    x = X.astype(np.float32)
    assert_close(mode(f)(x), (x.sum(), np.cumsum(np.r_[np.float32(0), x[:2]]), 1 + 2 * x, 1.5))


@MODES
def test_no_steps(mode):
    carry, ys = mode(lambda x: nt.scan(lambda c, _: (c + 1, c[:2]), x, length=0))(X)
    assert_close((carry, ys), (X, np.zeros((0, 2))))
    gradient = nt.grad(lambda x: np.sum(nt.while_loop(lambda c: c[0] > 9, np.sin, x) ** 2))
    assert_close(mode(gradient)(X), 2 * X)


@MODES
def test_a_body_may_write_its_carry_but_init_never_changes(mode):
    def zero(i, c):
        c[i] = 0
        return c

    x = X.copy()
    results = mode(lambda x: (nt.fori_loop(0, 2, zero, x), nt.cond(x[0] > 0, zero, zero, 0, x)))(x)
    assert_close((x, results), (X, (X * [0, 0, 1], X * [0, 1, 1])))


@MODES
def test_one_array_as_two_carries_and_a_closure(mode):
    def f(control, x):
        x = np.sin(x)  # unlike an argument, a temporary may be overwritten

        def step(i, carry):
            p, q = carry
            p[i] = q[i - 1] * x[i - 1]
            return p, p

        p, q = control.fori_loop(0, 3, step, (x, x))
        return p @ np.sin(q)

    agree(mode, f, X)


@MODES
def test_only_the_chosen_branch_runs(mode):
    def f(control, x, i):
        return control.cond(i < len(x), lambda: np.log(x[i] ** 2), lambda: np.sum(x))

    for i in (1, 10**9):
        agree(mode, f, X, np.array(i))


@MODES
@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_grad_inside_a_body(mode, construct):
    def f(control, x):
        def energy(c):
            return np.sum(control.fori_loop(0, 2, lambda _, y: np.sin(y * x), c))

        return np.sum(construct(control, lambda c: c - 0.3 * nt.grad(energy)(c), x))

    agree(mode, f, X)


@MODES
@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_stop_gradient_inside_a_body(mode, construct):
    def f(control, x):
        return np.sum(construct(control, lambda c: c * nt.stop_gradient(np.cos(c)) + nt.stop_gradient(x), x))

    agree(mode, f, X)


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_no_grad_inside_a_body(construct):
    def step(c):
        with nt.no_grad():
            scale = np.cos(c)
        return c * scale

    def gradient(control):
        x = nt.tensor(X, requires_grad=True)
        np.sum(construct(control, step, x)).backward()
        return x.grad

    if construct in (chunked, checkpoint):
        with pytest.raises(nt.UnsupportedError, match="no_grad inside"):
            gradient(nt)
    else:
        assert_close(gradient(nt), gradient(plain))
    assert_close(nt.jit(lambda x: construct(nt, step, x))(X), construct(plain, step, X))


@MODES
@pytest.mark.parametrize("checkpoint", [False, True])
def test_loops_over_empty_arrays(mode, checkpoint):
    def scanned(x, rows):
        return nt.scan(lambda c, row: (c * row, row[:2]), x, rows, checkpoint=checkpoint)

    def loss(x, rows):
        x, ys = scanned(x, rows)
        x = nt.fori_loop(0, len(rows), lambda i, c: c * rows[i] + rows[0], x, checkpoint=checkpoint)
        return np.sum(x**2) + np.sum(ys)

    rows = np.zeros((0, 3))
    assert_close(mode(scanned)(X, rows), (X, np.zeros((0, 2))))
    assert_close(mode(nt.grad(loss, (0, 1)))(X, rows), (2 * X, rows))


@MODES
def test_a_python_number_that_becomes_an_array_can_be_stacked(mode):
    def sums_before(rows):
        return nt.scan(lambda total, row: (total + row, total), 0, rows)[1]

    rows = np.outer(X, X)
    assert_close(mode(sums_before)(rows), np.cumsum(rows, axis=0) - rows)
    assert_close(mode(nt.grad(lambda rows: np.sum(sums_before(rows))))(rows), np.outer([2.0, 1, 0], np.ones(3)))


@pytest.mark.parametrize(
    "weight",
    [
        lambda i, flag: (i > 0) + (i < 2),
        lambda i, flag: (i > 1) - (i < 1),
        lambda i, flag: -((i > 0) & (i < 2)) * 0.5,
        lambda i, flag: flag + flag,
    ],
)
def test_bools_of_python_numbers_count_as_in_python(weight):
    def f(control, x):
        return control.fori_loop(0, 3, lambda i, c: (c[0] + weight(i, c[1]) * x, i == 0), (x, True))[0]

    x = X.astype(np.float32)
    assert_close(nt.jit(lambda x: f(nt, x))(x), f(plain, x))


@pytest.mark.parametrize("use", [np.sum, np.mean, lambda c: np.sum(2 * c), lambda c: np.sum(c * np.ones((2, 1)))])
def test_a_number_that_becomes_an_array_is_not_traced_where_its_shape_would_matter(use, uncompiled):
    def f(x):
        return nt.fori_loop(0, 2, lambda i, c: x + use(c), 1.0)

    with pytest.raises(TypeError, match=r"carry is float64 of shape \(\), but .* shape \(3,\)"):
        nt.trace(f, np.ones(3))
    np.testing.assert_array_equal(nt.jit(f)(np.ones(3)), np.ones(3) + use(np.ones(3) + use(1.0)), strict=True)
    assert "carry is float64 of shape ()" in uncompiled[0]
