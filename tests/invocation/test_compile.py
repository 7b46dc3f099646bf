"""`jit(f).compile(...)`, called from Numba's code and from Python."""

import gc
import signal
import subprocess
import sys
from collections import namedtuple

import numba
import numpy as np
import pytest

import numtape as nt
from numtape.invocation.for_numba.frozen import Frozen

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture
def python_calls(monkeypatch):
    calls, run = [], Frozen.run
    monkeypatch.setattr(Frozen, "run", lambda *args: calls.append(1) or run(*args))
    return calls


@pytest.fixture(scope="module")
def picked():
    return nt.jit(lambda x, i, power: x[i] ** power).compile(X, np.int64(0), 2)


def test_numba_calls_a_gradient_without_python(python_calls):
    both = nt.jit(nt.value_and_grad(lambda x, scale: scale * np.sum(np.sin(x)))).compile(X, 1.0)

    @numba.njit
    def descend(x):
        for step in range(100):
            value, gradient = both(x * 1.0, step % 3)  # a temporary array, and an int for the float
            x = x - 0.1 * gradient
        return value, x

    expected = X
    for step in range(100):
        expected = expected - 0.1 * (step % 3) * np.cos(expected)
    np.testing.assert_allclose(descend(X)[1], expected, rtol=1e-12)
    strided = np.arange(6.0)[::-2]
    np.testing.assert_allclose(both(strided, 2.0)[1], 2 * np.cos(strided), rtol=1e-14)
    assert not python_calls
    both = None
    gc.collect()
    np.testing.assert_allclose(descend(X)[1], expected, rtol=1e-12)


def test_writes_reach_the_arguments_unless_they_overlap():
    def step(u, v):
        u[1:] += v[:-1]

    compiled, memory = nt.jit(step).compile(X, X), np.arange(6.0)
    assert compiled(memory[::2], memory[1::2]) is None
    np.testing.assert_array_equal(memory, [0, 1, 3, 3, 7, 5])
    with pytest.raises(nt.UnsupportedError, match="write into u, which overlaps"):
        compiled(memory[::2], memory[::2])
    with pytest.raises(numba.TypingError, match="writes into u, which is read-only"):
        compiled(np.broadcast_to(1.0, 3), X)


def test_other_arguments_are_refused(picked):
    with pytest.raises(ValueError, match=r"for x to have the shape \(3,\), not \(4,\)"):
        picked(np.ones(4), 0, 2)
    with pytest.raises(ValueError, match="for power to be 2, not 3"):
        picked(X, 0, 3)
    with pytest.raises(numba.TypingError, match=r"for x to be array\(float64, 1d, C\), not array\(float32"):
        picked(X.astype(np.float32), 0, 2)
    with pytest.raises(numba.TypingError, match="for i to be int64, not float64"):
        picked(X, 0.5, 2)
    with pytest.raises(numba.TypingError, match=r"for the arguments \(x, i, power\)"):
        picked(X)


def test_errors_pass_through_numba_which_may_catch_them(picked):
    @numba.njit
    def careful(i):
        try:
            return picked(X, i, 2)
        except Exception:
            return -1.0

    assert (careful(2), careful(3)) == (4.0, -1.0)
    with pytest.raises(IndexError, match=r"(?s)index 5 is out of bounds.*x\[i\] \*\* power"):
        picked(X, 5, 2)


def test_what_numba_has_no_form_for_is_refused():
    log = np.zeros(3)

    def logged(x):
        log[:] = x

    with pytest.raises(nt.UnsupportedError, match="writes into a global or closed-over array"):
        nt.jit(logged).compile(X)
    with pytest.raises(TypeError, match="cannot take a dict"):
        nt.jit(lambda p: p["x"]).compile({"x": X})
    with pytest.raises(TypeError, match="cannot return a list"):
        nt.jit(lambda x: [x]).compile(X)


def test_arrays_from_outside_are_frozen_and_libraries_are_reached():
    matrix = np.eye(3) + 0.1
    compiled, expected = nt.jit(lambda x: np.linalg.solve(matrix * x[0], x)).compile(X), np.linalg.solve(matrix / 2, X)
    matrix[:] = 0
    np.testing.assert_allclose(compiled(X), expected, rtol=1e-14)


def test_a_log_grows_once(python_calls):
    def decay(rate, floor):
        x = np.ones(500)
        while x[0] > floor:
            x = x * np.exp(-rate * x)
        return x[0]

    gradient = nt.jit(nt.grad(decay))
    compiled = gradient.compile(0.01, 0.5)
    assert compiled(0.01, 0.03) == compiled(0.01, 0.03) == gradient(0.01, 0.03)
    assert len(python_calls) == 1


def test_a_signal_gets_out_of_an_endless_loop():
    def spin(x):
        while x < 2:
            x = np.sin(x)
        return x

    compiled = nt.jit(spin).compile(0.0)
    assert compiled(3.0) == 3.0
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            compiled(1.0)
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_the_caller_can_be_differentiated(picked):
    np.testing.assert_array_equal(nt.grad(numba.njit(lambda x: picked(x, 2, 2)))(X), [0, 0, 4])


Pair = namedtuple("Pair", "first second")


@pytest.mark.slow
def test_tuples_constants_and_every_kind_of_number_go_in_and_out():
    def f(pair, flag, mode, z, nothing):
        matrix, (count, small) = pair
        return Pair(matrix.T * count, (small * 2, ~flag, 7)), z * z, np.sum(z), mode, nothing

    args = Pair(np.arange(30.0).reshape(5, 6), (np.int32(3), np.float32(1.5))), np.True_, "a", X * (1 + 2j), None
    found, expected = nt.jit(f).compile(*args)(*args), f(*args)
    np.testing.assert_equal(found, expected)
    assert type(found[0]) is Pair
    assert isinstance(found[2], complex)


PARALLEL = """
import numba, numpy as np, numtape as nt

nt.set_num_threads(2)
numba.set_num_threads(2)
x = np.linspace(0, 1, 200_000)
f = nt.jit(lambda x, i: np.sum(np.exp(x * x[i])))
compiled = f.compile(x, np.int64(0))

@numba.njit(parallel=True)
def each(x, positions):
    found = np.zeros(len(positions))
    for k in numba.prange(len(positions)):
        found[k] = compiled(x, positions[k])
    return found

positions = np.arange(0, 200_000, 10_000)
assert each(x, positions).tolist() == [f(x, i) for i in positions] == [compiled(x, i) for i in positions]
positions[-1] = len(x)
try:
    assert np.isnan(each(x, positions)[-1])
except (IndexError, SystemError) as error:  # the iteration fell to the calling thread
    print(repr(error.__cause__ or error))
"""


@pytest.mark.slow
def test_prange_gives_the_same_bits_and_loses_no_error(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")  # in a process of its own, since Numba's threads do not survive a fork
    done = subprocess.run([sys.executable, "-c", PARALLEL], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "index 200000 is out of bounds" in done.stdout + done.stderr
