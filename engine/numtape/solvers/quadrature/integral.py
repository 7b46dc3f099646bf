"""An integral over pieces of the real line, with derivatives by its parameters and by the ends of the pieces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numtape.array import as_tensor, cell_of
from numtape.invocation.closures import ClosedFunction, convert_closure
from numtape.invocation.custom.own_rules import nan_slope_unless, perturbation
from numtape.solvers.loops import repeat_for, repeat_while, sealed, when
from numtape.solvers.ode.crossings import Crossing, Discontinuities, Place
from numtape.solvers.ode.fields import Adjoints
from numtape.solvers.ode.flow import Flow, Schedule
from numtape.solvers.ode.stepping import Control
from numtape.solvers.quadrature.adaptive import Integral, Partition, integral_of
from numtape.tracing.packing import Packing
from numtape.transforms.differentiate import stop_gradient


@dataclass(frozen=True, kw_only=True)
class _Quadrature(Flow):
    limit: int

    def _integral(self, integrand: Callable[[Any], Any], rtol: Any, atol: Any) -> tuple[Any, Partition]:
        integral, partition = integral_of(integrand, rtol, atol, self.limit)
        return np.where(integral.has_converged, integral.value, np.nan), partition

    def _states(self, schedule: Schedule, inputs: Sequence[Any]) -> Any:
        (y, *parameters), (rtol, atol, *_) = inputs, schedule.control
        value, partition = self._integral(lambda u: self.field(u, y, *parameters), rtol, atol)
        if jumps := self._discontinuities(inputs):
            zero = np.zeros_like(y)
            value = _past(
                jumps, partition, atol + rtol * np.abs(value), lambda x, v: v + jumps.state_after(x, zero), value
            )
        return (y + value)[None]

    def _adjoints(
        self, schedule: Schedule, inputs: Sequence[Any], cotangents: Any, adjoints: Adjoints, control: Control
    ) -> Any:
        (y, *parameters), (rtol, atol, *_), size = inputs, schedule.control, len(inputs[0])

        def integrand(u: Any) -> Any:
            """The field goes along, so that no peak is missed that its own integral has found."""
            rates = adjoints.rate(self.field, u, y, parameters, cotangents[0])
            return np.concatenate([self.field(u, y, *parameters), rates[size:]])

        pairs = (rtol, control.rtol), (atol, control.atol)
        both, partition = self._integral(integrand, *(np.append(np.broadcast_to(a, size), b[size:]) for a, b in pairs))
        vector = np.append(cotangents[0], both[size:])
        if jumps := self._discontinuities(inputs, adjoints):
            negligible = atol + rtol * np.abs(both[:size])
            vector = _past(jumps, partition, negligible, lambda x, v: jumps.adjoints_before(x, adjoints, v), vector)
        return vector


def _past(
    jumps: Discontinuities, partition: Partition, negligible: Any, change: Callable[[Crossing, Any], Any], value: Any
) -> Any:
    """`value`, changed by each crossing."""

    def in_interval(row: Any, value: Any) -> Any:
        start, end, _ = partition.intervals.get(row)

        def past_the_next(state: tuple[Any, Any]) -> tuple[Any, Any]:
            left, value = state
            crossing = jumps.first_in(lambda x: Place(left + x * (end - left), np.zeros(len(negligible))), negligible)
            following = np.where(crossing.is_found, crossing.after.t, end)
            return following, when(crossing.is_found, lambda value: change(crossing, value), value)

        return repeat_while(lambda state: state[0] < end, past_the_next, (start, value))[1]

    return repeat_for(partition.number, in_interval, value)


class Mapping(NamedTuple):
    """Of a piece whose ends have these signs of infinity. An infinite one is at 0, where floats are dense."""

    first: int
    last: int

    def at(self, u: Any, a: Any, b: Any) -> tuple[Any, Any]:
        """The point, and the weight that it gets."""
        if self.last:
            return a + self.last * (1 - u) / u, self.last / u**2
        if self.first:
            return b + self.first * (1 - u) / u, -self.first / u**2
        # Both ends are met exactly. So a jump at one is crossed in just one of the pieces that meet there.
        return a * (1 - u) + b * u, b - a


@dataclass(frozen=True)
class Problem:
    """All that its compiled code depends on, beside the types of its operands."""

    integrand: ClosedFunction
    #: For the first end and the last: the sign of its infinity, or 0. No piece has two such ends.
    infinities: tuple[int, int]
    limit: int
    warns: bool

    def __call__(self, ends: Sequence[Any], rtol: Any, atol: Any, parameters: Sequence[Any]) -> Integral:
        """The ends are apart, so that no derivative is taken by a constant one. At a singularity it would diverge."""
        pieces, zero = len(ends) - 1, as_tensor(np.zeros(self.integrand.types[0].size))
        control = stop_gradient(Control(rtol, zero + atol / pieces))

        def plus(total: Integral, mapping: Mapping, a: Any, b: Any) -> Integral:
            piece = self._piece(mapping, [zero, a, b, *parameters], control)
            value, error, _, evaluations = (ours + theirs for ours, theirs in zip(total, piece, strict=True))
            return Integral(value, error, total.has_converged & piece.has_converged, evaluations)

        total, (first, last) = Integral(zero, zero, np.ones(len(zero), bool), np.int64(0)), self.infinities
        if pieces == 1:
            total = plus(total, Mapping(first, last), *ends)
        else:
            total = plus(plus(total, Mapping(first, 0), *ends[:2]), Mapping(0, last), *ends[-2:])
        if pieces > 2:
            inner = np.stack(ends[1:-1])
            total = repeat_for(pieces - 2, lambda k, total: plus(total, Mapping(0, 0), inner[k], inner[k + 1]), total)
        is_right = np.all(total.has_converged)
        return total._replace(value=nan_slope_unless(is_right, total.value), has_converged=is_right)

    def _piece(self, mapping: Mapping, inputs: list[Any], control: Control) -> Integral:
        def mapped(u: Any, y: Any, a: Any, b: Any, *parameters: Any) -> list[Any]:
            x, slope = mapping.at(u, a, b)
            value = self.integrand.first(x, *parameters)
            # An empty piece is zero even at a singularity. But its slope by an end is then unknown.
            is_void = (slope == 0) & ~np.isfinite(value)
            return [np.where(is_void, 0, value) * slope + perturbation(slope * np.where(is_void, np.nan, 0))]

        field, _ = convert_closure("an integrand", mapped, np.float64(0.5), *inputs)
        packing = Packing([cell_of(x).type for x in (inputs[0], inputs[0], inputs[0] > 0, np.int64(0))])

        def solve() -> Any:
            found, _ = integral_of(lambda u: field.first(u, *inputs), *control[:2], self.limit, warns=self.warns)
            return packing.pack(found)

        found = Integral(*packing.unpack(sealed(solve)))
        schedule = Schedule(np.float64(0), np.ones(1), np.int64(1), control)
        states = _Quadrature(base=field, limit=self.limit).with_derivatives(found.value[None], schedule, inputs)
        return found._replace(value=states[0])
