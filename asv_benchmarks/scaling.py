"""How the cost of a compiled gradient follows the data, the steps and the threads."""

import functools

import numpy as np

import numtape as nt

from . import loop_programs
from .common import first_call_seconds, gradient_call, ratio_of_times, sampled, workload_call
from .programs import WORKLOADS

#: Which arguments have the samples or the steps along their first axis.
_DATA = {
    "rosenbrock": (0,),
    "hierarchical_logit": (1, 2, 3),
    "black_scholes": (0, 1, 2, 3),
    "cross_entropy": (0, 1),
    "gaussian_mixture": (3,),
    "mlp": (3, 4),
    "attention": (3,),
    "kalman": (2,),
    "garch": (1,),
}
_STEPS = {"lorenz96": 1000, "heat": 100}


def _scaled(name, times):
    function, make_args, argnums = WORKLOADS[name]
    args = make_args(np.random.default_rng(0))
    if name in _STEPS:
        function = functools.partial(getattr(loop_programs, name), steps=times * _STEPS[name])
    elif name in _DATA:
        args = [np.concatenate([x] * times) if number in _DATA[name] else x for number, x in enumerate(args)]
    else:  # its data are the pairs
        args = [np.resize(x, (round(len(x) * times**0.5), *x.shape[1:])) for x in args]
    return gradient_call(function, args, "jit", argnums)


class TenTimesTheSize:
    params = (sampled(WORKLOADS),)
    param_names = ("workload",)
    unit = "ratio"

    def track_time(self, name):
        """It should stay under 12, unless the larger size leaves a cache."""
        return ratio_of_times(_scaled(name, 10), _scaled(name, 1))

    def track_time_to_compile(self, name):
        """The first call with an empty cache, less the second call."""
        large, small = (first_call_seconds(__name__, f"_scaled({name!r}, {n})", less_a_call=True) for n in (10, 1))
        return large / small


def _gain_of_a_second_thread(call):
    def on(threads):
        nt.set_num_threads(threads)
        call()

    return ratio_of_times(functools.partial(on, 1), functools.partial(on, 2))


class TwoThreads:
    params = (("black_scholes", "nbody_energy", "gaussian_mixture"),)
    param_names = ("workload",)
    unit = "ratio"

    def track_speed_up(self, name):
        return _gain_of_a_second_thread(workload_call(name, "jit"))


def _pendulum(angle):
    speed = 0.0
    for _ in range(200_000):
        speed = speed - 0.01 * np.sin(angle)
        angle = angle + 0.01 * speed
    return angle


class TwoSerialBranches:
    """Two loops, neither of which can be cut into tasks, run side by side."""

    unit = "ratio"

    def track_speed_up(self):
        call = gradient_call(lambda x, y: _pendulum(x) * _pendulum(y), (0.5, 1.5), "jit", (0, 1))
        return _gain_of_a_second_thread(call)
