"""`check_grads`: compares derivatives with finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.transforms.differentiate import jvp, vjp
from numtape.transforms.recording import is_differentiable
from numtape.transforms.structure import flatten

#: For each width in bytes: the step, and the error allowed relative to the size of the derivative.
_PRECISION = {4: (1e-2, 2e-2), 8: (1e-4, 1e-6)}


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

    def flat(*point: Any) -> list[Any]:
        given = dict(zip(moving, point, strict=True))
        arguments = [given[i] if i in given else _copied(leaf) for i, leaf in enumerate(leaves)]
        return [leaf for leaf in flatten(f(*structure.build(arguments)))[0] if is_differentiable(leaf)]

    _check(flat, [np.asarray(leaves[number]) for number in moving], order, "f", np.random.default_rng(0))


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _check(f: Callable[..., list[Any]], point: list[Any], order: int, name: str, random: np.random.Generator) -> None:
    def noise(like: Any) -> Any:
        return np.asarray(
            random.uniform(0.5, 1.5, np.shape(like)) * random.choice([-1, 1], np.shape(like)), _dtype(like)
        )

    direction = [noise(x) for x in point]
    values, tangents = jvp(f, point, direction)
    weights = [noise(value) for value in values]
    adjoints = vjp(f, *point)[1](weights)
    step, tolerance = _PRECISION[min(_dtype(x).itemsize for x in (*point, *values))]

    def at(distance: float) -> list[Any]:
        moved = [np.array(x + distance * v, x.dtype) for x, v in zip(point, direction, strict=True)]
        return [_wide(value) for value in f(*moved)]

    # Fourth-order central differences.
    samples = zip(at(-2 * step), at(-step), at(step), at(2 * step), strict=True)
    slopes = [(8 * (c - b) - (d - a)) / (12 * step) for a, b, c, d in samples]
    # Rounding in the values limits what the differences can show.
    floors = [8 * np.finfo(_dtype(value)).eps * (np.abs(_wide(value)) + 1e-3) / step for value in values]
    for tangent, slope, floor in zip(tangents, slopes, floors, strict=True):
        allowed = tolerance * (np.abs(slope) + np.abs(slope).sum() / max(slope.size, 1)) + floor
        _compare(f"forward-mode derivative of {name}", _wide(tangent), slope, allowed)
    terms = [_wide(w) * slope for w, slope in zip(weights, slopes, strict=True)]
    allowed = sum(tolerance * np.linalg.norm(term) + floor.sum() for term, floor in zip(terms, floors, strict=True))
    projected = sum(np.sum(_wide(adjoint) * v) for adjoint, v in zip(adjoints, direction, strict=True))
    _compare(f"reverse-mode derivative of {name}", projected, sum(map(np.sum, terms)), 2 * allowed)

    if order > 1:
        count = len(point)
        _check(lambda *x: jvp(f, x[:count], x[count:])[1], point + direction, order - 1, f"jvp({name})", random)
        weights = [np.asarray(weight) for weight in weights]
        _check(
            lambda *x: list(vjp(f, *x[:count])[1](x[count:])),
            point + weights,
            order - 1,
            f"vjp({name})",
            random,
        )


def _dtype(value: Any) -> np.dtype[Any]:
    return np.dtype(getattr(value, "dtype", float))


def _wide(value: Any) -> Any:
    return np.asarray(value.detach().numpy() if isinstance(value, Tensor) else value, np.float64)


def _compare(what: str, found: Any, expected: Any, allowed: Any) -> None:
    wrong = ~(np.abs(np.asarray(found) - expected) <= allowed)
    if np.any(wrong):
        first = np.unravel_index(np.argmax(wrong), np.shape(wrong))
        place = f" at element {tuple(map(int, first))} of a result" if first else ""
        raise AssertionError(
            message(
                f"the {what} along a random direction is {np.asarray(found)[first]}{place}, "
                f"but finite differences give {np.asarray(expected)[first]}.",
                "If the function has a kink, a jump or a fast oscillation near this point, check it elsewhere.",
            )
        )
