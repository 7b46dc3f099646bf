"""The value and gradient of whole programs, once everything is compiled and cached."""

from .common import MODES, best_seconds, workload_call
from .programs import WORKLOADS


class Workloads:
    params = (tuple(WORKLOADS), MODES)
    param_names = ("workload", "mode")
    unit = "seconds"

    def track_value_and_grad(self, name, mode):
        return best_seconds(workload_call(name, mode))
