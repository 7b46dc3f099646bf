"""The value and gradient of whole programs, once everything is compiled and cached."""

from .common import MODES, best_seconds, peak_bytes, sampled, workload_call
from .programs import WORKLOADS


class Workloads:
    params = (sampled(WORKLOADS), MODES)
    param_names = ("workload", "mode")
    unit = "seconds"

    def track_value_and_grad(self, name, mode):
        return best_seconds(workload_call(name, mode))


class WorkloadMemory:
    """The peak memory of one gradient. The resident size would hide it behind that of the interpreter and LLVM.

    One float for each pair would take 8 MB in nbody_energy and 1 MB in gaussian_mixture.
    """

    params = (sampled(WORKLOADS), MODES)
    param_names = ("workload", "mode")
    unit = "bytes"

    def track_peak_memory(self, name, mode):
        call = workload_call(name, mode)
        call()
        return peak_bytes(call)
