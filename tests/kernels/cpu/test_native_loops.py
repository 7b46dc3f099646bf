"""Loops as machine code: inlined or replayed from the table, on any number of threads, for any trip count."""

import numpy as np
import pytest

import numtape as nt
from asv_benchmarks import loop_programs, programs
from numtape_kernels.cpu import inline, pool, table
from numtape_kernels.cpu.kernel import Kernel
from numtape_kernels.program import blocks, leaves
from tests.support.loops import plain
from tests.support.loops.harness import assert_close, compile_graph, run_poisoned
from tools.compare import check

RNG = np.random.default_rng(0)


def recurrent(control, w, inputs):
    def step(h, x):
        h = np.tanh(h @ w + x)
        return h, np.sum(h**2)

    return np.sum(control.scan(step, inputs[0], inputs)[1])


def relaxed(control, u):
    def sweep(carry):
        count, u = carry
        u[1:-1] += 0.1 * np.sin(u[2:] - u[:-2])
        return count + 1, control.cond(count % 2 == 0, lambda u: u / np.sqrt(np.mean(u**2)), np.tanh, u)

    return np.sum(np.cos(control.while_loop(lambda carry: carry[0] < 3, sweep, (0, u))[1]))


def gathered(control, x, picks):
    def step(_, y):
        scale = control.fori_loop(0, 4, lambda j, s: np.sin(s + y[j]), 0.0)
        return np.sin(y[picks] * x) + scale

    return np.sum(control.fori_loop(0, 5, step, x, checkpoint=True))


HEAVY = {
    recurrent: (RNG.normal(size=(96, 96)) / 10, RNG.normal(size=(4, 700, 96))),
    relaxed: (RNG.normal(size=(500, 301)),),
    gathered: (RNG.normal(size=150_001), RNG.integers(150_001, size=150_001)),
}


@pytest.mark.parametrize("f", HEAVY)
def test_heavy_loops_give_the_same_bits_on_any_number_of_threads(f, monkeypatch):
    monkeypatch.setattr(pool, "_threads", None)
    args = HEAVY[f]
    graph = nt.trace(nt.value_and_grad(lambda *args: f(nt, *args)), *args)
    compiled = compile_graph(graph, *args)
    heavy = [loop for loop in blocks(compiled.executable.stages) if not inline.is_light(loop)]
    stages = [stage for loop in heavy for stage in leaves(loop.body)]
    assert max(stage.tasks for stage in stages) >= 3
    assert any(step.nest.is_product for stage in stages for step, _ in stage.calls) == (f is recurrent)

    assert_close(run_poisoned(graph, *args), nt.value_and_grad(lambda *args: f(plain, *args))(*args), "compiled")
    bits = {nt.set_num_threads(n) or b"".join(x.tobytes() for x in compiled(*args)) for n in (1, 2, 3)}
    assert len(bits) == 1


def only_stores_counts(kernel):
    return isinstance(kernel, Kernel) and all(x.value.op == "const" and x.value.dtype == int for x in kernel.writes)


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize("size", [5, 100_000], ids=["inlined", "replayed"])
def test_kernels_do_not_depend_on_the_trip_count(size, checkpoint, monkeypatch):
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "100000")  # nothing is run

    def kernels(steps):
        def f(x):
            return np.sum(nt.fori_loop(0, steps, lambda i, y: np.sin(y * x) + i, x, checkpoint))

        described, code = [], table._compiled
        with monkeypatch.context() as patch:
            patch.setattr(table, "_compiled", lambda description: described.append(description) or code(description))
            compile_graph(nt.trace(nt.grad(f), np.ones(size)), np.ones(size))
        return [kernel for kernel in described if not only_stores_counts(kernel)]

    assert kernels(70**2) == kernels(90**2) != []


@pytest.mark.parametrize("name", ["lorenz96", "heat", "kalman", "garch"])
def test_the_benchmark_programs_are_one_loop_and_its_reverse(name):
    _, make_args, argnums = programs.WORKLOADS[name]
    args = make_args(np.random.default_rng(0))
    step = nt.value_and_grad(getattr(loop_programs, name), argnums)
    assert len(nt.trace(step, *args).loops()) == 2
    check(name, args, *nt.jit(step)(*args))


def test_constants_in_nested_bodies():
    """A constant array in a loop's body keeps its contents when the loop's small buffers move to the stack."""

    def inner(_, x):
        return x * x + np.array([1.0, 2.0, 3.0])

    def outer(_, x):
        return nt.fori_loop(0, 2, inner, x) - np.array([4.0, 10.0, 20.0])

    found = nt.jit(lambda x: nt.fori_loop(0, 2, outer, x))(np.ones(3))
    np.testing.assert_array_equal(found, [1, 1, -1])
