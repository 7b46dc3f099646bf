"""Roots and fixed points from a start alone. SciPy's rules for an array differ from those for one number."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.array import as_tensor
from numtape.solvers.loops import repeat_while
from numtape.solvers.optimize.jacobians import Function
from numtape.solvers.optimize.native.steps import Outcome, Point, Unconverged, choose, require, scalar

_FLAT = "the solver has met a slope of zero, and has failed to converge."


class Stop(NamedTuple):
    tol: Any
    rtol: Any
    maxiter: Any

    def is_close(self, new: Any, old: Any) -> Any:
        return np.abs(new - old) <= self.tol + self.rtol * np.abs(old)


class _State(NamedTuple):
    position: Any
    #: For each element.
    has_converged: Any
    is_over: Any
    count: Any


def _iterate(advance: Callable[[_State], tuple[Any, Any, Any]], start: Any, shape: Any, maxiter: Any) -> _State:
    first = _State(start, np.zeros(shape, bool)[()], np.False_, np.int64(0))
    return repeat_while(lambda x: ~x.is_over & (x.count < maxiter), lambda x: _State(*advance(x), x.count + 1), first)


def _start(function: Function, x0: Any) -> Any:
    """In the type and the shape of the later points."""
    x = as_tensor(x0) * 1.0
    return x + np.zeros_like(function(x))


def root_from(function: Function, derivatives: Sequence[Function], x0: Any, x1: Any, stop: Stop) -> Outcome:
    """By the secant's method without derivatives, by Newton's with one, and by Halley's with two."""

    def on_scalar(f: Function) -> Function:
        return lambda x: scalar(f(np.reshape(x, start.shape)[()]))

    start = _start(function, x0)
    if derivatives:
        outcome = _newton(list(map(on_scalar, (function, *derivatives))), scalar(start), stop)
    else:
        outcome = _secant(on_scalar(function), scalar(start), x1, stop)
    return outcome._replace(x=np.reshape(outcome.x, start.shape)[()])


def roots_from(function: Function, derivatives: Sequence[Function], x0: Any, stop: Stop) -> Any:
    """The same for each element."""
    start = _start(function, x0) * np.float64(1)
    if derivatives:
        return _newton_for_each([function, *derivatives], start, stop)
    return _secant_for_each(function, start, stop)


def _newton(functions: Sequence[Function], x0: Any, stop: Stop) -> Outcome:
    def advance(last: _State) -> tuple[Any, Any, Any]:
        x = last.position[0]
        value, slope, *curvature = (f(x) for f in functions)
        step = value / slope
        if curvature:
            bend = step * curvature[0] / slope / 2
            step = choose(np.abs(bend) < 1, step / (1 - bend), step)
        is_exact, is_flat = value == 0, slope == 0
        has_converged = is_exact | (~is_flat & stop.is_close(x - step, x))
        return (choose(is_exact | is_flat, x, x - step), is_exact), has_converged, has_converged | is_flat

    (x, is_exact), has_converged, is_over, count = _iterate(advance, (x0, np.False_), (), stop.maxiter)
    require(has_converged | ~is_over, _FLAT, Unconverged)
    steps = count - is_exact
    return Outcome(x, has_converged, steps, steps * len(functions) + is_exact)


def _secant(function: Function, x0: Any, x1: Any, stop: Stop) -> Outcome:
    def advance(last: _State) -> tuple[Any, Any, Any]:
        old, new = last.position
        small, large = choose(np.abs(new.value) > np.abs(old.value), (old, new), (new, old))
        ratio, is_flat = small.value / large.value, new.value == old.value
        x = choose(is_flat, new.x, (small.x - ratio * large.x) / (1 - ratio))
        has_converged = ~is_flat & stop.is_close(x, new.x)
        return (new, Point(x, function(x))), has_converged, has_converged | is_flat

    if x1 is None:
        x1 = x0 * (1 + 1e-4)
        x1 = choose(x1 >= 0, x1 + 1e-4, x1 - 1e-4)
    require(x1 != x0, "x1 and x0 must be different.")
    first, second = (Point(x, function(x)) for x in (x0, x1 + np.zeros_like(x0)))
    start = choose(np.abs(second.value) < np.abs(first.value), (second, first), (first, second))
    (_, point), has_converged, is_over, count = _iterate(advance, start, (), stop.maxiter)
    require(has_converged | ~is_over, _FLAT, Unconverged)
    return Outcome(point.x, has_converged, count, count + 2 - has_converged)


def _newton_for_each(functions: Sequence[Function], x0: Any, stop: Stop) -> Any:
    def advance(last: _State) -> tuple[Any, Any, Any]:
        value, slope, *curvature = (f(last.position) for f in functions)
        step = value / slope
        if curvature:
            step = step / (1 - 0.5 * step * curvature[0] / slope)
        moves = slope != 0
        has_converged = np.where(moves, ~(np.abs(step) >= stop.tol), last.has_converged) | np.all(value == 0)
        return np.where(moves, last.position - step, last.position), has_converged, np.all(has_converged | ~moves)

    return _position(_iterate(advance, x0, x0.shape, stop.maxiter))


def _secant_for_each(function: Function, x0: Any, stop: Stop) -> Any:
    def advance(last: _State) -> tuple[Any, Any, Any]:
        old, new, has_always_moved = last.position
        moves = new.value != old.value
        step = new.value * (new.x - old.x) / (new.value - old.value)
        x = np.where(moves, new.x - step, np.where(has_always_moved | ~np.any(moves), (new.x + old.x) / 2, old.x))
        has_converged = np.where(moves, ~(np.abs(step) >= stop.tol), last.has_converged)
        return (new, Point(x, function(x)), has_always_moved & moves), has_converged, np.all(has_converged | ~moves)

    offset = np.finfo(float).eps ** 0.33
    x1 = x0 * (1 + offset) + np.where(x0 >= 0, offset, -offset)
    start = Point(x0, function(x0)), Point(x1, function(x1)), np.ones(x0.shape, bool)
    return _position(_iterate(advance, start, x0.shape, stop.maxiter))[1].x


def fixed_point(function: Function, x0: Any, xtol: Any, maxiter: Any, *, is_accelerated: bool) -> Any:
    def advance(last: _State) -> tuple[Any, Any, Any]:
        old = last.position
        new = function(old)
        if is_accelerated:  # by Aitken's extrapolation
            after = function(new)
            bend = after - 2.0 * new + old
            new = choose(bend != 0, old - np.square(new - old) / bend, after)
        has_converged = np.all(np.abs(np.where(old != 0, (new - old) / old, new)) < xtol)
        return new, has_converged, has_converged

    require(np.all(np.isfinite(x0)), "x0 must not contain infs or NaNs.")
    return _position(_iterate(advance, _start(function, x0), (), maxiter))


def _position(end: _State) -> Any:
    require(np.all(end.has_converged), "the solver has failed to converge.", Unconverged)
    return end.position
