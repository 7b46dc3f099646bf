"""The derivatives of the states at given times, by the first state and the parameters.

Forward, the state is solved for together with its tangent. In reverse, the adjoint equation is solved. The
derivatives of either are one of the two again, for the state with a tangent, and so there is every order.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from numtape.invocation.custom.own_rules import Derivatives, spread, with_rules
from numtape.solvers.loops import sealed
from numtape.solvers.ode.backward import Jumps, solve_adjoint
from numtape.solvers.ode.fields import Adjoints, Field, with_tangents
from numtape.solvers.ode.forward import Plan, integrate
from numtape.solvers.ode.stepping import EPSILON, Control, Method, Stepper, System
from numtape.tracing.containers import flatten
from numtape.transforms.differentiate import stop_gradient

_TINY = float(np.finfo(float).tiny)


class Schedule(NamedTuple):
    """All of a problem that has no derivative. Only the first `number` of the rising times mean anything."""

    start: Any
    times: Any
    number: Any
    control: Control


@dataclass(frozen=True)
class Flow:
    field: Field
    method: Method

    def stepper(self, control: Control, y: Any, *parameters: Any) -> Stepper:
        return Stepper(self.method, System(lambda t, y: self.field(t, y, *parameters), len(y), control))

    def solve(self, schedule: Schedule, inputs: Sequence[Any]) -> Any:
        """A row for each time."""
        start, times, count, control = schedule
        end, stepper = np.maximum(times[np.maximum(count - 1, 0)], start), self.stepper(control, *inputs)
        states = sealed(lambda: integrate(stepper, start, inputs[0], end, times, count, Plan()).states)
        return self.with_derivatives(states, schedule, inputs)

    def with_derivatives(self, states: Any, schedule: Schedule, inputs: Sequence[Any]) -> Any:
        return _with_rules(states, schedule, inputs, self._push_forward, self._pull_back)

    def _extended(
        self, schedule: Schedule, inputs: Sequence[Any], tangents: Derivatives
    ) -> tuple["Flow", Schedule, list[Any]]:
        """The problem for the state and its tangent."""
        field, extended = with_tangents(self.field, inputs, tangents)
        pairs = stop_gradient([pair for pair in zip(inputs, tangents, strict=True) if pair[1] is not None])
        size = functools.reduce(np.maximum, (np.max(np.abs(d) / _unit(x), initial=0) for x, d in pairs))
        control = schedule.control
        atol = _least(control.atol, stop_gradient(inputs[0])) * size + _TINY
        control = _joined(control, [(control.rtol, np.broadcast_to(control.atol, atol.shape)), (control.rtol, atol)])
        return replace(self, field=field), schedule._replace(control=control), extended

    def _push_forward(self, schedule: Schedule, inputs: Sequence[Any], tangents: Derivatives) -> Any:
        flow, schedule, extended = self._extended(schedule, inputs, tangents)
        return flow.solve(schedule, extended)[:, len(inputs[0]) :]

    def _pull_back(
        self, schedule: Schedule, inputs: Sequence[Any], cotangents: Any, wanted: Sequence[bool]
    ) -> Derivatives:
        adjoints = Adjoints(inputs, wanted)

        def curved(schedule: Schedule, operands: Sequence[Any], tangents: Derivatives, which: Sequence[bool]) -> Any:
            """The change in these adjoints, when the cotangents and the inputs change by the tangents."""
            (cotangents, *inputs), (change, *tangents) = operands, tangents
            if all(x is None for x in tangents):
                return self._pull_back(schedule, inputs, change, which)
            flow, schedule, extended = self._extended(schedule, inputs, tangents)
            both = np.hstack([np.zeros_like(cotangents) if change is None else change, cotangents])
            first, *rest = flow._pull_back(schedule, extended, both, [*which, *[False] * (len(extended) - len(inputs))])
            return [first[: len(inputs[0])], *rest[: len(inputs) - 1]]

        def forward(schedule: Schedule, operands: Sequence[Any], tangents: Derivatives) -> Any:
            return adjoints.pack(curved(schedule, operands, tangents, wanted))

        def reverse(schedule: Schedule, operands: Sequence[Any], seed: Any, which: Sequence[bool]) -> Derivatives:
            tangents = adjoints.unpack(seed)  # since second derivatives are symmetric
            by_inputs = curved(schedule, operands, [None, *tangents], which[1:]) if any(which[1:]) else which[1:]
            return [self._push_forward(schedule, operands[1:], tangents) if which[0] else None, *by_inputs]

        vector = sealed(lambda: self._adjoints(schedule, inputs, cotangents, adjoints))
        return adjoints.unpack(_with_rules(vector, schedule, [cotangents, *inputs], forward, reverse))

    def _adjoints(self, schedule: Schedule, inputs: Sequence[Any], cotangents: Any, adjoints: Adjoints) -> Any:
        (start, times, count, control), (y, *parameters) = schedule, inputs
        # What the state's tolerance means for the result, for each unit by which an input changes.
        atol = np.max(np.abs(cotangents[:count]) * _least(control.atol, y), initial=0)
        limits = (
            adjoints.pack([atol / _unit(np.max(np.abs(y)) + 0 * y), *(atol / _unit(x) for x in parameters)]) + _TINY
        )
        parts = [(np.min(control.rtol), x) for x in np.split(limits, [len(y)]) if x.size]
        own = _joined(Control(None, None, max_step=control.max_step), parts)

        def rate(t: Any, y: Any, adjoint: Any) -> Any:
            return adjoints.rate(self.field, t, y, parameters, adjoint)

        return solve_adjoint(self.stepper(control, *inputs), start, y, Jumps(times, cotangents, count), rate, own)


def _unit(x: Any) -> Any:
    """A change in an input that counts as large."""
    return np.maximum(np.abs(x), 1)


def _least(atol: Any, y: Any) -> Any:
    """A derivative may be zero by cancellation, and then has the state's rounding errors."""
    return np.maximum(atol, 10 * EPSILON * np.abs(y))


def _joined(control: Control, parts: Sequence[tuple[Any, Any]]) -> Control:
    """From the two tolerances of each part of a state. The mean over all hides no error in a short part."""
    total = sum(len(atol) for _, atol in parts)
    weighted = [[np.broadcast_to(x, len(part[1])) * np.sqrt(len(part[1]) / total) for x in part] for part in parts]
    rtol, atol = map(np.concatenate, zip(*weighted, strict=True))
    return control._replace(rtol=rtol, atol=atol)


def _with_rules(value: Any, schedule: Schedule, operands: Sequence[Any], forward: Any, reverse: Any) -> Any:
    """The rules take the schedule where others take the result."""
    leaves, structure = flatten(stop_gradient(schedule))
    given, count = [leaf for leaf in leaves if leaf is not None], len(operands)
    is_given = [leaf is not None for leaf in leaves]

    def split(values: Sequence[Any]) -> tuple[Schedule, Sequence[Any]]:
        return structure.build(spread(values[count:], is_given)), values[:count]

    return with_rules(
        "solve_ivp",
        value,
        [*operands, *given],
        lambda _, values, tangents: forward(*split(values), tangents[:count]),
        lambda _, values, seed, wanted: [*reverse(*split(values), seed, wanted[:count]), *[None] * len(given)],
    )
