"""A whole solution, with derivatives by everything: the run, and then a rule on each part of its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numtape.invocation.closures import ClosedFunction, convert_closure
from numtape.invocation.custom.own_rules import nan_slope_unless, perturbation
from numtape.solvers.loops import repeat_for
from numtape.solvers.ode.drift import at_event, moved
from numtape.solvers.ode.fields import Field
from numtape.solvers.ode.flow import Schedule
from numtape.solvers.ode.forward import Plan, Samples, integrate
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
        parameters = [direction, *data.parameters]
        first, last, fixed, y, control, constants = stop_gradient((start, end, times, data.y, data.control, parameters))

        field, _ = convert_closure("a rate", lambda *operands: [self._field(*operands)], first, y, *constants)
        control = control._replace(span=last - first)
        flow = Stepped(base=field, method=self.method)
        events = [event._replace(function=_directed(event.function)) for event in self.plan.events]
        plan = self.plan._replace(events=tuple(event.bound_to(constants) for event in events))
        run = integrate(
            flow.stepper(control, [y, *constants]), first, y, last, fixed, len(fixed), plan, data.most_steps
        )

        y = moved(self._field, start, -perturbation(start), data.y, *parameters) if self.moving[0] else data.y

        def with_derivatives(samples: Samples) -> Samples:
            schedule = Schedule(first, samples.times, samples.held, control)
            return samples._replace(states=flow.with_derivatives(samples.states, schedule, [y, *parameters]))

        crossings = [
            self._at_events(event.function, with_derivatives(found), 0, found.held, parameters)
            for event, found in zip(events, run.crossings, strict=True)
        ]
        if run.mesh is None:
            samples = self._at_times(with_derivatives(Samples(fixed, run.states, run.sampled)), times, parameters)
        else:
            samples = with_derivatives(run.mesh)
            row = samples.held - 1
            if self.moving[1]:
                shift = np.where(run.is_stopped, 0.0, perturbation(end))[()]
                samples.states[row] = moved(self._field, samples.times[row], shift, samples.states[row], *parameters)
                samples.times[row] += shift
            for event, found in zip(events, run.crossings, strict=True):
                if event.limit < np.inf:
                    samples = self._at_events(event.function, samples, row, found.number >= event.limit, parameters)
            samples.times[0], samples.states[0] = start, data.y

        def finished(samples: Samples) -> Samples:
            is_right = ~run.point.has_failed
            times, states = (nan_slope_unless(is_right, x) for x in (direction * samples.times, samples.states))
            return Samples(times, states, samples.number)

        status = np.where(run.point.has_failed, -1, run.is_stopped)[()]
        return Solution(finished(samples), list(map(finished, crossings)), status, run.point.work)

    def _field(self, t: Any, y: Any, direction: Any, *parameters: Any) -> Any:
        return direction * self.rate.first(direction * t, y, *parameters)

    def _at_times(self, samples: Samples, times: Any, parameters: Sequence[Any]) -> Samples:
        if not (self.moving[2] and len(times)):
            return samples._replace(times=times)
        each = vmap(lambda t, y: moved(self._field, stop_gradient(t), perturbation(t), y, *parameters))
        return Samples(times, each(times, samples.states), samples.number)

    def _at_events(self, event: Field, samples: Samples, first: Any, count: Any, parameters: Sequence[Any]) -> Samples:
        """These rows are crossings, whose times move."""

        def crossing(number: Any, rows: tuple[Any, Any]) -> tuple[Any, Any]:
            (times, states), row = rows, first + number
            times[row], states[row] = at_event(self._field, event, samples.times[row], samples.states[row], *parameters)
            return times, states

        times, states = repeat_for(np.clip(count * 1, 0, len(samples.times)), crossing, samples[:2])
        return Samples(times, states, samples.number)


def _directed(function: ClosedFunction) -> Field:
    return lambda t, y, direction, *parameters: function.first(direction * t, y, *parameters)
