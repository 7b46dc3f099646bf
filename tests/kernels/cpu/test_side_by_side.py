"""Independent serial work shares the pool, and that shows in no result."""

import numpy as np
import pytest

import numtape as nt
from numtape.runtime.compiled import Compiled
from numtape_kernels.cpu.forks import Fork


def chain(x, steps=20_000):
    return nt.fori_loop(0, steps, lambda i, s: np.sin(s) + 0.1 * x, x).sum()


def recurrent(w):
    return nt.fori_loop(0, 200, lambda i, h: np.tanh(h @ w), np.ones((16, 24))).sum()


def fork_widths(f, *args):
    stages = Compiled(nt.trace(f, *args), [x.strides for x in args]).executable.stages
    return [len(item.body) for item in stages if isinstance(item, Fork)]


def test_independent_loops_fork_forward_and_backward():
    f = nt.grad(lambda x, y: chain(x) * chain(y), (0, 1))
    assert fork_widths(f, np.ones(3), np.ones(5)) == [2, 2]


def test_dependent_or_light_loops_do_not():
    assert fork_widths(lambda x: chain(chain(x) * x), np.ones(3)) == []
    assert fork_widths(lambda x, y: chain(x, 5) * chain(y, 5), np.ones(3), np.ones(5)) == []


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_each_branch_gives_the_bits_that_it_gives_alone(threads, monkeypatch):
    monkeypatch.setattr("numtape_kernels.cpu.pool._threads", threads)
    random = np.random.default_rng(0)
    x, v, w = random.normal(size=3), *random.normal(size=(2, 24, 24)) / 5
    together = nt.grad(lambda x, v, w: chain(x) + recurrent(v) + recurrent(w), (0, 1, 2))
    assert max(fork_widths(together, x, v, w)) == 3
    alone = [nt.jit(nt.grad(f))(arg) for f, arg in ((chain, x), (recurrent, v), (recurrent, w))]
    together = nt.jit(together)
    for _ in range(10):
        assert [g.tobytes() for g in together(x, v, w)] == [g.tobytes() for g in alone]


def test_an_error_in_one_branch_names_its_line():
    def f(x, y, last):
        return chain(x) + nt.fori_loop(0, 50_000, lambda i, s: np.sin(s) + y[i // last], 0.0)

    assert fork_widths(f, np.ones(3), np.ones(5), np.array(10)) == [2]
    with pytest.raises(IndexError, match=r"(?s)index 5 is out of bounds.*y\[i // last\]"):
        nt.jit(f)(np.ones(3), np.ones(5), np.array(10))
