"""What a new process pays: the import, the first call, and memory."""

import os
from pathlib import Path

from .common import MODES, TRACKED, workload_call

# Imports and arguments are not part of a first call. Tracing, compiling and loading are.
_PREPARE = """
import os, sys, tempfile
sys.path.insert(0, {root!r})
empty = tempfile.TemporaryDirectory()
os.environ["NUMTAPE_CACHE_DIR"] = {cache!r} or empty.name
from asv_benchmarks.common import workload_call
call = workload_call({name!r}, "jit")
"""


def _first_call(name, cache=None):
    return "call()", _PREPARE.format(root=str(Path(__file__).parents[1]), cache=cache, name=name)


def _filled_cache():
    """asv runs this once, in a process of its own and in a folder that it removes afterwards."""
    cache = os.environ["NUMTAPE_CACHE_DIR"] = os.path.abspath("kernels")
    for name in TRACKED:
        for mode in MODES:
            workload_call(name, mode)()
    return cache


def timeraw_import():
    return "import numtape"


class FirstCall:
    """The first call of a `jit` gradient, with an empty disk cache and with a filled one."""

    params = (TRACKED,)
    param_names = ("workload",)
    number, repeat, rounds, warmup_time = 1, 5, 1, 0
    setup_cache = staticmethod(_filled_cache)

    def timeraw_cold(self, cache, name):
        return _first_call(name)

    def timeraw_warm(self, cache, name):
        return _first_call(name, cache)


class Memory:
    """The peak resident memory of a process that takes one gradient, with the interpreter and the arguments."""

    params = (TRACKED, MODES)
    param_names = ("workload", "mode")
    setup_cache = staticmethod(_filled_cache)

    def setup(self, cache, name, mode):
        os.environ["NUMTAPE_CACHE_DIR"] = cache
        self.call = workload_call(name, mode)

    def peakmem_value_and_grad(self, cache, name, mode):
        self.call()
