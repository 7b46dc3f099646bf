"""`check_grads`: compares derivatives with finite differences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.array import Tensor
from numtape.array.types import ArrayLike
from numtape.capture import call_in_transform
from numtape.errors import message
from numtape.invocation.recording import is_differentiable
from numtape.ir import Array
from numtape.tracing.containers import flatten
from numtape.transforms.differentiate import jvp, vjp

#: For each width in bytes, the error allowed relative to the size of the derivative.
_TOLERANCE = {4: 1e-3, 8: 1e-6}


def check_grads(f: Callable[..., Any], args: Sequence[Any], order: int = 1) -> None:
    """Raise `AssertionError` unless the derivatives of `f` at `args` agree with finite differences.

    Both modes are checked, along fixed random directions, for every floating-point leaf of `args`.
    A higher `order` checks the derivatives of both derivatives in turn.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(message("check_grads takes the arguments as a tuple.", "Write check_grads(f, (x,))."))
    if order < 1:
        raise ValueError(message(f"the order must be at least 1, not {order}."))
    leaves, structure = flatten(tuple(args))
    leaves = [leaf.detach().numpy() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    moving = [number for number, leaf in enumerate(leaves) if is_differentiable(leaf)]
    if not moving:
        raise TypeError(message("check_grads found no floating-point argument to differentiate by."))

    def flat(*point: object) -> list[Any]:
        given = dict(zip(moving, point, strict=True))
        arguments = [given[i] if i in given else _copied(leaf) for i, leaf in enumerate(leaves)]
        result = call_in_transform(f, *structure.build(arguments))
        return [leaf for leaf in flatten(result)[0] if is_differentiable(leaf)]

    _check(flat, [np.asarray(leaves[number]) for number in moving], order, "f", np.random.default_rng(0))


def _copied(leaf: object) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _check(f: Callable[..., list[Any]], point: list[Any], order: int, name: str, random: np.random.Generator) -> None:
    def noise(like: Any) -> Any:
        return np.asarray(
            random.uniform(0.5, 1.5, np.shape(like)) * random.choice([-1, 1], np.shape(like)), _dtype(like)
        )

    direction = [np.asarray(noise(x) * np.where(np.isfinite(x), np.maximum(np.abs(x), 1), 1), x.dtype) for x in point]
    values, tangents = jvp(f, point, direction)
    if not values:
        raise TypeError(message("check_grads found no floating-point result to differentiate."))
    weights = [noise(value) for value in values]
    adjoints = vjp(f, *point)[1](weights)
    coarsest = np.finfo(min(map(_dtype, (*point, *values)), key=lambda dtype: dtype.itemsize))
    tolerance, rounding = _TOLERANCE[coarsest.dtype.itemsize], 2 * float(coarsest.eps) * np.abs(_joined(values))

    def at(distance: float) -> Any:
        try:
            return _joined(f(*[np.array(x + distance * v, x.dtype) for x, v in zip(point, direction, strict=True)]))
        except (ValueError, ArithmeticError):  # a long step may leave the domain
            return np.full_like(rounding, np.nan)

    slope, error = slope_at_zero(at, rounding, tolerance)
    # A slope that the differences cannot tell from zero may be what is left of terms that cancel.
    allowed = tolerance * np.abs(slope) + 10 * error + 100 * float(coarsest.eps) * (np.abs(slope) <= 10 * error)
    _compare(f"forward-mode derivative of {name}", _joined(tangents), slope, allowed)
    weight = _joined(weights)
    projected = _joined(adjoints) @ _joined(direction)
    _compare(f"reverse-mode derivative of {name}", projected, weight @ slope, 2 * np.linalg.norm(weight * allowed))

    if order > 1:
        count = len(point)
        _check(lambda *x: jvp(f, x[:count], x[count:])[1], point + direction, order - 1, f"jvp({name})", random)
        weights = [np.asarray(weight) for weight in weights]
        _check(lambda *x: list(vjp(f, *x[:count])[1](x[count:])), point + weights, order - 1, f"vjp({name})", random)


def _dtype(value: object) -> np.dtype[Any]:
    return np.dtype(getattr(value, "dtype", float))


def _joined(values: Sequence[Any]) -> Any:
    """All their elements in one vector."""
    arrays = [value.detach().numpy() if isinstance(value, Tensor) else value for value in values]
    return np.concatenate(arrays, axis=None, dtype=np.float64)


def _compare(what: str, found: ArrayLike, expected: ArrayLike, allowed: ArrayLike) -> None:
    found, expected = np.atleast_1d(found, expected)
    wrong = np.flatnonzero(~(np.abs(found - expected) <= allowed))
    if wrong.size:
        place = f" at element {wrong[0]} of the flattened results" if found.size > 1 else ""
        raise AssertionError(
            message(
                f"the {what} along a random direction is {found[wrong[0]]}{place}, "
                f"but finite differences give {expected[wrong[0]]}.",
                "If the function has a kink or a jump at this point, check it elsewhere.",
            )
        )


# Finite differences that find their own step, and say how far they can be trusted

#: With a rational ratio, three steps across a staircase such as `round` could agree exactly, as if on a line.
_STEPS = 0.05 * 17 ** (-np.arange(18) / 2)

#: A relative change below this may be lost to rounding, even in float64, since `f` may use float32 inside.
_NOISE = 1e-5


class _Estimate(NamedTuple):
    value: Array
    error: Array


def slope_at_zero(f: Callable[[float], Array], rounding: Array, tolerance: float) -> _Estimate:
    """The slope of each element of `f`, whose values are off by up to `rounding`.

    No one step suits every function: a long one meets curvature, kinks and the edge of the domain,
    and a short one meets rounding. So each element takes the step that agrees best with its two neighbours.
    """
    best = _Estimate(np.full(rounding.shape, np.nan), np.full(rounding.shape, np.inf))
    has_converged = np.zeros(rounding.shape, bool)
    with np.errstate(all="ignore"):
        size = np.abs(f(0.0))
        longer, middle = _central(f, _STEPS[0]), _central(f, _STEPS[1])
        for step in _STEPS[2:]:
            shorter = _central(f, step)
            error = np.maximum(np.abs(middle - longer), np.abs(middle - shorter)) + rounding / (4 * step)
            is_better = ~has_converged & (error < best.error)
            best = _Estimate(np.where(is_better, middle, best.value), np.where(is_better, error, best.error))
            # Once rounding swallows a step, shorter ones would agree on a slope of 0 whatever the truth.
            is_swallowed = (middle == 0) & (error < np.inf) & (np.abs(best.value) * step <= _NOISE * size)
            has_converged |= is_swallowed | (best.error <= 0.1 * tolerance * np.abs(best.value))
            if has_converged.all():
                break
            longer, middle = middle, shorter
    return best


def _central(f: Callable[[float], Array], step: float) -> Array:
    """Of fourth order."""
    return (8 * (f(step) - f(-step)) - (f(2 * step) - f(-2 * step))) / (12 * step)
