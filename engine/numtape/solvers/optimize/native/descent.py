"""Minima of a function of one number: the search for a bracket, and Brent's method inside it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.solvers.loops import repeat_while
from numtape.solvers.optimize.jacobians import Function
from numtape.solvers.optimize.native.steps import Outcome, Point, Unconverged, choose, require

_GOLDEN_RATIO = 1.618034
#: How many times its last step the search for a bracket may go on at once, and how often.
_FARTHEST, _MOST_EXPANSIONS = 110.0, 1000
_NAN = "the function has given NaN."


def bounded(function: Function, lower: Any, upper: Any, xatol: Any, maxiter: Any) -> tuple[Outcome, Any]:
    """Gives the least value too."""

    def tolerance(x: Any) -> Any:
        return np.sqrt(2.2e-16) * np.abs(x) + xatol / 3

    require(np.isfinite(lower) & np.isfinite(upper), "the bounds must be finite.")
    require(lower <= upper, "the lower bound exceeds the upper bound.")
    section = (3 - np.sqrt(5)) / 2
    x = lower + section * (upper - lower)
    end = _brent(function, lower, upper, Point(x, function(x)), tolerance, section, np.maximum(maxiter - 1, 1))
    require(~(np.isnan(end.best.value) | np.isnan(end.latest)), _NAN, Unconverged)
    calls = end.count + 1
    return Outcome(end.best.x, (calls < maxiter) | (end.count == 0), calls, calls), end.best.value


def brent(function: Function, bracket: Sequence[Any], xtol: Any, maxiter: Any) -> tuple[Outcome, Any]:
    """The same, from the first two points of a search, or from three around a minimum."""

    def never_nan(x: Any) -> Any:
        """SciPy's two versions of the method differ in what they make of a NaN."""
        value = function(x)
        return choose(np.isnan(value), -np.inf, value)

    require(xtol >= 0, "the tolerance must not be negative.")
    require(len(bracket) in (2, 3), "the bracket must have 2 or 3 points.")
    points = [Point(x, function(x)) for x in bracket]
    if len(points) == 2:
        a, b, c, calls = _bracket(function, *points)
    else:
        (a, b, c), calls = points, 3
        is_valid = _is_between(a, b, c) & (b.value < a.value) & (b.value < c.value)
        require(is_valid, "the middle point of the bracket must lie between the others, and have a smaller value.")
    lower, upper = np.minimum(a.x, c.x), np.maximum(a.x, c.x)
    end = _brent(never_nan, lower, upper, b, lambda x: xtol * np.abs(x) + 1e-11, 0.381966, maxiter)
    require(end.best.value > -np.inf, _NAN, Unconverged)
    return Outcome(end.best.x, end.count < maxiter, end.count, end.count + calls), end.best.value


class _Brent(NamedTuple):
    lower: Any
    upper: Any
    best: Point
    second: Point
    third: Point
    step: Any
    step_before: Any
    #: The last value of the function.
    latest: Any
    count: Any


def _brent(
    function: Function, lower: Any, upper: Any, first: Point, tolerance: Function, section: Any, most_steps: Any
) -> _Brent:
    def goes_on(state: _Brent) -> Any:
        offset = np.abs(state.best.x - 0.5 * (state.lower + state.upper))
        return (offset > 2 * tolerance(state.best.x) - 0.5 * (state.upper - state.lower)) & (state.count < most_steps)

    def advance(last: _Brent) -> _Brent:
        lower, upper, best, second, third = last[:5]
        least = tolerance(best.x)
        step, step_before = _steps(last, least, section)
        x = best.x + choose(step >= 0, 1.0, -1.0) * np.maximum(np.abs(step), least)
        new = Point(x, function(x))
        is_best = new.value <= best.value
        is_second = (new.value <= second.value) | (second.x == best.x)
        is_third = (new.value <= third.value) | (third.x == best.x) | (third.x == second.x)
        others = choose(is_second, (new, second), (second, choose(is_third, new, third)))
        worse = choose(is_best, best.x, x)
        ends = choose(is_best == (x >= best.x), (worse, upper), (lower, worse))
        best, second, third = choose(is_best, (new, best, second), (best, *others))
        return _Brent(*ends, best, second, third, step, step_before, new.value, last.count + 1)

    zero = np.float64(0)
    return repeat_while(
        goes_on, advance, _Brent(lower, upper, first, first, first, zero, zero, first.value, np.int64(0))
    )


