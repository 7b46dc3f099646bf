"""What the tape keeps, what it costs, and that it goes away. Bytes are counted, and nothing is timed."""

import contextlib
import gc
import tracemalloc

import numpy as np
import pytest

import numtape as nt
from numtape.ir import Node
from numtape.runtime.interpreter import Interpreter
from numtape.tape.cell import Cell

SIZE = 16_000
BYTES = 8 * SIZE


class Meter:
    def __init__(self):
        self._start = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()

    @property
    def kept(self):
        """In arrays of `SIZE` floats."""
        return (tracemalloc.get_traced_memory()[0] - self._start) / BYTES

    @property
    def peak(self):
        return (tracemalloc.get_traced_memory()[1] - self._start) / BYTES


@pytest.fixture
def metered():
    tracemalloc.start()
    yield
    tracemalloc.stop()


def leaf():
    return nt.tensor(np.linspace(1, 2, SIZE), requires_grad=True)


def fill(y, x, positions):
    for i in positions:
        y[i] = y[i - 1] * x[i]


@pytest.mark.parametrize("policy", ["error", "preserve"])
def test_an_element_costs_no_array_forward(metered, policy):
    x = leaf()
    with nt.inplace_policy(policy):
        y = np.exp(x)
        fill(y, x, [0])
        for i in range(1, 10):
            meter = Meter()
            fill(y, x, [i])
            assert meter.peak < 0.1


def test_an_element_costs_no_array_backward(metered, monkeypatch):
    def arrays_allocated(count):
        """By the steps of the backward pass, each measured alone, so that a freed copy counts too."""
        peaks = []

        def measured(function):
            def step(*operands):
                meter = Meter()
                result = function(*operands)
                peaks.append(meter.peak)
                return result

            return step

        def measuring(self, graph, make=Interpreter.__init__):
            make(self, graph)
            self._steps = [(needed, measured(function), *rest) for needed, function, *rest in self._steps]

        x = leaf()
        y = x.copy()
        fill(y, x, range(count))
        with monkeypatch.context() as patch:
            patch.setattr(Interpreter, "__init__", measuring)
            y.sum().backward()
        assert len(peaks) > count
        return sum(peak > 0.1 for peak in peaks)

    assert arrays_allocated(11) == arrays_allocated(110)


@pytest.mark.parametrize(
    ("f", "arrays"),
    [
        (lambda x: (2 * x + 1)[::-1] - x / 3, 0),
        (lambda x: np.exp(2 * x + 1) + 1, 1),
        (lambda x: (x + 1) * np.full(SIZE, 2.0), 1),
        (lambda x: x + nt.stop_gradient(np.sin(x + 1)), 0),
        (lambda x: (np.sin(x + 1), x + 1)[1], 0),
    ],
    ids=["linear", "exp keeps its result", "only the constant factor", "stopped", "unused"],
)
def test_only_values_that_an_adjoint_reads_are_kept(metered, f, arrays):
    x = leaf()
    f(x).sum().backward()  # fills the caches
    x.grad = None
    meter = Meter()
    loss = f(x).sum()
    assert round(meter.kept) == arrays
    loss.backward()
    x.grad = None
    assert round(meter.kept) == 0


def test_a_value_for_a_gradient_that_nobody_asked_for_is_not_kept(metered):
    x, y = np.ones(SIZE), np.ones(SIZE)
    kept = []

    def f(x, y):
        meter = Meter()
        loss = np.sum(x + 1) + np.sum(np.exp(np.sin(y + 1)))
        kept.append(round(meter.kept))
        return loss

    nt.grad(f)(x, nt.tensor(y))
    nt.grad(f, (0, 1))(x, y)
    assert kept == [0, 2]


def test_preserve_saves_only_overwritten_elements_that_are_needed(metered):
    x = leaf()
    with nt.inplace_policy("preserve"):
        y = x + 0
        loss = np.sum(np.sin(y[: SIZE // 2]))
    y[-1] = 0.0  # allocates the storage's one map of needed elements

    def saved_by_writing(part):
        meter = Meter()
        y[part] = 0.0
        return meter.kept / 2  # an address and a value each

    assert saved_by_writing(np.s_[SIZE // 2 :]) == pytest.approx(0, abs=0.03)
    assert saved_by_writing(np.s_[: SIZE // 4]) == pytest.approx(1 / 4, abs=0.03)
    assert saved_by_writing(np.s_[: SIZE // 4]) == pytest.approx(0, abs=0.03)
    assert saved_by_writing(np.s_[:]) == pytest.approx(1 / 4, abs=0.03)
    loss.backward()
    np.testing.assert_allclose(x.grad, np.cos(x.numpy()) * (np.arange(SIZE) < SIZE // 2), rtol=1e-15)


def test_the_log_goes_with_the_tape(metered):
    y = leaf() + 0

    def step():
        with nt.inplace_policy("preserve"):
            loss = np.sin(y).sum()
        y.detach()[:] = 1.0
        loss.backward()

    step()
    meter = Meter()
    for _ in range(5):
        step()
    assert meter.kept < 0.5


def program(x):
    y = np.exp(x)
    y[1:] *= y[:-1]
    y[0] = y[1] * x[2]
    return np.sum(y * y)


def backward(x):
    with nt.inplace_policy("preserve"):
        program(nt.tensor(x, requires_grad=True)).backward()


def escape(x):
    with contextlib.suppress(nt.TraceEscapeError):
        nt.grad(lambda x: float(program(x)))(x)


@pytest.mark.parametrize(
    "run",
    [
        backward,
        escape,
        nt.grad(program),
        nt.grad(lambda x: nt.jvp(program, (x,), (x,))[1]),
        lambda x: nt.vjp(program, x),
        lambda x: nt.trace(nt.grad(program), x),
    ],
    ids=["backward", "escape", "grad", "nested", "vjp", "trace"],
)
def test_a_tape_has_no_cycles(run):
    run(np.ones(3))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        run(np.ones(3))
        gc.collect()
        assert [x for x in gc.garbage if isinstance(x, Node | Cell | nt.Tensor)] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.slow
def test_a_long_chain_needs_no_recursion():
    x = nt.tensor([1.0, 2.0], requires_grad=True)
    with nt.inplace_policy("preserve"):
        y = x * x
        for _ in range(45_000):
            y = -y + x
        start = np.sin(y)
        for _ in range(10_000):
            y[0] = 0.0
    loss = (start + y).sum()
    loss.backward()
    np.testing.assert_allclose(x.grad, [2 * np.cos(1), 4 * np.cos(4) + 4], rtol=1e-9)
    del y, start, loss  # freeing them one inside the other would overflow the C stack
