"""Sparse Jacobians and Hessians of a pendulum's trapezoidal collocation: 6,000 defects in 9,000 unknowns."""

import numpy as np

import numtape as nt

from .common import first_call_seconds, peak_bytes, ratio_of_times

POINTS = 3000
STEP = 1 / POINTS


def _vectorized(z):
    angle, speed, force = z.reshape(3, POINTS)
    push = force - np.sin(angle)
    moved = angle[1:] - angle[:-1] - STEP / 2 * (speed[1:] + speed[:-1])
    accelerated = speed[1:] - speed[:-1] - STEP / 2 * (push[1:] + push[:-1])
    return np.concatenate([angle[:1], moved, speed[:1], accelerated])


def _in_a_loop(z):
    """Each trip takes a rate from the one before, so the loop stays serial and its pattern is found trip by trip."""
    states, force = z[: 2 * POINTS].reshape(POINTS, 2), z[2 * POINTS :]
    defects, before = states.copy(), np.array([states[0, 1], force[0] - np.sin(states[0, 0])])
    for k in range(1, POINTS):
        rate = np.array([states[k, 1], force[k] - np.sin(states[k, 0])])
        defects[k], before = states[k] - states[k - 1] - STEP / 2 * (before + rate), rate
    return defects.ravel()


_SPELLINGS = {"vectorized": _vectorized, "loop": _in_a_loop}
_Z, _MULTIPLIERS = np.random.default_rng(0).random(3 * POINTS), np.random.default_rng(1).random(2 * POINTS)


def sparse_call(spelling, order):
    """A call without arguments that gives the Jacobian of the defects, or the Hessian of their Lagrangian."""
    defects = _SPELLINGS[spelling]
    if order == "jacobian":
        jacobian = nt.jacobian(defects, sparse=True)
        return lambda: jacobian(_Z)
    hessian = nt.hessian(lambda z, multipliers: multipliers @ defects(z), sparse=True)
    return lambda: hessian(_Z, _MULTIPLIERS)


class Collocation:
    params = (tuple(_SPELLINGS), ("jacobian", "hessian"))
    param_names = ("spelling", "order")

    def setup(self, spelling, order):
        self.call = sparse_call(spelling, order)
        self.call()

    def time_call(self, spelling, order):
        self.call()

    def track_over_the_compiled_function(self, spelling, order):
        """It should stay under 20."""
        compiled = nt.jit(_SPELLINGS[spelling])
        return ratio_of_times(self.call, lambda: compiled(_Z))

    track_over_the_compiled_function.unit = "ratio"

    def track_peak_memory(self, spelling, order):
        return peak_bytes(self.call)

    track_peak_memory.unit = "bytes"


class FirstCall:
    """Tracing, the pattern, the colouring and compiling, for the Jacobian."""

    params = (tuple(_SPELLINGS),)
    param_names = ("spelling",)
    unit = "seconds"

    def track_cold(self, spelling):
        return first_call_seconds(__name__, f"sparse_call({spelling!r}, 'jacobian')")
