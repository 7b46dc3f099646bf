"""What leaves a loop, and what its derivative no longer keeps."""

import math

import numpy as np
import pytest

import numtape as nt
from numtape.optimize.loops import outer_products
from numtape.runtime import lower
from tests.support.compiler.schedules import compile_function
from tests.support.loops.harness import logged_elements, widest_step, workspace_bytes
from tests.support.loops.nests import agrees, lowered

RNG = np.random.default_rng(0)


def inside_loops(graph, name):
    return sum(loop.region.count(name) for loop in graph.loops())


def test_invariant_work_leaves_with_its_adjoint():
    def f(w, x):
        for _ in range(20):
            x = np.tanh(np.exp(w) / 8 @ x)
        return np.sum(x)

    arguments = RNG.normal(size=(8, 8)), RNG.normal(size=8)
    graph = lowered(f, *arguments)
    assert (graph.count("exp"), inside_loops(graph, "exp"), inside_loops(graph, "divide")) == (1, 0, 0)
    agrees(f, *arguments)


def solving(matrix, x, steps):
    for _ in range(steps):
        x = np.linalg.solve(matrix, x) + 0.1
    return np.sum(x)


@pytest.mark.parametrize(("n", "factorization"), [(8, "min"), (40, "getrf")])
def test_one_factorization_serves_every_step_both_ways(n, factorization):
    arguments = RNG.normal(size=(n, n)) + 5 * np.eye(n)[::-1], RNG.normal(size=n), 6
    graph = lowered(solving, *arguments)
    assert graph.count(factorization) == 1
    assert not compile_function(lambda a, x: nt.grad(solving)(a, x, 6), *arguments[:2]).executable.table.callbacks
    assert not any(loop.region.count(factorization) for loop in graph.loops() if loop.most_trips == 6)
    agrees(solving, *arguments, rtol=1e-8)


@pytest.mark.parametrize("n", [8, 40])
def test_nothing_fails_for_a_loop_of_no_steps(n):
    def f(matrix, x, steps):
        for _ in range(steps):
            x = np.sin(np.linalg.cholesky(matrix) @ x * math.log(matrix[0, 0]))
        return np.sum(x)

    step, x = nt.jit(nt.value_and_grad(f)), np.ones(n)
    value, gradient = step(-np.eye(n), x, np.int64(0))
    assert (value, gradient.any()) == (n, False)
    with pytest.raises(np.linalg.LinAlgError):
        step(-np.eye(n), x, np.int64(1))


def test_an_integer_that_counts_is_not_logged():
    def f(packed):
        at, state = 0, 1.0
        for i in range(30):
            for _ in range(i):
                state = 0.5 * state + packed[at]
                at += 1
        return state * at

    packed = RNG.normal(size=435)
    assert logged_elements(nt.trace(nt.grad(f), packed)) == 0
    agrees(f, packed)


def test_a_count_that_fits_does_not_overflow_on_the_way():
    @nt.jit
    def f(n):
        total = np.int64(0)
        for i in range(n):
            total += i
        return total

    for n in (0, 1, 2, 7, 4_000_000_000, 4_000_000_001):
        assert f(np.int64(n)) == n * (n - 1) // 2


def test_sums_into_scratch_space_are_not_logged(loops_as_written):
    def f(weights):
        hidden, state = np.zeros(10), 0.1
        for _ in range(4):
            for i in range(10):
                for j in range(10):
                    hidden[j] += weights[i, j]
            for j in range(10):
                state = np.sin(state + hidden[j])
        return state

    weights = RNG.normal(size=(10, 10))
    assert logged_elements(nt.trace(nt.grad(f), weights)) <= 3 * 4 * 10
    agrees(f, weights)


def test_the_stages_of_a_step_are_computed_again():
    def rate(x, y):
        slope = np.empty(len(x))
        slope[0], slope[1:] = x[0], x[1:] * y[:-1]
        return slope

    def f(x):
        y, h = np.ones(len(x)), 0.1
        for _ in range(10):
            k1 = rate(x, y)
            k2 = rate(x, y + h / 2 * k1)
            k3 = rate(x, y + h / 2 * k2)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + rate(x, y + h * k3))
        return np.sum(y * y)

    x = RNG.random(200)
    assert logged_elements(lowered(f, x)) == 10 * 200
    agrees(f, x)


def test_arrays_of_two_elements_are_scalars_in_a_loop():
    def f(start):
        x, v = start[:2], start[2:]
        for _ in range(100):
            v = v - 0.01 * x / np.linalg.norm(x) ** 3
            x = x + 0.01 * v
        return x @ x

    start = np.array([1.0, 0.0, 0.0, 1.1])
    assert widest_step(lowered(f, start)) == 1
    agrees(f, start)


@pytest.mark.parametrize("steps", [4, 8, 19])
def test_outer_products_are_gathered_into_few_products(steps, monkeypatch):
    monkeypatch.setattr(outer_products, "_LARGE", 100)
    monkeypatch.setattr(outer_products, "_ROWS", 16)

    def f(matrix, x):
        for _ in range(steps):
            x = np.tanh(matrix @ np.sin(matrix @ x))
        return np.sum(x)

    arguments = RNG.normal(size=(12, 12)) / 3, RNG.normal(size=12)
    steps_on_the_matrix = [
        x for loop in lowered(f, *arguments).loops() for x in loop.region.nodes if x.shape == (12, 12)
    ]
    assert not any(node.op.name in ("add", "matmul") for node in steps_on_the_matrix)
    agrees(f, *arguments)


def test_a_thin_product_of_many_elements_is_written_once(monkeypatch):
    monkeypatch.setattr(lower, "_HUGE", 1600)

    def f(matrix, rows):
        return np.sum(np.tanh(np.tanh(rows @ matrix) @ matrix))

    arguments = RNG.normal(size=(40, 40)) / 6, RNG.normal(size=(8, 40))
    program = lower.lower(lowered(f, *arguments), [(40, 1)] * 2)
    assert sum(buffer.size == 1600 for nest in program.nests for buffer in nest.writes) == 1
    agrees(f, *arguments)


def test_two_slices_of_a_row_are_written_in_place():
    def f(x):
        table = np.zeros((len(x), 20))
        for t in range(1, len(x)):
            for i in range(10):
                table[t, i] = np.tanh(table[t - 1, i] + x[t, i])
                table[t, 10 + i] = table[t - 1, 10 + i] / 2 + table[t - 1, i]
        return np.sum(table[-1])

    x = RNG.normal(size=(40, 10))
    assert workspace_bytes(f, x) < 1.5 * 8 * 40 * 20  # no second table
    agrees(f, x)
