"""Dead and zero carries leave a loop and its adjoint, and nothing else does."""

import numpy as np
import pytest

import numtape as nt
from tests.support.loops import plain
from tests.support.loops.harness import assert_close, carries, interpret, logged_elements

RNG = np.random.default_rng(0)


def checked(f, *args):
    """The optimized graph of `f(control, *args)`, which must agree with plain Python, as the raw one must."""
    raw, graph = (nt.trace(lambda *args: f(nt, *args), *args, optimize=x) for x in (False, True))
    expected = f(plain, *args)
    assert_close(interpret(raw, *args), expected, "unoptimized")
    assert_close(nt.jit(lambda *args: f(nt, *args))(*args), expected, "compiled")
    return graph


def with_gradient(f):
    return lambda control, *args: nt.value_and_grad(lambda *args: f(control, *args))(*args)


def five(control, start):
    def step(_, carry):
        a, x, y, z, b = carry
        return b - a, (x + y) * z, y * (x + z), z * (x + y), a + b

    a, _, _, _, b = control.fori_loop(0, 5, step, tuple(start))
    return np.sum(a * b)


def five_in_place(control, start):
    def step(i, carry):
        a, x, y, z, b = carry
        x[1:] = (x + y)[1:] * z[:-1]
        y[::2] *= (x + z)[::2]
        z[i] = z[i] * (x[i] + y[i])
        return b - a, x, y, z, a + b

    a, _, _, _, b = control.fori_loop(0, 5, step, tuple(start))
    return np.sum(a * b)


@pytest.mark.parametrize(("f", "shape"), [(five, (5,)), (five, (5, 6)), (five_in_place, (5, 6))])
def test_dead_carries_leave_the_loop_and_its_adjoint(f, shape):
    start = RNG.uniform(-0.5, 0.5, shape)
    assert carries(nt.trace(lambda x: f(nt, x), start, optimize=False)) == [5]
    graph = checked(f, start)
    assert (carries(graph), graph.count("multiply"), graph.count("update")) == ([2], 1, 0)
    graph = checked(with_gradient(f), start)
    assert (carries(graph), graph.count("multiply"), logged_elements(graph)) == ([2, 2], 1, 0)


def test_dead_accumulators_beside_live_ones_in_an_inner_loop(loops_as_written):
    def f(control, x, bins):
        def outer(i, totals):
            def inner(j, totals):
                for total, term in zip(totals, (np.sin, np.exp, np.square, np.tanh), strict=True):
                    np.add.at(total, bins[i, j], term(x[i, j]))
                return totals

            return control.fori_loop(0, 4, inner, totals)

        first, _, third, _ = control.fori_loop(0, 3, outer, (np.zeros_like(x[0]),) * 4)
        return first @ third

    args = RNG.normal(size=(3, 4)), RNG.integers(4, size=(3, 4))
    graph = checked(f, *args)
    assert (carries(graph), graph.count("add_at")) == ([2, 2], 2)
    graph = checked(with_gradient(f), *args)
    # The accumulators' adjoints never change, so the reverse loops carry only that of x.
    assert carries(graph) == [2, 2, 1, 1]
    assert [graph.count(name) for name in ("exp", "tanh", "cos")] == [0, 0, 1]


def test_an_unused_gradient_leaves_the_reverse_loop(loops_as_written):
    def f(control, x, y):
        def loss(x, y):
            return control.fori_loop(0, 4, lambda i, total: total + np.sin(x[i]) + np.tanh(y[i]), 0.0)

        return nt.grad(loss, (0, 1))(x, y)[0]

    graph = checked(f, *RNG.normal(size=(2, 4)))
    assert (carries(graph), graph.count("add_at"), graph.count("tanh")) == ([1], 1, 0)


@pytest.mark.parametrize("shape", [(), (4,)])
def test_a_loop_of_zeros_disappears(shape):
    def f(control, bs):
        def step(i, carry):
            x, y = carry
            y = bs[i] & y
            return x + y, y

        return control.fori_loop(0, 6, step, (np.zeros(shape, int), np.zeros(shape, bool)) if shape else (0, False))

    graph = checked(f, np.ones((6, *shape), bool))
    assert {node.op.name for node in graph.nodes} <= {"constant", "broadcast_to"}


def test_float_zeros_that_only_meet_each_other_leave():
    def f(control, x):
        def step(_, carry):
            p, q, live = carry
            return np.roll(p, 1) + q, p * q, np.sin(live)

        return control.fori_loop(0, 3, step, (np.zeros(4), np.zeros(4), x))

    assert carries(checked(f, RNG.normal(size=4))) == [1]


def test_a_float_zero_does_not_absorb_a_nan():
    assert np.isnan(nt.jit(lambda x: nt.fori_loop(0, 2, lambda i, c: c * x[i], 0.0))(np.array([1, np.inf])))


@pytest.mark.parametrize("is_explicit", [False, True])
def test_adjoints_that_only_meet_zeros_leave(is_explicit):
    def f(control, x):
        def loop(x):
            return control.fori_loop(0, 4, lambda _, c: (np.sin(c[0]), np.exp(-c[1]) * c[2], c[1] * c[0]), (x, x, x))

        out, pullback = nt.vjp(loop, x)
        zero = np.zeros(3) if is_explicit else None
        return out, pullback((x, zero, zero))

    graph = checked(f, RNG.normal(size=3))
    assert (carries(graph), logged_elements(graph)) == ([3, 1], 4 * 3)


