"""Filling an array element by element.

If a write and its adjoint cost O(1), ten times the size takes ten times as long.
Tracing and compiling are left out.
"""

import numpy as np

from .common import MODES, gradient_call, ratio_of_times

_SIZES = {"eager": 1000, "jit": 10_000}


def _running_product(x):
    y = np.ones_like(x)
    for i in range(1, len(x)):
        y[i] = y[i - 1] * x[i]
    return y.sum()


def _prepared(mode, times):
    x = np.random.default_rng(0).uniform(0.99, 1.01, times * _SIZES[mode])
    call = gradient_call(_running_product, (x,), mode)
    np.testing.assert_allclose(call()[0], _running_product(x))
    return call


class Fill:
    params = (MODES, (1, 10))
    param_names = ("mode", "times the size")

    def setup(self, mode, times):
        self.call = _prepared(mode, times)

    def time_forward_and_backward(self, mode, times):
        self.call()


class Scaling:
    """10 is linear and 100 is quadratic. The fixed cost of a call pulls it below 10."""

    params = (MODES,)
    param_names = ("mode",)
    unit = "ratio"

    def track_time_at_ten_times_the_size(self, mode):
        return ratio_of_times(_prepared(mode, 10), _prepared(mode, 1))
