"""The adjoint equation, solved backward along a stored solution, in memory that does not grow with the run.

The solution cannot be run backward itself, since what decays would then blow up. So the latest steps are kept in a
ring, and earlier ones are made again from checkpoints, each halfway from the one before to where the adjoint is.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.solvers.loops import Table, repeat_for, repeat_while, when
from numtape.solvers.ode.fields import Adjoints
from numtape.solvers.ode.stepping import Control, Piece, Point, Stepper, System

#: The most steps in the ring, and about the most elements of states.
_RING_STEPS, _RING_ELEMENTS = 2**14, 2**20
#: Each halves the steps that are left.
_CHECKPOINTS = 40
_UNKNOWN = 2**62
#: A state may start at a root of zero. The slope there is infinite, but has an integral.
_MARGIN = 1e-13


class Sources(NamedTuple):
    """What the adjoint of the state gains at each of the first `number` of these rising times."""

    times: Any
    cotangents: Any
    number: Any


class AdjointEquation(NamedTuple):
    #: `rate(t, y, vector)` is the slope of the vector of adjoints as time runs back.
    rate: Callable[[Any, Any, Any], Any]
    adjoints: Adjoints
    sources: Sources
    control: Control


class _Adjoint(NamedTuple):
    t: Any
    #: Its time counts from the start of its leg, so that it can resolve a stiff transient however late the source.
    point: Point
    #: How many sources lie before it.
    sources: Any


def solve_adjoint(stepper: Stepper, start: Any, y: Any, end: Any, equation: AdjointEquation) -> Any:
    """The vector of adjoints at the start, or NaN."""
    sources = equation.sources
    length = int(np.clip(_RING_ELEMENTS // len(y), 8, _RING_STEPS))

    def segment(state: tuple[Table, Any, Any, _Adjoint]) -> tuple[Table, Any, Any, _Adjoint]:
        """From the top checkpoint: halfway for another, or else up to the adjoint, which then goes over the ring."""
        checkpoints, depth, remaining, adjoint = state
        first = checkpoints.get(depth - 1)
        distance = remaining - first.steps
        limit = np.where((distance > length) & (remaining < _UNKNOWN), first.steps + distance // 2, remaining)
        point, ring = _recorded(stepper, first, end, limit, length)
        has_arrived = limit == remaining
        kept = np.where(has_arrived & ~point.has_failed, np.minimum(point.steps - first.steps, length), 0)

        def undone(count: Any, adjoint: _Adjoint) -> _Adjoint:
            return _over(ring.get((point.steps - 1 - count) % length), adjoint, stepper, equation)

        adjoint = adjoint._replace(point=adjoint.point._replace(has_failed=point.has_failed))
        is_used_up = point.steps - kept == first.steps
        return (
            checkpoints.put(depth, point),
            np.where(has_arrived, depth - is_used_up, depth + 1),
            np.where(has_arrived, point.steps - kept, remaining),
            repeat_for(kept, undone, adjoint),
        )

    first = stepper.start(start, y, end)
    last = _Adjoint(end, _at_rest(stepper, equation.control), sources.number)
    state = Table.like(first, _CHECKPOINTS).put(0, first), np.int64(1), np.int64(_UNKNOWN), last
    *_, adjoint = repeat_while(lambda state: (state[1] > 0) & ~state[3].point.has_failed, segment, state)
    return np.where(adjoint.point.has_failed, np.nan, _with_sources(adjoint._replace(t=-np.inf), sources).point.y)


def _at_rest(stepper: Stepper, control: Control) -> Point:
    """The adjoints after the last source, which are zero. Their first step tries a whole leg."""
    zero = np.zeros_like(control.atol)
    system = stepper.system._replace(rate=lambda t, y: zero, control=control._replace(first_step=np.inf))
    return Stepper(stepper.method, system).start(np.float64(0), zero, np.inf)


def _recorded(stepper: Stepper, point: Point, end: Any, limit: Any, length: int) -> tuple[Point, Table]:
    """Steps up to the end or the limit, and a ring of their latest pieces."""

    def advanced(state: tuple[Point, Table]) -> tuple[Point, Table]:
        point, piece = stepper.step(state[0], end)
        return point, state[1].put(state[0].steps % length, piece)

    def is_unfinished(state: tuple[Point, Table]) -> Any:
        return (state[0].t < end) & (state[0].steps < limit) & ~state[0].has_failed

    return repeat_while(is_unfinished, advanced, (point, Table.like(stepper.example_piece(point), length)))


def _over(piece: Piece, adjoint: _Adjoint, stepper: Stepper, equation: AdjointEquation) -> _Adjoint:
    """From the end of a piece to its start. No step goes on into the next, where it could miss what that has seen."""
    sources = equation.sources

    def leg(adjoint: _Adjoint) -> _Adjoint:
        t, point, number = _with_sources(adjoint, sources)
        target = np.where(number > 0, np.maximum(sources.times[number - 1], piece.t), piece.t)

        def rate(elapsed: Any, vector: Any) -> Any:
            fraction = np.clip((t - piece.t - elapsed) / piece.h, _MARGIN, 1 - _MARGIN)
            return equation.rate(np.maximum(t - elapsed, target), piece.at_fraction(fraction), vector)

        back = Stepper(stepper.method, System(rate, len(piece.y), equation.control, stepper.system.is_long))
        return _Adjoint(target, back.run(back.restarted(point, np.float64(0), point.y), t - target), number)

    if (jumps := stepper.system.jumps) and (crossing := piece.crossing):
        adjoint = _with_sources(adjoint, sources)
        before = functools.partial(jumps.adjoints_before, crossing, equation.adjoints)
        vector = when(crossing.is_found, before, adjoint.point.y)
        adjoint = adjoint._replace(point=adjoint.point._replace(y=vector))
    return repeat_while(lambda x: (x.t > piece.t) & ~x.point.has_failed, leg, adjoint)


def _with_sources(adjoint: _Adjoint, sources: Sources) -> _Adjoint:
    def added(state: tuple[Any, Any]) -> tuple[Any, Any]:
        vector, number = state
        vector[: sources.cotangents.shape[1]] += sources.cotangents[number - 1]
        return vector, number - 1

    def is_due(state: tuple[Any, Any]) -> Any:
        return (state[1] > 0) & (sources.times[state[1] - 1] >= adjoint.t)

    vector, number = repeat_while(is_due, added, (adjoint.point.y, adjoint.sources))
    return _Adjoint(adjoint.t, adjoint.point._replace(y=vector), number)
