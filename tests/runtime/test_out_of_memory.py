"""What cannot fit raises MemoryError with the user's line and a remedy, and the next call works."""

import numpy as np
import pytest

import numtape as nt
from tests.support.loops.harness import logged_elements

#: Its square is beyond any address space, so no system grants it.
N = 2**23

TOO_LARGE = {
    "result": lambda x: x[:, None] * x,
    "temporary": lambda x: np.sort(x[:, None] * x)[0, 0],
    "copy": lambda x: np.broadcast_to(x, (N, N)).copy(),
}


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "jit"])
@pytest.mark.parametrize("name", TOO_LARGE)
def test_an_impossible_allocation(name, is_compiled):
    f, x = TOO_LARGE[name], np.ones(N, np.float32)
    with pytest.raises(MemoryError, match=r"(?s)[GT]iB.*test_out_of_memory\.py.*work in batches") as caught:
        nt.jit(f)(x) if is_compiled else f(nt.tensor(x))
    assert str(caught.value).count("work in batches") == 1


def test_a_jacobian_that_cannot_fit_is_refused_before_it_fills_the_memory():
    with pytest.raises(MemoryError, match=r"(?s)Jacobian would take 262,144.0 GiB.*hvp"):
        nt.hessian(lambda x: np.sum(x * x))(np.ones(N, np.float32))


def for_a_count(x, steps):
    for _ in range(steps):
        x = np.sin(x)
    return x.sum()


def until_done(x, steps):
    return nt.while_loop(lambda c: c[0] != steps, lambda c: (c[0] + 1, np.sin(c[1])), (0, x))[1].sum()


def with_sums(x, steps):
    total, scale = 0.0, x[0]
    for step in range(steps):
        x = np.sin(x * scale) - 0.1 * np.mean(x * x) + 1e-3 * step
        total += np.sum(np.cos(x))
    return total


def with_a_break(x, steps):
    for step in range(steps):
        x = np.sin(x) + 1e-3
        if step * x[0] > 1e9:
            break
    return x.sum()


def long_inner_loops(x, steps):
    for _ in range(4):
        for _ in range(steps):
            x = np.sin(x)
        x = np.cos(x)
    return x.sum()


def with_a_matrix(x, steps):
    matrix = np.cos(np.outer(x, np.arange(len(x)))) / 20
    for _ in range(steps):
        x = np.tanh(matrix @ x + 0.1)
    return x.sum()


@pytest.mark.parametrize(
    ("f", "size", "steps"),
    [
        (for_a_count, 128, 3000),
        (for_a_count, 128, np.int64(3001)),
        (for_a_count, 8192, 1000),  # chunks of chunks
        (until_done, 128, np.int64(3000)),
        (with_sums, 20_000, 50),
        (with_a_break, 2048, 200),
        (long_inner_loops, 128, 3000),
        (with_a_matrix, 200, 2501),
    ],
)
def test_a_loop_over_the_budget_checkpoints_itself_with_the_same_bits(f, size, steps, monkeypatch):
    x = np.linspace(0.5, 1, size)
    expected = nt.jit(nt.value_and_grad(f))(x, steps)
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "4" if f is with_sums else "2")
    step = nt.jit(nt.value_and_grad(f))
    for _ in range(2):
        np.testing.assert_array_equal(np.append(*step(x, steps)), np.append(*expected))


def test_a_hundred_thousand_steps_fit_256_mib(monkeypatch):
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "256")
    graph = nt.trace(nt.value_and_grad(for_a_count), np.ones(10_000), 100_000)
    assert 8 * logged_elements(graph) < 64 * 2**20
    assert graph.count("sin") == 2  # each step runs twice


def test_the_budget_can_be_raised(monkeypatch):
    gradient, x = nt.jit(nt.grad(for_a_count)), np.full(2**17, 0.5)  # a MiB for each state
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "1")
    with pytest.raises(MemoryError, match=r"(?s)even with checkpoints.*budget of 1 MiB.*NUMTAPE_LOOP_MEMORY_MB"):
        gradient(x, 4)
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "8")
    np.testing.assert_allclose(gradient(x, 4), nt.grad(for_a_count)(x, 4), rtol=1e-14)


def test_the_gradient_of_an_endless_loop_stops_at_the_budget(monkeypatch):
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "2")
    with pytest.raises(MemoryError, match="Check that the loop ends"):
        nt.jit(nt.grad(until_done))(np.full(128, 0.5), np.int64(-1))


def test_results_are_no_logs(monkeypatch):
    def f(x):
        return nt.fori_loop(0, 3000, lambda i, x: np.sin(x), x, checkpoint=True).sum()

    x = np.full(128, 0.5)
    expected = nt.jit(nt.grad(for_a_count))(x, 3000)
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "2")
    np.testing.assert_allclose(nt.jit(nt.grad(f))(x), expected, rtol=1e-12)
    stacked = nt.jit(lambda x: nt.scan(lambda c, _: (c + 1, c), x, length=3000)[1])(x)
    np.testing.assert_array_equal(stacked[:, 0], 0.5 + np.arange(3000))