def _steps(state: _Brent, least: Any, section: Any) -> tuple[Any, Any]:
    """To the vertex of the parabola if that is inside and the steps shrink, and otherwise a golden section."""
    lower, upper, (x, value), second, third = state[:5]
    middle = 0.5 * (lower + upper)
    by_second, by_third = (x - second.x) * (value - third.value), (x - third.x) * (value - second.value)
    rise, run = (x - third.x) * by_third - (x - second.x) * by_second, 2 * (by_third - by_second)
    rise, run = choose(run > 0, -rise, rise), np.abs(run)
    shrinks = (np.abs(state.step_before) > least) & (np.abs(rise) < np.abs(0.5 * run * state.step_before))
    is_inside = (rise > run * (lower - x)) & (rise < run * (upper - x))
    vertex = x + rise / run
    is_at_end = (vertex - lower < 2 * least) | (upper - vertex < 2 * least)
    parabolic = choose(is_at_end, choose(middle >= x, least, -least), rise / run)
    larger_part = choose(x >= middle, lower, upper) - x
    return choose(shrinks & is_inside, (parabolic, state.step), (section * larger_part, larger_part))


class _Expansion(NamedTuple):
    """Three points in a row, of which the second is below the first."""

    a: Point
    b: Point
    c: Point
    calls: Any
    count: Any


def _bracket(function: Function, a: Point, b: Point) -> tuple[Point, Point, Point, Any]:
    """Goes downhill until the function rises again. Gives the number of calls too."""

    def at(x: Any) -> Point:
        return Point(x, function(x))

    def beyond(near: Any, far: Any) -> Any:
        return far + _GOLDEN_RATIO * (far - near)

    a, b = choose(a.value < b.value, (b, a), (a, b))
    start = _Expansion(a, b, at(beyond(a.x, b.x)), np.int64(3), np.int64(0))
    a, b, c, calls, _ = repeat_while(
        lambda state: (state.c.value < state.b.value) & (state.count <= _MOST_EXPANSIONS),
        lambda state: _expanded(state, at, beyond),
        start,
    )
    is_lowest = (b.value <= a.value) & (b.value <= c.value) & ((b.value < a.value) | (b.value < c.value))
    is_valid = is_lowest & _is_between(a, b, c) & np.isfinite(a.x) & np.isfinite(c.x)
    require(is_valid, "the solver has found no bracket around a minimum.", Unconverged)
    return a, b, c, calls


def _expanded(last: _Expansion, at: Callable[[Any], Point], beyond: Callable[[Any, Any], Any]) -> _Expansion:
    a, b, c = last[:3]
    by_a, by_c = (b.x - a.x) * (b.value - c.value), (b.x - c.x) * (b.value - a.value)
    run = 2 * choose(np.abs(by_c - by_a) < 1e-21, 1e-21, by_c - by_a)
    vertex, limit = b.x - ((b.x - c.x) * by_c - (b.x - a.x) * by_a) / run, b.x + _FARTHEST * (c.x - b.x)
    is_inside = (vertex - c.x) * (b.x - vertex) > 0
    is_too_far = ~is_inside & ((vertex - limit) * (limit - c.x) >= 0)
    is_ahead = ~is_inside & ~is_too_far & ((vertex - limit) * (c.x - vertex) > 0)
    trial = at(choose(is_inside | is_ahead, vertex, choose(is_too_far, limit, beyond(b.x, c.x))))
    is_dip, is_peak = is_inside & (trial.value < c.value), is_inside & (trial.value > b.value)
    leaps = is_ahead & (trial.value < c.value)
    near, far = choose(leaps, (c, trial), (b, c))
    needs_another = leaps | (is_inside & ~is_dip & ~is_peak)
    further = at(choose(needs_another, beyond(near.x, far.x), trial.x))  # never at a point that SciPy would not try
    a, b, c = choose(is_dip, (b, trial, c), choose(is_peak, (a, b, trial), (near, far, further)))
    return _Expansion(a, b, c, last.calls + 1 + needs_another, last.count + 1)


def _is_between(a: Point, b: Point, c: Point) -> Any:
    return ((a.x < b.x) & (b.x < c.x)) | ((c.x < b.x) & (b.x < a.x))
