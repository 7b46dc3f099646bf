"""What a new process pays: the import, the first call, and memory."""

import os

from .common import MODES, first_call_seconds, workload_call
from .programs import WORKLOADS


def timeraw_import():
    return "import numtape"


class FirstCall:
    """The first call of a `jit` gradient, with an empty disk cache and with a filled one."""

    params = (tuple(WORKLOADS), ("cold", "warm"))
    param_names = ("workload", "cache")
    unit = "seconds"

    def track_first_call(self, name, cache):
        return first_call_seconds(__name__, f"workload_call({name!r}, 'jit')", is_warm=cache == "warm")


class Memory:
    """The peak resident memory of a process that takes one gradient, with the interpreter and the arguments."""

    params = (tuple(WORKLOADS), MODES)
    param_names = ("workload", "mode")

    def setup_cache(self):
        """asv runs this once, in a process of its own and in a folder that it removes afterwards."""
        cache = os.environ["NUMTAPE_CACHE_DIR"] = os.path.abspath("kernels")
        for name in WORKLOADS:
            for mode in MODES:
                workload_call(name, mode)()
        return cache

    def setup(self, cache, name, mode):
        os.environ["NUMTAPE_CACHE_DIR"] = cache
        self.call = workload_call(name, mode)

    def peakmem_value_and_grad(self, cache, name, mode):
        self.call()
