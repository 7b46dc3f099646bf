"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import numtape as nt

from .programs import WORKLOADS

MODES = ("jit", "eager")
#: `make bench-quick` only shows that each benchmark works. asv's own `--quick` does not reach the repeats below.
_IS_TRIAL = "NUMTAPE_BENCH_TRIAL" in os.environ

# Imports and arguments are not part of a first call. Tracing, compiling and loading are.
_TWO_CALLS = """
import importlib, timeit
call = eval({builder!r}, vars(importlib.import_module({module!r})))
print(*timeit.repeat(call, "import gc; gc.enable()", number=1, repeat=2))
"""


def sampled(programs):
    """The names of all, or for a trial of the first two."""
    return tuple(programs)[: 2 if _IS_TRIAL else None]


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
    first = timer.timeit(1)  # it may compile
    if _IS_TRIAL:
        return first
    number = 1
    while timer.timeit(number) < 0.02:
        number *= 2
    return min(timer.repeat(7, number)) / number


def ratio_of_times(first, second):
    """How many times as long one call takes as another. Taking turns spreads a busy moment over both."""
    first(), second()
    times = np.min([[best_seconds(first), best_seconds(second)] for _ in range(1 if _IS_TRIAL else 3)], axis=0)
    return times[0] / times[1]


def first_call_seconds(module, builder, *, is_warm=False, less_a_call=False, repeat=2):
    """The least time, in new processes, of the call that the expression `builder` makes in `module`."""
    command = [sys.executable, "-c", _TWO_CALLS.format(module=module, builder=builder)]

    def run(cache):
        env = dict(os.environ, NUMTAPE_CACHE_DIR=cache)
        first, second = map(float, subprocess.check_output(command, cwd=Path(__file__).parents[1], env=env).split())
        return first - second * less_a_call

    with tempfile.TemporaryDirectory() as folder:
        return min(run(f"{folder}/{0 if is_warm else n}") for n in range(1 if _IS_TRIAL else repeat))
