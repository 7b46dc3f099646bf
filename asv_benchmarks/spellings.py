"""What it costs to write a program as loops: beside array code, beside Numba, and in memory."""

import os
from unittest import mock

import numba
import numpy as np

import numtape as nt

from .common import gradient_call, peak_bytes, ratio_of_times, sampled
from .scalar_programs import PROGRAMS
from .spelled_programs import SPELLINGS


def _figures(function, arguments, other):
    call = gradient_call(function, arguments, "jit")
    return {"ratio": ratio_of_times(call, other), "bytes": peak_bytes(call)}


class BesideTheTwin:
    """The value and gradient of a program over those of its twin. It should stay under 1.5, and the solve's 4."""

    params = (sampled(SPELLINGS),)
    param_names = ("program",)
    timeout = 600

    def setup_cache(self):
        return {
            name: _figures(program, make(), gradient_call(twin, make(), "jit"))
            for name, (program, twin, make) in SPELLINGS.items()
            if name in self.params[0]
        }

    def track_time(self, figures, name):
        return figures[name]["ratio"]

    def track_peak_memory(self, figures, name):
        return figures[name]["bytes"]

    track_time.unit, track_peak_memory.unit = "ratio", "bytes"


class BesideNumba(BesideTheTwin):
    """The value and gradient of a program in scalar loops, over Numba's value alone."""

    params = (sampled(PROGRAMS),)

    def setup_cache(self):
        def numbas(function, arguments):
            compiled = numba.njit(function)
            return lambda: compiled(*arguments)

        return {
            name: _figures(f, make(), numbas(f, make()))
            for name, (f, make) in PROGRAMS.items()
            if name in self.params[0]
        }


def _nonlinear(x, steps):
    for _ in range(steps):
        x = x + 1e-5 * np.sin(x)
    return np.sum(x * x)


class OverTheBudget:
    """3,000 nonlinear steps of 10,000 elements, whose logs would take 229 MiB, under a budget of 32 MiB."""

    def setup(self):
        self.plain, self.checkpointed = (
            gradient_call(_nonlinear, (np.linspace(0, 1, 10_000), 3000), "jit") for _ in "12"
        )
        with mock.patch.dict(os.environ, NUMTAPE_LOOP_MEMORY_MB="32"):
            self.checkpointed()

    def track_slowdown(self):
        return ratio_of_times(self.checkpointed, self.plain)

    def track_peak_memory(self):
        return peak_bytes(self.checkpointed)

    track_slowdown.unit, track_peak_memory.unit = "ratio", "bytes"


def _steps(matrix, rows):
    state = rows[0]
    for _ in range(6):
        state = np.tanh(matrix @ state)
    return np.sum(state)


def _few_rows(matrix, rows):
    return np.sum(np.tanh(rows @ matrix))


class HugeMatrix:
    """The value and gradient by a matrix of 200 MB, over the value alone."""

    params = (("_steps", "_few_rows"),)
    param_names = ("program",)
    unit = "ratio"

    def track_gradient_over_value(self, name):
        arguments, forward = (np.full((5000, 5000), 1 / 5000), np.ones((8, 5000))), nt.jit(globals()[name])
        return ratio_of_times(gradient_call(globals()[name], arguments, "jit"), lambda: forward(*arguments))