def test_a_loop_of_no_trips_disappears():
    def f(control, x):
        return np.sum(control.fori_loop(3, 3, lambda _, c: np.sin(c), x) ** 2)

    assert checked(with_gradient(f), RNG.normal(size=3)).loops() == []


@pytest.mark.parametrize("trips", [0, 1, 2])
def test_a_carry_that_the_body_sets_keeps_its_start_for_no_trips(loops_as_written, trips):
    def f(control, x, n):
        p, q = control.fori_loop(0, n, lambda _, c: (np.zeros(3), x), (x, np.zeros(3)))
        return np.sum(p + 2 * q)

    assert carries(checked(f, np.ones(3), np.array(trips))) == [2]
    checked(with_gradient(f), np.ones(3), np.array(trips))


@pytest.mark.parametrize("trips", [1, 2, 3, 4])
def test_carries_that_swap_stay_live_and_nonzero(trips):
    def f(control, x):
        return np.sum(control.fori_loop(0, trips, lambda _, c: (c[1], c[2], c[0]), (x, np.zeros(3), x**2))[0] ** 2)

    assert carries(checked(with_gradient(f), RNG.normal(size=3))) == [3, 3]


@pytest.mark.parametrize("trips", [3, 4, 6])
def test_a_zero_that_turns_nonzero_late_stays(trips):
    def f(control, x):
        return control.fori_loop(0, trips, lambda _, c: (*c[1:], c[-1] + x), (0.0,) * 4)[0]

    assert carries(checked(f, 1.5)) == [4]
    assert carries(checked(with_gradient(f), 1.5)) == [4, 5]


def test_an_unused_carry_that_feeds_the_condition_stays():
    def f(control, x):
        def step(carry):
            value, budget, cost, dead = carry
            return np.sin(value), budget - cost, 2 * cost, np.exp(-dead)

        return control.while_loop(lambda c: c[1] > 0, step, (x, 10 * x, x, x))[0]

    graph = checked(with_gradient(f), 0.7)
    assert (carries(graph), graph.count("exp")) == ([3, 1], 0)


def test_an_unused_carry_that_feeds_an_index_stays():
    def f(control, x, links):
        def step(_, carry):
            total, here, dead = carry
            return total + x[here] ** 2, links[here], np.exp(-dead)

        return control.fori_loop(0, 5, step, (0.0, 0, x))[0]

    graph = checked(with_gradient(f), RNG.normal(size=4), np.array([2, 0, 3, 1]))
    assert (carries(graph), graph.count("exp"), logged_elements(graph)) == ([2, 1], 0, 5)


def test_a_dead_result_leaves_both_branches():
    def f(control, x):
        return control.cond(x > 0, lambda: (np.sin(x), np.exp(x)), lambda: (x * x, np.tanh(x)))[0]

    graph = checked(with_gradient(f), 0.5)
    assert [graph.count(name) for name in ("sin", "cos", "exp", "tanh")] == [1, 1, 0, 0]


def step(x):
    return np.tanh(x * x)


@pytest.mark.parametrize(
    "loop",
    [
        lambda x: nt.fori_loop(0, 5, lambda _, c: step(c), x),
        lambda x: np.sum(nt.scan(lambda c, _: (step(c), c), x, length=5)[1]),
        lambda x: nt.while_loop(lambda c: c > 0.1, step, x),
        lambda x: np.sin(nt.cond(x > 0, lambda: np.sin(nt.fori_loop(0, 5, lambda _, c: step(c), x)), lambda: x)),
        lambda x: nt.fori_loop(0, 5, lambda i, c: nt.fori_loop(0, i, lambda _, d: step(d), c), x),
    ],
    ids=["fori_loop", "scan", "while_loop", "cond", "nested"],
)
def test_a_loop_runs_once_for_its_value_and_its_derivative(loop):
    assert nt.trace(nt.value_and_grad(loop), 0.9).count("tanh") == 1
    assert nt.trace(lambda x: nt.jvp(loop, (x,), (x,)), 0.9).count("tanh") == 1


def test_zeros_read_at_an_index_that_wraps_around_leave_unless_it_may_fail():
    def f(control, bs, back=1):
        def step(i, y):
            y[i] = bs[i] & y[i - back]
            return y

        return control.fori_loop(0, 5, step, np.zeros(5, bool))

    assert carries(checked(f, np.ones(5, bool))) == []
    with pytest.raises(IndexError):
        nt.jit(lambda bs: f(nt, bs, back=6))(np.ones(5, bool))


def test_a_zero_derivative_stays_zero_through_a_change_of_sign():
    def f(x):
        return nt.fori_loop(0, 5, lambda _, c: -np.sin(c) - c * x * -2, x)

    x = RNG.normal(size=3)
    assert carries(nt.trace(lambda x: nt.vjp(f, x)[1](np.zeros(3)), x)) == []
    assert carries(nt.trace(lambda x: nt.jvp(f, (x,), (np.zeros(3),)), x)) == [1]
