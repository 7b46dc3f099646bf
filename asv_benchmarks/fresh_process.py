"""What a new process pays: the import and the first call."""

from . import common
from .programs import WORKLOADS


def timeraw_import():
    return "import numtape"


class FirstCall:
    """The first call of a `jit` gradient, with an empty disk cache and with a filled one."""

    params = (common.sampled(WORKLOADS), ("cold", "warm"))
    param_names = ("workload", "cache")
    unit = "seconds"

    def track_first_call(self, name, cache):
        return common.first_call_seconds(common.__name__, f"workload_call({name!r}, 'jit')", is_warm=cache == "warm")
