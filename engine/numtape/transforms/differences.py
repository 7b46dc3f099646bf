"""Finite differences that find their own step, and say how far they can be trusted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from numtape.ir import Array

#: With a rational ratio, three steps across a staircase such as `round` could agree exactly, as if on a line.
_STEPS = 0.05 * 17 ** (-np.arange(18) / 2)

#: A relative change below this may be lost to rounding, even in float64, since `f` may use float32 inside.
_NOISE = 1e-5


class Slope(NamedTuple):
    value: Array
    error: Array


def slope_at_zero(f: Callable[[float], Array], rounding: Array, tolerance: float) -> Slope:
    """The slope of each element of `f`, whose values are off by up to `rounding`.

    No one step suits every function: a long one meets curvature, kinks and the edge of the domain,
    and a short one meets rounding. So each element takes the step that agrees best with its two neighbours.
    """
    best = Slope(np.full(rounding.shape, np.nan), np.full(rounding.shape, np.inf))
    is_settled = np.zeros(rounding.shape, bool)
    with np.errstate(all="ignore"):
        size = np.abs(f(0.0))
        longer, middle = _central(f, _STEPS[0]), _central(f, _STEPS[1])
        for step in _STEPS[2:]:
            shorter = _central(f, step)
            error = np.maximum(np.abs(middle - longer), np.abs(middle - shorter)) + rounding / (4 * step)
            is_better = ~is_settled & (error < best.error)
            best = Slope(np.where(is_better, middle, best.value), np.where(is_better, error, best.error))
            # Once rounding swallows a step, shorter ones would agree on a slope of 0 whatever the truth.
            is_swallowed = (middle == 0) & (error < np.inf) & (np.abs(best.value) * step <= _NOISE * size)
            is_settled |= is_swallowed | (best.error <= 0.1 * tolerance * np.abs(best.value))
            if is_settled.all():
                break
            longer, middle = middle, shorter
    return best


def _central(f: Callable[[float], Array], step: float) -> Array:
    """Of fourth order."""
    return (8 * (f(step) - f(-step)) - (f(2 * step) - f(-2 * step))) / (12 * step)
