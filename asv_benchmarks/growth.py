"""Programs with run-time lengths take the time and the memory of their elements."""

import numpy as np

import numtape as nt

from .common import gradient_call, peak_bytes, ratio_of_times, sampled


def grouped_logsumexp(x, starts):
    total = 0.0
    for g in range(len(starts) - 1):
        group = x[starts[g] : starts[g + 1]]
        top = np.max(group)
        total += top + np.log(np.sum(np.exp(group - top)))
    return total


def grouped_recurrence(x, starts):
    state = 0.1
    for g in range(len(starts) - 1):
        state = np.sin(state + np.sum(np.cumsum(np.tanh(state * x[starts[g] : starts[g + 1]])) ** 2))
    return state


def rolling_max(x, _):
    total = 0.0
    for i in range(1, len(x)):
        total += np.max(x[max(0, i - 10) : i])
    return total


def traced_width(x, starts):
    y, width = np.zeros(len(x)), starts[1]
    for i in range(width, len(x)):
        y[i] = np.std(x[i - width : i])
    return y @ y


def joined_groups(x, starts):
    return np.sum(np.concatenate([np.cumsum(group) for group in np.split(x, starts[1:-1])]) ** 2)


def mapped_groups(x, starts):
    return np.sum(nt.vmap(lambda start, stop: np.std(x[start:stop]))(starts[:-1], starts[1:]))


PROGRAMS = {
    f.__name__: f
    for f in (grouped_logsumexp, grouped_recurrence, rolling_max, traced_width, joined_groups, mapped_groups)
}


def _call(name, size):
    return gradient_call(
        PROGRAMS[name], (np.random.default_rng(0).normal(size=size), np.arange(0, size + 1, 10)), "jit"
    )


class TenTimesTheData:
    """A linear program gives about 10, and a quadratic one 100."""

    params = (sampled(PROGRAMS),)
    param_names = ("program",)

    def setup(self, name):
        self.large, self.small = _call(name, 100_000), _call(name, 10_000)
        self.large(), self.small()

    def track_time(self, name):
        return ratio_of_times(self.large, self.small)

    def track_memory(self, name):
        return peak_bytes(self.large) / peak_bytes(self.small)

    track_time.unit = track_memory.unit = "ratio"


def _garch(theta, returns):
    variance = np.ones(len(returns))
    for t in range(1, len(returns)):
        variance[t] = theta[0] + theta[1] * returns[t - 1] ** 2 + theta[2] * variance[t - 1]
    return 0.5 * np.sum(np.log(variance) + returns**2 / variance)


def track_dynamic_over_fixed():
    args = np.array([0.1, 0.1, 0.8]), np.random.default_rng(0).normal(size=5000)
    dynamic, fixed = (nt.jit(nt.value_and_grad(_garch), dynamic=flag) for flag in (True, False))
    return ratio_of_times(lambda: dynamic(*args), lambda: fixed(*args))


track_dynamic_over_fixed.unit = "ratio"
