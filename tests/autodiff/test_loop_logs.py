"""What a gradient keeps, read from the graph and from the compiled program."""

import tracemalloc

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu import executable
from tests.support.loops import plain
from tests.support.loops.harness import assert_close, logged_elements, widest_step, workspace_bytes

STEPS = 24


def update(i, u):
    u[i + 1] = np.sin(u[i]) * u[i + 1]
    return u


def flat(control, u):
    return control.fori_loop(0, STEPS, update, u)


def nested(control, u):
    return control.fori_loop(0, 6, lambda i, u: control.fori_loop(4 * i, 4 * i + 4, update, u), u)


def triangular(control, u):
    return control.fori_loop(0, 5, lambda i, u: update(i, control.fori_loop(0, i, update, update(i, u))), u)


def under_cond(control, u):
    def step(i, u):
        return control.cond(u[i] > 0, lambda u: update(i, u), lambda u: u, u)

    return control.fori_loop(0, STEPS, step, u)


def read_under_cond(control, u):
    def step(i, u):
        u[i + 1] = control.cond(u[i] > 0, lambda: u[i] * u[i + 1], lambda: np.sin(u[i]))
        return u

    return control.fori_loop(0, STEPS, step, u)


def read_and_write_under_cond(control, u):
    def step(i, u):
        u[i] = control.cond(u[i] > 0, lambda: u[i] * u[i + 1], lambda: np.sin(u[i]))
        return control.cond(u[i + 1] > 0, lambda u: update(i, u), lambda u: update(i + 1, u), u)

    return control.fori_loop(0, STEPS, step, u)


def read_in_inner_loop(control, u):
    def row(i, u):
        total = control.fori_loop(0, i, lambda j, total: np.sin(total + u[j] * u[i]), 0.0)
        u[i] = total
        return control.fori_loop(i, i + 2, update, u)

    return control.fori_loop(0, 4, row, u)


def scattered(control, u):
    def step(i, u):
        np.add.at(u, np.stack([i, 2 * i]), u[i] * u[i + 1])
        return u

    return control.fori_loop(0, STEPS, step, u)


ELEMENTWISE = [
    flat,
    nested,
    triangular,
    under_cond,
    read_under_cond,
    read_and_write_under_cond,
    read_in_inner_loop,
    scattered,
]


def gradient(program, control=nt):
    return nt.value_and_grad(lambda u: np.sum(program(control, u) ** 2))


@pytest.mark.parametrize("program", ELEMENTWISE)
def test_a_step_that_changes_one_element_keeps_and_touches_a_few(program):
    u = np.random.default_rng(0).normal(size=5000)
    graph = nt.trace(gradient(program), u)
    assert logged_elements(graph) <= 30 * STEPS
    assert widest_step(graph) <= 2
    assert workspace_bytes(gradient(program), u) < 3.5 * u.nbytes
    assert_close(nt.jit(gradient(program))(u), gradient(program, plain)(u))


@pytest.mark.parametrize("program", ELEMENTWISE)
def test_second_derivatives_write_in_place_too(program):
    def curvature(u):
        return nt.grad(lambda u: np.sum(gradient(program)(u)[1] ** 2))(u)

    graph = nt.trace(curvature, np.ones(5000))
    assert logged_elements(graph) < 5000
    assert widest_step(graph) <= 2


@pytest.mark.parametrize("is_differentiated", [True, False])
def test_an_array_that_is_read_whole_is_restored_through_inner_loops(is_differentiated):
    def f(control, w, u):
        def step(i, carry):
            total, u = carry
            total = total + np.sin(w @ u)
            return total, control.fori_loop(i, i + 2, update, control.cond(u[i] > 0, update, lambda i, u: u, i, u))

        return control.fori_loop(0, STEPS, step, (0.0, u))[0]

    args, argnums = np.random.default_rng(0).normal(size=(2, 1000)), (0, 1)[: 1 + is_differentiated]
    compiled, unrolled = (nt.grad(lambda w, u, c=c: f(c, w, u), argnums) for c in (nt, plain))
    assert logged_elements(nt.trace(compiled, *args)) <= 30 * STEPS
    assert_close(nt.jit(compiled)(*args), unrolled(*args))


@pytest.mark.parametrize("shape", [(400,), (20, 20)])
def test_what_is_computed_from_a_whole_restored_array_is_not_kept(shape):
    def relax(i, u):
        u.reshape(-1)[i] = np.sin(np.sum(np.tanh(u) * u[::-1]) / 400)
        return u

    def sweep(control, u):
        return control.fori_loop(0, STEPS, relax, u)

    u = np.random.default_rng(0).normal(size=shape)
    assert logged_elements(nt.trace(gradient(sweep), u)) <= 3 * STEPS
    assert_close(nt.jit(gradient(sweep))(u), gradient(sweep, plain)(u))


