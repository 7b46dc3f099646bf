"""The adjoint equation, solved backward along a stored solution, in memory that does not grow with the run.

The solution cannot be run backward itself, since what decays would then blow up. So the latest steps are kept in a
ring, and earlier ones are made again from checkpoints, each halfway from the one before to where the adjoint is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.solvers.loops import blank, repeat_for, repeat_while
from numtape.solvers.ode.stepping import Control, Piece, Point, Stepper, System

#: The most steps in the ring, and about the most numbers.
_RING_STEPS, _RING_NUMBERS = 2**14, 2**22
#: Each halves the steps that are left.
_CHECKPOINTS = 48
_NO_LIMIT = 2**62


class Jumps(NamedTuple):
    """What the adjoint of the state gains at each of the first `number` of these rising times."""

    times: Any
    cotangents: Any
    number: Any


class _Adjoint(NamedTuple):
    t: Any
    vector: Any
    next_step: Any
    #: How many jumps lie before it.
    number: Any
    has_failed: Any


class _Checkpoints(NamedTuple):
    """A stack. Each has its time, its next step and its number, and then its state."""

    rows: Any
    depth: Any


def solve_adjoint(
    stepper: Stepper, start: Any, y: Any, jumps: Jumps, rate: Callable[[Any, Any, Any], Any], control: Control
) -> Any:
    """The vector of adjoints at the start, or NaN. `rate(t, y, adjoint)` is its slope as time runs back."""
    end = np.maximum(jumps.times[np.maximum(jumps.number - 1, 0)], start)
    first = stepper.start(start, y, end)
    degree = len(stepper.method.polynomial(first.stages, first.last_step))
    length = int(np.clip(_RING_NUMBERS // ((degree + 1) * len(y)), 8, _RING_STEPS))

    def leg(adjoint: _Adjoint, piece: Piece) -> _Adjoint:
        """To the next jump, or to the start of the piece: a longer step could miss what the solution's steps saw.

        Its time counts from its own start, so that it can resolve a stiff transient however late the jump.
        """
        adjoint = _after_jumps(adjoint, jumps)
        target = np.where(adjoint.number > 0, np.maximum(jumps.times[adjoint.number - 1], piece.t), piece.t)

        def own_rate(elapsed: Any, vector: Any) -> Any:
            fraction = np.clip((adjoint.t - piece.t - elapsed) / piece.h, 0, 1)
            return rate(np.maximum(adjoint.t - elapsed, target), piece.at_fraction(fraction), vector)

        back = Stepper(stepper.method, System(own_rate, len(y), control))
        point = back.run(back.resume(np.float64(0), adjoint.vector, adjoint.next_step), adjoint.t - target)
        return _Adjoint(target, point.y, point.next_step, adjoint.number, point.has_failed)

    def segment(state: tuple[_Checkpoints, Any, _Adjoint]) -> tuple[_Checkpoints, Any, _Adjoint]:
        """From the top checkpoint: halfway for another, or else up to the adjoint, which then goes over the ring."""
        (rows, depth), remaining, adjoint = state
        t, h, number = rows[depth - 1, :3]
        distance = remaining - number.astype(int)
        limit = np.where(distance > length, distance // 2, _NO_LIMIT)
        point, ring, steps = _recorded(stepper, stepper.resume(t, rows[depth - 1, 3:], h), adjoint.t, limit, length)
        rows[depth] = _row(point, number + steps)
        has_arrived = point.t >= adjoint.t
        kept = np.where(has_arrived & ~point.has_failed, np.minimum(steps, length), 0)

        def undone(count: Any, adjoint: _Adjoint) -> _Adjoint:
            piece = _entry(ring, (steps - 1 - count) % length)
            return repeat_while(lambda x: (x.t > piece.t) & ~x.has_failed, lambda x: leg(x, piece), adjoint)

        adjoint = repeat_for(kept, undone, adjoint._replace(has_failed=point.has_failed))
        depth = np.where(has_arrived, depth - (kept == steps), depth + 1)
        return _Checkpoints(rows, depth), np.where(has_arrived, number.astype(int) + steps - kept, remaining), adjoint

    rows = blank(_CHECKPOINTS, 3 + len(y))
    rows[0] = _row(first, 0)
    last = _Adjoint(end, np.zeros_like(control.atol), end - start, jumps.number, np.False_)
    state = _Checkpoints(rows, np.int64(1)), np.int64(0), last
    _, _, adjoint = repeat_while(lambda state: (state[0].depth > 0) & ~state[2].has_failed, segment, state)
    return np.where(adjoint.has_failed, np.nan, _after_jumps(adjoint._replace(t=-np.inf), jumps).vector)


def _row(point: Point, number: Any) -> Any:
    return np.concatenate([np.stack([point.t, point.next_step, number]), point.y])


def _after_jumps(adjoint: _Adjoint, jumps: Jumps) -> _Adjoint:
    def jumped(state: tuple[Any, Any]) -> tuple[Any, Any]:
        vector, count = state
        vector[: jumps.cotangents.shape[1]] += jumps.cotangents[count - 1]
        return vector, count - 1

    def is_due(state: tuple[Any, Any]) -> Any:
        return (state[1] > 0) & (jumps.times[state[1] - 1] >= adjoint.t)

    vector, count = repeat_while(is_due, jumped, (adjoint.vector, adjoint.number))
    return adjoint._replace(vector=vector, number=count)


def _recorded(stepper: Stepper, point: Point, end: Any, limit: Any, length: int) -> tuple[Point, Piece, Any]:
    """Steps up to the end or the limit. Gives the last point, a ring of the latest pieces, and how many there were."""

    def advanced(state: tuple[Point, Piece, Any]) -> tuple[Point, Piece, Any]:
        point, ring, steps = state
        point, piece = stepper.step(point, end)
        for array, value in zip(_parts(ring), _parts(piece), strict=True):
            array[steps % length] = value
        return point, ring, steps + 1

    size, degree = len(point.y), len(stepper.method.polynomial(point.stages, point.last_step))
    ring = Piece(blank(length), blank(length), blank(length, size), [blank(length, size) for _ in range(degree)])
    start = point, ring, np.int64(0)
    return repeat_while(lambda x: (x[0].t < end) & (x[2] < limit) & ~x[0].has_failed, advanced, start)


def _parts(piece: Piece) -> list[Any]:
    return [piece.t, piece.h, piece.y, *piece.polynomial]


def _entry(ring: Piece, position: Any) -> Piece:
    t, h, y, *polynomial = (array[position] for array in _parts(ring))
    return Piece(t, h, y, polynomial)
