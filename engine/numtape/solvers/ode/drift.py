"""Derivatives by a time: those of a solution over an interval whose length is zero, but moves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.invocation.custom.own_rules import Derivatives, perturbation, push_forward, with_rules
from numtape.solvers.ode.fields import Adjoints, Field, with_tangents
from numtape.transforms.differentiate import stop_gradient


def moved(field: Field, t: Any, shift: Any, y: Any, *parameters: Any) -> Any:
    """The state at `t + shift`, given that at `t`. The shift is zero, and has derivatives."""
    return _drift(lambda x, *rest: _with_time(field, x, *rest), shift, np.append(y, t), *parameters)[:-1]


def at_event(field: Field, event: Field, t: Any, y: Any, *parameters: Any) -> tuple[Any, Any]:
    """The time and the state, with the derivatives that keep the event's function at zero.

    With that function as the independent variable, this is again a given interval. The device is Hénon's.
    """

    def level(x: Any, *parameters: Any) -> Any:
        return event(x[-1], x[:-1], *parameters)

    def by_level(x: Any, *parameters: Any) -> Any:
        slope = _with_time(field, x, *parameters)
        return slope / push_forward(level, [x, *parameters], [slope])[1]

    start = np.append(y, stop_gradient(t))
    x = _drift(by_level, -perturbation(level(start, *parameters)), start, *parameters)
    return x[-1], x[:-1]


def _with_time(field: Field, x: Any, *parameters: Any) -> Any:
    return np.append(field(x[-1], x[:-1], *parameters), 1.0)


def _drift(rate: Any, length: Any, *inputs: Any) -> Any:
    """`rate(x, *parameters)` is autonomous. Over no length a solution can be run backward, as its adjoint needs."""

    def field(t: Any, x: Any, *parameters: Any) -> Any:
        return rate(x, *parameters)

    def forward(x: Any, operands: Sequence[Any], tangents: Derivatives) -> Any:
        length, *inputs = operands
        tangent, extended = with_tangents(field, inputs, tangents[1:])
        carried = _drift(lambda *values: tangent(0.0, *values), length, *extended)[len(x) :]
        return carried if tangents[0] is None else carried + rate(x, *inputs[1:]) * tangents[0]

    def reverse(x: Any, operands: Sequence[Any], cotangent: Any, wanted: Sequence[bool]) -> Derivatives:
        length, _, *parameters = operands
        adjoints, size = Adjoints(operands[1:], wanted[1:]), len(x)

        def back(both: Any, *parameters: Any) -> Any:
            x, adjoint = both[:size], both[size : 2 * size]
            return np.concatenate([-rate(x, *parameters), adjoints.rate(field, 0.0, x, parameters, adjoint)])

        found = _drift(back, length, np.concatenate([x, adjoints.start(cotangent)]), *parameters)[size:]
        return [np.sum(cotangent * rate(x, *parameters)), *adjoints.unpack(found)]

    return with_rules("solve_ivp", inputs[0], [length, *inputs], forward, reverse)
