"""vmap through loops and branches whose lanes part ways.

For a longer search among random programs, set NUMTAPE_VMAP_SEEDS to a range such as 100:300.
"""

import os

import numpy as np
import pytest

import numtape as nt
from tests.support.lanes import looped
from tests.support.loops import plain
from tests.support.loops.harness import assert_close, carries, interpret, run_poisoned, widest_step
from tests.support.loops.random_loops import Program

SEEDS = range(*map(int, os.environ.get("NUMTAPE_VMAP_SEEDS", "0:6").split(":")))
random = np.random.default_rng(0)


def summed(f):
    return lambda *args: np.sum(np.sin(f(*args)))


def check(f, args, in_axes=0):
    """The values, the gradients of each lane, and the gradient of all, in one compiled program."""

    def results(vmap):
        return lambda *args: (
            vmap(f, in_axes)(*args),
            vmap(nt.grad(summed(f)), in_axes)(*args),
            nt.grad(summed(vmap(f, in_axes)))(*args),
        )

    expected = results(looped)(*map(nt.tensor, args))
    assert_close(run_poisoned(nt.trace(results(nt.vmap), *args), *args), expected)


def newton(a):
    return nt.while_loop(lambda x: np.abs(x * x - a) > 1e-13, lambda x: (x + a / x) / 2, a)


@pytest.mark.parametrize("wrap", [nt.jit, lambda f: f], ids=["jit", "eager"])
def test_each_lane_of_a_while_loop_takes_its_own_steps(wrap):
    a = np.array([1.0, 2.0, 9.0, 400.0])
    value, slope = wrap(nt.vmap(nt.value_and_grad(newton)))(a)
    np.testing.assert_array_equal(value, looped(newton)(a))
    assert_close(slope[1:], 0.5 / np.sqrt(a[1:]))
    assert slope[0] == 1, "it took no step"


def test_second_derivatives_of_a_while_loop_in_any_order():
    a = np.array([2.0, 9.0, 400.0])
    first = nt.grad(newton)
    ways = [
        nt.vmap(nt.grad(first)),
        nt.grad(lambda a: np.sum(nt.vmap(first)(a))),
        lambda a: np.diag(nt.hessian(lambda a: np.sum(nt.vmap(newton)(a)))(a)),
        lambda a: nt.vmap(nt.vmap(nt.hessian(newton)))(np.stack([a[::-1], a]))[1],
    ]
    for way in ways:
        assert_close(interpret(nt.trace(way, a), a), [-0.25 * a**-1.5])


def test_a_finished_lane_raises_no_index_error():
    def tail(x, start):
        return nt.fori_loop(start, 5, lambda i, total: total * 0.5 + x[i] ** 2, 0.0)

    check(tail, (random.normal(size=(4, 5)), np.array([0, 4, 5, 9])))
    check(tail, (random.normal(size=5), np.array([0, 4, 5, 9])), (None, 0))


def test_a_running_lane_does():
    def head(x, stop):
        return nt.fori_loop(0, stop, lambda i, total: total + x[i], 0.0)

    with pytest.raises(IndexError, match=r"(?s)index 3 is out of bounds.*total \+ x\[i\]"):
        nt.vmap(head)(np.ones((2, 3)), np.array([2, 4]))


def test_a_branch_not_taken_poisons_no_shared_weight():
    def f(w, x):
        return nt.cond(np.min(x) > 0, lambda: w @ np.log(x) * np.sqrt(x), lambda: w @ x)

    check(f, (random.normal(size=(2, 2)), np.array([[1.0, 2.0], [-1.0, 0.0], [0.0, 3.0]])), (None, 0))


def test_a_branch_not_taken_factorizes_no_singular_matrix():
    def f(b, a):
        return nt.cond(a[0, 0] > 0, lambda: np.linalg.solve(a, b) + np.linalg.cholesky(a)[1], lambda: b * b)

    check(f, (random.normal(size=2), np.array([np.zeros((2, 2)), [[2, 1], [1, 3]], -np.eye(2)])), (None, 0))


