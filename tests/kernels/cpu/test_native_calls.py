"""Native code lets other threads run, and hears Ctrl-C even where the program has no loop."""

import signal
import sys
import threading

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu.executable import Executable


def test_native_code_releases_the_gil():
    """With switches off, this thread can only run if the other gives the GIL away."""
    f, x = nt.jit(lambda x: np.sum(np.sin(x[:, None] * x))), np.ones(1000)
    f(x)
    events, go = [], threading.Event()

    def work():
        go.wait()
        while not events and len(calls) < 2000:
            calls.append(f(x))
        events.append("ended")

    def watch():
        go.wait()
        while not calls:
            threading.Event().wait(0.001)
        events.append("watched")

    calls, threads, before = [], [threading.Thread(target=g) for g in (work, watch)], sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        for thread in threads:
            thread.start()
        go.set()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(before)
    assert events == ["watched", "ended"]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_kernel_that_would_run_for_hours_can_be_interrupted(axis, threads, monkeypatch):
    monkeypatch.setattr("numtape_kernels.cpu.pool._threads", threads)
    f = nt.jit(lambda x: np.sum(np.sin(x[:, None] * x), axis))
    run = Executable.run

    def run_with_an_alarm(*args):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        return run(*args)

    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Executable, "run", run_with_an_alarm)
            f(np.ones(10**6))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    np.testing.assert_allclose(np.sum(f(np.ones(1000))), 10**6 * np.sin(1))
