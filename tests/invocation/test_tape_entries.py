"""A `jit` or Numba function that an eager tape records is one compiled op."""

import numba
import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees


def relax(x, steps):
    y = np.zeros(steps)
    for k in range(1, steps):
        y[k] = np.sin(y[k - 1] + x[k % 6])
    return y


@pytest.mark.parametrize("wrap", [nt.jit, numba.njit])
def test_derivatives_in_each_mode(wrap, traces):
    kernel = wrap(relax)

    def f(x):
        return np.sum(kernel(x * 2, 50) ** 2)

    def plain(x):
        return np.sum(relax(x * 2, 50) ** 2)

    assert_agrees(f, modes=["eager"])
    assert nt.jvp(f, (X,), (X,))[1] == pytest.approx(nt.grad(plain)(X) @ X, rel=1e-12)
    np.testing.assert_allclose(nt.jacobian(kernel)(X, 50), nt.jacobian(relax)(X, 50), atol=1e-13)
    np.testing.assert_allclose(nt.hvp(f)(X, X), nt.hvp(plain)(X, X), rtol=1e-10)
    assert len(traces) <= 3


def test_the_tape_has_one_entry():
    x = nt.tensor(X, requires_grad=True)
    total = nt.jit(lambda x: relax(x, 500).sum())(x)
    assert [node.op.name for node in total.graph().nodes if node.op.name != "copy"] == ["program"]
    total.backward()
    np.testing.assert_allclose(x.grad, nt.grad(lambda x: relax(x, 500).sum())(X), rtol=1e-10)


@numba.njit
def step(x, out, i):
    out[i] = out[i - 1] * x[i] + 1
    return out, np.argmax(x), out[i] > 0


def test_writes_results_and_one_trace_for_every_int(traces):
    def f(x):
        out = np.ones(6)
        for i in range(6):
            same, largest, is_positive = step(x, out, i)
            same[0] += [1, 2, 3, 4, 5, 6][largest] * is_positive
        return out @ x

    assert_agrees(f, modes=["eager"])
    assert len(traces) == 2  # for the plain array, and for its Tensor


def test_a_view_that_numba_returns_is_a_view():
    tail = numba.njit(lambda x: x[1:])

    def f(x):
        y = x * 2
        tail(y)[0] = x[2] ** 2
        return y @ y

    assert_agrees(f, modes=["eager"])


ROOTS = nt.jit(lambda x: (np.sqrt(x), x * 2))
POSITIVE = nt.jit(lambda x: np.where(x > 0, x, 0.0))
SIZE = nt.jit(np.abs)


def test_zeros_absorb_across_the_call_only_if_they_are_discarded():
    assert nt.grad(lambda x: ROOTS(x)[1])(0.0) == 2
    assert nt.grad(lambda x: POSITIVE(np.sqrt(x) - 1))(0.0) == 0
    assert np.isnan(nt.grad(lambda x: ROOTS(x)[0] * np.sin(ROOTS(x)[0]))(0.0))


def test_a_second_derivative_at_a_kink_is_that_of_the_whole_program():
    found, expected = (nt.grad(nt.grad(lambda x, g=g: g(x) ** 2))(0.0) for g in (SIZE, np.abs))
    np.testing.assert_array_equal(found, expected)


def test_what_it_reads_from_outside_may_hold_traced_values():
    class Model:
        def __init__(self):
            self.buffer, self.scale = np.ones(6), 1.0

        @nt.jit
        def energy(self, x):
            return self.scale * (self.buffer @ x)

    model = Model()

    def f(x):
        model.buffer[:], model.scale = 1.0, 1.0
        first = model.energy(x)
        model.buffer[:] = x**2
        second = model.energy(x)
        model.scale = x[0]
        return first + second + model.energy(x)

    assert_agrees(f, modes=["eager"])


def test_a_cache_in_it_still_misses():
    class Simulation:
        point = None

        def loss(self, x):
            if self.point is None or not np.array_equal(x, self.point):
                self.point, self.state = x.copy(), np.sin(x)
            return np.sum(self.state**2)

    simulation = Simulation()
    simulation.loss(X)
    loss = nt.jit(simulation.loss)
    np.testing.assert_allclose(nt.grad(lambda x: loss(x))(X), np.sin(2 * X))


def test_an_error_in_it_can_be_caught():
    element = nt.jit(lambda x, i: x[i])

    def f(x):
        try:
            return element(x, np.int64(9))
        except IndexError:
            return element(x, np.int64(1)) ** 2

    assert_agrees(f, modes=["eager"])


@pytest.mark.parametrize("wrap", [nt.jit, numba.njit])
def test_a_result_that_follows_from_no_tracked_value_is_plain(wrap):
    kernel = wrap(lambda x, y: (2 * y, x * x))

    def f(x):
        grid, square = kernel(x, np.ones(2))
        return np.frombuffer(grid.tobytes())[0] * square

    assert nt.grad(f)(3.0) == 12


def test_a_result_may_be_either_argument():
    choose = numba.njit(lambda a, b, c: a if c > 1 else b)

    def f(x):
        a, b = x * 1, x * 2
        choose(a, b, x[0])[1] = 0
        return a @ b

    assert_agrees(f, modes=["eager"])
    assert_agrees(f, 2 * X, modes=["eager"])


def declared(a, steps):
    whole, count = 5 * a, 250
    for k in range(steps):
        count += k
    return a * (whole + count)


def congruential(a, state):
    for _ in range(3):
        state = state * 6364136223846793005 + 1
    return a * (state % 7)


@pytest.mark.parametrize(
    ("kernel", "other"),
    [
        (numba.njit(lambda a, pixels: a * (pixels[0] + pixels[1])), np.array([200, 100], np.uint8)),
        (numba.njit(lambda a, flags: a * (flags[0] + flags[1])), np.array([True, True])),
        (numba.njit(lambda a, y: a * (1.0 + y[0] - y[0])), np.array([1e8], np.float32)),
        (numba.njit(congruential), 5),
        (numba.njit(locals={"whole": numba.int64, "count": numba.uint8, "k": numba.uint32})(declared), 40),
        (numba.njit(lambda a, n: a * (1 + 2**n)), -1),
        (numba.njit(lambda a, flag: a * (1 + ~flag)), True),
        (numba.njit("float64(float64, int64)")(lambda a, n: a * n), 2.7),
    ],
)
def test_numbas_types_hold_for_its_source(kernel, other, uncompiled):
    assert_agrees(lambda x: kernel(x[0], other))
