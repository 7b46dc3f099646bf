"""The value and gradient of whole programs, once everything is compiled and cached."""

from .common import MODES, workload_call
from .programs import WORKLOADS


class Workloads:
    params = (tuple(WORKLOADS), MODES)
    param_names = ("workload", "mode")

    def setup(self, name, mode):
        self.call = workload_call(name, mode)
        self.call()

    def time_value_and_grad(self, name, mode):
        self.call()
