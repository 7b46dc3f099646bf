"""One run from the start to the end, and what it keeps on the way. Nothing here has derivatives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.solvers.loops import blank, repeat_while, when
from numtape.solvers.ode.crossings import bisected
from numtape.solvers.ode.stepping import Piece, Point, Stepper


class Samples(NamedTuple):
    """Room for states at rising times. Their number may pass the room, and then the last row is not to be used."""

    times: Any
    states: Any
    number: Any = 0

    @staticmethod
    def room_for(rows: int, size: int) -> "Samples":
        return Samples(blank(rows), blank(rows, size))

    @property
    def held(self) -> Any:
        return np.minimum(self.number, len(self.times))

    def appended(self, t: Any, y: Any) -> "Samples":
        row = np.minimum(self.number, len(self.times) - 1)
        self.times[row], self.states[row] = t, y
        return self._replace(number=self.number + 1)


class Event(NamedTuple):
    function: Any
    #: The sign of the crossings that count, or 0 for both.
    direction: float
    #: How many of them end the run.
    limit: float

    def bound_to(self, parameters: Sequence[Any]) -> "Event":
        return self._replace(function=lambda t, y: self.function(t, y, *parameters))


class Plan(NamedTuple):
    events: tuple[Event, ...] = ()
    #: For the crossings of each event, and for the mesh.
    room: int = 0
    keeps_mesh: bool = False
    #: Whether the run is over once it has passed all the times, whatever its end.
    ends_with_times: bool = False


class Run(NamedTuple):
    point: Point
    #: At the times that were asked for. The rows past those that were `sampled` are NaN.
    states: Any
    sampled: Any
    #: The ends of the steps.
    mesh: Samples | None
    #: For each event, its crossings and the latest value of its function.
    crossings: list[Samples]
    levels: list[Any]
    #: Whether one has ended the run.
    is_stopped: Any


def integrate(
    stepper: Stepper, start: Any, y: Any, end: Any, times: Any, wanted: Any, plan: Plan, most_steps: Any = np.inf
) -> Run:
    """The first `wanted` of the times rise. Those before the start get the first step's polynomial."""
    events = plan.events

    def advanced(run: Run) -> Run:
        point, piece = stepper.step(run.point, end)
        has_failed = point.has_failed | (point.steps > most_steps)
        levels = [event.function(point.t, point.y) for event in events]
        crossings: list[Samples] = []
        stop: Any = np.float64(np.inf)
        for event, found, before, after in zip(events, run.crossings, run.levels, levels, strict=True):
            found, t = _with_crossing(event, piece, before, _crosses(event, before, after) & ~has_failed, found)
            crossings.append(found)
            stop = np.minimum(stop, np.where(found.number >= event.limit, t, np.inf))
        reached = np.where(has_failed, piece.t, np.minimum(point.t, stop))
        y = np.where(stop < np.inf, piece.at(stop), point.y) if events else point.y
        states, sampled = _sampled(piece, times, wanted * ~has_failed, reached, run) if len(times) else (run.states, 0)
        mesh = run.mesh and run.mesh.appended(reached, y)
        point = point._replace(t=reached, has_failed=has_failed)
        return Run(point, states, sampled, mesh, crossings, levels, stop < np.inf)

    def is_unfinished(run: Run) -> Any:
        goes_on = run.sampled < wanted if plan.ends_with_times else True
        # An empty span has a step too, for the times that lie in it.
        return ((run.point.t < end) | (run.point.steps == 0)) & goes_on & ~(run.point.has_failed | run.is_stopped)

    mesh = Samples.room_for(plan.room, len(y)).appended(start, y) if plan.keeps_mesh else None
    crossings = [Samples.room_for(int(min(event.limit, plan.room)), len(y)) for event in events]
    levels = [event.function(start, y) for event in events]
    states = np.full((len(times), len(y)), np.nan)
    first = Run(stepper.start(start, y, end), states, 0, mesh, crossings, levels, np.False_)
    run = repeat_while(is_unfinished, advanced, first)
    return run._replace(
        mesh=run.mesh and run.mesh._replace(number=run.mesh.number - run.point.has_failed),
        crossings=[found._replace(number=found.number - _is_late(found, run.point.t)) for found in run.crossings],
    )


def _sampled(piece: Piece, times: Any, wanted: Any, reached: Any, run: Run) -> tuple[Any, Any]:
    def written(state: tuple[Any, Any]) -> tuple[Any, Any]:
        states, count = state
        states[count] = piece.at(times[count])
        return states, count + 1

    def is_due(state: tuple[Any, Any]) -> Any:
        return (state[1] < wanted) & (times[np.minimum(state[1], len(times) - 1)] <= reached)

    return repeat_while(is_due, written, (run.states, run.sampled))


def _crosses(event: Event, before: Any, after: Any) -> Any:
    rises, falls = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
    return rises if event.direction > 0 else falls if event.direction < 0 else rises | falls


def _with_crossing(event: Event, piece: Piece, before: Any, is_met: Any, found: Samples) -> tuple[Samples, Any]:
    """And its time, which is infinite if this step has none."""

    def located(state: tuple[Samples, Any]) -> tuple[Samples, Any]:
        def is_in_first(low: Any, middle: Any, high: Any) -> Any:
            return ~(np.sign(before) * event.function(piece.t + middle * piece.h, piece.at_fraction(middle)) > 0)

        fraction = np.where(before == 0, 0.0, bisected(is_in_first)[1])
        t = piece.t + fraction * piece.h
        return state[0].appended(t, piece.at_fraction(fraction)), t

    return when(is_met, located, (found, np.float64(np.inf)))


def _is_late(found: Samples, end: Any) -> Any:
    """Whether its last crossing lies in the last step, but after the event that has ended that."""
    return (found.number > 0) & (found.times[found.held - 1] > end)
