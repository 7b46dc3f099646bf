"""Long tapes, many steps and many shapes. These count objects.

asv_benchmarks/long_runs.py measures bytes and time, with a million ops and 100,000 eager steps.
"""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import numtape as nt
from numtape.runtime import eager
from numtape.runtime.compiled import Compiled
from numtape.tape.cell import Recorded
from numtape_kernels.cpu import table

pytestmark = pytest.mark.slow


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def blocks_left_by(step, count):
    """How many more blocks of memory Python holds after so many steps. Its own free lists are filled first."""
    for number in range(3000):
        step(number)
    before = sys.getallocatedblocks()
    for number in range(count):
        step(3000 + number)
    return sys.getallocatedblocks() - before


def test_a_long_tape_is_freed_without_the_collector(no_collector):
    def nodes():
        return sum(type(x) is Recorded for x in gc.get_objects())

    x = y = nt.tensor([1.0, 2.0], requires_grad=True)
    before = nodes()
    for _ in range(25_000):
        y = -(y + 1.0)
    y.sum().backward()
    np.testing.assert_array_equal(x.grad, [1, 1])
    assert nodes() == before + 50_000
    del y
    assert nodes() == before


def test_eager_steps_leave_nothing_behind(no_collector):
    weights = nt.tensor([1.0, 2.0], requires_grad=True)

    def step(number):
        (weights * weights).backward(np.full(2, 1 / (number + 4)))
        with nt.no_grad():
            np.subtract(weights, weights.grad, out=weights)
        weights.grad = None

    assert blocks_left_by(step, 10_000) < 1000


def test_compiled_calls_leave_nothing_behind(no_collector):
    f, x = nt.jit(nt.value_and_grad(lambda x, scale: np.sum(np.sin(scale * x)))), np.ones(4)
    assert blocks_left_by(lambda number: f(x, 0.5 * number), 100_000) < 1000


TRACED_AT_EACH_CALL = {
    "vmap": lambda data: lambda x: nt.vmap(lambda s: np.sum(s * data))(x).sum(),
    "checkpoint": lambda data: nt.checkpoint(lambda x: np.sum(np.sin(x[0] * data))),
    "loop": lambda data: lambda x: nt.fori_loop(0, 9, lambda i, y: np.sin(y), x[0] * data, checkpoint=True).sum(),
}


@pytest.mark.parametrize("name", TRACED_AT_EACH_CALL)
def test_a_function_that_is_traced_at_each_call_leaves_neither_its_data_nor_cycles(name, no_collector):
    def step(number):
        nt.grad(TRACED_AT_EACH_CALL[name](np.linspace(0, 0.5 + number, 10_000)))(np.ones(2))

    step(0)
    gc.collect()
    remembered = eager._remembered_step.cache_info().misses
    tracemalloc.start()
    try:
        for number in range(1, 11):
            step(number)
        # Only arrays count, since Python's free lists take thousands of steps to fill.
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in arrays.traces) < 3 * 80_000
    assert eager._remembered_step.cache_info().misses == remembered
    assert gc.collect() == 0


def test_a_thousand_shapes_keep_only_the_newest_programs(monkeypatch):
    alive, make = weakref.WeakSet(), Compiled.__init__
    monkeypatch.setattr(Compiled, "__init__", lambda self, *args: alive.add(self) or make(self, *args))
    f = nt.jit(lambda x: 2 * x)
    with pytest.warns(RuntimeWarning, match="dynamic=True"):
        for size in range(1000):
            np.testing.assert_array_equal(f(np.ones(size)), np.full(size, 2))
    assert len(alive) == 256


def test_large_eager_shapes_share_their_kernels():
    gradient = nt.grad(lambda x: np.sum(x * x))
    gradient(np.ones(20_000))
    before = table._compiled.cache_info().misses
    for size in range(20_001, 21_001):
        assert (gradient(np.ones(size)) == 2).all()
    assert table._compiled.cache_info().misses - before < 20
