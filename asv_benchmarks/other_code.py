"""Code that was not written for numtape: lists that grow, paths, callbacks, and Numba inside an eager gradient."""

import numba
import numpy as np

import numtape as nt

from .common import best_seconds, first_call_seconds, gradient_call, ratio_of_times

RATES = np.array([1.0, 0.38, 0.42, 0.11])
STEPS = 1000


def predation(y, p):
    return np.array([p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]])


def runge_kutta(y, p, h=0.01):
    k1 = predation(y, p)
    k2 = predation(y + h / 2 * k1, p)
    k3 = predation(y + h / 2 * k2, p)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + predation(y + h * k3, p))


def appended(p):
    y, out = np.array([10.0, 5.0]), []
    for _ in range(STEPS):
        y = runge_kutta(y, p)
        out.append(y)
    return np.sum(np.array(out) ** 2)


def preallocated(p):
    y, out = np.array([10.0, 5.0]), np.zeros((STEPS, 2))
    for k in range(STEPS):
        y = runge_kutta(y, p)
        out[k] = y
    return np.sum(out**2)


def _compiled(function):
    return gradient_call(function, (RATES,), "jit")


def track_appended_over_preallocated():
    return ratio_of_times(_compiled(appended), _compiled(preallocated))


def track_first_call_with_append():
    return first_call_seconds(__name__, "_compiled(appended)")


def track_numba_in_an_eager_gradient_over_jit():
    kernel = numba.njit(lambda p: np.sum(np.sin(p[0] * np.arange(200_000.0))))
    return ratio_of_times(
        gradient_call(lambda p: kernel(p) ** 2, (RATES,), "eager"), _compiled(lambda p: kernel(p) ** 2)
    )


def track_callback_in_a_loop():
    @nt.jit
    def calling(x):
        for _ in range(STEPS):
            x = nt.callback(abs, x, like=0.0) + 1
        return x

    return best_seconds(lambda: calling(1.0)) / STEPS


def track_call_that_changes_its_path():
    """Two paths take turns."""
    choosing = nt.jit(lambda x: {"low": np.sin, "high": np.cos}["low" if x < 1 else "high"](x))
    return best_seconds(lambda: (choosing(0.5), choosing(1.5))) / 2


for _ratio in (track_appended_over_preallocated, track_numba_in_an_eager_gradient_over_jit):
    _ratio.unit = "ratio"
for _time in (track_first_call_with_append, track_callback_in_a_loop, track_call_that_changes_its_path):
    _time.unit = "seconds"
