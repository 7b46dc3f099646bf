"""What stands for LSODA: an explicit method until the problem turns out to be stiff."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numtape.solvers.loops import when
from numtape.solvers.ode.explicit import RK45, combination
from numtape.solvers.ode.radau import Radau
from numtape.solvers.ode.stepping import EPSILON, Attempt, Point, System, Work, norm

_STIFF = Radau()
#: The explicit method is stable up to about 3.3 times the shortest time scale.
_NEAR_THE_LIMIT = 2.5
_PATIENCE = 15


class _Stages(NamedTuple):
    explicit: Any
    implicit: Any
    #: How many more steps stability may hold back. At 0 the stiff method has taken over, and it stays.
    patience: Any
    is_implicit: Any


@dataclass(frozen=True)
class Automatic:
    order = RK45.order

    def first_stages(self, system: System, t: Any, y: Any, earlier: Any) -> Any:
        patience = np.int64(_PATIENCE) if earlier is None else earlier.patience
        explicit, implicit = (method.first_stages(system, t, y, None) for method in (RK45, _STIFF))
        return _Stages(explicit, implicit, patience, np.False_)

    def attempt(self, system: System, point: Point, h: Any) -> Attempt:
        stages = point.stages

        def explicit(_: Attempt) -> Attempt:
            attempt = RK45.attempt(system, point._replace(stages=stages.explicit), h)
            # Its last two slopes are taken at one time, so their difference shows the shortest time scale.
            slopes = [slope[: system.size] for slope in attempt.stages]
            distance = norm(combination(RK45.matrix[-1] - RK45.matrix[-2], slopes))
            is_held_back = norm(slopes[-1] - slopes[-2]) > _NEAR_THE_LIMIT * distance
            # The larger the system, the more explicit steps a stiff run is worth.
            is_held_back &= h * (500 + 20 * system.size) < system.control.span
            return attempt._replace(
                stages=_Stages(attempt.stages, stages.implicit, stages.patience - is_held_back, np.False_)
            )

        def implicit(_: Attempt) -> Attempt:
            attempt = _STIFF.attempt(system, point._replace(stages=stages.implicit), h)
            return attempt._replace(stages=_Stages(stages.explicit, attempt.stages, np.int64(0), np.True_))

        # A step so short that the explicit method may fail is left to the other at once.
        is_stiff = (stages.patience <= 0) | (h < 1e4 * EPSILON * np.abs(point.t))
        attempt = when(~is_stiff, explicit, Attempt(point.y, stages, np.float64(0), Work()))
        return when(is_stiff, implicit, attempt)

    def polynomial(self, stages: Any, h: Any) -> Any:
        pairs = zip([*_STIFF.polynomial(stages.implicit, h), 0.0], RK45.polynomial(stages.explicit, h), strict=True)
        return [np.where(stages.is_implicit, *pair) for pair in pairs]
