"""A jump of the field whose place moves. The derivatives of the state jump there too."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numtape.array import compute
from numtape.errors import UnsupportedError
from numtape.invocation.custom.own_rules import perturbation, push_forward
from numtape.ops.require import Require
from numtape.solvers.loops import repeat_for, when
from numtape.solvers.ode.drift import at_event, moved
from numtape.solvers.ode.fields import Adjoints, Field, Tangent
from numtape.solvers.ode.switches import Switches

#: They take a fraction of a step down to its last bit.
_HALVINGS = 54
_NONE = np.int64(-1)
_REMEDY = "Smooth the jump, or end the integration there and start another."
_SLIDES = Require(
    UnsupportedError, f"numtape has no derivative of a solution that sticks to a jump of its rate. {_REMEDY}"
)
_COINCIDES = Require(UnsupportedError, f"two jumps that move apart coincide, so there is no derivative. {_REMEDY}")


class Place(NamedTuple):
    t: Any
    y: Any


class Crossing(NamedTuple):
    """The last place on one side of a switch, and the first on the other."""

    before: Place
    after: Place
    #: Its number, or -1 for none.
    switch: Any

    @property
    def is_found(self) -> Any:
        return self.switch >= 0


def bisected(is_in_first: Callable[[Any, Any, Any], Any]) -> tuple[Any, Any]:
    """Two neighbouring fractions of a step. `is_in_first(low, middle, high)` chooses the half that holds them."""

    def halved(_: Any, ends: tuple[Any, Any]) -> tuple[Any, Any]:
        middle = (ends[0] + ends[1]) / 2
        is_first = is_in_first(ends[0], middle, ends[1])
        return np.where(is_first, ends[0], middle), np.where(is_first, middle, ends[1])

    return repeat_for(_HALVINGS, halved, (np.float64(0), np.float64(1)))


@dataclass(frozen=True)
class Discontinuities:
    """Those of the user's field. The states and the parameters are those of its extension by the layers of tangents."""

    layers: tuple[tuple[bool, ...], ...]
    switches: Switches
    parameters: Sequence[Any]
    #: For the state and each parameter of the user's field, whether any derivative is by it.
    moving: Sequence[bool]
    #: Whether they serve an adjoint. Beyond the first order, that may jump where only the rate's derivative does.
    is_for_adjoint: bool

    def _extension(self, field: Field) -> Field:
        return functools.reduce(Tangent, self.layers, field)

    def _operands(self, place: Place) -> list[Any]:
        """Those of the user's field."""
        return [place.t, place.y[: self.switches.function.types[0].size], *self.parameters[: len(self.moving) - 1]]

    # Finding a crossing

    def first_in(self, at: Callable[[Any], Place], negligible: Any) -> Crossing:
        """`at(fraction)` runs along a step. A change in the rate must be more than `negligible` in some element."""
        start, end = at(0.0), at(1.0)

        def jump(first: Place, second: Place) -> Any:
            return np.max(np.abs(self._rates(first) - self._rates(second)) / (negligible + np.finfo(float).tiny))

        def is_in_first(*fractions: Any) -> Any:
            low, middle, high = map(at, fractions)
            first, second = np.any(self._flipped(low, middle)), np.any(self._flipped(middle, high))
            return first & ~(second & (4 * jump(low, middle) < jump(middle, high)))  # a flip may be harmless

        def searched(_: Crossing) -> Crossing:
            before, after = map(at, bisected(is_in_first))
            switch = when(jump(before, after) > 1, lambda _: self._switch(before, after, start, end), _NONE)
            return Crossing(before, after, switch)

        return when(np.any(self._flipped(start, end)), searched, Crossing(end, end, _NONE))

    def first_in_step(self, t: Any, h: Any, at: Callable[[Any], Any], heading: Any, negligible: Any) -> Crossing:
        """A step that sticks to a jump may end on the side where it began. To notice that, follow its `heading`."""
        has_flipped = np.any(self._flipped(Place(t, y := at(0.0)), Place(t + h, at(1.0))))
        found = self.first_in(lambda x: Place(t + x * h, np.where(has_flipped, at(x), y + x * heading)), negligible)
        return found._replace(switch=np.where(has_flipped, found.switch, _NONE))

    def _rates(self, place: Place) -> Any:
        field, operands = self._extension(self.switches.function.first), [*place, *self.parameters]
        if not (self.is_for_adjoint and self.layers):
            return field(*operands)
        return np.stack(push_forward(field, operands, self._probes(operands)))

    def _probes(self, operands: Sequence[Any]) -> list[Any]:
        """Some direction of all that moves."""
        return [
            np.cos(np.sqrt(number + np.arange(x.size) / np.pi)).reshape(x.shape) if moves else None
            for number, (x, moves) in enumerate(zip(operands, [False, *self.moving], strict=False))
        ]

    def _flipped(self, a: Place, b: Place) -> Any:
        return np.abs(self.switches.sides(*self._operands(a)) - self.switches.sides(*self._operands(b))) > 0

    def _level_change(self, a: Place, b: Place) -> Any:
        return np.abs(self.switches.levels(*self._operands(a)) - self.switches.levels(*self._operands(b)))

    def _switch(self, before: Place, after: Place, start: Place, end: Place) -> Any:
        """One that has flipped by itself. Others may have because of it, and then their levels jump."""
        (arrival, delay), (departure, _) = self._motion(before), self._motion(after)
        is_flipped, change = self._flipped(before, after), self._level_change(before, after)
        is_cause = is_flipped & (change <= self._level_change(start, end) / 4) & (arrival != 0)
        switch = np.argmin(np.where(is_cause, 0, np.where(is_flipped, 1 + change, np.inf)))
        delays = delay / arrival
        is_alone = np.all(~is_cause | (np.abs(delays - delays[switch]) <= 1e-6 * np.abs(delays[switch]) + 1e-12))
        return compute(_COINCIDES, is_alone, compute(_SLIDES, ~(arrival * departure < 0)[switch], switch))

    def _motion(self, place: Place) -> tuple[Any, Any]:
        """How the levels change along the solution, and with what moves."""
        operands, levels = self._operands(place), self.switches.levels
        along = push_forward(levels, operands, [1.0, self.switches.function.first(*operands)])[1]
        return along, push_forward(levels, operands, self._probes(operands))[1]

    # Passing it

    def state_after(self, crossing: Crossing, y: Any) -> Any:
        """Only its tangents change. The user's part is that of the place after the crossing."""
        return self._across(crossing)(0.0, y, *self.parameters)

    def adjoints_before(self, crossing: Crossing, adjoints: Adjoints, vector: Any) -> Any:
        y = crossing.before.y
        before = adjoints.rate(self._across(crossing), 0.0, y, self.parameters, vector[: len(y)])
        return before + (vector - adjoints.start(vector[: len(y)]))

    def _across(self, crossing: Crossing) -> Field:
        """Up to the switch as it moves, and back along the other side to the time at which it is."""
        (t, before, *_), (later, after, *_) = map(self._operands, crossing[:2])
        unswitched, switches = self.switches.function.first, self.switches

        def field(t: Any, y: Any, switch: Any, *parameters: Any) -> Any:
            return unswitched(t, y, *parameters)

        def level(t: Any, y: Any, switch: Any, *parameters: Any) -> Any:
            return switches.levels(t, y, *parameters)[switch]

        def crossed(_: Any, y: Any, *parameters: Any) -> Any:
            time, y = at_event(field, level, t, before + perturbation(y), crossing.switch, *parameters)
            delay = perturbation(time)
            return moved(unswitched, later + delay, -delay, after + perturbation(y), *parameters)

        return self._extension(crossed)
