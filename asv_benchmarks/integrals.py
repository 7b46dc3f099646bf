"""Value and gradient through `solve_ivp` and `quad`, beside SciPy's value alone."""

import numpy as np
from scipy.integrate import quad, solve_ivp

from . import common


def _predators(t, y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]


def _kinetics(t, y, p):
    slow, fast, back = np.exp(p[0]) * y[0], np.exp(p[1]) * y[1] ** 2, np.exp(p[2]) * y[1] * y[2]
    return [back - slow, slow - fast - back, fast]


def _front(t, y, p):
    return 20 * (np.roll(y, 1) - 2 * y + np.roll(y, -1)) + p * y * (1 - y)


def _squares(rate, start, times, method, rtol, atol):
    return lambda p: np.sum(
        solve_ivp(rate, (0, times[-1]), start, method, times, args=(p,), rtol=rtol, atol=atol).y ** 2
    )


def _distances(p):
    """Of 200 supernovae."""

    def inverse_expansion(z):
        return 1 / np.sqrt(p[0] * (1 + z) ** 3 + (1 - p[0]) * (1 + z) ** (3 + 3 * p[1]))

    return np.sum([quad(inverse_expansion, 0, z)[0] for z in np.linspace(0.1, 1.5, 200)])


_BUMP = np.exp(-(np.linspace(-9, 9, 400) ** 2))
PROGRAMS = {
    "predators": (_squares(_predators, [10, 5], np.linspace(0, 30, 60), "RK45", 1e-8, 1e-8), [1, 0.4, 0.4, 0.1]),
    "distances": (_distances, [0.3, -0.9]),
    "kinetics": (_squares(_kinetics, [1, 0, 0], np.logspace(-3, 3, 20), "BDF", 1e-8, 1e-11), np.log([0.04, 3e7, 1e4])),
    "front": (_squares(_front, _BUMP, np.linspace(0, 4, 9), "RK45", 1e-7, 1e-9), np.ones(400)),
}


def gradient_call(name):
    function, point = PROGRAMS[name]
    return common.gradient_call(function, [np.array(point)], "jit")


class Integrals:
    params = (common.sampled(PROGRAMS),)
    param_names = ("program",)

    def setup(self, name):
        self.gradient = gradient_call(name)
        self.gradient()

    def time_gradient(self, name):
        self.gradient()

    def track_time_over_scipys_value(self, name):
        function, point = PROGRAMS[name]
        return common.ratio_of_times(self.gradient, lambda: function(point))

    track_time_over_scipys_value.unit = "ratio"

    def track_first_call(self, name):
        return common.first_call_seconds(__name__, f"gradient_call({name!r})")

    track_first_call.unit = "seconds"


def track_peak_memory_of_a_long_run(periods):
    """An oscillator, with about 100 steps in each period."""

    def final(p):
        rate = lambda t, y: [y[1], -p * y[0]]  # noqa: E731
        return solve_ivp(rate, (0, end := 2 * np.pi * periods), [0, 1], t_eval=[end], rtol=1e-9, atol=1e-9).y[0, 0]

    call = common.gradient_call(final, [1.0], "jit")
    call()
    return common.peak_bytes(call)


track_peak_memory_of_a_long_run.params = ((100, 10_000),)
track_peak_memory_of_a_long_run.param_names = ("periods",)
track_peak_memory_of_a_long_run.unit = "bytes"
