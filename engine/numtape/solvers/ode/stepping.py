"""Adaptive steps, by any one-step method. The step sizes are those that SciPy chooses."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from numtape.array import as_tensor
from numtape.solvers.loops import repeat_while, when
from numtape.solvers.ode.crossings import Crossing, Discontinuities, Place

EPSILON, TINY = float(np.finfo(float).eps), float(np.finfo(float).tiny)
_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0


class Control(NamedTuple):
    """The tolerances are numbers, or have one element for each of the state's."""

    rtol: Any
    atol: Any
    min_step: Any = 0.0
    max_step: Any = np.inf
    #: None leaves it to `Stepper.start`.
    first_step: Any = None
    #: The length of the whole run.
    span: Any = np.inf
    #: A jump after this time is that of the event which ends the run, and the result is the state before it.
    last_jump: Any = np.inf


class System(NamedTuple):
    """`y' = rate(t, y[:size])`. So the rest of the state, if there is any, is integrals."""

    rate: Callable[[Any, Any], Any]
    size: int
    control: Control
    #: Whether the rate has so many ops that a copy for each stage would take long to compile, and gain little.
    is_long: bool
    #: Those at which a step must end, since a derivative jumps there.
    jumps: Discontinuities | None = None

    def scale(self, y: Any, following: Any) -> Any:
        """The error that each element may have."""
        return self.control.atol + np.maximum(np.abs(y), np.abs(following)) * self.control.rtol


class Work(NamedTuple):
    """As SciPy counts it."""

    nfev: Any = 0
    njev: Any = 0
    nlu: Any = 0

    def plus(self, other: "Work") -> "Work":
        return Work(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


class Attempt(NamedTuple):
    y: Any
    #: What the method needs for its interpolant, and for its next step.
    stages: Any
    #: It is under 1 if the step meets the tolerances.
    error: Any
    work: Work


class Point(NamedTuple):
    """Where a step has ended."""

    t: Any
    y: Any
    stages: Any
    last_step: Any
    next_step: Any
    #: The step has had to be too short. The rest is then not to be used.
    has_failed: Any
    steps: Any
    work: Work


class Method(Protocol):
    #: The power of the step size in the estimated error.
    @property
    def order(self) -> int: ...

    def first_stages(self, system: System, t: Any, y: Any, earlier: Any) -> Any:
        """Those for a point that no step has led to. After a jump it has the `earlier` ones."""

    def attempt(self, system: System, point: Point, h: Any) -> Attempt: ...

    def polynomial(self, stages: Any, h: Any) -> Any:
        """For the change in the state, the coefficients of the fraction of the step to the powers 1, 2, and so on."""


class Piece(NamedTuple):
    """The solution over one step."""

    t: Any
    h: Any
    y: Any
    polynomial: Any
    #: It may end at one, before its full length.
    crossing: Crossing | None = None

    def at_fraction(self, fraction: Any) -> Any:
        change = 0.0
        for coefficient in self.polynomial[::-1]:
            change = (change + coefficient) * fraction
        return self.y + change

    def at(self, t: Any) -> Any:
        return self.at_fraction(np.where(t == self.t, 0.0, (t - self.t) / self.h))


def norm(x: Any) -> Any:
    return np.sqrt(np.sum(x * x) / x.size)


class Stepper(NamedTuple):
    method: Method
    system: System

    def start(self, t: Any, y: Any, end: Any) -> Point:
        h = self.system.control.first_step
        h = self._first_step(t, y, end - t) if h is None else np.float64(1) * h
        return Point(t, y, self.method.first_stages(self.system, t, y, None), h, h, np.False_, 0, Work(nfev=2))

    def restarted(self, point: Point, t: Any, y: Any) -> Point:
        """After a jump."""
        return point._replace(t=t, y=y, stages=self.method.first_stages(self.system, t, y, point.stages))

    def _first_step(self, t: Any, y: Any, span: Any) -> Any:
        """As in Hairer, Nørsett and Wanner's book, from the size of the state and of its first two derivatives."""
        rate, scale = self.system.rate, self.system.scale(y, y)
        slope = rate(t, y)
        size, speed = norm(y / scale), norm(slope / scale)
        trial = np.minimum(np.where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed), span)
        fastest = np.fmax(speed, norm((rate(t + trial, y + trial * slope) - slope) / scale) / trial)
        h = np.where(fastest <= 1e-15, np.maximum(1e-6, trial / 1000), (0.01 / fastest) ** (1 / self.method.order))
        return np.minimum(100 * trial, h)

    def step(self, point: Point, end: Any) -> tuple[Point, Piece]:
        """One step that meets the tolerances, and does not pass the end."""
        control = self.system.control
        shortest = np.maximum(10 * EPSILON * np.abs(point.t) + TINY, control.min_step)

        def attempt(state: tuple[Point, Any, Any]) -> tuple[Point, Any, Any]:
            earlier, _, most_factor = state
            t = np.minimum(point.t + earlier.next_step, end)
            y, stages, error, work = self.method.attempt(self.system, point, h := t - point.t)
            is_accepted = error < 1
            next_step = h * np.minimum(np.fmax(_SAFETY * error ** (-1 / self.method.order), _LEAST_FACTOR), most_factor)
            # A step that the end has cut short says little about the next.
            next_step = np.where(is_accepted & (t == end), np.maximum(next_step, earlier.next_step), next_step)
            has_failed = ~(is_accepted | (next_step >= shortest))
            following = Point(t, y, stages, h, next_step, has_failed, point.steps + 1, earlier.work.plus(work))
            return following, is_accepted, np.float64(1)

        first = point._replace(next_step=np.fmax(np.minimum(point.next_step, control.max_step), shortest))
        state = first, as_tensor(np.False_), np.float64(_MOST_FACTOR)
        following, _, _ = repeat_while(lambda state: ~(state[1] | state[0].has_failed), attempt, state)
        h = following.last_step
        piece = Piece(point.t, h, point.y, self.method.polynomial(following.stages, h))
        if (jumps := self.system.jumps) is None:
            return following, piece
        negligible = np.where(
            following.t > control.last_jump, np.inf, self.system.scale(point.y, following.y) / control.span
        )
        crossing = jumps.first_in_step(point.t, h, piece.at_fraction, piece.polynomial[0], negligible)

        def cut(point: Point) -> Point:
            return self.restarted(point, crossing.after.t, jumps.state_after(crossing, crossing.before.y))

        return when(crossing.is_found, cut, following), piece._replace(crossing=crossing)

    def example_piece(self, point: Point) -> Piece:
        """For its types."""
        place = Place(point.t, point.y)
        crossing = Crossing(place, place, np.int64(0)) if self.system.jumps else None
        return Piece(point.t, point.t, point.y, self.method.polynomial(point.stages, point.t), crossing)

    def run(self, point: Point, end: Any) -> Point:
        return repeat_while(lambda x: (x.t < end) & ~x.has_failed, lambda x: self.step(x, end)[0], point)
