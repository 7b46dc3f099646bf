"""Signal handlers run while a native loop does."""

import contextlib
import signal

import numpy as np
import pytest

import numtape as nt


@contextlib.contextmanager
def alarm(handler):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@nt.jit
def turn_until(x, stop):
    return nt.while_loop(lambda c: c[0] != stop, lambda c: (c[0] + 1, np.cos(c[1])), (0, x))[1]


@pytest.mark.parametrize("size", [1, 200_000], ids=["inlined", "replayed"])
def test_an_endless_loop_can_be_interrupted(size):
    x = np.zeros(size)
    before = turn_until(x, np.int64(2))
    with alarm(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        turn_until(x, np.int64(-1))
    np.testing.assert_array_equal(turn_until(x, np.int64(2)), before)


@pytest.mark.parametrize("endless", [(True, True), (True, False), (False, True)])
def test_loops_that_run_side_by_side_all_stop(endless, monkeypatch):
    monkeypatch.setattr("numtape_kernels.cpu.pool._threads", 2)
    both = nt.jit(lambda x, y, a, b: (turn_until(x, a), turn_until(y, b)))
    x, y = np.zeros(64), np.ones(64)
    before = both(x, y, np.int64(2), np.int64(2))
    with alarm(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        both(x, y, *(np.int64(-1 if flag else 100_000) for flag in endless))
    np.testing.assert_array_equal(both(x, y, np.int64(2), np.int64(2)), before)


def test_a_handler_may_make_a_compiled_call_of_its_own():
    @nt.jit
    def count(x, steps):
        return nt.fori_loop(0, steps, lambda i, c: (c[1], c[0] + 1), (x, x))[0].sum()

    x, inner = np.zeros(5000), []
    count(x, np.int64(0))
    with alarm(lambda *_: inner.append(count(x + 7, np.int64(2)))):
        outer = count(x, np.int64(400_000))
    assert (outer, inner) == (5000 * 200_000, [5000 * 8])
