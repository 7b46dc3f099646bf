"""The flow of a differential equation, whose derivatives a one-step method finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numtape.solvers.ode.backward import AdjointEquation, Sources, solve_adjoint
from numtape.solvers.ode.crossings import Discontinuities
from numtape.solvers.ode.fields import Adjoints
from numtape.solvers.ode.flow import Flow, Schedule
from numtape.solvers.ode.forward import Plan, integrate
from numtape.solvers.ode.stepping import Control, Method, Stepper, System

_MANY_OPS = 64


@dataclass(frozen=True, kw_only=True)
class Stepped(Flow):
    method: Method

    def stepper(self, control: Control, inputs: Sequence[Any], jumps: Discontinuities | None = None) -> Stepper:
        y, *parameters = inputs
        is_long = sum(1 for _ in self.base.graph.walk()) * 3 ** len(self.layers) > _MANY_OPS
        return Stepper(self.method, System(lambda t, y: self.field(t, y, *parameters), len(y), control, is_long, jumps))

    def _states(self, schedule: Schedule, inputs: Sequence[Any]) -> Any:
        start, times, number, control = schedule
        stepper = self.stepper(control, inputs, self._discontinuities(inputs))
        return integrate(stepper, start, inputs[0], schedule.end, times, number, Plan()).states

    def _adjoints(
        self, schedule: Schedule, inputs: Sequence[Any], cotangents: Any, adjoints: Adjoints, control: Control
    ) -> Any:
        def rate(t: Any, y: Any, adjoint: Any) -> Any:
            return adjoints.rate(self.field, t, y, inputs[1:], adjoint)

        stepper = self.stepper(schedule.control, inputs, self._discontinuities(inputs, adjoints))
        equation = AdjointEquation(rate, adjoints, Sources(schedule.times, cotangents, schedule.number), control)
        return solve_adjoint(stepper, schedule.start, inputs[0], schedule.end, equation)
