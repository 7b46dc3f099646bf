"""The derivatives of the states at given times, by the first state and the parameters.

Forward, the state is solved for together with its tangent. In reverse, the adjoint equation is solved. The
derivatives of either are one of the two again, for the state with a tangent, and so there is every order.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from numtape.invocation.closures import ClosedFunction
from numtape.invocation.custom.own_rules import Derivatives, with_rules
from numtape.solvers.loops import sealed
from numtape.solvers.ode.crossings import Discontinuities
from numtape.solvers.ode.fields import Adjoints, Tangent, with_tangents
from numtape.solvers.ode.stepping import EPSILON, TINY, Control
from numtape.solvers.ode.switches import Switches
from numtape.tracing.carries import Carry
from numtape.transforms.differentiate import stop_gradient


class Schedule(NamedTuple):
    """All of a problem that has no derivative. Only the first `number` of the rising times mean anything."""

    start: Any
    times: Any
    number: Any
    control: Control

    @property
    def end(self) -> Any:
        return np.maximum(self.times[np.maximum(self.number - 1, 0)], self.start)


@dataclass(frozen=True, kw_only=True)
class Flow:
    """A subclass solves the two equations. What it gives for either is NaN if that fails."""

    #: The user's field.
    base: ClosedFunction
    #: For each tangent that has doubled the state, the parameters that move.
    layers: tuple[tuple[bool, ...], ...] = ()

    def _states(self, schedule: Schedule, inputs: Sequence[Any]) -> Any:
        """A row for each time."""
        raise NotImplementedError

    def _adjoints(
        self, schedule: Schedule, inputs: Sequence[Any], cotangents: Any, adjoints: Adjoints, control: Control
    ) -> Any:
        """Their vector at the start, to the tolerances of this control."""
        raise NotImplementedError

    def field(self, *operands: Any) -> Any:
        return functools.reduce(Tangent, self.layers, self.base.first)(*operands)

    def _discontinuities(self, inputs: Sequence[Any], adjoints: Adjoints | None = None) -> Discontinuities | None:
        """None if none moves. A kink of the field is a jump of its tangent."""
        orders = [*self.layers, adjoints.wanted[1:]] if adjoints else self.layers
        moving = [True, *(any(order[n] for order in orders) for n in range(len(self.base.graph.inputs) - 2))]
        switches = Switches(self.base, has_kinks=len(orders) > 1)
        if not switches.depend_on([False, *moving]):
            return None
        return Discontinuities(self.layers, switches, inputs[1:], moving, adjoints is not None)

    def with_derivatives(self, states: Any, schedule: Schedule, inputs: Sequence[Any]) -> Any:
        return _with_rules(states, schedule, inputs, self._push_forward, self._pull_back)

    def _extended(
        self, schedule: Schedule, inputs: Sequence[Any], tangents: Derivatives
    ) -> tuple[Self, Schedule, list[Any]]:
        """The problem for the state and its tangent."""
        field, extended = with_tangents(self.field, inputs, tangents)
        pairs = [(x, change) for x, change in zip(inputs, tangents, strict=True) if change is not None]
        size = functools.reduce(np.maximum, (np.max(np.abs(change) / _unit(x), initial=0) for x, change in pairs))
        rtol, atol, *_ = control = schedule.control
        own = _attainable(atol, inputs[0]) * size + TINY
        control = stop_gradient(_joined(control, [(rtol, np.broadcast_to(atol, own.shape)), (rtol, own)]))
        return replace(self, layers=(*self.layers, field.moving)), schedule._replace(control=control), extended

    def _push_forward(self, schedule: Schedule, inputs: Sequence[Any], tangents: Derivatives) -> Any:
        flow, schedule, extended = self._extended(schedule, inputs, tangents)
        states = sealed(lambda: flow._states(schedule, extended))
        return flow.with_derivatives(states, schedule, extended)[:, len(inputs[0]) :]

    def _pull_back(
        self, schedule: Schedule, inputs: Sequence[Any], cotangents: Any, wanted: Sequence[bool]
    ) -> Derivatives:
        adjoints = Adjoints(inputs, wanted)

        def forward(schedule: Schedule, operands: Sequence[Any], tangents: Derivatives) -> Any:
            return adjoints.pack(self._change_in_adjoints(schedule, operands, tangents, adjoints.wanted))

        def reverse(schedule: Schedule, operands: Sequence[Any], seed: Any, which: Sequence[bool]) -> Derivatives:
            tangents = adjoints.unpack(seed)  # since second derivatives are symmetric
            by_cotangents = self._push_forward(schedule, operands[1:], tangents) if which[0] else None
            if not any(which[1:]):
                return [by_cotangents, *[None] * len(inputs)]
            return [by_cotangents, *self._change_in_adjoints(schedule, operands, [None, *tangents], which[1:])]

        def solve() -> Any:
            control = _for_adjoints(schedule, inputs, cotangents, adjoints)
            return self._adjoints(schedule, inputs, cotangents, adjoints, control)

        return adjoints.unpack(_with_rules(sealed(solve), schedule, [cotangents, *inputs], forward, reverse))

    def _change_in_adjoints(
        self, schedule: Schedule, operands: Sequence[Any], tangents: Derivatives, wanted: Sequence[bool]
    ) -> Derivatives:
        """The operands are the cotangents and the inputs."""
        (cotangents, *inputs), (change, *tangents) = operands, tangents
        if all(x is None for x in tangents):
            return self._pull_back(schedule, inputs, change, wanted)
        flow, schedule, extended = self._extended(schedule, inputs, tangents)
        both = np.hstack([np.zeros_like(cotangents) if change is None else change, cotangents])
        first, *rest = flow._pull_back(schedule, extended, both, [*wanted, *[False] * (len(extended) - len(inputs))])
        return [first[: len(inputs[0])], *rest[: len(inputs) - 1]]  # type: ignore[index]


def _for_adjoints(schedule: Schedule, inputs: Sequence[Any], cotangents: Any, adjoints: Adjoints) -> Control:
    """An adjoint may be off by what the state's tolerance means for the result, for each unit of its input."""
    (y, *parameters), control = inputs, schedule.control
    atol = np.max(np.abs(cotangents[: schedule.number]) * _attainable(control.atol, y), initial=0)
    units = [np.full_like(y, np.max(_unit(y))), *map(_unit, parameters)]
    parts = np.split(atol / adjoints.pack(units) + TINY, [len(y)])
    return _joined(
        control._replace(min_step=0.0, first_step=None), [(np.min(control.rtol), x) for x in parts if x.size]
    )


