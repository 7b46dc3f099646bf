"""Python's own loops under `jit`: beside Numba, beside the loop constructs, and unrolled."""

import numba
import numpy as np

from . import loop_programs
from .common import first_call_seconds, gradient_call, ratio_of_times, workload_call
from .programs import WORKLOADS


def cholesky(a):
    n = len(a)
    lower = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = np.sqrt(rest) if i == j else rest / lower[j, j]
    return np.sum(lower**2 * a)


def gauss_seidel(a):
    u = a.copy()
    for _ in range(10):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return np.sum(u**2)


def positive_definite(n):
    factor = np.random.default_rng(0).normal(size=(n, n))
    return factor @ factor.T / n + np.eye(n)


class ElementByElement:
    params = (("cholesky", "gauss_seidel"),)
    param_names = ("program",)
    unit = "ratio"

    def track_gradient_over_numba_forward(self, name):
        """At 400 x 400. It should stay under 5."""
        a, forward = positive_definite(400), numba.njit(globals()[name])
        call = gradient_call(globals()[name], (a,), "jit")
        np.testing.assert_allclose(call()[0], forward(a))
        return ratio_of_times(call, lambda: forward(a))

    def track_first_call_at_400_over_10(self, name):
        large, small = (first_call_seconds(__name__, f"_sized({name}, {n})") for n in (400, 10))
        return large / small


def _sized(function, n):
    return gradient_call(function, (positive_definite(n),), "jit")


class AsWritten:
    """The time of a workload with Python's loops over its time with `scan` or `fori_loop`."""

    params = (("lorenz96", "heat", "kalman", "garch"),)
    param_names = ("workload",)
    unit = "ratio"

    def track_slowdown(self, name):
        _, make_args, argnums = WORKLOADS[name]
        rewritten = gradient_call(getattr(loop_programs, name), make_args(np.random.default_rng(0)), "jit", argnums)
        return ratio_of_times(workload_call(name, "jit"), rewritten)


def _with_a_side_effect(x):
    states = {0: x}
    for k in range(5000):
        states[k + 1] = states[k] + 0.01 * np.sin(states[k]) * x
    return np.sum(states[5000] ** 2)


def _unrolled():
    return gradient_call(_with_a_side_effect, (np.linspace(0, 1, 16),), "jit")


class Unrolled:
    """The first call of the gradient of a trace of 20,000 ops, with an empty cache. It should stay under 15."""

    unit = "seconds"

    def track_first_call(self):
        return first_call_seconds(__name__, "_unrolled()", repeat=1)
