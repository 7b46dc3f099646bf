"""Roots in an interval over which the function changes its sign."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.array import mark_weak
from numtape.solvers.loops import repeat_while
from numtape.solvers.optimize.jacobians import Function
from numtape.solvers.optimize.native.steps import Outcome, Point, choose, require, scalar

_NAN = "the function has given NaN, and the solver cannot continue."


class Search(NamedTuple):
    function: Function
    xtol: Any
    rtol: Any
    maxiter: Any

    def at(self, x: Any) -> Point:
        """SciPy's compiled code hands the function a Python float."""
        return Point(x, scalar(self.function(mark_weak(x.copy()))).astype(float))

    def tolerance(self, x: Any) -> Any:
        return self.xtol + self.rtol * np.abs(x)


#: From two points whose values have opposite signs. Gives the last value too, and counts only its own calls.
Method = Callable[[Search, Point, Point], tuple[Outcome, Any]]


def root_in(method: Method, search: Search, a: Any, b: Any) -> Outcome:
    require(search.xtol > 0, "xtol too small: it must be positive.")
    require(search.rtol >= 4 * np.finfo(float).eps, "rtol too small: it must be at least 4 times the machine epsilon.")
    require(search.maxiter >= 0, "maxiter must not be negative.")
    left, right = search.at(a), search.at(b)
    require(~(np.isnan(left.value) | np.isnan(right.value)), _NAN)
    is_at_end = (left.value == 0) | (right.value == 0)
    require(is_at_end | _have_opposite_signs(left, right), "f(a) and f(b) must have different signs.")
    inside, value = method(search._replace(maxiter=choose(is_at_end, 0, search.maxiter)), left, right)
    require(~np.isnan(value), _NAN)
    at_end = Outcome(choose(left.value == 0, a, b), True, 1, 2)
    return choose(is_at_end, at_end, inside._replace(calls=inside.calls + 2))


def _have_opposite_signs(a: Point, b: Point) -> Any:
    return (a.value < 0) != (b.value < 0)


class _Bisection(NamedTuple):
    #: The end whose value has the sign of the first.
    base: Any
    width: Any
    middle: Point
    is_done: Any
    count: Any


def bisect(search: Search, left: Point, right: Point) -> tuple[Outcome, Any]:
    def halve(last: _Bisection) -> _Bisection:
        width = last.width / 2
        middle = search.at(last.base + width)
        is_done = ~(np.abs(middle.value) > 0) | (np.abs(width) < search.tolerance(middle.x))
        base = choose(_have_opposite_signs(left, middle), last.base, middle.x)
        return _Bisection(base, width, middle, is_done, last.count + 1)

    start = _Bisection(left.x, right.x - left.x, left, np.False_, np.int64(0))
    end = repeat_while(lambda state: ~state.is_done & (state.count < search.maxiter), halve, start)
    return Outcome(choose(end.is_done, end.middle.x, end.base), end.is_done, end.count, end.count), end.middle.value


class _Brent(NamedTuple):
    best: Point
    previous: Point
    #: The root lies between this and the best.
    opposite: Point
    step: Any
    step_before: Any
    #: Where the function was last called.
    latest: Any
    count: Any

    def ordered(self) -> "_Brent":
        """After the latest point has been taken for the best."""
        width = self.best.x - self.previous.x
        crossed = self._replace(opposite=self.previous, step=width, step_before=width)
        state = choose(_have_opposite_signs(self.previous, self.best), crossed, self)
        swapped = state._replace(best=state.opposite, previous=state.best, opposite=state.best)
        return choose(np.abs(state.opposite.value) < np.abs(state.best.value), swapped, state)


def _brent(extrapolate: Callable[..., Any], search: Search, left: Point, right: Point) -> tuple[Outcome, Any]:
    def is_done(state: _Brent) -> Any:
        is_narrow = np.abs(state.opposite.x - state.best.x) < search.tolerance(state.best.x)
        return is_narrow | ~(np.abs(state.best.value) > 0)

    def advance(last: _Brent) -> _Brent:
        (x, value), previous, opposite = last.best, last.previous, last.opposite
        least, half = search.tolerance(x) / 2, (opposite.x - x) / 2
        secant = -value * (x - previous.x) / (value - previous.value)
        slopes = [(point.value - value) / (point.x - x) for point in (previous, opposite)]
        trial = choose(previous.x == opposite.x, secant, extrapolate(value, previous.value, opposite.value, *slopes))
        is_gaining = (np.abs(last.step_before) > least) & (np.abs(value) < np.abs(previous.value))
        is_short = 2 * np.abs(trial) < np.minimum(np.abs(last.step_before), 3 * np.abs(half) - least)
        step, step_before = choose(is_gaining & is_short, (trial, last.step), (half, half))
        point = search.at(x + choose(np.abs(step) > least, step, choose(half > 0, least, -least)))
        return _Brent(point, last.best, opposite, step, step_before, point.x, last.count + 1).ordered()

    start = _Brent(right, left, left, np.float64(0), np.float64(0), right.x, np.int64(0)).ordered()
    end = repeat_while(lambda state: ~is_done(state) & (state.count < search.maxiter), advance, start)
    has_converged = end.count < search.maxiter  # it takes one more iteration to notice
    x = choose(has_converged, end.best.x, end.latest)
    return Outcome(x, has_converged, end.count + has_converged, end.count), end.best.value


def brentq(search: Search, left: Point, right: Point) -> tuple[Outcome, Any]:
    def inverse_parabola(value: Any, first: Any, second: Any, to_first: Any, to_second: Any) -> Any:
        return -value * (second * to_second - first * to_first) / (to_second * to_first * (second - first))

    return _brent(inverse_parabola, search, left, right)


def brenth(search: Search, left: Point, right: Point) -> tuple[Outcome, Any]:
    def hyperbola(value: Any, first: Any, second: Any, to_first: Any, to_second: Any) -> Any:
        return -value * (second - first) / (second * to_first - first * to_second)

    return _brent(hyperbola, search, left, right)
