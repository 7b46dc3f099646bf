"""What the benchmarks share."""

import timeit
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import numtape as nt

from .programs import WORKLOADS

#: The workloads without long Python loops, which `jit` would unroll.
TRACKED = tuple(WORKLOADS)[:8]
MODES = ("jit", "eager")


def gradient_call(function, args, mode, argnums=0):
    """A call without arguments that gives the value and the gradient."""
    step = nt.value_and_grad(function, argnums)
    step = nt.jit(step) if mode == "jit" else step
    return lambda: step(*args)


def workload_call(name, mode):
    function, make_args, argnums = WORKLOADS[name]
    return gradient_call(function, make_args(np.random.default_rng(0)), mode, argnums)


def peak_bytes(call):
    """The most memory that a call holds at once. A new thread has no workspace left from an earlier call."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()
        tracemalloc.start()
        try:
            thread.submit(call).result()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def best_seconds(statement, names=None):
    """The least time of one run of a callable or a statement. The garbage collector stays on, as it is for users."""
    timer = timeit.Timer(statement, "import gc; gc.enable()", globals=names)
    number = 1
    while timer.timeit(number) < 0.02:
        number *= 2
    return min(timer.repeat(7, number)) / number
