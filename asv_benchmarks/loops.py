"""How the memory of a loop's gradient grows with the steps."""

import functools

import numpy as np

import numtape as nt

from .common import gradient_call, peak_bytes


def _one_element(i, u):
    u[i % len(u)] = np.sin(u[i % len(u) - 1])
    return u


def _linear_stencil(_, u):
    u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def _nonlinear(_, u):
    return u + 0.001 * np.sin(u)


_LOOPS = {
    "one element": functools.partial(nt.fori_loop, body=_one_element),
    "linear stencil": functools.partial(nt.fori_loop, body=_linear_stencil),
    "nonlinear": functools.partial(nt.fori_loop, body=_nonlinear),
    "nonlinear, checkpointed": functools.partial(nt.fori_loop, body=_nonlinear, checkpoint=True),
}


class LoopMemory:
    """The peak memory of one gradient, for a state of 16 kB. Per step, the four keep 8 bytes, nothing, a state,
    and 2 / sqrt(steps) of a state.
    """

    params = (tuple(_LOOPS), (1000, 10_000))
    param_names = ("loop", "steps")
    unit = "bytes"

    def track_peak_memory(self, loop, steps):
        call = gradient_call(lambda u: np.sum(_LOOPS[loop](0, steps, init=u) ** 2), (np.linspace(0, 1, 2000),), "jit")
        call()
        return peak_bytes(call)
