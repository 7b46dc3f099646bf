"""A whole solution, with derivatives by everything: the run, and then a rule on each part of its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numtape.invocation.closures import ClosedFunction, convert_closure
from numtape.invocation.custom.own_rules import nan_slope_unless, perturbation
from numtape.solvers.loops import repeat_for
from numtape.solvers.ode.crossings import Place
from numtape.solvers.ode.drift import moved
from numtape.solvers.ode.events import Event, with_derivatives
from numtape.solvers.ode.fields import Field
from numtape.solvers.ode.flow import Schedule
from numtape.solvers.ode.forward import Crossings, Plan, Samples, integrate
from numtape.solvers.ode.stepped import Stepped
from numtape.solvers.ode.stepping import Control, Method, Work
from numtape.transforms.differentiate import stop_gradient
from numtape.transforms.vmap import vmap


class Data(NamedTuple):
    """The numbers of a problem, in the user's time, which may run backward."""

    start: Any
    end: Any
    times: Any
    y: Any
    parameters: list[Any]
    control: Control
    most_steps: Any = np.inf


class Solution(NamedTuple):
    samples: Samples
    crossings: list[Samples]
    #: As SciPy's: -1 after a failure, 1 after an event has ended the run, and otherwise 0.
    status: Any
    work: Work


@dataclass(frozen=True)
class Problem:
    """All that its compiled code depends on, beside the types of its `Data`. The functions share their parameters."""

    rate: ClosedFunction
    method: Method
    plan: Plan
    #: Whether the start, the end and the times may have derivatives.
    moving: tuple[bool, bool, bool]

    def __call__(self, data: Data) -> Solution:
        direction = np.where(data.end < data.start, -1.0, 1.0)[()]
        start, end, times = (direction * x for x in data[:3])
        forward = data._replace(start=start, end=end, times=times, parameters=[direction, *data.parameters])
        solved = _Solved(self, forward)
        run = solved.run

        def finished(samples: Samples) -> Samples:
            t, y = (nan_slope_unless(~run.point.has_failed, x) for x in (direction * samples.times, samples.states))
            return Samples(t, y, samples.number)

        samples = solved.at_times() if run.mesh is None else solved.on_mesh(run.mesh)
        status = np.where(run.point.has_failed, -1, run.is_stopped)[()]
        return Solution(finished(samples), list(map(finished, solved.at_events())), status, run.point.work)


class _Solved:
    """A problem whose time runs forward, and whose first parameter is the direction of the user's."""

    def __init__(self, problem: Problem, data: Data) -> None:
        self._data, self._moving, plan, rate = data, problem.moving, problem.plan, _directed(problem.rate)
        start, end, times, y, constants, control, most_steps = stop_gradient(data)
        field, _ = convert_closure("a rate", lambda t, y, *rest: [rest[0] * rate(t, y, *rest)], start, y, *constants)
        self._flow, self._field = Stepped(base=field, method=problem.method), field.first

        def bound(function: ClosedFunction) -> Callable[[Any, Any], Any]:
            return lambda t, y: _directed(function)(t, y, *constants)

        events = tuple(event._replace(function=bound(event.function)) for event in plan.events)
        stepper = self._flow.stepper(control._replace(span=end - start), [y, *constants])
        own_plan = plan._replace(events=events, written=plan.written and bound(plan.written))
        run = self.run = integrate(stepper, start, y, end, times, len(times), own_plan, most_steps)
        self._events = list(zip(plan.events, run.crossings, strict=True))

        y = data.y
        if self._moving[0]:
            y = moved(self._field, data.start, -perturbation(data.start), y, *data.parameters)
        self._inputs = [nan_slope_unless(~run.point.has_failed, x) for x in (y, *data.parameters)]
        self._start, self._control = start, self._for_derivatives(control, run.point.t - start)

    def _for_derivatives(self, control: Control, span: Any) -> Control:
        """If the run has ended at a jump of the rate, their own solutions meet that a little sooner or later."""
        last_jump: Any = np.inf
        for event, (samples, approaches) in self._events:
            is_at_jump = (samples.number >= event.limit) & approaches.get(samples.held - 1).rate_jumps
            margin = span * np.minimum(1000 * np.max(control.rtol), 0.01)
            last_jump = np.where(is_at_jump, self.run.point.t - margin, last_jump)
        return control._replace(span=span, last_jump=last_jump)

    def _with_derivatives(self, samples: Samples) -> Samples:
        """At fixed times."""
        schedule = Schedule(self._start, samples.times, samples.held, self._control)
        return samples._replace(states=self._flow.with_derivatives(samples.states, schedule, self._inputs))

    def _moved(self, t: Any, shift: Any, y: Any) -> Any:
        return moved(self._field, stop_gradient(t), shift, y, *self._data.parameters)

    def at_times(self) -> Samples:
        times = self._data.times
        _, states, number = self._with_derivatives(Samples(times, self.run.states, self.run.sampled))
        if self._moving[2] and len(times):
            states = vmap(lambda t, y: self._moved(t, perturbation(t), y))(times, states)
        return Samples(times, states, number)

    def on_mesh(self, mesh: Samples) -> Samples:
        samples, row = self._with_derivatives(mesh), mesh.held - 1
        if self._moving[1]:
            shift = np.where(self.run.is_stopped, 0.0, perturbation(self._data.end))[()]
            samples.states[row] = self._moved(samples.times[row], shift, samples.states[row])
            samples.times[row] += shift
        for event, found in self._events:
            if event.limit < np.inf:
                has_ended = found.samples.number >= event.limit
                samples = self._crossing(event, found, samples, has_ended * 1, row, found.samples.held - 1)
        samples.times[0], samples.states[0] = self._data.start, self._data.y
        return samples

    def at_events(self) -> list[Samples]:
        return [
            self._crossing(event, found, self._with_derivatives(found.samples), found.samples.held)
            for event, found in self._events
        ]

    def _crossing(
        self, event: Event, found: Crossings, samples: Samples, count: Any, first_row: Any = 0, first_crossing: Any = 0
    ) -> Samples:
        """So many rows are crossings of this event, and so have times that move."""

        def step(number: Any, rows: tuple[Any, Any]) -> tuple[Any, Any]:
            (times, states), row = rows, first_row + number
            root, approach = (
                Place(samples.times[row], samples.states[row]),
                found.approaches.get(first_crossing + number),
            )
            is_last = self.run.is_stopped & (root.t == self.run.point.t)
            times[row], states[row] = with_derivatives(
                self._field, _directed(event.function), root, approach, self._data.parameters, is_last
            )
            return times, states

        times, states = repeat_for(np.clip(count, 0, len(samples.times)), step, samples[:2])
        return Samples(times, states, samples.number)


def _directed(function: ClosedFunction) -> Field:
    return lambda t, y, direction, *parameters: function.first(direction * t, y, *parameters)
