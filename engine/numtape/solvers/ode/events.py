"""Events: finding one in a step, and the derivatives of its time and its state."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.invocation.custom.own_rules import perturbation
from numtape.solvers.ode.crossings import Place, bisected
from numtape.solvers.ode.drift import at_event
from numtape.solvers.ode.fields import Field
from numtape.solvers.ode.stepping import Piece, System
from numtape.transforms.differentiate import stop_gradient
from numtape.transforms.vmap import vmap

#: Parts of a step around an event. What changes as much between the inner two as between the outer two, jumps.
_AROUND = np.array([-1e-2, -1e-3, 1e-3, 1e-2])


class Event(NamedTuple):
    function: Any
    #: The sign of the crossings that count, or 0 for both.
    direction: float
    #: How many of them end the run.
    limit: float

    def is_between(self, before: Any, after: Any) -> Any:
        """From two values of its function."""
        rises, falls = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
        return rises if self.direction > 0 else falls if self.direction < 0 else rises | falls


class Approach(NamedTuple):
    """How the solution has come to an event."""

    #: Where the rate is the one that has led there.
    place: Place
    rate_jumps: Any
    function_jumps: Any


def located(function: Callable[[Any, Any], Any], before: Any, piece: Piece, system: System) -> tuple[Place, Approach]:
    """The root of a function whose value at the start of the piece is `before`."""

    def at(fraction: Any) -> Place:
        return Place(piece.t + fraction * piece.h, piece.at_fraction(fraction))

    def is_in_first(low: Any, middle: Any, high: Any) -> Any:
        return ~(np.sign(before) * function(*at(middle)) > 0)

    def jumps(values: Any, negligible: Any) -> Any:
        inner, outer = np.abs(values[2] - values[1]), np.abs(values[3] - values[0])
        return np.any((inner > 0.6 * outer) & (inner > negligible))

    fraction = np.where(before == 0, 0.0, bisected(is_in_first)[1])
    root, around = at(fraction), np.clip(fraction + _AROUND, 0, 1)
    rates, levels = vmap(lambda x: (system.rate(*at(x)), function(*at(x))))(around)
    rate_jumps = jumps(rates, system.scale(root.y, root.y) / system.control.span + 1e-9 * np.abs(rates[1]))
    place = at(np.where(rate_jumps, around[1], fraction))
    return root, Approach(place, rate_jumps, jumps(levels, np.abs(before) / 100))


def with_derivatives(
    field: Field, function: Field, root: Place, approach: Approach, parameters: Sequence[Any], is_last: Any
) -> Place:
    """The state of the root has its derivatives at a fixed time.

    At a jump of the rate, only the event that ends the run is sure to have those from before the jump.
    """
    moved = at_event(field, function, approach.place.t, approach.place.y + perturbation(root.y), *parameters)
    is_known = ~approach.function_jumps & (is_last | ~approach.rate_jumps)
    doubt = perturbation(np.sum(root.y * np.where(is_known, 0.0, np.nan)))  # a time may have no derivative to spoil
    return Place(*(stop_gradient(value) + (perturbation(x) + doubt) for value, x in zip(root, moved, strict=True)))