def _unit(x: Any) -> Any:
    """A change in an input that counts as large."""
    return np.maximum(np.abs(x), 1)


def _attainable(atol: Any, y: Any) -> Any:
    """A derivative may be zero by cancellation, and then has the state's rounding errors."""
    return np.maximum(atol, 10 * EPSILON * np.abs(y))


def _joined(control: Control, parts: Sequence[tuple[Any, Any]]) -> Control:
    """From the two tolerances of each part of a state. The mean over all then hides no error in a short part."""
    total = sum(len(atol) for _, atol in parts)
    weighted = [[np.broadcast_to(x, len(part[1])) * np.sqrt(len(part[1]) / total) for x in part] for part in parts]
    rtol, atol = map(np.concatenate, zip(*weighted, strict=True))
    return control._replace(rtol=rtol, atol=atol)


def _with_rules(
    value: Any, schedule: Schedule, operands: Sequence[Any], forward: Callable[..., Any], reverse: Callable[..., Any]
) -> Any:
    """The rules take the schedule where others take the result."""
    fixed, count = Carry.of(stop_gradient(schedule), "the schedule"), len(operands)

    def split(values: Sequence[Any]) -> tuple[Schedule, Sequence[Any]]:
        return fixed.build(values[count:]), values[:count]

    return with_rules(
        "an integral",
        value,
        [*operands, *fixed.values],
        lambda _, values, tangents: forward(*split(values), tangents[:count]),
        lambda _, values, seed, wanted: [*reverse(*split(values), seed, wanted[:count]), *[None] * len(fixed.slots)],
    )
