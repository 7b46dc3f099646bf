"""Several threads may transform, trace and run at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numtape as nt


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def f(x):
    y = np.sin(x)
    y[1:] *= y[:-1]
    return np.sum(y * np.sum(y))


def by_backward(x):
    leaf = nt.tensor(x, requires_grad=True)
    with nt.inplace_policy("preserve"):
        f(leaf).backward()
    return leaf.grad.numpy()


def test_each_thread_gets_its_own_answer(frequent_switches):
    compiled = nt.jit(nt.grad(f))
    rng = np.random.default_rng(0)
    ways = [compiled, compiled, nt.grad(f), by_backward, nt.no_grad()(nt.grad(f))]
    jobs = [(way, rng.uniform(size=size)) for size in (5, 50_000) for _ in range(8) for way in ways]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda job: job[0](job[1]), jobs))
    for (way, x), gradient in zip(jobs, found, strict=True):
        np.testing.assert_array_equal(gradient, way(x))


def test_settings_and_traces_belong_to_one_thread():
    is_inside, is_done = threading.Event(), threading.Event()

    def waits(x):
        with nt.no_grad(), nt.inplace_policy("error"):
            return np.sin(x) + 1

    def pausing(frame, event, _):
        if frame.f_code.co_name == "__array_ufunc__":
            is_inside.set()
            assert is_done.wait(60)

    with ThreadPoolExecutor(1, initializer=sys.setprofile, initargs=[pausing]) as pool:
        other = pool.submit(nt.jit(waits), 0.0)
        assert is_inside.wait(60)
        try:
            np.testing.assert_array_equal(by_backward(np.ones(3)), nt.grad(f)(np.ones(3)))
        finally:
            is_done.set()
        assert other.result() == 1


def test_a_differentiated_function_may_use_a_worker(uncompiled):
    def with_worker(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(nt.jit(f), x).result()

    x = np.ones(3)
    np.testing.assert_array_equal(nt.grad(with_worker)(x), nt.grad(f)(x))
    assert nt.jit(with_worker)(x) == nt.jit(f)(x)
    assert "ThreadPoolExecutor" in uncompiled[0]