def test_a_branch_not_taken_raises_no_integer_to_a_negative_power():
    found = nt.vmap(lambda n: nt.cond(n < 0, lambda: n, lambda: 2**n))(np.array([-1, 3]))
    np.testing.assert_array_equal(found, [-1, 8])


def test_a_branch_not_taken_does_not_loop_for_ever():
    def f(a):
        return nt.cond(a > 0, newton, lambda a: a * a, a)

    check(f, (np.array([-2.0, 4.0, 3.0]),))


def test_a_branch_that_no_lane_takes_does_not_run():
    def f(x, table, i):
        return nt.cond(x > 0, lambda: table[i], lambda: x)

    found = nt.jit(nt.vmap(f, (0, None, None)))(-np.ones(3), np.ones(2), np.int64(7))
    np.testing.assert_array_equal(found, -np.ones(3))


def fill(x, steps):
    def step(i, y):
        y[steps - i] = np.sin(y[steps - i + 1]) * x[i]
        return y

    return nt.fori_loop(0, steps, step, x.copy())


def test_writes_spare_the_finished_lanes():
    check(fill, (random.normal(size=(3, 20)), np.array([0, 5, 18])))


@pytest.mark.parametrize("f", [nt.vmap(nt.grad(summed(fill))), nt.grad(summed(nt.vmap(fill)))])
def test_a_write_of_one_element_costs_one_for_each_lane(f):
    assert widest_step(nt.trace(f, np.ones((3, 1000)), np.array([1, 2, 3]))) <= 3


def test_a_carry_that_the_lanes_share_stays_shared():
    def f(x):
        return nt.scan(lambda c, _: ((c[0] + 0.1, c[1] * np.cos(c[0])), None), (0.0, x), length=9)[0][1]

    graph = nt.trace(nt.vmap(nt.value_and_grad(f)), np.ones(4))
    assert [x.shape for x in graph.loops()[0].carries][:2] == [(), (4,)]
    assert carries(graph) == carries(nt.trace(nt.value_and_grad(f), 1.0))


def test_vmap_inside_a_loop_and_around_a_checkpoint():
    def f(x, xs):
        def step(c, row):
            c = nt.vmap(lambda a, b: nt.cond(a > b, np.sin, np.cos, a * b))(c, row)
            return c, c[0]

        return nt.scan(step, x, xs, checkpoint=True)[1]

    check(f, (random.normal(size=(2, 3)), random.normal(size=(5, 3))), (0, None))


def test_python_loops_and_branches_part_ways_too():
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    np.testing.assert_array_equal(nt.vmap(collatz)(np.array([1, 6, 27])), [0, 8, 111])


def test_no_lanes():
    value, slope = nt.vmap(nt.value_and_grad(newton))(np.zeros(0))
    assert value.shape == slope.shape == (0,)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_random_programs(seed):
    program = Program(seed)
    print(program.source)
    in_axes = [(0, 0, 0), (0, None, None), (None, None, 0), (None, 0, 0)][seed % 4]
    lanes = zip(*(Program(seed + 1000 * lane).inputs for lane in range(3)), strict=True)
    inputs = [x[0] if axis is None else np.stack(x) for x, axis in zip(lanes, in_axes, strict=True)]

    def derivatives(vmap, f):
        return lambda *args: (
            vmap(nt.value_and_grad(f, (0, 1)), in_axes)(*args),
            nt.grad(summed(vmap(f, in_axes)), (0, 1))(*args),
        )

    expected = derivatives(looped, program.function(plain))(*map(nt.tensor, inputs))
    graph = nt.trace(derivatives(nt.vmap, program.function(nt)), *inputs)
    assert_close(interpret(graph, *inputs), expected, "interpreted")
    if seed % 3 == 0:
        assert_close(run_poisoned(graph, *inputs), expected, "compiled")
