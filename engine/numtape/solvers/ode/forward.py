"""One run from the start to the end, and what it keeps on the way. Nothing here has derivatives."""

from typing import Any, NamedTuple

import numpy as np

from numtape.array import compute
from numtape.errors import UnsupportedError
from numtape.ops.require import Require
from numtape.solvers.loops import Table, blank, repeat_while, when
from numtape.solvers.ode.crossings import Place
from numtape.solvers.ode.events import Approach, Event, located
from numtape.solvers.ode.stepping import Piece, Point, Stepper, System

_WRITES = Require(
    UnsupportedError,
    "numtape does not support a rate that changes the state by writing into it, which solves no one equation. "
    "Write into a copy.",
)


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


class Crossings(NamedTuple):
    """Those of one event."""

    samples: Samples
    approaches: Table

    @staticmethod
    def room_for(rows: int, t: Any, y: Any) -> "Crossings":
        return Crossings(Samples.room_for(rows, len(y)), Table.like(Approach(Place(t, y), np.False_, np.False_), rows))


class Plan(NamedTuple):
    events: tuple[Event, ...] = ()
    #: For the crossings of each event, and for the mesh.
    room: int = 0
    keeps_mesh: bool = False
    #: Whether the run is over once it has passed all the times, whatever its end.
    ends_with_times: bool = False
    #: If the rate writes into its argument, what it leaves there.
    written: Any = None


class Run(NamedTuple):
    point: Point
    #: At the times that were asked for. The rows past those that were `sampled` are NaN.
    states: Any
    sampled: Any
    #: The ends of the steps.
    mesh: Samples | None
    #: For each event, its crossings and the latest value of its function.
    crossings: list[Crossings]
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
        if plan.written is not None:
            is_kept = np.abs(plan.written(point.t, point.y) - point.y) <= 10 * stepper.system.scale(point.y, point.y)
            point = point._replace(y=compute(_WRITES, is_kept | has_failed, point.y))
        levels = [event.function(point.t, point.y) for event in events]
        crossings: list[Crossings] = []
        stop: Any = np.float64(np.inf)
        for event, found, before, after in zip(events, run.crossings, run.levels, levels, strict=True):
            is_met = event.is_between(before, after) & ~has_failed
            found, t = _with_crossing(event, before, piece, stepper.system, is_met, found)
            crossings.append(found)
            stop = np.minimum(stop, np.where(found.samples.number >= event.limit, t, np.inf))
        reached = np.where(has_failed, piece.t, np.minimum(point.t, stop))
        y = np.where(stop < np.inf, piece.at(stop), point.y) if events else point.y
        states, sampled = (
            _sampled(piece, point, times, wanted * ~has_failed, reached, run) if len(times) else (run.states, 0)
        )
        mesh = run.mesh and run.mesh.appended(reached, y)
        point = point._replace(t=reached, has_failed=has_failed)
        return Run(point, states, sampled, mesh, crossings, levels, stop < np.inf)

    def is_unfinished(run: Run) -> Any:
        goes_on = run.sampled < wanted if plan.ends_with_times else True
        # An empty span has a step too, for the times that lie in it.
        return ((run.point.t < end) | (run.point.steps == 0)) & goes_on & ~(run.point.has_failed | run.is_stopped)

    mesh = Samples.room_for(plan.room, len(y)).appended(start, y) if plan.keeps_mesh else None
    crossings = [Crossings.room_for(int(min(event.limit, plan.room)), start, y) for event in events]
    levels = [event.function(start, y) for event in events]
    states = np.full((len(times), len(y)), np.nan)
    first = Run(stepper.start(start, y, end), states, 0, mesh, crossings, levels, np.False_)
    run = repeat_while(is_unfinished, advanced, first)
    return run._replace(
        mesh=run.mesh and run.mesh._replace(number=run.mesh.number - run.point.has_failed),
        crossings=[_up_to(run.point.t, found) for found in run.crossings],
    )


def _sampled(piece: Piece, point: Point, times: Any, wanted: Any, reached: Any, run: Run) -> tuple[Any, Any]:
    def written(state: tuple[Any, Any]) -> tuple[Any, Any]:
        states, count = state
        y = piece.at(times[count])
        # The rate at the time of a crossing is that of its far side, and so must be the tangent.
        states[count] = (
            np.where(piece.crossing.is_found & (times[count] >= point.t), point.y, y) if piece.crossing else y
        )
        return states, count + 1

    def is_due(state: tuple[Any, Any]) -> Any:
        return (state[1] < wanted) & (times[np.minimum(state[1], len(times) - 1)] <= reached)

    return repeat_while(is_due, written, (run.states, run.sampled))


def _with_crossing(
    event: Event, before: Any, piece: Piece, system: System, is_met: Any, found: Crossings
) -> tuple[Crossings, Any]:
    """And its time, which is infinite if this step has none."""

    def added(state: tuple[Crossings, Any]) -> tuple[Crossings, Any]:
        (samples, approaches), (root, approach) = state[0], located(event.function, before, piece, system)
        samples = samples.appended(*root)
        return Crossings(samples, approaches.put(samples.held - 1, approach)), root.t

    return when(is_met, added, (found, np.float64(np.inf)))


def _up_to(end: Any, found: Crossings) -> Crossings:
    """The last crossing may lie in the last step, but after the event that has ended that."""
    samples = found.samples
    is_late = (samples.number > 0) & (samples.times[samples.held - 1] > end)
    return found._replace(samples=samples._replace(number=samples.number - is_late))
