"""What the guards for singular points cost: nothing in a serial recurrence, and a second run where one acts."""

import numpy as np

import numtape as nt

from .common import MODES, gradient_call, ratio_of_times


def _epidemic(rates, cases):
    susceptible, infected, error = 0.99, 0.01, 0.0
    for observed in cases:
        new = 0.001 * rates[0] * susceptible * infected
        susceptible, infected = susceptible - new, infected + new - 0.001 * rates[1] * infected
        error += (infected - observed) ** 2
    return error


def _oscillators(count):
    def energy(constants, forces):
        x, v = np.linspace(0.5, 1, count), np.zeros(count)
        for force in forces:
            v = v + 0.001 * (force - constants[0] * x * x * x - constants[1] * x * x * v)
            x = x + 0.001 * v
        return np.sum(x * x)

    return energy


_RECURRENCES = {"epidemic": _epidemic, **{f"{n} oscillators": _oscillators(n) for n in (1, 4, 32)}}


class Recurrence:
    """The value and the gradient of 5,000 steps, each of which needs the last."""

    params = (tuple(_RECURRENCES),)
    param_names = ("program",)

    def setup(self, program):
        args = np.array([0.9, 0.5]), np.random.default_rng(0).random(5000)
        self.call = gradient_call(_RECURRENCES[program], args, "jit")
        self.call()

    def time_value_and_grad(self, program):
        self.call()


def _discarded_by_where(x):
    return np.sum(np.where(x > 0, np.sqrt(x), 0))


def _discarded_by_slice(x):
    return np.sum(np.sqrt(x)[1:])


def _overflowed(x):
    return np.sum(1 / (1 + np.exp(-1000 * x)))


_SINGULAR = {"where": _discarded_by_where, "slice": _discarded_by_slice, "overflow": _overflowed}


class AtASingularPoint:
    """The time of a gradient of 100,000 elements if one of them needs a guard, over that if none does."""

    params = (tuple(_SINGULAR), MODES)
    param_names = ("guard", "mode")
    unit = "times"

    def track_slowdown(self, guard, mode):
        step = nt.value_and_grad(_SINGULAR[guard])
        step = nt.jit(step) if mode == "jit" else step
        regular = np.linspace(0.001, 0.002, 100_000)
        singular = np.concatenate([[-1.0], regular[1:]])
        with np.errstate(all="ignore"):
            return ratio_of_times(lambda: step(singular), lambda: step(regular))
