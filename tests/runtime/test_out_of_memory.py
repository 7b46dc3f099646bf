"""What cannot fit raises MemoryError with the user's line and a remedy, and the next call works."""

import numpy as np
import pytest

import numtape as nt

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


@pytest.mark.parametrize(("f", "steps"), [(for_a_count, 3000), (until_done, np.int64(3000))], ids=["for", "while"])
def test_logs_have_a_budget_that_can_be_raised(f, steps, monkeypatch):
    gradient, x = nt.jit(nt.grad(f)), np.full(128, 0.5)  # a KiB for each step
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "2")
    with pytest.raises(MemoryError, match=r"(?s)budget of 2 MiB.*checkpoint=True.*NUMTAPE_LOOP_MEMORY_MB"):
        gradient(x, steps)
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "4")
    value, slope = 0.5, 1
    for _ in range(steps):
        value, slope = np.sin(value), slope * np.cos(value)
    np.testing.assert_allclose(gradient(x, steps), slope, rtol=1e-10)


def test_the_gradient_of_an_endless_loop_stops_at_the_budget(monkeypatch):
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "20")
    with pytest.raises(MemoryError, match="Check that the loop ends"):
        nt.jit(nt.grad(until_done))(np.full(128, 0.5), np.int64(-1))


def test_the_remedy_works_and_results_are_no_logs(monkeypatch):
    def f(x):
        return nt.fori_loop(0, 3000, lambda i, x: np.sin(x), x, checkpoint=True).sum()

    x = np.full(128, 0.5)
    expected = nt.jit(nt.grad(for_a_count))(x, 3000)
    monkeypatch.setenv("NUMTAPE_LOOP_MEMORY_MB", "2")
    np.testing.assert_allclose(nt.jit(nt.grad(f))(x), expected, rtol=1e-12)
    stacked = nt.jit(lambda x: nt.scan(lambda c, _: (c + 1, c), x, length=3000)[1])(x)
    np.testing.assert_array_equal(stacked[:, 0], 0.5 + np.arange(3000))
