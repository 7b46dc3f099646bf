"""What a process that runs for days depends on: flat memory, a linear tape, and a prompt Ctrl-C."""

import contextlib
import gc
import os
import signal
import time
import warnings
from pathlib import Path

import numpy as np

import numtape as nt


def _resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _per_op(ops):
    """The microseconds and bytes for each op of a tape that is recorded, run backward and freed."""
    start, before = time.process_time(), _resident_bytes()
    x = y = nt.tensor([1.0, 2.0], requires_grad=True)
    for _ in range(ops // 2):
        y = -(y + 1.0)
    recorded = _resident_bytes() - before
    y.sum().backward()
    del y
    np.testing.assert_array_equal(x.grad, [1, 1])
    return 1e6 * (time.process_time() - start) / ops, recorded / ops


class LongTape:
    """Both figures should be about the same at every length."""

    params = ((100_000, 1_000_000),)
    param_names = ("ops",)

    def setup_cache(self):
        return {ops: _per_op(ops) for ops in self.params[0]}

    def track_time_per_op(self, figures, ops):
        return figures[ops][0]

    def track_memory_per_op(self, figures, ops):
        return figures[ops][1]

    setup_cache.timeout = 900
    track_time_per_op.unit, track_memory_per_op.unit = "microseconds", "bytes"


def _growth(step, warm_up, count):
    for number in range(warm_up):
        step(number)
    before = _resident_bytes()
    for number in range(warm_up, warm_up + count):
        step(number)
    return _resident_bytes() - before


class Growth:
    """Of resident memory, with the cycle collector off."""

    unit = "bytes"
    timeout = 600

    def setup(self):
        gc.disable()

    def teardown(self):
        gc.enable()

    def track_100_000_eager_steps(self):
        weights = nt.tensor([1.0, 2.0], requires_grad=True)
        return _growth(lambda number: (weights * weights).backward(weights.detach()), 3000, 100_000)

    def track_100_000_compiled_calls(self):
        f, x = nt.jit(nt.value_and_grad(lambda x, scale: np.sum(np.sin(scale * x)))), np.ones(4)
        return _growth(lambda number: f(x, 0.5 * number), 3000, 100_000)

    def track_1000_shapes(self):
        f = nt.jit(lambda x: 2 * x)
        with warnings.catch_warnings(action="ignore"):
            return _growth(lambda number: f(np.ones(number + 1)), 1, 1000)


def _endless(x, stop):
    steps = 0
    while steps != stop:
        x, steps = np.cos(x), steps + 1
    return x


class Interrupt:
    """From a signal to its exception, at worst in five tries."""

    params = (("scalar loop", "array loop", "one kernel"),)
    param_names = ("program",)
    unit = "seconds"

    def track_delay(self, program):
        f = nt.jit(lambda x, _: np.sum(np.sin(x[:, None] * x))) if program == "one kernel" else nt.jit(_endless)
        x = np.ones(1 if program == "scalar loop" else 10**6)
        signal.signal(signal.SIGALRM, signal.default_int_handler)

        def delay(after):
            start = time.monotonic()
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, after)
                f(x, np.int64(-1))
            return time.monotonic() - start - after

        delay(1.5)  # it compiles
        return max(delay(0.05 + 0.03 * number) for number in range(5))