def test_the_logs_of_a_blocked_loop_are_as_long_as_its_steps():
    def blocked(u):
        return np.sum(nt.fori_loop(0, 100, lambda i, u: nt.fori_loop(4 * i + 1, 4 * (i + 1), update, u), u))

    assert logged_elements(nt.trace(nt.grad(blocked), np.ones(500))) <= 4 * 300


def test_a_part_that_is_read_before_an_inner_loop_and_used_after_it():
    def sweep(control, u):
        def step(i, u):
            part = u[:20].copy()
            u = control.fori_loop(i, i + 2, update, u)
            u[i] = np.sin(part @ part)
            return u

        return control.fori_loop(0, STEPS, step, u)

    u = np.random.default_rng(0).normal(size=5000) / 4
    assert logged_elements(nt.trace(gradient(sweep), u)) <= 30 * STEPS
    assert_close(nt.jit(gradient(sweep))(u), gradient(sweep, plain)(u))


def test_an_array_that_is_used_after_an_inner_loop_has_overwritten_it():
    def f(control, u):
        def step(i, carry):
            total, before = carry
            after = control.fori_loop(i, i + 2, update, before)
            return total + np.sin(before @ after), after

        return control.fori_loop(0, 5, step, (0.0, u))[0]

    u = np.random.default_rng(0).normal(size=20)
    assert_close(nt.jit(nt.grad(lambda u: f(nt, u)))(u), nt.grad(lambda u: f(plain, u))(u))


def test_a_linear_stencil_with_constant_coefficients_keeps_nothing():
    def diffuse(_, u):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u

    def f(u, steps):
        return nt.value_and_grad(lambda u: np.sum(nt.fori_loop(0, steps, diffuse, u) ** 2))(u)

    u = np.ones(500)
    assert logged_elements(nt.trace(f, u, 1000)) == 0
    assert workspace_bytes(lambda u: f(u, 10), u) == workspace_bytes(lambda u: f(u, 10_000), u)


def swing(steps, checkpoint):
    def step(_, x):
        return x + 0.001 * np.sin(x * x[::-1])

    return nt.value_and_grad(lambda x: np.sum(nt.fori_loop(0, steps, step, x, checkpoint)))


@pytest.mark.parametrize("root", [10, 100])
def test_checkpointing_keeps_about_the_root_of_the_steps(root):
    x = np.linspace(0, 1, 200)
    assert logged_elements(nt.trace(swing(root**2, False), x)) == root**2 * x.size
    assert logged_elements(nt.trace(swing(root**2, True), x)) == 2 * root * x.size
    assert workspace_bytes(swing(root**2, True), x) < (2 * root + 10) * x.nbytes
    assert_close(nt.jit(swing(root**2, True))(x), nt.jit(swing(root**2, False))(x))


def test_a_checkpointed_scan_does_not_keep_its_ys_again():
    def f(xs):
        return np.sum(nt.scan(lambda c, x: (np.sin(c * x), c), xs[0], xs, checkpoint=True)[1] ** 2)

    xs = np.ones((400, 10))
    assert logged_elements(nt.trace(nt.grad(f), xs)) <= xs.size + 2 * 20 * 10


def test_checkpointing_costs_one_more_forward_pass():
    graphs = [nt.trace(swing(100, checkpoint), np.ones(8)) for checkpoint in (False, True)]
    assert [(graph.count("sin"), graph.count("cos")) for graph in graphs] == [(1, 1), (2, 1)]


def test_eager_checkpointing_keeps_as_little(monkeypatch):
    x, steps = np.linspace(0, 1, 2000), 2500
    swing(steps, True)(x)
    monkeypatch.setattr(executable._thread, "workspaces", [])
    tracemalloc.start()
    try:
        result = swing(steps, True)(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * steps**0.5 * x.nbytes
    assert_close(result, nt.jit(swing(steps, False))(x))


def test_a_checkpointed_function_keeps_only_its_arguments():
    def block(x):
        return np.sin(np.exp(np.tanh(np.cos(x))))

    def logged(block):
        def f(x):
            return np.sum(nt.fori_loop(0, 50, lambda _, x: block(block(x)), x))

        return logged_elements(nt.trace(nt.grad(f), np.ones(100))) // (50 * 100)

    assert logged(block) >= 6
    assert logged(nt.checkpoint(block)) == 2
